"""Which arm leads and which to take, on simulated runs whose truth is known. `make bench` has the exact rates."""

import json

import pytest

from jevtime import InputError
from jevtime.analysis.decide.gate import Gate, check
from jevtime.analysis.samples.sample import sort_by_arm
from jevtime.analysis.summary import summarise
from jevtime.model.question import Answer, Question
from jevtime.model.records import Event
from jevtime.model.scenario import Level
from tests.support.fixtures import GOLD, attempt, build_run
from tests.support.simulation import Judge, errors, simulate, timing
from tests.support.trials import CHOICES, advice_on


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


def limits_of(run, *requirements, need=None):
    return summarise(sort_by_arm(run.arms.run, need), requirements=requirements).choice.advice


def given_up(lead):
    return {gap.aspect: gap.rival for gap in lead.gives_up}


def wrong_on(*cases):
    return lambda case, _: case not in cases


def test_each_leader_and_what_it_gives_up():
    summary = trade_off().summary
    choice = summary.choice
    assert [choice.fastest.arms, choice.most_accurate.arms, choice.cheapest.arms] == [["quick"], ["careful"], ["cheap"]]
    assert given_up(choice.fastest) == {"accuracy": "careful", "cost": "cheap"}
    assert summary.sorted_arms == ["quick", "cheap", "careful"] and choice.limits is None
    assert (choice.advice.take, choice.advice.sureness) == (["careful"], 1)


def test_nothing_is_given_up_to_a_judge_that_is_far_less_accurate():
    judges = {"good": judge_of(500, 0.8), "poor": judge_of(1, 0.45)}
    assert limits_of(simulate(judges)).gives_up == []
    judges = {"good": judge_of(500, 1), "near": judge_of(100, 0.95), "poor": judge_of(1, 0.45)}
    assert given_up(limits_of(simulate(judges))) == {"speed": "near"}


@pytest.mark.parametrize(("name", "least"), list(zip(CHOICES, (0.95, 0.8, 0.55), strict=True)))
def test_doubt_does_not_hand_the_choice_to_a_worse_judge(name, least):
    right, options = CHOICES[name]
    assert sum(advice_on(seed, **options).take == [right] for seed in range(20)) >= 20 * least - 1


def test_a_choice_that_is_called_sure_is_seldom_wrong():
    judges = {"best": (0.9, 1.0), "near": (0.82, 0.1), "poor": (0.7, 0.01)}
    sure = [each.take for seed in range(60) if (each := advice_on(seed, judges, cases=150)).sureness >= 0.95]
    assert len(sure) >= 15 and sum(take != ["best"] for take in sure) <= 1


@pytest.mark.parametrize("order", ["interleaved", "block"])
def test_among_equals_a_sole_leader_is_seldom_named(order):
    def has_leader(seed):
        judge = Judge(timing(wander="0.08:3s", seed=seed), accuracy=0.85, keys={"price": {"request": 1e-4}})
        choice = simulate(dict.fromkeys("abc", judge), seed, cases=80, order=order).summary.choice
        return any(len(lead.arms) == 1 for lead in (choice.fastest, choice.most_accurate, choice.cheapest))

    assert sum(map(has_leader, range(15))) <= 2


def test_a_clear_lead_in_accuracy_is_sure_among_five_arms():
    """118 of 120 against 102, where the worse is a little faster."""
    judges = {"good": judge_of(3.0, wrong_on(0, 1)), "worse": judge_of(2.2, wrong_on(*range(1, 120, 7), 119))}
    run = simulate(judges | {name: judge_of(30, 0.5) for name in "xyz"}, cases=120)
    advice = limits_of(run, "p95<1s")
    assert run.summary.choice.most_accurate.arms == advice.take == ["good"] and advice.sureness > 0.99


def test_the_same_answers_are_the_same_and_need_no_remedy():
    answers = wrong_on(*range(0, 60, 5))
    summary = simulate(
        {"dear": judge_of(30, answers, request=1e-3), "cheap": judge_of(30, answers, request=1e-4)}, cases=60
    ).summary
    [pair] = summary.pairs
    assert (pair.same_answers, pair.accuracy.verdict, pair.accuracy.remedy) == (True, "same", None)
    assert summary.choice.advice.take == ["cheap"]


def test_nothing_wins_by_failing():
    judges = {"picky": judge_of(10, fails=0.4, request=1e-5), "dead": judge_of(1, fails=1, request=1e-6)}
    run = simulate(judges | {"whole": judge_of(30, request=1e-4)})
    choice = run.summary.choice
    assert (choice.fastest.arms, choice.fastest.left_out, choice.cheapest.arms) == (["whole"], ["picky"], ["whole"])
    assert run.summary.sorted_arms == ["whole", "picky", "dead"]
    limits = limits_of(run, "accuracy>=45%")
    assert (limits.take, limits.failing) == (["whole"], ["picky"])
    assert limits_of(run, "accuracy>=45%", "coverage>=50%").take == ["picky"]
    assert limits_of(run, "assigned>=1").arms["dead"].verdict == "fails"


