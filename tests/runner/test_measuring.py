"""The measurement rules, and faults that other timing tools have had."""

import csv
import json
import threading
import time
from collections import Counter
from itertools import count, groupby
from pathlib import Path

import pytest

from tests.support.fake import MARKER, after, completion, http, verdict
from tests.support.programs import served, wait_for


def arm_of(made, name="a"):
    return made.summary()["arms"][name]


def codes(made):
    return {warning["code"] for warning in made.summary()["warnings"]} - {
        "few_samples",
        "busy_machine",
        "client_limited",
    }


def test_concurrency_is_not_capped_by_a_pool_and_connections_are_open_beforehand(judge, run):
    everyone = threading.Barrier(150, timeout=30)

    def behave(_):
        everyone.wait()
        return verdict()

    arm = arm_of(run(judge(behave), limit=150, concurrency=150, warmup=0))
    assert (arm["coverage"], arm["connected_share"], arm["throughput"]["load"]) == (1, 0, "150 in flight")


def test_instant_429s_do_not_set_the_median_and_failing_cannot_meet_a_limit(judge, run):
    calls = count()
    server = judge(lambda request: http(status=429) if next(calls) % 10 < 7 else after(0.2)(request))
    made = run(server, limit=20, warmup=0, concurrency=4)
    arm = arm_of(made)
    assert (arm["coverage"], arm["reasons"], arm["latency_ms"]["error"]["n"]) == (0.3, {"http_429": 14}, 14)
    assert arm["latency_ms"]["compliant"]["median"] >= 200 and arm["latency_ms"]["to_verdict"]["median"] is None
    assert len(server.requests) == 20 and codes(made) == {"rate_limited"}


def test_retries_are_records_and_back_off_is_in_no_interval(judge, run):
    calls = count()
    server = judge(lambda _: http(status=503, Retry_After="1") if next(calls) == 0 else verdict())
    made = run({"url": server.url, "price": {"input": 10}}, limit=1, warmup=0, retries=2)
    arm = arm_of(made)
    assert [(a["try_number"], a["reason"], a["last"]) for a in made.attempts()] == [
        (0, "http_503", False),
        (1, "", True),
    ]
    assert server.requests[1].at - server.requests[0].at >= 1
    assert arm["latency_ms"]["to_verdict"]["median"] >= 1000 + arm["scopes_s"]["summed"] * 1000
    assert (arm["assigned"], arm["coverage"], arm["cost_per_1000"]) == (1, 1, 1)


def test_a_timeout_is_failed_with_its_time_and_a_probe_goes_before_the_next_case(judge, run):
    calls = count()
    server = judge(lambda request: after(5 if next(calls) == 1 else 0)(request))
    arm = arm_of(run(server, limit=4, warmup=0, timeout=1))
    assert (arm["outcomes"]["failed"], arm["latency_ms"]["all"]["n"]) == (1, 3) and arm["failed_s"] >= 1
    assert [request.scored for request in server.requests] == [True, True, False, True, True]


def test_requests_open_at_the_deadline_are_drained_and_one_wave_gives_no_rate(judge, run):
    arm = arm_of(made := run(judge(after(1)), concurrency=3, duration=0.5, warmup=0))
    assert codes(made) == {"short_window"}
    assert (arm["outcomes"]["compliant"], arm["throughput"]["compliant_per_s"]) == (3, None)
    assert 10 <= arm["throughput"]["needs_s"] <= 20
    assert arm["scopes_s"]["summed"] >= 3 and arm["scopes_s"]["loop"] >= 1


def test_a_request_that_the_server_read_and_dropped_is_not_sent_again(judge, run):
    server = judge(lambda request: time.sleep(0.012) if "billing" in request.state else verdict())
    assert arm_of(run(server))["reasons"] == {"disconnected": 1} and len(server.scored) == 5


