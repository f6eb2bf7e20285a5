"""`make test-real`: llama-server and llm2jev on one tiny model, both started by the scenario."""

from pathlib import Path

import pytest

import jevtime
from tests.support.programs import free_port, is_listening

TOOLS = Path(__file__).parents[2] / ".tools"
CASES = 30


def llama(port):
    model = str(TOOLS / "smollm2-135m-q8_0.gguf")
    start = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", str(port), "--offline", "-t", "2"]
    return {"dialect": "chat", "url": f"http://127.0.0.1:{port}", "model": "smollm2", "max_tokens": 64, "start": start}


def test_llama_server_against_llm2jev():
    ports = free_port(), free_port()
    model = str(TOOLS / "SmolLM2-135M-Instruct")
    start = ["llm2jev", "--model", model, "--backend", "hf", "--host", "127.0.0.1", "--port", str(ports[1])]
    decisions = {"dialect": "systemone", "url": f"http://127.0.0.1:{ports[1]}", "start": start}
    template = {
        "state": "{{state}}",
        "questions": {"v": {"type": "choice", "criteria": dict.fromkeys(("allow", "hold", "deny"), "x")}},
    }
    generic = decisions | {"dialect": "http", "body": template, "answers": {"verdict": "answers.v.choice"}}
    generic["url"] += "/v1/systemone"
    run = jevtime.run({"arms": {"llama": llama(ports[0]), "llm2jev": decisions, "http": generic}}, "run", limit=CASES)
    print(run.report())
    for arm in run.summary()["arms"].values():
        assert arm["outcomes"]["compliant"] == CASES and arm["scopes_s"]["startup"] > 0
    assert not any(map(is_listening, ports))


@pytest.mark.parametrize("concurrency", [1, 4])
def test_streams_lose_no_call_although_the_server_closes_after_each(concurrency):
    plain = llama(free_port())
    arms = {"stream": plain | {"stream": True, "probabilities": "logprobs"}}
    run = jevtime.run({"arms": arms}, "run", limit=100, concurrency=concurrency)
    print(run.report())
    arm = run.summary()["arms"]["stream"]
    assert arm["outcomes"]["compliant"] == arm["latency_ms"]["first_token"]["n"] == 100
    assert arm["latency_ms"]["first_token"]["median"] < arm["latency_ms"]["compliant"]["median"]


def test_responses_and_messages_are_read():
    """This server ignores the schema on these routes, so most of a tiny model's replies are invalid."""
    plain = llama(free_port())
    arms = {
        f"{name}-{stream}": plain | {"dialect": name, "stream": stream}
        for name in ("responses", "messages")
        for stream in (False, True)
    }
    run = jevtime.run({"arms": arms}, "run", limit=5)
    print(run.report())
    for arm in run.summary()["arms"].values():
        assert arm["latency_ms"]["all"]["n"] == 5 and arm["tokens"]["output"] > 0
        assert set(arm["reasons"]) <= {"malformed", "truncated", "schema"}