def test_an_arm_that_stopped_wins_nothing(tmp_path):
    rows = [attempt("early", case, 1, GOLD[case]) for case in range(70)]
    rows += [attempt("whole", case, 50, GOLD[case] if case % 2 else "allow") for case in range(100)]
    run = build_run(tmp_path / "run", rows, GOLD, others=[Event("arm_stopped", "early")], finished=False)
    choice = run.summary(require=["coverage>=90%"])["choice"]
    assert choice["fastest"]["arms"] == choice["most_accurate"]["arms"] == choice["limits"]["take"] == ["whole"]


def test_where_one_label_is_rare_a_constant_answer_is_never_taken(tmp_path):
    gold = ["deny" if case % 20 == 0 else "allow" for case in range(200)]
    rows = [attempt("constant", case, 1, "allow") for case in range(200)]
    rows += [attempt("guard", case, 50, "deny" if case % 10 in (0, 1) else "allow") for case in range(200)]
    run = build_run(tmp_path / "run", rows, gold)
    summary = run.summary(require=["p95<1s"])
    assert [arm["quality"]["verdict"]["accuracy"] for arm in summary["arms"].values()] == [0.95, 0.85]
    assert [arm["figures"]["overall_accuracy"] for arm in summary["arms"].values()] == pytest.approx(
        [0.5, 0.921], abs=1e-3
    )
    assert (summary["choice"]["limits"]["take"], summary["choice"]["limits"]["no_better_than_constant"]) == (
        ["guard"],
        ["constant"],
    )
    assert run.summary(require=["p95<5ms"])["choice"]["limits"]["take"] == []
    assert "accuracy is balanced" in " ".join(run.report().split())


def test_every_graded_question_counts(tmp_path):
    question = Question("choice", criteria=["allow", "hold", "deny"])

    def answers(case, *wrong_every):
        return tuple(Answer(GOLD[case + (case % every == 0)]) for every in wrong_every)

    rows = [attempt("lopsided", case, 1, answers=answers(case, 50, 2)) for case in range(90)]
    rows += [attempt("sound", case, 50, answers=answers(case, 10, 10)) for case in range(90)]
    run = build_run(tmp_path / "run", rows, GOLD[:90], questions={"one": question, "two": question})
    assert run.summary(require=["p95<1s"])["choice"]["limits"]["take"] == ["sound"]
    assert run.summary(require=["one.accuracy>=80%"])["choice"]["limits"]["take"] == ["sound"]


def test_a_cost_that_is_only_a_lower_bound_is_not_the_sole_cheapest(tmp_path):
    rows = [attempt("known", case, cost=0.002) for case in range(100)]
    rows += [attempt("open", case, cost=0.001 if case else None) for case in range(100)]
    assert build_run(tmp_path / "run", rows).summarised().choice.cheapest.arms == ["open", "known"]


def test_the_fastest_gives_up_a_long_tail():
    spiky = Judge(timing("10ms"), slower=lambda case, _: 50 if case % 8 == 0 else 1)
    assert given_up(simulate({"spiky": spiky, "even": Judge(timing())}).summary.choice.fastest) == {"tail": "even"}


def test_a_judge_that_is_as_quick_in_the_median_and_far_slower_on_average_is_slower():
    rare_escalation = Judge(timing("2ms"), slower=lambda case, _: 500 if case % 4 == 0 else 1)
    summary = simulate({"first": Judge(timing("2ms")), "cascade": rare_escalation}).summary
    assert (summary.pairs[0].speed, summary.choice.fastest.arms, summary.choice.advice.take) == (
        "slower",
        ["first"],
        ["first"],
    )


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
        (["deny.recall>=50%"], ["careful"], {"accuracy"}),
    ],
)
def test_what_has_no_limit_decides_among_those_that_meet_them(requirements, take, reasons):
    limits = limits_of(trade_off(), *requirements)
    assert (limits.take, {gap.aspect for gap in limits.reasons}) == (take, reasons)


@pytest.mark.parametrize(("room_ms", "take", "if_settled"), [(1, "cheap", []), (-1, "quick", ["cheap"])])
def test_at_a_limit_the_choice_follows_the_estimate_and_says_that_it_is_unsure(room_ms, take, if_settled):
    run = trade_off()
    limits = limits_of(run, f"p95<{run.summary.arms['cheap'].latency_ms['to_verdict'].p95 + room_ms:.1f}ms")
    assert [each.verdict for each in limits.arms.values()] == ["fails", "unsure", "holds"]
    assert (limits.take, limits.take_if_settled) == ([take], if_settled)
    assert 0.2 < limits.sureness < 0.8 and limits.remedy


def test_a_deadline_asks_for_most_verdicts_in_time_unless_a_limit_says_how_many():
    run = trade_off(deadline=0.7)
    assert (limits_of(run).requirements, limits_of(run).take) == (["on_time>=95%"], ["cheap"])
    assert limits_of(run, "on_time>=60%").requirements == ["on_time>=60%"]


