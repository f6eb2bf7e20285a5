import json
import os
import secrets
import subprocess
import sys
import threading
import time
from itertools import count
from pathlib import Path

import numpy as np
import pytest

from jevtime import open_run
from tests.support.fake import after, http, verdict
from tests.support.programs import JEVTIME, free_port, served, wait_for


def test_a_small_open_loop_does_not_read_faster_than_it_was(judge, run):
    rates = run(judge(), limit=6, rate=4).summary()["arms"]["a"]["throughput"]
    assert rates["requested_rate"] == 4 and 3 < rates["achieved_rate"] <= 4


def test_waiting_for_the_cap_shows_from_schedule_and_blames_the_client(judge, run):
    made = run(judge(after(0.1)), limit=20, rate=20, max_in_flight=1, warmup=0)
    arm, last = made.summary()["arms"]["a"], list(made.attempts())[-1]
    assert last["start_ns"] - last["scheduled_ns"] >= 0.95e9 and arm["throughput"]["achieved_rate"] < 10.5
    assert arm["latency_ms"]["from_schedule"]["median"] >= 2 * arm["latency_ms"]["compliant"]["median"] >= 200
    assert any("waited for a slot" in warning["message"] for warning in made.summary()["warnings"])


def test_a_judge_that_does_not_keep_up_is_called_overloaded(run):
    with served("sim", "--latency", "20ms", "--capacity", 1) as url:
        warnings = run({"dialect": "systemone", "url": url}, rate=100, duration=1).summary()["warnings"]
    assert {warning["code"] for warning in warnings} & {"overloaded", "drift", "short_window"} == {"overloaded"}


def test_a_request_still_unsent_at_its_timeout_is_a_miss(judge, run):
    arm = run(judge(after(0.2)), limit=30, rate=100, max_in_flight=1, timeout=1, warmup=0).summary()["arms"]["a"]
    assert arm["assigned"] == 30 and arm["reasons"]["client_limit"] >= 20
    assert arm["coverage"] <= 1 / 3 and arm["latency_ms"]["to_verdict"]["median"] is None


@pytest.mark.parametrize("cap", [2, 1024])
def test_a_freeze_shows_for_every_request_that_was_due_meanwhile(judge, run, cap):
    lock, calls, freeze = threading.Lock(), count(), []

    def behave(_):
        with lock:
            if next(calls) == 10:
                freeze.append(time.monotonic())
                time.sleep(1)
        return verdict()

    attempts = list(run(judge(behave), rate=50, duration=2, max_in_flight=cap, warmup=0).attempts())
    began = min(a["start_ns"] for a in attempts if a["interval_ns"] >= 1e9)
    meanwhile = [a for a in attempts if began + 0.2e9 < a["scheduled_ns"] < began + 1e9]
    assert len(attempts) == 100 and len(meanwhile) >= 39
    assert all(a["start_ns"] + a["interval_ns"] >= began + 1e9 for a in meanwhile)


@pytest.mark.parametrize("load", [{"concurrency": 5}, {"rate": 100, "arrivals": "poisson"}])
def test_workers_split_the_cases_and_their_spans_are_united(judge, run, load):
    server = judge(after(0.03))
    made = run(server, limit=40, workers=2, **load)
    assert sorted(attempt["decision"] for attempt in made.attempts()) == list(range(40))
    cases = [json.loads(line)["state"] for line in (made.path / "cases.jsonl").read_text().splitlines()]
    assert sorted(request.unmarked_state for request in server.scored) == sorted(cases)
    logs = [path.read_text().splitlines() for path in sorted(made.path.glob("log/*-00[12].jsonl"))]
    turns = [json.loads(line) for lines in logs for line in lines if '"turn"' in line and '"end_ns' in line]
    extent = max(turn["end_ns"] for turn in turns) - min(turn["start_ns"] for turn in turns)
    assert len(turns) == 2 and made.summary()["arms"]["a"]["scopes_s"]["loop"] == pytest.approx(extent / 1e9)


