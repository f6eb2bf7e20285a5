"""Races: in virtual time for what they conclude, and over sockets for how they stop, resume and report."""

import json
import re
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

import jevtime
from jevtime.api.measure import make_plan
from jevtime.model.errors import InputError
from jevtime.model.scenario import Level, Sweep
from jevtime.runner.coordinator.launch import Options, launch
from tests.support.fake import after, http
from tests.support.programs import JEVTIME, free_port, wait_for
from tests.support.races import Entrant, Field, advice_of, answering, calls_of, twelve
from tests.support.runs import stored

THREE = {"poor": Entrant(0.5, 0.01), "fair": Entrant(0.85, 0.1), "good": Entrant(0.98, 1)}


def counts(run):
    return {name: len(arm.scored.decided) for name, arm in run.arms.arms.items()}


def served(judge, field, wrap=lambda name, behave: behave):
    servers = {name: judge(wrap(name, answering(field, 0, name))) for name in field.entrants}
    return servers, field.tables(0, {name: server.url for name, server in servers.items()})


def as_file(tables):
    def inline(value):
        if not isinstance(value, dict):
            return json.dumps(value)
        return "{" + ", ".join(f"{key} = {inline(each)}" for key, each in value.items()) + "}"

    Path("s.toml").write_text("".join(f"{key} = {inline(table)}\n" for key, table in tables.items()))
    return "s.toml"


def test_the_cases_of_a_sorted_file_go_in_a_seeded_order_that_spreads_each_label():
    field = Field(THREE, shares=(0.8, 0.18, 0.02))
    first, again, other = (make_plan(field.tables(seed), load={"race": True}).cases for seed in (1, 1, 2))
    assert first == again != other and sorted(int(case.id) for case in first) == list(range(1000))
    assert Counter(case.labels[0] for case in first[:100]) == {"allow": 80, "hold": 18, "deny": 2}


def test_a_race_of_twelve_makes_the_full_runs_choice_with_a_fraction_of_its_calls():
    field = Field(twelve(price_step=0.8))
    race, full = field.simulate(0), field.simulate(0, race=False)
    assert advice_of(race).take == advice_of(full).take == ["j11"] and advice_of(race).sureness >= 0.95
    assert calls_of(race) < calls_of(full) / 4


@pytest.mark.parametrize("seed", range(2))
def test_a_judge_too_dear_to_take_stays_while_it_sets_the_bar(seed):
    """Without the dearest, the cheapest would be as good as the best."""
    field = Field(
        {"dear": Entrant(0.95, 9), "middle": Entrant(0.935, 1), "cheap": Entrant(0.92, 0.1)}, 2000, hardness=1
    )
    assert advice_of(field.simulate(seed)).take == advice_of(field.simulate(seed, race=False)).take


def scripted(wrong, cases=1000, **options):
    """`wrong` says for each judge whether it fails a case, from its place in the race. The first is the cheapest."""
    field = Field({name: Entrant(1, 0.1 * 2**n) for n, name in enumerate(wrong)}, cases, **options)
    order = make_plan(field.tables(0), load={"race": True}).cases
    field.rights = lambda _: {
        name: {case.id: not is_wrong(n) for n, case in enumerate(order)} for name, is_wrong in wrong.items()
    }
    return field.simulate(0)


def test_a_dropped_judge_comes_back_when_the_leader_fades():
    race = scripted({"unlucky": lambda n: n < 7, "fades": lambda n: n >= 20 and n % 2})
    starts = {
        arm: [each.start_ns for each in race.records if getattr(each, "decision", -1) >= 0 and each.arm == arm]
        for arm in race.plan.arms
    }
    assert advice_of(race).take == ["unlucky"] and starts["unlucky"][20] > starts["fades"][29]


def test_judges_that_agree_on_the_first_cases_are_not_yet_equal():
    assert advice_of(scripted({"cheap": lambda n: n > 100 and n % 5 == 0, "dear": lambda _: False})).take == ["dear"]
    twins = scripted({"cheap": lambda n: n % 10 == 0, "dear": lambda n: n % 10 == 0})
    assert advice_of(twins).take == ["cheap"] and 149 <= counts(twins)["dear"] < 300


