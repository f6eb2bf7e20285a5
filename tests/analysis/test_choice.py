"""Which arm leads and which to take, on simulated runs whose truth is known."""

import json

import pytest

from jevtime import InputError
from jevtime.analysis.gate import Gate, check
from jevtime.analysis.summary import summarise
from jevtime.model.records import Event
from jevtime.model.scenario import Level
from jevtime.report.text.findings import line_of
from jevtime.report.text.money import sizings
from tests.support.fixtures import GOLD, attempt, build_run
from tests.support.simulation import Judge, errors, simulate, timing


def judge_of(ms, accuracy=0.9, fails=0, slots=None, **price):
    server = timing(f"lognormal:{ms}ms:0.2", slots=slots)
    return Judge(server, accuracy=accuracy, status=errors(fails), keys={"price": price} if price else {})


def trade_off(**load):
    judges = {
        "careful": judge_of(600, accuracy=1, request=4e-4),
        "cheap": judge_of(120, accuracy=0.88, request=1e-5),
        "quick": judge_of(40, accuracy=0.7, request=1e-4),
    }
    return simulate(judges, **load)


def limits_of(run, *requirements):
    return summarise(run.arms, requirements=requirements).choice.limits


def given_up(lead):
    return {gap.aspect: gap.rival for gap in lead.gives_up}


def test_each_leader_and_what_it_gives_up():
    summary = trade_off().summary
    choice = summary.choice
    assert [choice.fastest.arms, choice.most_accurate.arms, choice.cheapest.arms] == [["quick"], ["careful"], ["cheap"]]
    assert given_up(choice.fastest) == {"accuracy": "careful", "cost": "cheap"}
    assert given_up(choice.most_accurate) == {"speed": "quick", "cost": "cheap"}
    assert summary.sorted_arms == ["quick", "cheap", "careful"] and choice.limits is None


@pytest.mark.parametrize("price", [{"request": 1e-4}, {"hour": 1}])
@pytest.mark.parametrize("order", ["interleaved", "block"])
def test_among_equals_a_winner_is_seldom_named(order, price):
    def has_winner(seed):
        judge = Judge(timing(wander="0.08:3s", seed=seed), accuracy=0.85, keys={"price": price})
        run = simulate(dict.fromkeys("abc", judge), seed, cases=80, order=order)
        choice = summarise(run.arms, requirements=["median<1s"]).choice
        leads = choice.fastest, choice.most_accurate, choice.cheapest
        return len(choice.limits.take) < 3 or any(len(lead.arms) < 3 for lead in leads)

    assert sum(map(has_winner, range(15))) <= 2


def test_nothing_wins_by_failing():
    judges = {"picky": judge_of(10, fails=0.4, request=1e-5), "dead": judge_of(1, fails=1, request=1e-6)}
    run = simulate(judges | {"whole": judge_of(30, request=1e-4)})
    choice = run.summary.choice
    assert (choice.fastest.arms, choice.fastest.left_out, choice.cheapest.arms) == (["whole"], ["picky"], ["whole"])
    assert run.summary.sorted_arms == ["whole", "picky", "dead"]
    limits = limits_of(run, "median<20ms")
    assert (limits.take, limits.failing) == ([], ["picky"])
    assert limits_of(run, "median<20ms", "coverage>=50%").take == ["picky"]
    assert limits_of(run, "assigned>=1").arms["dead"].verdict == "fails"


def test_an_arm_that_stopped_wins_nothing(tmp_path):
    rows = [attempt("early", case, 1, GOLD[case]) for case in range(70)]
    rows += [attempt("whole", case, 50, GOLD[case] if case % 2 else "allow") for case in range(100)]
    run = build_run(tmp_path / "run", rows, GOLD, others=[Event("arm_stopped", "early")], finished=False)
    choice = run.summary(require=["coverage>=90%"])["choice"]
    assert choice["fastest"]["arms"] == choice["most_accurate"]["arms"] == choice["limits"]["take"] == ["whole"]


def test_a_cost_that_is_only_a_lower_bound_is_not_the_cheapest(tmp_path):
    rows = [attempt("known", case, cost=0.002) for case in range(100)]
    rows += [attempt("open", case, cost=0.001 if case else None) for case in range(100)]
    assert build_run(tmp_path / "run", rows).summarised().choice.cheapest.arms == ["open", "known"]


def test_the_fastest_gives_up_a_long_tail():
    spiky = Judge(timing("10ms"), slower=lambda case, _: 50 if case % 8 == 0 else 1)
    assert given_up(simulate({"spiky": spiky, "even": Judge(timing())}).summary.choice.fastest) == {"tail": "even"}