def test_a_sweep_marks_the_knee(judge, cli, scenario):
    slots = threading.Semaphore(2)

    def behave(request):
        with slots:
            return after(0.05)(request)

    server = judge(behave)
    shown = cli(
        "sweep", scenario(server.url), "--concurrency", "1,2,8", "--duration", "1s", "--limit", 4, "--out", "run"
    )
    arm = open_run("run").summary()["arms"]["a"]
    assert [level["concurrency"] for level in arm["levels"]] == [1, 2, 8] and arm["knee"] == 1
    assert sum(level["assigned"] for level in arm["levels"]) == arm["assigned"] == len(server.scored)
    assert "the knee is at 2 in flight" in shown.stdout


def test_a_search_brackets_the_rate_and_can_be_resumed(cli, scenario):
    with served("sim", "--latency", "20ms", "--capacity", 1) as url:
        options = ["--slo", "median<150ms", "--duration", "1s", "--arrivals", "constant", "--out", "run"]
        command = ["sweep", scenario(f"{url}/v1/systemone"), *options]
        with subprocess.Popen([*JEVTIME, *command], stderr=subprocess.DEVNULL) as process:
            wait_for(lambda: any('"level":1' in path.read_text() for path in Path("run/log").glob("*1.jsonl")))
            process.kill()
        shown = cli(*command, "--resume")
    arm = open_run("run").summary()["arms"]["a"]
    assert 35 < arm["slo"]["held"] <= 50 < arm["slo"]["missed"] <= 100
    assert all(level["assigned"] == np.ceil(level["rate"]) for level in arm["levels"])
    assert "misses it at" in shown.stdout


ON_A_BUSY_CLUSTER = """
import sys
from jevtime.runner.coordinator import links
first = links.ray_links(f"127.0.0.1:{sys.argv[1]}", 1)
links._PLACEMENT_S = 0.5
links.ray_links(f"127.0.0.1:{sys.argv[1]}", 2)
"""


def test_workers_on_a_local_ray_cluster(judge, cli, scenario):
    port, server = free_port(), judge()
    environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    environment |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32), "PYTHONUNBUFFERED": "1"}
    # Even with usage statistics off, Ray reports that they are off, and asks cloud metadata addresses where it runs
    # unless this file in its home tells it.
    environment["RAY_USAGE_STATS_REPORT_URL"] = judge().base
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    environment["HOME"] = str(Path.cwd())
    options = f"--head --block --node-ip-address 127.0.0.1 --port {port} --num-cpus 2 --include-dashboard false"
    options += " --disable-usage-stats --object-store-memory 80000000"
    command = [Path(sys.executable).with_name("ray"), "start", *options.split()]
    with open("ray.log", "w") as log, subprocess.Popen(command, env=environment, stdout=log, stderr=log) as ray:
        try:
            wait_for(lambda: ray.poll() is not None or "runtime started" in Path("ray.log").read_text(), 120)
            assert ray.poll() is None, Path("ray.log").read_text()
            load = ["--workers", 2, "--concurrency", 4, "--out", "run"]
            cli("run", scenario(server.url), "--ray", f"127.0.0.1:{port}", *load, env=environment)
            busy = subprocess.run(
                [sys.executable, "-c", ON_A_BUSY_CLUSTER, str(port)], env=environment, capture_output=True
            )
            assert b"the cluster is busy" in busy.stderr
        finally:
            ray.terminate()
    summary = open_run("run").summary(by="client_host")
    [host] = summary["groups"].values()
    assert host["arms"]["a"]["outcomes"]["compliant"] == len(server.scored) == 60
    assert host["arms"]["a"]["throughput"] == summary["arms"]["a"]["throughput"]
    assert len(list(Path("run/log").glob("*.jsonl"))) == 3


@pytest.mark.parametrize("recovers", [True, False])
def test_a_run_at_a_rate_keeps_its_schedule_through_an_outage(judge, run, recovers):
    calls = count()

    def behave(request):
        number = next(calls) if request.scored else 20
        return http(status=503) if number >= 5 and (number < 45 or not recovers) else verdict()

    made = run(server := judge(behave), limit=60, rate=100, warmup=0)
    summary = made.summary()
    assert not summary["partial"] and len(server.requests) == 60
    assert summary["arms"]["a"]["reasons"] == {"http_503": 40 if recovers else 55}


def test_it_still_stops_an_arm_that_never_answered(judge, run):
    summary = run(judge(lambda _: http(status=503)), rate=50, duration=60, warmup=0).summary()
    assert summary["partial"] and summary["arms"]["a"]["assigned"] < 3000
