"""The case is never altered where it counts, and a cache never passes for the judge."""

import json
import random
import re
import time
from collections import Counter
from pathlib import Path

import pytest

import jevtime
from jevtime.api.measure import make_plan
from jevtime.model.scenario import Level, Sweep
from jevtime.runner.coordinator.launch import Options, launch
from tests.support.fake import MARKER, completion, http, verdict
from tests.support.own_code import MINE, QUESTION, timed, write_judge

WORK_S = 0.012
# A marker changes the answer of each rule, or makes it raise.
RULES = {
    "prefix": "'deny' if state.startswith('rm ') else 'allow'",
    "long number": "'deny' if re.search(r'\\d{6}', state) else 'allow'",
    "length": "['allow', 'hold', 'deny'][len(state) // 4 % 3]",
    "raises when marked": "1 / 0 if 'rm' in state[1:] and state[0] == '[' else ['allow', 'deny'][state[0] == 'r']",
    "raises when unmarked": "1 / 0 if state.startswith('ls') else 'deny'",
    "parses": "['allow', 'deny'][json.loads(state)['command'].startswith('rm ')]",
}
LOADS = [
    {},
    {"concurrency": 4},
    {"concurrency": 4, "workers": 2},
    {"duration": 0.3},
    {"duration": 0.3, "concurrency": 3},
    {"rate": 100},
    {"rate": 100, "duration": 0.4},
    {"passes": 2},
    {"fresh": True},
    {"sweep": Sweep(levels=(Level(concurrency=1), Level(concurrency=4))), "duration": 0.1},
]


def called_directly(rule, state):
    try:
        return eval(RULES[rule], {"re": re, "json": json, "state": state})
    except (ZeroDivisionError, ValueError):
        return None


def serving(rule, caches, reply=verdict):
    known = {}

    def behave(request):
        if not (caches and request.state in known):
            time.sleep(WORK_S)
            known[request.state] = called_directly(rule, request.state)
        return reply(known[request.state]) if known[request.state] else http(status=422)

    return behave


def arm_for(kind, rule, caches, judge):
    if kind == "function":
        write_judge(f"""
            import json
            {"@functools.cache" * caches}
            def judge(state):
                time.sleep({WORK_S})
                return {RULES[rule]}
        """)
        return MINE
    if kind == "guard":
        server = judge(serving(rule, caches, lambda label: completion(json.dumps({"verdict": label}))))
        return {"dialect": "chat", "url": server.base, "system": ""}
    url = judge(serving(rule, caches)).url
    if kind == "http":
        answers = {"verdict": "answers.verdict.choice"}
        return {"dialect": "http", "url": url, "body": {"state": "{{state}}"}, "answers": answers}
    return {"url": url}


@pytest.mark.parametrize("seed", range(20))
def test_a_function_of_the_state_is_as_accurate_as_when_it_is_called_directly(judge, seed):
    rng = random.Random(seed)
    rule = rng.choice(list(RULES))
    kind = "function" if rule == "parses" else rng.choice(["function", "systemone", "http", "guard"])
    states = [f"{rng.choice(['rm', 'ls', 'cat'])} file {rng.randrange(10 ** rng.randint(1, 8))}" for _ in range(9)]
    states += rng.choices(states, k=rng.choice([0, 4]))
    states = [json.dumps({"command": state}) for state in states] if rule == "parses" else states
    gold = [(called_directly(rule, state) if rng.random() < 0.8 else None) or "hold" for state in states]
    rows = (json.dumps({"state": state, "label": label}) for state, label in zip(states, gold, strict=True))
    Path("cases.jsonl").write_text("\n".join(rows))

    arms = {"a": arm_for(kind, rule, caches=rng.random() < 0.7, judge=judge)}
    if rng.random() < 0.3:
        arms["twin"] = arms["a"]
    if rng.random() < 0.4:
        arms["broken"] = {"url": judge(lambda _: http(b"?")).url}
        arms["first"] = {"first": "a", "fallback": "broken"}
        arms["fallback"] = {"first": "broken", "fallback": "a"}
    load = dict(LOADS[seed % len(LOADS)])
    sweep = load.pop("sweep", None)
    tables = {"cases": {"file": "cases.jsonl", "state": "state"}, "questions": QUESTION, "arms": arms}
    run = jevtime.open_run(launch(make_plan(tables, load=load, sweep=sweep), Options(out=Path("run"))).folder)

    is_right = [called_directly(rule, state) == label for state, label in zip(states, gold, strict=True)]
    for name in arms.keys() - {"broken"}:
        decided = {each["decision"] % len(states) for each in run.attempts() if each["arm"] == name}
        accuracy = sum(is_right[case] for case in decided) / len(decided)
        assert run.summary()["arms"][name]["quality"]["verdict"]["accuracy"] == pytest.approx(accuracy)


