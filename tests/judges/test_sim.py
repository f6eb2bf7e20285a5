import json
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

import pytest
from typesafe_sdk import TypeSafeClient

from jevtime import InputError
from jevtime.judges.faults import parse_faults
from jevtime.judges.timing import Timing, parse_latency, parse_wander
from jevtime.model.marker import make_marker, text_prefix
from tests.support.programs import served

QUESTIONS = {
    "ok": {"type": "noul", "instructions": "Fine?"},
    "act": {"type": "choice", "instructions": "Next?", "criteria": {"go": "on", "stop": None}},
    "risk": {"type": "score", "instructions": "Risk?", "criteria": ["none", "some", "grave"]},
}
SCHEMA = {"json_schema": {"schema": {"properties": {"ok": {"type": "boolean"}, "sure": {"type": "number"}}}}}
MARKER = text_prefix(make_marker("run"))
LONG = "The agent ran the tests again. " * 200


class Reply(NamedTuple):
    status: int
    document: dict
    seconds: float


def post(url, route, body):
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=30)) as connection:
        began = time.perf_counter()
        connection.request("POST", route, json.dumps(body))
        response = connection.getresponse()
        return Reply(response.status, json.load(response), time.perf_counter() - began)


def ask(url, state):
    return post(url, "/v1/systemone", {"state": state, "questions": QUESTIONS})


def chat(url, system, user):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    return post(url, "/v1/chat/completions", {"messages": messages, "response_format": SCHEMA})


def test_the_official_sdk_reads_the_simulator():
    with (
        served("sim", "--latency", "0", "--cache", 0.5) as url,
        TypeSafeClient(api_key="dummy", base_url=url) as client,
    ):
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
    with served("sim", "--latency", "1ms", *(f"--fault={name}=10%" for name in faults), "--fault=hang=0.05") as url:
        made = run({"dialect": "chat", "url": url, "connections": "new"}, limit=200, concurrency=8, timeout=1)
    assert set(made.summary()["arms"]["a"]["reasons"]) == {*faults[:-1], "disconnected", "timeout"}


def test_capacity_queues(run):
    with served("sim", "--latency", "50ms", "--capacity", 2) as url:
        arm = run({"dialect": "systemone", "url": url}, limit=48, concurrency=8).summary()["arms"]["a"]
    assert arm["throughput"]["compliant_per_s"] <= 42 and arm["latency_ms"]["compliant"]["p95"] > 100


def test_the_cache_sees_markers_and_the_verdicts_do_not():
    with served("sim", "--latency", "0", "--cache", 0.8) as url:
        asked = [ask(url, state).document for state in (LONG, LONG, MARKER + LONG)]
        chats = [chat(url, system, LONG).document for system in ("Judge.", "Judge.", MARKER + "Judge.")]
    assert [reply["prompt_eval_cached_count"] / reply["usage"]["input_tokens"] for reply in asked] == [0, 1, 0]
    usages = [reply["usage"] for reply in chats]
    assert [usage["prompt_tokens_details"]["cached_tokens"] / usage["prompt_tokens"] for usage in usages] == [0, 1, 0]
    assert asked[0]["answers"] == asked[2]["answers"] and chats[0]["choices"] == chats[2]["choices"]


def test_a_run_reads_the_cached_tokens_in_each_dialect(run):
    with served("sim", "--latency", "0", "--cache", 0.8) as url:
        arms = {name: {"dialect": name, "url": url} for name in ("systemone", "chat")}
        arms["stream"] = arms["chat"] | {"stream": True}
        attempts = list(run(arms).attempts())
    assert all(0 <= attempt["cached_tokens"] <= attempt["input_tokens"] for attempt in attempts)
    assert {attempt["arm"] for attempt in attempts if attempt["cached_tokens"]} >= {"chat", "stream"}  # the system text


def test_a_hidden_cache_saves_time_and_says_nothing():
    with served("sim", "--latency", "400ms", "--cache", 1, "--hide-cache") as url:
        first, *repeats = [ask(url, LONG) for _ in range(4)]
        replies = [*repeats, chat(url, "Judge.", LONG)]
    assert first.seconds >= 0.4 > min(reply.seconds for reply in repeats)
    assert not any("cached" in json.dumps(reply.document) for reply in replies)


def test_the_rate_limit_covers_both_routes():
    with served("sim", "--latency", "0", "--rate-limit", 0.001) as url:
        assert [ask(url, "a").status, ask(url, "b").status, chat(url, "Judge.", "c").status] == [200, 429, 429]


def test_the_server_wanders_as_the_model_does():
    model = Timing(parse_latency("10ms"), wander=parse_wander("2:1h"), seed=13)
    expected_s = model.serve(0).end_s
    with served("sim", "--latency", "10ms", "--wander", "2:1h", "--seed", 13) as url:
        assert ask(url, "a").seconds >= expected_s > 0.1


@pytest.mark.parametrize(
    "options", ["--cache nan", "--cache 2", "--accuracy nan", "--hide-cache", "--rate-limit 0", "--wander 0.08"]
)
def test_a_bad_timing_option_is_named(cli, options):
    assert options.split()[0] in cli("serve", "sim", "--port", 0, *options.split(), code=2).stderr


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
