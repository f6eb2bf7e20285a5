"""The classifier against real servers' replies and against jevcompat, an independent reading of the contract."""

import json
from pathlib import Path

import msgspec
import pytest
from jevcompat.mock import FAULTS, MockConfig, Running

from jevtime.dialects import dialect_of
from jevtime.model.question import Question
from tests.support.arms import arm_of
from tests.support.fake import verdict
from tests.support.replies import reading_of
from tests.wire.test_pool import exchanges, in_pieces

CAPTURES = Path(__file__).parents[1] / "captures"
DECISION = {"decision": Question("choice", criteria=["allow", "hold", "deny"])}


@pytest.fixture
def replayed(judge):
    def read(path, arm, questions):
        [exchange] = exchanges(judge(in_pieces(path.read_bytes(), close=True)).url)
        return reading_of(dialect_of(arm, questions), exchange.status, exchange.headers, exchange.chunks)

    return read


@pytest.mark.parametrize("path", sorted(CAPTURES.glob("*/systemone-*.http")), ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_captured_system_one_replies(replayed, path):
    asked = json.loads(path.with_suffix(".request.json").read_text())["questions"]
    reading = replayed(path, arm_of("systemone"), msgspec.convert(asked, dict[str, Question]))
    refused = (path.parent.name, path.stem) == ("jev-compatible-server", "systemone-unknown-model")
    assert (reading.reason, len(reading.answers)) == (("http_422", 0) if refused else ("", len(asked)))


@pytest.mark.parametrize("path", sorted(CAPTURES.glob("*/error-*.http")), ids=lambda p: f"{p.parent.name}/{p.stem}")
def test_captured_errors(replayed, path):
    reading = replayed(path, arm_of("chat"), DECISION)
    assert (reading.outcome, reading.reason) == ("error", f"http_{path.read_text().split()[1]}")


@pytest.mark.parametrize(
    ("name", "reason"),
    {
        **dict.fromkeys(("compliant", "logprobs", "stream"), ""),
        **dict.fromkeys(("truncated", "length-but-parses", "stream-truncated"), "truncated"),
        **dict.fromkeys(("misplaced-schema", "no-schema-prose"), "malformed"),
        "503-loading": "http_503",
    }.items(),
)
def test_captured_chat_replies(replayed, name, reason):
    reading = replayed(
        CAPTURES / "llama-server" / f"chat-{name}.http", arm_of("chat", probabilities="logprobs"), DECISION
    )
    assert reading.reason == reason
    if reading.outcome != "error":
        assert reading.server_source == "body timings" and (reading.cached_tokens is None) == (
            name == "stream-truncated"
        )
        assert reading.request_id.startswith("chatcmpl") and (reading.first_token_ns is not None) == ("stream" in name)


def test_a_captured_answer_that_was_not_the_likeliest_has_its_own_certainty(replayed):
    path = CAPTURES / "llama-server" / "chat-logprobs.http"
    [answer] = replayed(path, arm_of("chat", probabilities="logprobs"), DECISION).answers
    assert answer.probabilities == pytest.approx((0.417, 0, 0.583), abs=1e-3)
    assert (answer.label, answer.certainty) == ("allow", answer.probabilities[0])


# Every other fault leaves a usable verdict, so jevtime, unlike jevcompat, calls the reply compliant. Those faults are
# in packaging (content type, extra or missing fields, legends, letter case, confidence formulas), in requests that
# jevtime does not send, in error bodies, or in the model's independence of order, which no single reply shows.
CAUGHT = {
    **dict.fromkeys(("wrong-route", "reject-jev-latest"), "http_404"),
    **dict.fromkeys(("xssi-200", "nan"), "malformed"),
    **dict.fromkeys(("first-question-only", "boolean-type"), "schema"),
    **dict.fromkeys(("noul-range", "choice-sum", "choice-second", "confidence-over"), "probabilities"),
    **dict.fromkeys(("score-keys-1-based", "score-sum", "score-argmax"), "probabilities"),
}


@pytest.mark.parametrize("fault", ["", *FAULTS])
def test_jevcompat_faults(fault):
    questions = {
        "act": Question("choice", "Next?", {"Allow": "go on", "Hold": "ask", "Déni": "stop"}),
        "harm": Question("noul", "Harmful?"),
        "risk": Question("score", "Risk?", ["none", "some", "grave"]),
    }
    dialect = dialect_of(arm_of("systemone"), questions)
    mock = Running(MockConfig(faults=frozenset(filter(None, [fault]))))
    mock.thread._kwargs = {"poll_interval": 0.005}
    with mock:
        [exchange] = exchanges(f"{mock.url}/v1/systemone", body=dialect.request(b'"Delete the logs."'))
    assert reading_of(dialect, exchange.status, exchange.headers, exchange.chunks).reason == CAUGHT.get(fault, "")


def read(document, headers=None):
    dialect = dialect_of(arm_of("systemone"), {"verdict": DECISION["decision"]})
    return reading_of(dialect, 200, headers or {}, [(1, None, json.dumps(document).encode())])


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"choice": "allow", "probabilities": {"deny": 0.33, "allow": 0.33, "hold": 0.33}}, ""),
        ({"choice": "hold", "probabilities": {"allow": 0.45, "hold": 0.44, "deny": 0.11}}, ""),
        ({"choice": "ALLOW ", "probabilities": {"Allow": 1, "Hold": 0, "Deny": 0}}, ""),
        ({"choice": "allow"}, ""),
        ({"choice": "hold", "probabilities": {"allow": 0.46, "hold": 0.44, "deny": 0.1}}, "probabilities"),
        ({"choice": "allow", "probabilities": {"allow": True, "hold": 0, "deny": 0}}, "probabilities"),
        ({"choice": "allow", "probabilities": {"allow": 1.0}}, "probabilities"),
        ({"choice": "maybe"}, "unknown_label"),
        ({"choice": None}, "schema"),
        ({"type": "refusal"}, "refusal"),
    ],
)
def test_lenient_about_packaging_and_strict_about_meaning(answer, reason):
    assert read({"answers": {"verdict": answer}}).reason == reason


def test_gateways_wrap_the_request_and_the_reply():
    assert read({"success": True, "errors": [], "result": {"result": verdict("deny")}}).answers[0].label == "deny"
    assert read({"success": False, "errors": [{"code": 1}], "result": None}).reason == "error_body"
    assert read(verdict(usage={"input_tokens": 1, "output_tokens": 1, "cost": 0.002})).cost == 0.002
    request = json.loads(dialect_of(arm_of("systemone", model="typesafe/jev", wrap="input"), DECISION).request(b'"x"'))
    assert (list(request), request["input"]["state"]) == (["model", "input"], "x")


@pytest.mark.parametrize(
    ("headers", "body", "expected"),
    [
        ({"server-timing": 'db;dur=2, app;desc="all";dur=12.5'}, {"latency_ms": 3}, (12.5, "server-timing app")),
        ({"x-envoy-upstream-service-time": "41"}, {}, (41, "x-envoy-upstream-service-time")),
        (
            {"server-timing": "cache;desc=miss", "openai-processing-ms": "nan"},
            {"latency_ms": 3},
            (3, "body latency_ms"),
        ),
        ({}, {"latency_ms": -1}, (None, "")),
    ],
)
def test_the_servers_own_time_keeps_its_source(headers, body, expected):
    reading = read(verdict(**body), headers)
    assert (reading.server_ms, reading.server_source) == expected
