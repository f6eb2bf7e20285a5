from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from jevtime.dialects.refusals import Refusal, asked_wait_s
from jevtime.model.question import Answer, Question
from jevtime.model.records import Attempt
from jevtime.runner.rules.decision import FIRST_STEP, advance, decision_rules
from jevtime.scenario.file import build_scenario

PAIR = Question("choice", criteria=["A", "B"], both_orders=True)


def reply(what):
    """A status, a reason, or the probability of a verdict of A."""
    attempt = Attempt("compliant", arm="a", start_ns=5, interval_ns=10)
    if isinstance(what, float):
        attempt.answers = (Answer("A", (what, 1 - what)),)
    elif isinstance(what, int):
        attempt.outcome, attempt.reason, attempt.status = "error", f"http_{what}", what
    else:
        outcomes = {"malformed": "invalid", "stale_connection": "cancelled", "client_limit": "cancelled"}
        attempt.outcome, attempt.reason = outcomes.get(what, "failed"), what
    return attempt


def rules_of(retries=0, orders=1, threshold=None):
    arms = {"a": {"url": "kev"}, "b": {"url": "kev"}}
    if threshold is not None:
        arms["both"] = {"first": "a", "fallback": "b", "threshold": threshold}
    rules = decision_rules(build_scenario({"arms": arms, "load": {"retries": retries}}), list(arms)[-1])
    return replace(rules, questions=(PAIR,), orders=orders)


def played(replies, **keys):
    """The attempts as they would be logged, and the step that each led to."""
    rules, step, attempts, steps = rules_of(**keys), FIRST_STEP, [], []
    for what in replies:
        attempts.append(reply(what))
        steps.append(step := advance(rules, step, attempts[-1]))
    return attempts, steps


@pytest.mark.parametrize(
    ("keys", "replies", "places"),
    [
        ({}, [0.9], [(0, 0)]),
        ({}, [503], [(0, 0)]),
        ({}, ["stale_connection", 0.9], [(0, 0), (0, 0)]),
        ({"retries": 2}, [429, "timeout", 503], [(0, 0), (0, 1), (0, 2)]),
        ({"retries": 2}, [408, 0.9], [(0, 0), (0, 1)]),
        ({"retries": 2}, [400], [(0, 0)]),
        ({"retries": 2}, ["malformed"], [(0, 0)]),
        ({"retries": 2}, ["too_large"], [(0, 0)]),
        ({"orders": 2}, [0.9, 0.9], [(0, 0), (1, 0)]),
        ({"orders": 2}, ["malformed"], [(0, 0)]),
        ({"orders": 2, "retries": 1}, [503, 0.9, 503, 0.9], [(0, 0), (0, 1), (1, 0), (1, 1)]),
        ({"threshold": 0.8}, [0.8], [(0, 0)]),
        ({"threshold": 0.8}, [0.7, 0.6], [(0, 0), (1, 0)]),
        ({"threshold": 0.8}, [500, "timeout"], [(0, 0), (1, 0)]),
        ({"threshold": 0.8}, ["client_limit"], [(0, 0)]),
        (
            {"threshold": 0.8, "orders": 2},
            [0.9, 0.9, 0.9, 0.9],
            [(0, 0), (1, 0), (2, 0), (3, 0)],
        ),  # the orders disagree
        ({"threshold": 0.8, "orders": 2}, ["malformed", 0.9, 0.9], [(0, 0), (2, 0), (3, 0)]),
    ],
)
def test_a_decision_takes_these_steps_and_tries_and_only_its_last_attempt_is_last(keys, replies, places):
    attempts, steps = played(replies, **keys)
    assert [(attempt.step, attempt.try_number) for attempt in attempts] == places and steps[-1] is None
    assert [attempt.last for attempt in attempts] == [False] * (len(replies) - 1) + [True]


def test_a_later_step_carries_the_earlier_ones_time_and_answers():
    (first, second), _ = played([0.9, 0.7], orders=2)
    assert first.folded and (second.earlier_ns, second.began_ns, second.original) == (10, 5, first.answers)
    assert second.answers[0].label == "B"


def test_only_what_the_server_may_have_read_counts_as_a_resend():
    _, steps = played(["stale_connection", 429, "connect", 504, "timeout"], retries=9)
    assert [step.resends for step in steps] == [0, 0, 0, 1, 2]
    assert [step.new_connection for step in steps] == [True, False, False, False, False]


def test_back_off_doubles_to_five_seconds_unless_the_server_says():
    _, steps = played([503] * 6, retries=9)
    for step, longest in zip(steps, (0.5, 1, 2, 4, 5, 5), strict=True):
        assert 0.75 * longest <= step.wait_s <= longest
    assert advance(rules_of(retries=1), FIRST_STEP, reply(429), Refusal(wait_s=7)).wait_s == 7
    assert advance(rules_of(retries=1), FIRST_STEP, reply(429), Refusal(wait_s=601)) is None
    assert advance(rules_of(retries=1), FIRST_STEP, reply(503), Refusal(should_retry=False)) is None


@pytest.mark.parametrize(
    ("headers", "wait_s"),
    [
        ({"retry-after-ms": "250", "retry-after": "9"}, 0.25),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:03 GMT"}, 3),
        ({"retry-after": "Wed, 21 Oct 2015 07:00:00 GMT"}, 0),
        ({"retry-after": "nan"}, None),
        ({}, None),
    ],
)
def test_each_form_of_retry_after(headers, wait_s):
    assert asked_wait_s(headers, now=datetime(2015, 10, 21, 7, 28, tzinfo=UTC)) == wait_s