def test_a_warm_up_that_timed_out_is_waited_for(judge, run):
    one_slot, calls = threading.Lock(), count()

    def behave(request):
        with one_slot:
            return after(0 if next(calls) else 1.5)(request)

    server = judge(behave)
    assert arm_of(run(server, warmup=1, timeout=1))["coverage"] == 1
    assert server.scored[0].at - server.requests[0].at >= 1.5


def test_two_arms_share_a_server_that_takes_one_connection_at_a_time(judge, run):
    def behave(request):
        older = server.connections[: server.connections.index(request.socket)]
        wait_for(lambda: all(each.fileno() < 0 for each in older), 5)
        return verdict()

    server = judge(behave)
    assert [arm["coverage"] for arm in run({"a": server, "b": server}, timeout=5).summary()["arms"].values()] == [1, 1]


def test_the_load_that_is_named_is_the_one_that_the_cases_allowed(judge, run):
    assert arm_of(run(judge(), concurrency=128))["throughput"]["load"] == "5 in flight"


def test_cached_replies_do_not_raise_the_rate(judge, run):
    calls = count()
    made = run(
        judge(lambda request: verdict(usage={"input_tokens": 0}) if next(calls) else after(0.2)(request)), warmup=0
    )
    assert arm_of(made)["throughput"]["compliant_per_s"] <= 5


def test_a_retry_of_what_the_server_may_have_cached_gets_another_marker(judge, run):
    statuses = iter((429, 504, 200))
    server = judge(lambda _: http(completion(), next(statuses), Retry_After="0"))
    run({"dialect": "chat", "url": server.base}, limit=1, warmup=0, retries=2)
    first, second, third = (request.body for request in server.requests)
    assert first == second != third


def test_a_server_that_closes_after_each_reply_loses_no_call(judge, run):
    server = judge(lambda request: request.socket.sendall(http(verdict(), Keep_Alive="timeout=5, max=100")))
    made = run(server, limit=10)
    assert arm_of(made)["coverage"] == 1 and len(server.scored) == 10
    assert {attempt["reason"] for attempt in made.attempts()} <= {"", "stale_connection"}


def test_warm_up_sends_no_case_and_a_judge_with_no_cache_gets_its_states_unchanged(judge, run):
    server = judge()
    made = run(server, limit=40)
    cases = [json.loads(line)["state"] for line in (made.path / "cases.jsonl").read_text().splitlines()]
    assert [request.state for request in server.scored] == cases and arm_of(made)["marked_share"] == 0
    warm = [MARKER.sub("", request.state) for request in server.requests if not request.scored]
    assert len(warm) >= 3 and {len(state) for state in warm} == {sorted(map(len, cases))[20]}


@pytest.mark.parametrize("order", ["interleaved", "block"])
def test_a_cache_that_one_arm_shows_marks_the_others_on_its_endpoint_however_they_spell_its_host(judge, run, order):
    def behave(request):
        is_repeat = [each.state for each in server.requests].count(request.state) > 1
        tells = "localhost" not in request.headers["host"] and not request.scored
        return verdict(usage={"input_tokens": 100, "cached_tokens": 50 * (is_repeat and tells)})

    server = judge(behave)
    made = run({"a": server, "b": {"url": server.url.replace("127.0.0.1", "localhost")}}, limit=20, order=order)
    assert sorted(Counter(attempt["marker"] for attempt in made.attempts()).values()) == [20, 20]
    assert [arm["marked_share"] for arm in made.summary()["arms"].values()] == [1, 1]


def test_a_chat_arm_keeps_one_marker_ahead_of_its_prompt_and_the_next_run_has_another(judge, run):
    server = judge(lambda _: completion())
    for _ in range(2):
        run({"dialect": "chat", "url": server.base})
    markers = [MARKER.match(request.json["messages"][0]["content"])[0] for request in server.scored]
    assert list(Counter(markers).values()) == [5, 5] and not any(MARKER.match(each.state) for each in server.scored)


