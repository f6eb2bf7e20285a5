"""Kills, full disks, dead servers and low limits. Nothing measured is lost, and nothing is left running."""

import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import psutil
import pytest

from jevtime import InputError, open_run
from jevtime.log.writer import LogWriter
from jevtime.runner.coordinator.recorder import Recorder
from tests.support.fake import after, http, verdict
from tests.support.programs import JEVTIME, free_port, is_listening, wait_for, workers_of


@contextmanager
def started(*arguments):
    command = [*JEVTIME, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def gone(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(alive, processes))


def logged():
    return {path: path.read_bytes() for path in Path("run/log").glob("*.jsonl")}


def test_twenty_kills_and_resumes_score_each_case_once(judge, cli, scenario):
    server, rng = judge(after(0.02)), random.Random(0)
    command = ["run", scenario(server.url, "[load]\nwarmup = 1"), "--limit", 900, "--concurrency", 2, "--out", "run"]
    for _ in range(20):
        before = logged()
        with started(*command, *["--resume"] * Path("run/.lock").exists()) as process:
            wait_for(lambda: workers_of(process))
            time.sleep(rng.uniform(0, 0.7))
            children = psutil.Process(process.pid).children(recursive=True)
            process.kill()
            assert "Traceback" not in process.communicate()[1]
        wait_for(lambda children=children: gone(children))
        assert before.items() <= logged().items()
    cli(*command, "--resume")
    attempts = list(open_run("run").attempts())
    assert sorted(attempt["decision"] for attempt in attempts if attempt["last"]) == list(range(900))
    # Records are flushed every 0.1 s, which is 10 requests here; 2 more are in flight, and some kills come too early.
    assert len(server.scored) - len(attempts) <= 20 * 12
    assert not open_run("run").summary()["partial"]


def test_ctrl_c_drains_and_reports_and_the_partial_run_fails_check(judge, cli, scenario):
    server = judge(after(0.3))
    with started("run", scenario(server.url, "[load]\nwarmup = 0"), "--concurrency", 2, "--out", "run") as process:
        wait_for(lambda: len(server.requests) > 2)
        process.send_signal(signal.SIGINT)
        assert "Partial run" in process.communicate()[0] and process.returncode == 130
    arm = open_run("run").summary()["arms"]["a"]
    assert arm["outcomes"]["compliant"] == arm["assigned"] == len(server.requests) < 60
    assert "partial" in cli("check", "run", "--require", "coverage>=99%", code=1).stdout


def test_a_second_ctrl_c_quits_and_the_open_decision_is_outside_coverage(judge, scenario):
    calls = count()
    server = judge(lambda request: after(120 if next(calls) else 0)(request))
    with started("run", scenario(server.url, "[load]\nwarmup = 0"), "--out", "run") as process:
        wait_for(lambda: len(server.requests) == 2)
        process.send_signal(signal.SIGINT)
        wait_for(lambda: "Ctrl-C again" in process.stderr.readline())
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 130
    arm = open_run("run").summary()["arms"]["a"]
    assert (arm["assigned"], arm["coverage"], arm["reasons"]) == (2, 1, {"interrupted": 1})


def test_a_run_is_never_overwritten_and_a_changed_one_is_not_resumed(judge, run):
    server = judge()
    made = run(server, out="run")
    before, sent = logged(), len(server.requests)
    with pytest.raises(InputError, match="already holds a run"):
        run(server, out="run")
    with pytest.raises(InputError, match="arms.a.model changed from unset to 'other'"):
        run({"url": server.url, "model": "other"}, out="run", resume=True)
    assert run(server, out="run", resume=True).summary() == made.summary()
    assert logged() == before and len(server.requests) == sent


def test_two_runs_cannot_share_a_folder(judge, cli, scenario):
    server = judge(after(0.5))
    with started("run", scenario(server.url), "--out", "run"):
        wait_for(lambda: server.requests)
        for more in ([], ["--resume"]):
            assert "another jevtime" in cli("run", "s.toml", "--out", "run", *more, code=2).stderr


def test_a_revoked_key_stops_its_arm_only_and_a_resume_finishes(judge, run):
    calls, revoked = count(), [True]
    server = judge(lambda _: http({"error": "Key revoked"}, 401) if revoked and next(calls) > 5 else verdict())
    arms = {"a": server, "b": judge()}
    summary = run(arms, limit=60, out="run", warmup=1).summary()
    assert [arm["assigned"] for arm in summary["arms"].values()] == [15, 60]
    assert "Key revoked" in summary["warnings"][0]["message"]
    revoked.clear()
    summary = run(arms, limit=60, out="run", warmup=1, resume=True).summary()
    assert summary["arms"]["a"]["outcomes"]["compliant"] == 50 and not summary["partial"]


def test_a_server_that_restarts_costs_some_cases_and_not_the_run(judge, scenario):
    server = judge(after(0.01))
    with started("run", scenario(server.url), "--limit", 200, "--out", "run") as process:
        wait_for(lambda: len(server.scored) > 5)
        server.close()
        time.sleep(0.5)
        judge(port=server.port)
        assert process.wait() == 0
    outcomes = open_run("run").summary()["arms"]["a"]["outcomes"]
    assert outcomes["failed"] <= 10 and outcomes["failed"] + outcomes["compliant"] == 200


def test_when_every_request_times_out_every_format_is_written(judge, cli, scenario):
    server = judge(after(0.3))
    cli("run", scenario(server.url), "--timeout", "50ms", "--limit", 3, "--out", "run", code=1)
    assert json.loads(Path("run/summary.json").read_text())["arms"]["a"]["reasons"] == {"timeout": 3}
    assert all(open_run("run").report(name) for name in ("table", "json", "csv", "md", "html", "hdr", "svg"))


def test_a_lost_worker_is_reported_and_its_records_are_kept(judge, cli, scenario):
    server = judge(after(0.05))
    command = ["run", scenario(server.url), "--limit", 120, "--concurrency", 2, "--workers", 2, "--out", "run"]
    with started(*command) as process:
        wait_for(lambda: sum(b'"decision"' in content for content in logged().values()) == 2)
        workers_of(process)[1].kill()
        assert "was lost" in process.communicate()[1] and process.returncode == 1
    assert {attempt["decision"] % 2 for attempt in open_run("run").attempts()} == {0, 1}
    cli(*command, "--resume")
    assert open_run("run").summary()["arms"]["a"]["outcomes"]["compliant"] == 120


def test_a_log_that_cannot_grow_stops_the_run_and_it_resumes(judge, cli, scenario):
    command = ["run", scenario(judge(after(0.005)).url), "--limit", 400, "--out", "run"]
    limited = cli(*command, code=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)))
    assert "cannot write the log" in limited.stderr and 100 < open_run("run").summary()["arms"]["a"]["assigned"] < 400
    cli(*command, "--resume")
    assert open_run("run").summary()["arms"]["a"]["assigned"] == 400


