"""Streams on real sockets, against the times at which the server wrote them."""

import json
import subprocess
import sys
import time

import pytest

from jevtime import open_run
from jevtime.wire.clock import now_ns
from tests.support.fake import CHUNKED, chunk
from tests.support.programs import JEVTIME, wait_for, workers_of
from tests.support.replies import delta, events

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="kernel stamps are Linux's")
PIECES = ['{"verdict":', '"allow",', '"reason":"', *["word "] * 6, '"}']


def streaming(gap_s, before_first=lambda request: None, after_last=lambda request: None):
    """Also gives each scored stream's true time from the first token's write to the last one's."""
    spans_ns = []

    def behave(request):
        before_first(request)
        request.socket.sendall(CHUNKED)
        written_ns = []
        for event in events(*(delta(content=piece) for piece in PIECES)):
            time.sleep(gap_s if request.scored else 0)
            request.socket.sendall(chunk(event))
            written_ns.append(now_ns())
        spans_ns.extend([written_ns[-1] - written_ns[0]] * request.scored)
        after_last(request)
        [end] = events(delta("stop") | {"usage": {"prompt_tokens": 5, "completion_tokens": len(PIECES)}})
        return chunk(end) + chunk(b"")

    return behave, spans_ns


def test_the_report_gives_the_early_verdict_and_the_tokens_a_second(judge, run):
    behave, spans_ns = streaming(gap_s=0.03)
    made = run({"url": judge(behave).base, "dialect": "chat", "stream": True}, limit=5)
    arm = made.summary()["arms"]["a"]
    first, verdict, end = (arm["latency_ms"][name]["median"] for name in ("first_token", "complete_verdict", "all"))
    assert 30 <= first <= verdict < end - 100
    assert arm["streams"]["tokens_per_s_each"] == pytest.approx(9e9 / sorted(spans_ns)[2], rel=0.15)
    assert arm["streams"]["tokens_per_s_total"] == pytest.approx(10 * arm["throughput"]["compliant_per_s"])
    assert "complete verdict" in made.report() and "each stream" in made.report()


def test_a_first_token_that_a_frozen_worker_missed_is_a_bound_and_fails_no_limit(judge, cli, scenario):
    worker = []
    behave, _ = streaming(
        gap_s=0.05,
        before_first=lambda request: request.scored and wait_for(lambda: worker)[0].suspend(),
        after_last=lambda request: request.scored and worker[0].resume(),
    )
    file = scenario(judge(behave).base, dialect="chat", stream=True)
    with subprocess.Popen([*JEVTIME, "run", file, "--limit", "6", "--out", "run"], stdout=subprocess.PIPE) as process:
        worker += wait_for(lambda: workers_of(process))
        shown = process.communicate()[0].decode()
    summary = open_run("run").summary()
    arm = summary["arms"]["a"]
    assert arm["streams"]["at_least_ms"]["first_token"]["median"] < 250 < arm["latency_ms"]["first_token"]["median"]
    assert "A range" in shown and "--workers" in shown
    assert any("first tokens are upper bounds" in warning["message"] for warning in summary["warnings"])
    assert "unsure" in cli("check", "run", "--require", "first_token.median<250ms", code=1).stdout


def whole(*documents):
    return CHUNKED + b"".join(map(chunk, events(*documents))) + chunk(b"")


@pytest.mark.parametrize("asked", [True, False])
@pytest.mark.parametrize("field", ["content", "reasoning_content"])
def test_a_key_that_a_stream_echoes_in_pieces_is_masked(judge, run, monkeypatch, asked, field):
    monkeypatch.setenv("MY_API_KEY", "sk-first-second")
    reply = whole(*(delta(**{field: piece}) for piece in ("You sent sk-", "first-", "second.")), delta("stop"))
    made = run({"url": judge(lambda _: reply).base, "dialect": "chat", "stream": asked, "key_env": "MY_API_KEY"})
    assert "One reply was: You sent [masked]." in " ".join(made.report().split())
    assert not [path for path in made.path.rglob("*.json*") if "first-" in path.read_text()]


def test_an_error_in_mid_stream_is_quoted(judge, run):
    reply = whole(delta(content='{"verdict":'), {"error": {"message": "out of memory"}})
    made = run({"url": judge(lambda _: reply).base, "dialect": "chat", "stream": True})
    assert "out of memory" in json.dumps(made.summary()["warnings"])