def test_without_markers_the_bytes_are_exact(judge, run):
    server = judge(lambda _: completion())
    run({name: {"dialect": "chat", "url": server.base} for name in "ab"}, markers=False)
    assert len({request.body for request in server.scored}) == 5 and not any(
        b"] " in each.body for each in server.requests
    )


def test_a_long_run_reuses_the_cases_as_they_are_and_quality_counts_each_once(judge, run):
    arm = arm_of(run(server := judge(), limit=3, duration=0.3))
    assert arm["assigned"] > 3 == arm["quality"]["verdict"]["n"] == len({request.state for request in server.scored})


def test_a_state_that_the_file_repeats_gets_another_marker(judge, run):
    Path("twice.csv").write_text("state\nsame\nsame\n")
    tables = {"cases": {"file": "twice.csv"}, "questions": {"verdict": {"type": "choice", "criteria": ["allow", "b"]}}}
    made = run({"dialect": "chat", "url": judge(lambda _: completion()).base}, tables=tables, warmup=0)
    assert len({attempt["marker"] for attempt in made.attempts()}) == 2


def test_later_passes_repeat_the_bytes_and_stay_out_of_the_headline(judge, run):
    calls = count()
    server = judge(lambda _: completion(json.dumps({"verdict": "deny" if next(calls) == 6 else "allow"})))
    arm = arm_of(run({"dialect": "chat", "url": server.base}, passes=3, fresh=True, warmup=0))
    bodies = [request.body for request in server.requests]
    assert bodies == bodies[:5] * 3 and arm["quality"]["verdict"]["consistency"] == 0.8
    assert (arm["assigned"], arm["latency_ms"]["compliant"]["n"], arm["latency_ms"]["repeat"]["n"]) == (5, 5, 10)


@pytest.mark.parametrize(
    "hit",
    [{"input_tokens": 0}, {"input_tokens": 90, "output_tokens": 1, "input_tokens_details": {"cached_tokens": 89}}],
)
def test_a_reply_that_says_it_was_cached_is_a_repeat(judge, run, hit):
    calls = count()
    made = run(judge(lambda request: verdict(usage=hit) if request.scored and next(calls) == 1 else verdict()))
    latency = arm_of(made)["latency_ms"]
    assert (latency["compliant"]["n"], latency["repeat"]["n"], codes(made)) == (4, 1, {"cache_hits"})


def test_serial_arms_rotate_so_that_drift_favours_neither(judge, run):
    calls = count()
    server = judge(lambda request: after(0.01 + next(calls) * 0.0004)(request))
    made = run({name: {"url": server.url, "model": name} for name in "ab"}, limit=60)
    turns = [name for name, _ in groupby(request.json["model"] for request in server.scored)]
    assert len(turns) >= 21 and 0.8 < made.summary()["pairs"][0]["median_ratio"] < 1.25
    assert "drift" in codes(made)


def test_a_run_too_short_for_turns_uses_blocks_and_another_arms_turn_is_in_no_scope(judge, run):
    slow, quick = judge(after(0.3)), judge()
    made = run({"slow": slow, "quick": quick}, limit=4, concurrency=2, warmup=1)
    earlier, later = sorted((slow.scored, quick.scored), key=lambda requests: requests[0].at)
    assert max(request.at for request in earlier) < min(request.at for request in later)
    assert "allow for drift" in " ".join(made.report().split())
    spans = [
        json.loads(line) for line in (made.path / "log/0000-001.jsonl").read_text().splitlines() if "end_ns" in line
    ]
    for name in ("slow", "quick"):
        own = sum(span["end_ns"] - span["start_ns"] for span in spans if span["arm"] == name)
        assert arm_of(made, name)["scopes_s"]["session"] == pytest.approx(own / 1e9)