@pytest.mark.parametrize(
    ("requirements", "take", "reasons"),
    [
        (["p95<2s"], ["careful"], {"accuracy"}),
        (["p95<300ms"], ["cheap"], {"accuracy"}),
        (["accuracy>=60%"], ["cheap"], {"cost"}),
        (["accuracy>=60%", "cost<1"], ["quick"], {"speed"}),
        (["accuracy>=95%"], ["careful"], set()),
        (["accuracy>=95%", "p95<300ms"], [], set()),
        (["careful.p95<300ms"], ["cheap"], {"accuracy"}),
    ],
)
def test_what_has_no_limit_decides_among_those_that_meet_them(requirements, take, reasons):
    limits = limits_of(trade_off(), *requirements)
    assert (limits.take, {gap.aspect for gap in limits.reasons}) == (take, reasons)


def test_an_unsure_arm_is_not_taken_but_is_named():
    run = trade_off()
    limits = limits_of(run, f"p95<{run.summary.arms['cheap'].latency_ms.to_verdict.p95 + 1:.0f}ms")
    assert [each.verdict for each in limits.arms.values()] == ["fails", "unsure", "holds"]
    assert (limits.take, limits.take_if_settled) == (["quick"], ["cheap"])


def test_a_deadline_asks_for_most_verdicts_in_time_unless_a_limit_says_how_many():
    run = trade_off(deadline=0.7)
    assert (limits_of(run).requirements, limits_of(run).take) == (["on_time>=95%"], ["cheap"])
    assert limits_of(run, "on_time>=60%").requirements == ["on_time>=60%"]


def swept(rates, **more):
    judges = {"local": judge_of(50, slots=1, hour=1.2), "hosted": judge_of(100, request=1e-4)}
    return simulate(judges, levels=[Level(rate=rate) for rate in rates], slo="p95<300ms", duration=10, **more)


def test_a_sweep_names_who_holds_more_only_where_the_other_missed():
    assert len(swept([8, 12]).summary.choice.most_load.arms) == 2
    assert swept([0.5]).summary.choice.most_load is None
    choice = swept([12, 30]).summary.choice
    assert (choice.most_load.arms, choice.cheapest.arms, choice.fastest) == (["hosted"], ["local"], None)


def test_limits_reach_the_commands_and_bad_ones_send_nothing(judge, cli):
    server = judge()
    assert "no figure 'p96'" in cli("time", server.url, "--require", "p96<1s", code=2).stderr and not server.requests
    assert (
        "misses the limit" in cli("time", server.url, "--limit", 20, "--require", "median<1us", "--out", "run").stdout
    )
    summary = json.loads(cli("report", "run", "--require", "median<1min", "--format", "json").stdout)
    assert summary["choice"]["limits"]["take"] == list(summary["arms"])


def test_a_report_has_no_baseline_and_keeps_its_limits_to_itself(tmp_path):
    run = build_run(tmp_path / "run", [attempt("a", case) for case in range(20)])
    with pytest.raises(InputError, match="needs `jevtime check`"):
        run.summary(require=["p95<=+10%"])
    assert "a meets the limit" in run.report(require="median<1s") and run.summary()["choice"]["limits"] is None


def test_where_all_fail_often_chance_alone_leaves_none_out():
    judges = {name: judge_of(30, fails=0.2) for name in "abc"}
    assert sum(bool(simulate(judges, seed, cases=40).summary.choice.failing) for seed in range(10)) <= 1
    assert simulate(judges | {"d": judge_of(30, fails=0.7)}).summary.choice.failing == ["d"]


def test_an_arm_that_was_never_timed_does_not_miss_the_limits(tmp_path):
    run = build_run(tmp_path / "run", [attempt("later", -1, phase="warmup"), attempt("a", 0)], finished=False)
    limits = limits_of(run, "coverage>=100%")
    assert (limits.arms["later"].verdict, limits.take) == ("unsure", ["a"])


def test_a_rate_that_a_sweep_did_not_try_is_unsure_and_not_missed():
    run = swept([12, 30])
    verdicts = [limits_of(run, f"slo_rate>={rate}").arms["local"].verdict for rate in (12, 15, 30)]
    assert verdicts == ["holds", "unsure", "fails"]
    gate = Gate(requirements=[f"local.slo_rate>={rate}" for rate in (12, 15, 30)], tolerance=0.1, margin=0.25)
    findings = check(run.analysed, gate)
    assert [finding.verdict for finding in findings] == verdicts and "--rate 15" in line_of(findings[1]).remedy


@pytest.mark.parametrize(
    ("host", "duration", "is_said"),
    [("judge.example", 10, True), ("judge.example", 120, False), ("localhost", 10, False)],
)
def test_short_levels_do_not_test_a_remote_judges_quota(host, duration, is_said):
    judges = {"a": Judge(timing(), host=host)}
    run = simulate(judges, levels=[Level(rate=10)], slo="p95<300ms", need=50, duration=duration)
    assert ("quota by the minute was not tested" in " ".join(sizings(run.summary))) is is_said
