import subprocess
import sys
from pathlib import Path

import pytest
from typesafe_sdk import TypeSafeClient

from jevtime import InputError
from jevtime.judges.sim import parse_faults, parse_latency
from tests.support.programs import served

QUESTIONS = {
    "ok": {"type": "noul", "instructions": "Fine?"},
    "act": {"type": "choice", "instructions": "Next?", "criteria": {"go": "on", "stop": None}},
    "risk": {"type": "score", "instructions": "Risk?", "criteria": ["none", "some", "grave"]},
}


def test_the_official_sdk_reads_the_simulator():
    with served("sim", "--latency", "0") as url, TypeSafeClient(api_key="dummy", base_url=url) as client:
        reply = client.system_one(state={"log": "done"}, questions=QUESTIONS)
        assert client.models.list().models[0].name == reply.model == "simulated-judge"
    assert 0 <= reply.answers["ok"].noul <= 1 and reply.answers["act"].choice in ("go", "stop")
    assert 0 <= reply.answers["risk"].score <= 2


def test_both_dialects_answer_all_question_types_and_are_called_simulated(run):
    with served("sim", "--latency", "5ms") as url:
        arms = {name: {"dialect": name, "url": url} for name in ("systemone", "chat")}
        arms["stream"] = arms["chat"] | {"stream": True, "probabilities": "stated"}
        made = run(arms, tables={"questions": {**QUESTIONS, "act": QUESTIONS["act"] | {"criteria": ["go", "stop"]}}})
    assert all(arm["coverage"] == 1 and len(arm["quality"]) == 3 for arm in made.summary()["arms"].values())
    assert made.summary()["arms"]["stream"]["latency_ms"]["first_token"]["n"] == 5
    assert all("Simulated: systemone, chat, stream" in made.report(name) for name in ("table", "md", "html"))


def test_each_fault_gives_its_reason(run):
    faults = ("truncated", "malformed", "refusal", "unknown_label", "empty", "error_body", "http_529", "disconnect")
    with served("sim", "--latency", "1ms", *(f"--fault={name}=10%" for name in faults), "--fault=hang=0.03") as url:
        made = run({"dialect": "chat", "url": url, "connections": "new"}, limit=200, concurrency=8, timeout=1)
    assert set(made.summary()["arms"]["a"]["reasons"]) == {*faults[:-1], "disconnected", "timeout"}


def test_capacity_queues(run):
    with served("sim", "--latency", "50ms", "--capacity", 2) as url:
        arm = run({"dialect": "systemone", "url": url}, limit=16, concurrency=8).summary()["arms"]["a"]
    assert arm["throughput"]["compliant_per_s"] <= 40.5 and arm["latency_ms"]["compliant"]["p95"] > 100


@pytest.mark.parametrize("parse", [lambda: parse_latency("normal:1s"), lambda: parse_faults(["hang=.6", "empty=.6"])])
def test_bad_options_are_refused(parse):
    with pytest.raises(InputError):
        parse()


def test_without_kernel_stamps_uvloop_or_posix_calls_a_run_still_works_and_says_so(scenario, monkeypatch):
    from jevtime import open_run
    from tests.support.programs import JEVTIME, free_port

    Path("sitecustomize.py").write_text(
        "import os, select, selectors, socket, sys, asyncio, subprocess, psutil, zoneinfo\n"
        "sys.modules['uvloop'] = sys.modules['resource'] = None\n"
        "del os.killpg, select.epoll\n"
        "socket.socket.recvmsg = socket.socket.recvmsg_into = None\n"
        "selectors.DefaultSelector = selectors.SelectSelector\n"
        "sys.platform = 'elsewhere'\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    port = free_port()
    file = scenario(f"http://127.0.0.1:{port}/v1/systemone", start=["jevtime", "serve", "sim", "--port", str(port)])
    subprocess.run(
        [*JEVTIME, "run", file, "--limit", "10", "--rate", "50", "--out", "run"], check=True, stderr=sys.stderr
    )
    summary = open_run("run").summary()
    assert (summary["run"]["stamp_source"], summary["arms"]["a"]["coverage"]) == ("read", 1)
    assert "read_stamps" in [warning["code"] for warning in summary["warnings"]]
    assert all(attempt["interval_ms"] >= attempt["server_ms"] for attempt in open_run("run").attempts())