def test_timed_serial_arms_share_the_time_in_slices(judge, run):
    first, second = judge(after(0.02)), judge(after(0.02))
    arms = run({"a": first, "b": second}, duration=1.5).summary()["arms"]
    assert max(first.scored[0].at, second.scored[0].at) + 2 < min(first.scored[-1].at, second.scored[-1].at)
    assert [arm["throughput"]["window_s"] for arm in arms.values()] == pytest.approx([1.5, 1.5], abs=0.2)


def test_the_report_names_the_token_cap_and_charges_for_invalid_replies(judge, run):
    calls = count()
    server = judge(lambda _: completion(finish="length" if next(calls) % 2 else "stop"))
    made = run(
        {"url": f"{server.base}/v1/chat/completions", "max_tokens": 200, "price": {"output": 1}}, limit=4, warmup=0
    )
    assert any("cap of 200 tokens" in warning["message"] for warning in made.summary()["warnings"])
    assert arm_of(made)["cost_per_1000"] == pytest.approx(0.01)


def test_cost_is_null_without_price_or_usage(judge, run):
    arms = {"a": judge(), "b": {"url": judge(lambda _: verdict(usage=None)).url, "price": {"input": 1}}}
    assert [arm["cost_per_1000"] for arm in run(arms).summary()["arms"].values()] == [None, None]


def test_a_wrong_key_stops_the_run_before_any_arm_is_scored(judge, run):
    good, bad = judge(), judge(lambda _: http({"detail": {"message": "Invalid key."}}, 401))
    summary = run({"good": good, "bad": bad}, concurrency=2).summary()
    assert summary["partial"] and "HTTP 401: Invalid key." in summary["warnings"][0]["message"]
    assert not good.scored and not bad.scored


def test_a_firewall_that_refuses_some_cases_does_not_stop_the_arm(judge, run):
    made = run(judge(lambda request: http(b"<html>", 403) if request.scored else verdict()), limit=25)
    assert not made.summary()["partial"] and arm_of(made)["reasons"] == {"http_403": 25}