@pytest.mark.parametrize(("shares", "load"), [((0.98, 0.02), {}), ((0.5, 0.48, 0.02), {"require": "deny.recall>=50%"})])
def test_no_judge_is_dropped_before_a_rare_label_has_been_met(shares, load):
    rare = "hold" if len(shares) == 2 else "deny"
    blind, alert = ({"allow": common, "hold": common, rare: own} for common, own in ((1, 0), (0.7, 1)))
    race = Field({"blind": Entrant(blind), "alert": Entrant(alert)}, shares=shares, load=load).simulate(0)
    assert advice_of(race).take == ["alert"] and 200 < counts(race)["blind"] < 1000


@pytest.mark.parametrize(
    ("load", "take"),
    [
        ({}, ["good"]),
        ({"require": ["accuracy>=70%"]}, ["fair"]),
        ({"require": ["cost<0.001"]}, []),
        ({"deadline": "400ms"}, ["fair"]),
    ],
)
def test_limits_and_a_deadline_steer_the_race(load, take):
    race = Field(THREE | {"good": Entrant(0.98, 1, ms=500)}, load=load).simulate(0)
    assert advice_of(race).take == take and sum(counts(race).values()) < 700


@pytest.mark.parametrize(("need", "take"), [("1/min", "hosted"), ("50/s", "local")])
@pytest.mark.parametrize("concurrency", [1, 4])
def test_the_volume_decides_between_an_hourly_and_a_hosted_judge(need, take, concurrency):
    entrants = {"hosted": Entrant(0.95, 1), "local": Entrant(0.95, None, keys={"price": {"hour": 1}})}
    race = Field(entrants, load={"need": need, "require": "accuracy>=70%", "concurrency": concurrency}).simulate(0)
    assert advice_of(race).take == [take] and max(counts(race).values()) < 200


def test_finalists_are_compared_in_speed_as_closely_as_if_nobody_had_left():
    entrants = {"poor": Entrant(0.2), "quick": Entrant(0.95, ms=100), "slow": Entrant(0.95, ms=125)}
    race = Field(entrants, load={"require": "accuracy>=70%"}).simulate(0)
    assert advice_of(race).take == ["quick"] and counts(race)["quick"] < 500


def test_the_report_says_what_each_drop_saved_and_compares_on_common_cases():
    race = Field(THREE).simulate(0)
    run = stored(Path("run"), race)
    summary, poor = run.summary(), run.summary()["race"]["dropped"]["poor"]
    unsent = 1000 - counts(race)["poor"]
    assert (poor["after_cases"], poor["calls_saved"]) == (counts(race)["poor"], unsent)
    assert poor["cost_saved"] == pytest.approx(unsent * 0.01 / 1000)
    assert poor["seconds_saved"] == pytest.approx(unsent * 0.1, rel=0.4)
    assert not (summary["partial"] or summary["arms"]["poor"]["stopped"])
    assert not {each["code"] for each in summary["warnings"]} & {"few_samples", "partial", "arm_stopped"}
    assert {pair["common_cases"] for pair in summary["pairs"] if "poor" in pair.values()} == {poor["after_cases"]}
    assert re.search(rf"poor +{poor['after_cases']} +{unsent} +\S+ +is (probably )?less", run.report())
    assert all("The race" in run.report(format) for format in ("md", "html"))


def test_the_command_stops_early_and_a_later_report_makes_the_same_choice(judge, cli):
    servers, tables = served(judge, Field(THREE))
    done = cli("run", as_file(tables), "--race", "--require", "accuracy>=70%", "--need", "5/s", "--out", "run")
    assert done.stdout.startswith("Take fair") and "Partial" not in done.stdout and ": dropped" in done.stderr
    assert cli("report", "run").stdout == done.stdout
    assert sum(len(server.scored) for server in servers.values()) < 700
    refused = cli("run", "s.toml", "--race", "--require", "accuracy>=90%", "--out", "run", "--resume", code=2)
    assert "cannot resume" in refused.stderr


def test_time_races_too_and_a_judge_that_caches_keeps_its_own_verdicts(judge, cli):
    field, seen = Field(THREE, cases=300), set()

    def caching(name, behave):
        def remember(request):
            after(0 if (name, request.state) in seen else 0.01)(request)
            seen.add((name, request.state))
            return behave(request)

        return remember if name == "good" else behave

    servers, _ = served(judge, field, caching)
    cli(
        "time",
        *(server.url for server in servers.values()),
        "--cases",
        "cases.jsonl",
        "--state",
        "state",
        "--race",
        "--out",
        "run",
    )
    summary = jevtime.open_run("run").summary()
    [take] = summary["choice"]["advice"]["take"]
    unaltered = [request for request in servers["good"].scored if request.state == request.unmarked_state]
    assert str(servers["good"].port) in take
    assert len(unaltered) == len(servers["good"].scored) / 2 == summary["race"]["cases"] < 300