def test_on_a_full_disk_the_reserve_takes_the_records_still_on_their_way(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1500k", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        (tmp_path / "log").mkdir()
        log, line = LogWriter(tmp_path), b"x" * 99_999 + b"\n"
        for _ in range(10):
            log.append(0, line)
        assert "No space left" in log.problem and (tmp_path / "log/0000-000.jsonl").read_bytes() == line * 10
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_low_descriptor_limit_is_raised_or_refused(judge, cli, scenario):
    server = judge(after(0.05))
    command = ["run", scenario(server.url), "--limit", 100, "--concurrency", 100, "--out"]
    refused = cli(*command, "a", code=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    assert "ulimit -n" in refused.stderr and not server.requests
    cli(*command, "b", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 1000)))
    assert open_run("b").summary()["arms"]["a"]["coverage"] == 1


def sim(port, *more):
    return {
        "url": f"http://127.0.0.1:{port}/v1/systemone",
        "start": ["jevtime", "serve", "sim", "--port", str(port), *more],
    }


def test_quitting_does_not_turn_open_requests_into_failures(cli, scenario):
    arm = sim(free_port(), "--latency", "2s")
    command = ["run", scenario(arm["url"], "[load]\nwarmup = 0", start=arm["start"]), "--limit", 4, "--concurrency", 4]
    with started(*command, "--out", "run") as process:
        wait_for(lambda: any(b'"turn"' in content for content in logged().values()))
        process.send_signal(signal.SIGINT)
        wait_for(lambda: "Ctrl-C again" in process.stderr.readline())
        process.send_signal(signal.SIGINT)
        process.wait()
    cli(*command, "--out", "run", "--resume")
    assert open_run("run").summary()["arms"]["a"]["outcomes"]["compliant"] == 4