def test_a_key_reaches_its_arm_only_and_no_file(judge, run, monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", key := "sk-very/secret+key")
    calls = count()

    def echo(request):
        said = json.dumps(request.headers) + request.line + key.replace("/", "\\/")
        return http(verdict(model=key, note=said), x_request_id=key) if next(calls) % 2 else http(said.encode(), 500)

    keyed, other = judge(echo), judge()
    headers = {"X-Api-Key": "typed-into-the-file", "X-Also": "${JUDGE_KEY}"}
    made = run({"a": {"url": keyed.url + "?key=in-the-query", "key_env": "JUDGE_KEY", "headers": headers}, "b": other})
    assert {(r.headers["authorization"], r.headers["x-also"]) for r in keyed.requests} == {(f"Bearer {key}", key)}
    assert all("authorization" not in request.headers for request in other.requests)
    text = "".join(path.read_text() for path in made.path.rglob("*.json*")) + made.report("csv")
    assert "[masked]" in text and not any(secret in text for secret in ("secret", "typed-into", "in-the-query"))


def test_the_spend_cap_is_not_passed_and_a_resume_may_raise_it(judge, run):
    server = judge()
    arm = {"url": server.url, "price": {"request": 0.1}}
    made = run(arm | {"max_cost": 1.05}, limit=20, out="run", concurrency=4)
    assert len(server.requests) == 10 and "max_cost of $1.05" in made.summary()["warnings"][0]["message"]
    made = run(arm | {"max_cost": 5}, limit=20, out="run", concurrency=4, resume=True)
    assert len(server.scored) == arm_of(made)["assigned"] == 20 and not made.summary()["partial"]


@pytest.mark.parametrize("workers", [1, 2])
def test_the_rate_cap_spaces_requests_outside_their_intervals(judge, run, workers):
    began = time.monotonic()
    made = run({"url": judge().url, "max_rpm": 600}, limit=12, concurrency=4, workers=workers, warmup=0)
    starts = sorted(attempt["start_ns"] for attempt in made.attempts())
    assert time.monotonic() - began > 1.1 and starts[-1] - starts[0] > 0.9e9
    assert arm_of(made)["latency_ms"]["to_verdict"]["median"] == arm_of(made)["latency_ms"]["compliant"]["median"]


PAIRS = {
    "cases": {"file": "pairs.csv", "state": "q", "pair": ["x", "y"]},
    "questions": {"verdict": {"type": "choice", "criteria": ["A", "B"], "label": "gold", "both_orders": True}},
}


def test_both_orders_are_aligned_averaged_and_charged(judge, run):
    Path("pairs.csv").write_text("q,x,y,gold\none,good,bad,A\ntwo,bad,good,B\nthree,bad,worse,A\n")
    said = {"good": ("A", 0.9), "bad": ("B", 0.7), "worse": ("B", 0.8)}
    server = judge(lambda request: verdict(*said[request.state["answer_a"]], options="AB"))
    made = run({"url": server.url, "price": {"request": 1}}, tables=PAIRS, warmup=0)
    arm, rows = arm_of(made), list(csv.DictReader(made.report("csv").splitlines()))
    last = [(row["verdict_answer"], round(float(row["verdict_confidence"]), 6)) for row in rows if row["last"] == "1"]
    assert last == [("A", 0.8), ("B", 0.8), ("A", 0.55)]
    assert (arm["assigned"], len(rows), arm["cost_per_1000"], arm["quality"]["verdict"]["orders"]["flips"]) == (
        3,
        6,
        2000,
        1,
    )
    assert arm["latency_ms"]["compliant"]["mean"] * 3 == pytest.approx(sum(float(row["interval_ms"]) for row in rows))


@pytest.mark.parametrize("load", [{}, {"concurrency": 3}, {"rate": 100}])
def test_a_live_cascade_escalates_what_is_unsure_or_invalid(judge, run, load):
    def first(request):
        return http(b"?") if "support" in request.state else verdict(top=0.6 if "billing" in request.state else 0.8)

    fallback = judge(after(0.02, verdict("deny")))
    arms = {"small": judge(first), "big": fallback, "both": {"first": "small", "fallback": "big", "threshold": 0.8}}
    made = run(arms, limit=10, **load)
    arm, cascade = arm_of(made, "both"), arm_of(made, "both")["cascade"]
    assert arm["quality"]["verdict"]["answers"] == {"allow": 6, "hold": 0, "deny": 4} and arm["coverage"] == 1
    assert (cascade["escalated_share"], cascade["predicted"]["escalated"], cascade["escalated_ms"]["n"]) == (0.4, 4, 4)
    assert cascade["escalated_ms"]["median"] >= 20 and "predicted" in made.report()
    assert len(fallback.scored) == 14


@pytest.mark.parametrize(("dialect", "hidden"), [("systemone", []), ("systemone", ["--hide-cache"]), ("chat", [])])
def test_a_second_run_does_not_meet_the_first_ones_cache(run, dialect, hidden):
    Path("long.csv").write_text("state\n" + "".join(f"{number} {'word ' * 600}\n" for number in range(6)))
    tables = {"cases": {"file": "long.csv"}, "questions": {"verdict": {"type": "choice", "criteria": ["a", "b"]}}}
    with served("sim", "--latency", "60ms", "--cache", 0.9, *hidden) as url:
        second = [run({"dialect": dialect, "url": url}, tables=tables) for _ in range(2)][1]
    assert min(attempt["interval_ms"] for attempt in second.attempts()) > 50


def test_precision_goes_on_past_the_cases_and_max_cost_ends_it_as_a_whole_run(judge, run):
    arms = {"a": {"url": judge().url, "price": {"request": 1}, "max_cost": 50}, "b": judge()}
    summary = run(arms, limit=20, precision="0.1%").summary()
    assert 40 <= summary["arms"]["b"]["assigned"] <= 50 and not summary["partial"]
    assert "imprecise" in [warning["code"] for warning in summary["warnings"]]