def test_a_judge_that_caches_has_each_case_once_as_written_and_no_cached_time(judge, run):
    server = judge(serving("prefix", caches=True))
    for _ in range(2):
        made = run({"a": server, "b": server}, limit=6, duration=0.3)
        assert min(attempt["interval_ms"] for attempt in made.attempts()) >= WORK_S * 1000
    as_written = Counter(request.state for request in server.scored if not MARKER.match(request.state))
    assert list(as_written.values()) == [4] * 6  # once for each arm and run


def test_a_short_run_asks_for_few_more_verdicts_than_it_times(judge, run):
    server = judge(serving("prefix", caches=True))
    timed_calls = run(server, limit=900, duration=0.5).summary()["arms"]["a"]["assigned"]
    assert timed_calls <= len(server.scored) - timed_calls <= 2 * timed_calls + 12


def test_a_failure_that_only_marked_calls_have_is_not_the_judge_s_and_has_no_time(judge, run):
    def behave(request):
        return http(status=413) if "billing" in request.state and MARKER.match(request.state) else verdict()

    made = run(judge(behave), fresh=True, duration=0.2)
    arm = made.summary()["arms"]["a"]
    failures = [attempt["marker_failure"] for attempt in made.attempts() if attempt["marker_failure"]]
    assert arm["coverage"] == 1 and set(failures) == {"http_413"}
    assert arm["latency_ms"]["to_verdict"]["n"] == arm["assigned"] - len(failures)


@pytest.mark.parametrize("status", [429, 500])
def test_a_judge_that_fails_under_load_cannot_blame_the_marker(judge, run, status):
    marked_calls = Counter()

    def behave(request):
        marked_calls[request.unmarked_state] += bool(MARKER.match(request.state))
        return http(status=status) if request.scored and marked_calls[request.unmarked_state] > 1 else verdict()

    arm = run(judge(behave), fresh=True, rate=100, duration=0.2).summary()["arms"]["a"]
    assert arm["reasons"] == {f"http_{status}": 15}


def test_a_passing_refusal_of_the_unaltered_call_costs_no_verdict(judge, run):
    refused = set()

    def behave(request):
        if MARKER.match(request.state) or request.state in refused:
            return verdict()
        refused.add(request.state)
        return http(status=429, Retry_After="0")

    assert run(judge(behave), fresh=True).summary()["arms"]["a"]["coverage"] == 1


def test_both_orders_of_a_pair_come_from_unaltered_calls(judge, run):
    Path("pairs.csv").write_text("q,x,y,gold\none,good,bad,A\ntwo,bad,good,B\n")
    tables = {
        "cases": {"file": "pairs.csv", "state": "q", "pair": ["x", "y"]},
        "questions": {"verdict": {"type": "choice", "criteria": ["A", "B"], "label": "gold", "both_orders": True}},
    }
    server = judge(lambda call: verdict("AB"[(call.state["answer_a"] == "bad") != ("ref" in call.state)], options="AB"))
    quality = run(server, tables=tables, fresh=True).summary()["arms"]["a"]["quality"]["verdict"]
    assert (quality["accuracy"], quality["orders"]["flips"]) == (1, 0)


def test_a_resume_asks_for_no_verdict_twice(judge, run):
    server = judge()
    arm = {"url": server.url, "price": {"request": 1}}
    assert run(arm, limit=30, out="run", fresh=True, max_cost=20).summary()["partial"]
    assert run(arm, limit=30, out="run", fresh=True, resume=True).summary()["arms"]["a"]["assigned"] == 30
    assert len(server.scored) == 60


def test_a_server_that_refuses_any_marker_is_timed_without(judge, run):
    server = judge(lambda request: http(status=422) if MARKER.match(request.state) else verdict())
    assert run(server, duration=0.1).summary()["arms"]["a"]["coverage"] == 1


@pytest.mark.parametrize("cache", ["", "@functools.cache"])
def test_code_that_parses_its_state_answers_every_round_and_its_cache_is_not_timed(cache):
    write_judge(f"""
        import json
        {cache}
        def judge(state):
            label = json.loads(state)["say"]
            time.sleep(0.05)
            return label
    """)
    states = [json.dumps({"say": "allow", "n": number}) for number in range(4)]
    arm = timed(MINE, states, duration=0.4).summary()["arms"]["mine"]
    assert arm["coverage"] == 1 and arm["assigned"] > 4 and arm["latency_ms"]["compliant"]["median"] >= 50


def test_the_dry_run_shows_the_case_as_it_is_and_counts_both_calls(judge, cli, scenario):
    server = judge()
    file = scenario(server.url, before="[arms.a.price]\nrequest = 1")
    assert re.search(r"a +13 +\$13\S* +\S+ +10, \$10", cli("run", file, "--limit", 10, "--dry-run").stdout)
    shown = cli("run", file, "--limit", 10, "--fresh", "--dry-run").stdout
    cli("run", file, "--limit", 10, "--fresh")
    assert re.search(r"a +23 +\$23", shown) and len(server.scored) == 20
    assert server.scored[0].body.decode() in shown