def test_a_resume_goes_on_without_an_arm_that_is_still_stopped(judge, run):
    calls, down = count(), [True]
    flaky = judge(lambda _: http(status=503) if down and next(calls) > 4 else verdict())
    arms = {"capped": {"url": judge().url, "price": {"request": 1}, "max_cost": 5}, "flaky": flaky}
    assert run(arms, limit=30, out="run", warmup=1).summary()["arms"]["flaky"]["assigned"] == 14
    down.clear()
    resumed = run(arms, limit=30, out="run", warmup=1, resume=True)
    assert [arm["assigned"] for arm in resumed.summary()["arms"].values()] == [4, 30]


def test_a_kill_in_the_cooldown_leaves_nothing_to_send_again(judge, cli, scenario):
    server = judge()
    command = ["run", scenario(server.url, f'[arms.b]\nurl = "{judge().url}"', cooldown="2s"), "--out", "run"]
    with started(*command):
        wait_for(lambda: any(b'"cooldown"' in content for content in logged().values()))
    cli(*command, "--resume")
    assert len(server.scored) == 60


def test_a_started_server_is_timed_cooled_and_ended(run, monkeypatch):
    monkeypatch.setenv("SIM_KEY", "the-key-everywhere")
    port = free_port()
    made = run(sim(port, "--latency", "1ms", "--key-env", "SIM_KEY") | {"cooldown": 0.3, "key_env": "SIM_KEY"})
    arm = made.summary()["arms"]["a"]
    scopes = arm["scopes_s"]
    assert arm["coverage"] == 1 and scopes["cooldown"] >= 0.3 and min(scopes["startup"], scopes["shutdown"]) > 0
    parts = ("loop", "startup", "warmup", "cooldown", "shutdown")
    assert scopes["session"] == pytest.approx(sum(scopes[part] for part in parts))
    assert "listening" in (made.path / "servers/1-a.log").read_text() and not is_listening(port)


def test_start_up_lasts_until_a_real_request_is_answered(run):
    port, home = free_port(), str(Path(__file__).parents[2])
    program = f"""
import sys, time; sys.path.append({home!r})
from jevtime.runner.coordinator.recorder import Recorder
from tests.support.fake import *
ready = time.monotonic() + 0.5
FakeJudge(lambda _: verdict() if time.monotonic() > ready else http(status=503), port={port}); time.sleep(60)"""
    arm = run(sim(port) | {"start": [sys.executable, "-c", program]}).summary()["arms"]["a"]
    assert arm["coverage"] == 1 and arm["scopes_s"]["startup"] >= 0.5


def test_a_taken_port_is_refused(judge, run):
    server = judge()
    with pytest.raises(InputError, match="already taken"):
        run(sim(server.port))
    assert not server.requests


