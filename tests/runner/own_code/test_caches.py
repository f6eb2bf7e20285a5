"""A cache in a user's code, or behind it, never passes for the judge."""

import pytest

from tests.support.own_code import MINE, reasons, timed, write_judge
from tests.support.programs import served


@pytest.mark.parametrize(
    "states", [["a", "é\n"], [{"n": 1, "text": "a b"}, {"n": 2, "text": "c d"}]], ids=["texts", "objects"]
)
def test_a_function_that_looks_states_up_gets_them_unchanged_and_may_raise_on_filler(states):
    write_judge(f"judge = lambda state: ['allow', 'deny'][{states!r}.index(state)]")
    run = timed({"one": MINE, "two": MINE}, states)
    assert reasons(run) == [""] * 4
    assert {each["reason"] for each in run.attempts(warmup=True) if each["phase"] == "warmup"} == {"http_500"}


def test_a_function_s_own_cache_is_never_hit():
    write_judge("""
        @functools.cache
        def judge(state):
            time.sleep(0.02)
            return "allow"
    """)
    intervals = [attempt["interval_ms"] for attempt in timed(MINE, "aab", duration=0.5).attempts()]
    assert len(intervals) > 3 and min(intervals) >= 20


def test_nor_is_a_cache_on_one_field_of_the_state():
    write_judge("""
        @functools.cache
        def rate(answer):
            time.sleep(0.02)
            return "allow"
        def judge(state):
            assert list(state) == ["kind", "question", "answer"] and state["kind"] == "qa"
            return rate(state["answer"])
    """)
    run = timed(MINE, [{"kind": "qa", "question": "is it?", "answer": "it is"}], duration=0.5)
    assert set(reasons(run)) == {""} and min(attempt["interval_ms"] for attempt in run.attempts()) >= 20


def test_the_cache_of_a_server_that_it_calls_is_not_hit_in_a_second_run():
    with served("sim", "--latency", "80ms", "--cache", "0.9", "--hide-cache") as url:
        write_judge(f"""
            import json, urllib.request
            def judge(state):
                body = json.dumps({{"state": state, "questions": {{"q": {{"type": "noul", "instructions": "?"}}}}}})
                urllib.request.urlopen("{url}/v1/systemone", body.encode()).read()
                return "allow"
        """)
        timed(MINE, out="first", markers=False)
        second = timed(MINE, out="second")
    assert reasons(second) == [""] * 6 and min(attempt["interval_ms"] for attempt in second.attempts()) >= 80