def test_a_killed_race_resumes_and_sends_each_case_once(judge, cli):
    reached, release = threading.Event(), threading.Event()

    def stalling(name, behave):
        def stall(request):
            if name == "good" and len(servers[name].scored) == 35:
                reached.set()
                release.wait(60)
            return behave(request)

        return stall

    servers, tables = served(judge, Field(THREE), stalling)
    command = ["run", as_file(tables), "--race", "--out", "run"]
    with subprocess.Popen([*JEVTIME, *command], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        wait_for(reached.is_set)
        process.kill()
    release.set()
    assert "is not finished" in jevtime.open_run("run").report()
    cli(*command, "--resume")
    run = jevtime.open_run("run")
    assert run.summary()["choice"]["advice"]["take"] == ["good"] and not run.summary()["partial"]
    assert set(Counter((each["arm"], each["case"]) for each in run.attempts() if each["last"]).values()) == {1}
    assert run.summary()["race"]["dropped"]["poor"]["after_cases"] < 100


def test_a_race_stops_at_the_default_cap_and_goes_on_when_it_is_raised(judge):
    servers, tables = served(judge, Field(THREE | {"good": Entrant(0.98, dollars=50)}))
    capped = jevtime.run(tables, "run", race=True).summary()
    assert len(servers["good"].requests) == 40 and capped["partial"] and capped["arms"]["good"]["stopped"]
    assert capped["choice"]["advice"]["take"] == ["good"]
    assert "good" not in capped["race"]["dropped"] and "--max-cost" in capped["warnings"][0]["message"]
    resumed = jevtime.run(tables, "run", race=True, resume=True, max_cost=100).summary()
    assert resumed["choice"]["advice"]["take"] == ["good"] and not resumed["partial"]


def test_a_judge_that_gives_no_verdict_is_dropped_at_the_first_look(judge):
    _, tables = served(judge, Field(THREE), lambda name, behave: (lambda _: http(b"?")) if name == "poor" else behave)
    run = jevtime.run(tables, "run", race=True, concurrency=2, workers=2)
    assert run.summary()["race"]["dropped"]["poor"]["after_cases"] == 24 and "gave no verdict" in run.report()


def test_started_servers_and_a_cascade_race_once_they_take_turns():
    def started(accuracy):
        port = free_port()
        options = ["--latency", "1ms", "--accuracy", str(accuracy), "--port", str(port)]
        return {"url": f"http://127.0.0.1:{port}/v1/systemone", "start": ["jevtime", "serve", "sim", *options]}

    arms = {"poor": started(0.4), "good": started(0.98), "chain": {"first": "poor", "fallback": "good"}}
    with pytest.raises(InputError, match='order = "interleaved"'):
        jevtime.run({"arms": arms}, race=True)
    summary = jevtime.run({"arms": arms}, limit=300, race=True, order="interleaved").summary()
    assert summary["choice"]["advice"]["take"] == ["good"] and set(summary["race"]["dropped"]) == {"poor", "chain"}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"load": {"rate": 5}}, "a rate"),
        ({"load": {"duration": "1m"}}, "a duration"),
        ({"load": {"precision": "5%"}}, "precision"),
        ({"load": {"passes": 2}}, "passes"),
        ({"load": {"order": "block"}}, "take turns"),
        ({"load": {"require": "acuracy>=90%"}}, "no figure"),
        ({"sweep": Sweep((Level(concurrency=2),))}, "a sweep"),
        ({"arms": ["good"]}, "two judges"),
    ],
)
def test_what_cannot_go_with_a_race_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        make_plan(Field(THREE, cases=9, load={"race": True}).tables(0), **options)


def test_a_search_that_began_in_the_files_order_resumes_in_it(judge):
    server = judge(after(0.01))
    tables, sweep = {"arms": {"a": {"url": server.url}}}, Sweep(slo="p95<1s")
    first, second = (make_plan(tables, load={"max_calls": calls}, sweep=sweep) for calls in (4, 60))
    in_file = make_plan(tables).cases
    assert first.cases != in_file
    launch(replace(first, cases=in_file), Options(out=Path("run")))
    launch(second, Options(out=Path("run"), resume=True))
    sent = [(each["decision"], each["case"]) for each in jevtime.open_run("run").attempts() if each["last"]]
    assert len(sent) > 4 and all(in_file[decision % len(in_file)].id == case for decision, case in sent)
