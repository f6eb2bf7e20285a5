"""An arm's own timeout, retries and back-off, and a fallback without a threshold."""

import threading
from itertools import count, pairwise

import pytest

import jevtime
from tests.support.fake import after, completion, http, verdict

SAFE = {"first": "quick", "fallback": "steady"}


@pytest.fixture
def hangs():
    """A judge's behaviour: it answers nothing until the test ends."""
    ended = threading.Event()

    def behave(_):
        ended.wait(60)

    yield behave
    ended.set()


def only_safe(quick, steady, **options):
    arms = {"quick": quick, "steady": {"url": steady.url}, "safe": SAFE}
    return jevtime.run({"arms": arms}, "run", arms="safe", **options).summary()


def test_each_arm_has_its_own_timeout(judge, run):
    slow = judge(after(0.1))
    arms = run({"hasty": {"url": slow.url, "timeout": "20ms"}, "patient": slow}, limit=2, warmup=0).summary()["arms"]
    assert (arms["hasty"]["reasons"], arms["patient"]["coverage"]) == ({"timeout": 2}, 1)


def test_an_arms_retries_and_backoff_replace_the_loads(judge, run):
    own, usual, never = (judge(lambda _: http(status=500)) for _ in range(3))
    arms = {
        "own": {"url": own.url, "retries": 2, "backoff": "60ms"},
        "usual": usual,
        "never": {"url": never.url, "retries": 0},
    }
    run(arms, limit=1, warmup=0, retries=1, backoff=0)
    assert [len(each.scored) for each in (own, usual, never)] == [3, 2, 1]
    first_wait, second_wait = (later.at - earlier.at for earlier, later in pairwise(own.scored))
    assert first_wait >= 0.06 and second_wait >= 0.12


def test_a_fallback_is_asked_only_where_a_judge_without_confidence_gives_no_verdict(judge, run, cli):
    def refuses_some(request):
        return completion("no idea") if request.scored and len(request.state) % 2 else completion()

    quick, steady = judge(refuses_some), judge()
    arms = {"quick": {"url": f"{quick.base}/v1/chat/completions"}, "steady": steady, "safe": SAFE}
    summary = run(arms, limit=20, out="run").summary()["arms"]
    unanswered = summary["quick"]["outcomes"]["invalid"]
    cascade = summary["safe"]["cascade"]
    assert 0 < unanswered < 20 and summary["safe"]["coverage"] == 1
    assert (cascade["threshold"], cascade["escalated_share"]) == (None, unanswered / 20)
    assert (cascade["predicted"]["escalated"], len(steady.scored)) == (unanswered, 20 + unanswered)
    assert "quick, then steady where it gives no verdict" in cli("report", "run").stdout


def test_the_time_to_a_verdict_has_the_first_judges_timeouts_and_backoff(judge, run):
    quick = {"url": judge(after(0.15)).url, "timeout": "30ms", "retries": 1, "backoff": "50ms"}
    steady = judge(after(0.02))
    safe = run({"quick": quick, "steady": steady, "safe": SAFE}, limit=3, warmup=0).summary()["arms"]["safe"]
    least_ms = 30 + 50 + 30 + 20
    assert safe["latency_ms"]["to_verdict"]["median"] >= least_ms
    assert safe["cascade"]["escalated_ms"]["median"] >= least_ms
    assert safe["cascade"]["predicted"]["median_ms"] >= least_ms


@pytest.mark.parametrize("load", [{}, {"concurrency": 4}, {"rate": 200}], ids=str)
def test_a_first_judge_that_is_down_does_not_stop_its_fallback(judge, load):
    gone = judge()
    gone.close()
    summary = only_safe({"url": gone.url}, judge(), limit=30, **load)
    safe = summary["arms"]["safe"]
    assert not summary["partial"]
    assert (safe["outcomes"]["compliant"], safe["cascade"]["escalated_share"]) == (30, 1)


def test_a_first_judge_that_hangs_is_waited_for_once(judge, hangs):
    calls = count()
    quick = judge(lambda request: hangs(request) if request.scored or next(calls) else None)
    summary = only_safe({"url": quick.url, "timeout": "20ms"}, judge(), limit=25, warmup=0)
    assert summary["arms"]["safe"]["outcomes"]["compliant"] == len(quick.scored) == 25
    assert len(quick.requests) == 25 + 1


def test_a_first_judge_that_dies_stops_only_its_own_arm(judge, run):
    quick = judge(lambda request: http(status=503) if len(quick.requests) > 20 else verdict())
    summary = run({"quick": quick, "steady": judge(), "safe": SAFE}, limit=40).summary()["arms"]
    assert summary["safe"]["outcomes"]["compliant"] == 40
    assert summary["quick"]["assigned"] < 40


def test_a_first_judges_wrong_key_still_stops_the_warm_up(judge):
    steady = judge()
    summary = only_safe({"url": judge(lambda _: http(status=401)).url}, steady, limit=5)
    assert summary["partial"] and not steady.scored


def test_a_grids_arms_share_its_cap_on_cost(judge, run):
    server = judge()
    grid = {"url": server.url, "price": {"request": 1}, "max_cost": 10, "vary": {"body.n": [1, 2, 3]}}
    run(grid, limit=20, warmup=1)
    assert len(server.requests) == 10


def test_a_grids_arms_share_its_cap_on_rate(judge, run):
    server = judge()
    run({"url": server.url, "max_rpm": 600, "vary": {"body.n": [1, 2, 3, 4]}}, limit=2, warmup=0)
    first, *_, last = server.requests
    assert last.at - first.at > 0.5  # seven gaps of 0.1 s, where a cap for each arm would leave one