def test_an_hourly_price_is_neither_cheapest_nor_within_a_budget_without_a_volume():
    """$2 an hour is $0.48 for 1,000 at 100,000 a day, and $0.0048 at ten million."""
    run = simulate({"local": judge_of(5, 1, hour=2), "hosted": judge_of(100, 1, request=1e-4)})
    without = limits_of(run, "cost<0.05")
    assert (without.take, without.arms["local"].findings[0].remedy.needs) == ([], "volume")
    assert limits_of(run).take == ["hosted"] and run.summary.choice.cheapest is None
    few, many = (limits_of(run, "cost<0.2", need=daily / 86_400) for daily in (1e5, 1e7))
    assert (few.take, few.arms["local"].findings[0].value) == (["hosted"], pytest.approx(0.48))
    assert (many.take, many.arms["local"].findings[0].value) == (["local"], pytest.approx(0.0048))


def swept(rates, **more):
    judges = {"local": judge_of(50, 1, slots=1, hour=1.2), "hosted": judge_of(100, 1, request=1e-4)}
    return simulate(judges, levels=[Level(rate=rate) for rate in rates], slo="p95<300ms", duration=10, **more)


def test_a_sweep_names_who_holds_more_only_where_the_other_missed():
    assert len(swept([8, 12]).summary.choice.most_load.arms) == 2
    assert swept([0.5]).summary.choice.most_load is None
    choice = swept([12, 30], need=12).summary.choice
    assert (choice.most_load.arms, choice.cheapest.arms, choice.fastest) == (["hosted"], ["local"], None)


def test_a_sweep_that_passes_a_quota_is_judged_at_the_load_that_holds():
    hosted = Judge(timing(rate_limit=20), accuracy=0.97, keys={"price": {"request": 5e-6}})
    judges = {"hosted": hosted, "local": judge_of(5, 0.8, hour=1.2)}
    run = simulate(judges, levels=[Level(rate=rate) for rate in (80, 15)], slo="p95<300ms", duration=20)
    assert run.summary.arms["hosted"].quality["verdict"].accuracy == pytest.approx(0.97, abs=0.03)
    assert run.summary.break_even[0].per_day / 86_400 == pytest.approx(66.7, abs=1)
    assert limits_of(run, "coverage>=99%", "cost<0.05", "accuracy>=90%", "p95<100ms").take == ["hosted"]


def test_limits_reach_the_commands_and_bad_ones_send_nothing(judge, cli):
    server = judge()
    assert "no figure 'p96'" in cli("time", server.url, "--require", "p96<1s", code=2).stderr
    assert "is not a rate" in cli("time", server.url, "--need", "lots", code=2).stderr and not server.requests
    timed = cli(
        "time",
        server.url,
        "--limit",
        20,
        "--require",
        "median<1us",
        "--need",
        "2/s",
        "--set",
        "price.hour=3.6",
        "--out",
        "run",
    )
    assert "misses the limit" in timed.stdout and "needs 1 replica, $2,628 a month" in " ".join(timed.stdout.split())
    summary = json.loads(
        cli("report", "run", "--require", "median<1min", "--need", "86400/day", "--format", "json").stdout
    )
    [(name, arm)] = summary["arms"].items()
    assert (summary["choice"]["limits"]["arms"][name]["verdict"], arm["cost_per_1000"]) == ("holds", pytest.approx(1))


def test_a_report_has_no_baseline_and_keeps_its_limits_to_itself(tmp_path):
    run = build_run(tmp_path / "run", [attempt("a", case) for case in range(20)])
    with pytest.raises(InputError, match="needs `jevtime check`"):
        run.summary(require=["p95<=+10%"])
    assert "a meets the limit" in run.report(require="median<1s") and run.summary()["choice"]["limits"] is None


def test_an_arm_that_was_never_timed_does_not_miss_the_limits(tmp_path):
    run = build_run(tmp_path / "run", [attempt("later", -1, phase="warmup"), attempt("a", 0)], finished=False)
    limits = limits_of(run, "coverage>=100%")
    assert (limits.arms["later"].verdict, limits.take) == ("unsure", ["a"])


def test_a_rate_that_a_sweep_did_not_try_is_unsure_and_not_missed():
    run = swept([12, 30])
    verdicts = [limits_of(run, f"slo_rate>={rate}").arms["local"].verdict for rate in (12, 15, 30)]
    assert verdicts == ["holds", "unsure", "fails"]
    lines = check(run.arms, Gate(requirements=[f"local.slo_rate>={rate}" for rate in (12, 15, 30)]))
    assert [line.verdict for line in lines] == verdicts and (lines[1].remedy.needs, lines[1].remedy.amount) == (
        "sweep",
        15,
    )


@pytest.mark.parametrize(
    ("host", "duration", "is_untested"),
    [("judge.example", 60, True), ("judge.example", 120, False), ("localhost", 10, False)],
)
def test_short_levels_do_not_test_a_remote_judges_quota(host, duration, is_untested):
    judges = {"a": Judge(timing(), host=host)}
    run = simulate(judges, levels=[Level(rate=10)], slo="p95<300ms", need=50, duration=duration)
    assert run.summary.arms["a"].sizing.quota_untested is is_untested