def test_a_server_that_dies_is_reported_with_its_last_lines_but_no_key(judge, run, monkeypatch):
    monkeypatch.setenv("OWN_KEY", "own-secret")
    monkeypatch.setenv("OTHER_KEY", "other-secret")
    dying = {
        "start": ["sh", "-c", "echo no model: $OWN_KEY/$OTHER_KEY.; exit 3; : --api-key typed-key"],
        "key_env": "OWN_KEY",
    }
    made = run({"a": sim(free_port()) | dying, "b": {"url": judge().url, "key_env": "OTHER_KEY"}})
    assert "exited with code 3. Its last lines:\n  no model: [masked]/." in made.summary()["warnings"][0]["message"]
    assert "typed-key" not in (made.path / "manifest.json").read_text()


def test_kill_9_ends_a_stubborn_servers_whole_tree(scenario):
    port = free_port()
    script = f"trap '' TERM; (sleep 300 &) ; {sys.executable} -m jevtime serve sim --port {port} & wait"
    with started("run", scenario(sim(port)["url"], start=["sh", "-c", script]), "--duration", "60s") as process:
        wait_for(lambda: is_listening(port))
        tree = psutil.Process(process.pid).children(recursive=True)
    assert len(tree) >= 5
    wait_for(lambda: gone(tree))


def test_a_short_timeout_that_is_being_measured_does_not_stop_the_arm(judge, run):
    made = run(judge(after(0.06)), limit=24, timeout=0.02, concurrency=2)
    assert not made.summary()["partial"] and made.summary()["arms"]["a"]["reasons"] == {"timeout": 24}


@pytest.mark.parametrize("load", [["--concurrency", 2], ["--rate", 100]])
def test_ctrl_z_pauses_the_sending_and_leaves_the_figures_alone(judge, scenario, load):
    server = judge(after(0.02))
    command = [*JEVTIME, "run", scenario(server.url), "--limit", "150", *map(str, load), "--out", "run"]
    with subprocess.Popen(command, process_group=0, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: len(server.scored) > 20)
        process.send_signal(signal.SIGTSTP)
        wait_for(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
        time.sleep(1.5)
        sent_while_stopped = len(server.scored)
        process.send_signal(signal.SIGCONT)
    arm = open_run("run").summary()["arms"]["a"]
    assert sent_while_stopped < arm["outcomes"]["compliant"] == 150 and process.returncode == 0
    assert arm["scopes_s"]["loop"] < server.scored[-1].at - server.scored[0].at - 1


def test_names_that_are_not_valid_text_do_not_hang_a_run(judge, cli):
    folder = Path(os.fsdecode(b"caf\xe9"))
    folder.mkdir()
    cases = folder / os.fsdecode(b"r\xe9ponses.csv")
    cases.write_text("state,label\nhello,allow\n")
    server = judge()
    (folder / "s.toml").write_text(f'[arms.a]\nurl = "{server.url}"')
    cli("run", folder / "s.toml", "--limit", 2, "--out", folder / "run")
    cli("time", server.url, "--cases", cases)
    assert open_run(folder / "run").summary()["arms"]["a"]["coverage"] == 1
    assert "hello" in [request.unmarked_state for request in server.requests]


def test_an_error_while_taking_a_workers_records_ends_the_run(judge, run, monkeypatch):
    append = Recorder.append

    def failing(recorder, process, lines):
        if b'"decision"' in lines:
            raise MemoryError("no room")
        append(recorder, process, lines)

    monkeypatch.setattr(Recorder, "append", failing)
    assert "MemoryError: no room" in run(judge()).summary()["warnings"][0]["message"]


def test_error_bodies_have_a_total_limit_and_each_reason_keeps_examples(judge, run):
    calls = count()
    made = run(judge(lambda _: http(b"x" * 200_000, 500 if next(calls) < 100 else 418)), limit=120, warmup=0)
    kept = Counter(attempt["reason"] for attempt in made.attempts() if attempt["reply"])
    assert kept == {"http_500": 42, "http_418": 5} and made.summary()["arms"]["a"]["assigned"] == 120
