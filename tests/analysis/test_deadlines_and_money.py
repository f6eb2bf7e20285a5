"""Worked examples: right and on time, break-even, and replicas."""

import json

import pytest

from jevtime import InputError, open_run
from jevtime.analysis.samples.sample import sort_by_arm
from jevtime.analysis.summary import summarise
from jevtime.model.scenario import Level
from tests.analysis.test_conclusions import said
from tests.analysis.test_gate import verdicts
from tests.support.fake import after
from tests.support.fixtures import attempt, build_run
from tests.support.simulation import Judge, plan_for, simulate, timing


@pytest.fixture
def reversed_ranking(tmp_path):
    """Of 200 cases, each arm is wrong on some and late on others."""
    rows = []
    for arm, wrong, late in (("small", 34, 0), ("medium", 8, 34), ("large", 0, 114)):
        for case in range(200):
            place = case * 77 % 200
            ms = 900 if wrong <= place < wrong + late else 100
            rows.append(attempt(arm, case, ms, "deny" if place < wrong else "allow"))
    return build_run(tmp_path / "run", rows, ["allow"] * 200)


def test_a_deadline_can_reverse_the_ranking(reversed_ranking):
    arms = reversed_ranking.summary(deadline="300ms")["arms"].values()
    assert [arm["quality"]["verdict"]["accuracy"] for arm in arms] == [0.83, 0.96, 1]
    assert [arm["deadline"]["on_time"] for arm in arms] == [1, 0.83, 0.43]
    assert [arm["deadline"]["right_on_time"] for arm in arms] == [0.83, 0.79, 0.43]
    large = list(arms)[-1]["deadline"]
    assert large["right_on_time_ci"] == pytest.approx([0.363, 0.499], abs=0.001)
    curve = {point["ms"]: point["right_on_time"] for point in large["curve"]}
    assert (curve[80], curve[100], curve[800], curve[1000]) == (0, 0.43, 0.43, 1) and max(curve) == 1000
    shown = " ".join(reversed_ranking.report(deadline=0.3, detail=True).split())
    assert "Right and on time, against small" in shown and "large -40.0 pt" in shown
    assert "at other deadlines" in shown and "Right and on time" in reversed_ranking.report(
        "svg", 0.3, chart="right-on-time"
    )
    assert reversed_ranking.summary()["arms"]["small"]["deadline"] is None


def test_no_verdict_a_retry_and_a_cache_are_not_on_time(tmp_path):
    rows = [attempt("a", 0, 100), attempt("a", 1, 1, said=None), attempt("a", 2, 1, cached=True)]
    rows.append(attempt("a", 3, 100, start_ns=10**9, began_ns=0))
    deadline = build_run(tmp_path / "run", rows).summary(deadline="300ms")["arms"]["a"]["deadline"]
    assert (deadline["on_time"], deadline["right_on_time"]) == (pytest.approx(1 / 3), None)


def test_check_takes_both_shares(reversed_ranking, cli):
    limits = ["small.right_on_time>=75%", "medium.on_time>=82%", "large.on_time>=50%"]
    assert list(verdicts(reversed_ranking.judged_by("300ms"), *limits).values()) == ["holds", "unsure", "fails"]
    assert "needs a deadline" in cli("check", "run", "--require", limits[0], code=2).stderr
    relative = ["--baseline-arm", "small", "--require", "large.right_on_time>=0.9x", "--format", "json"]
    first, *_ = json.loads(cli("check", "run", "--deadline", "300ms", *relative, code=1).stdout)
    assert (first["verdict"], first["found"]) == ("fails", "-40.0 pt")


def test_equal_arms_in_blocks_do_not_differ_in_being_on_time():
    def verdict(seed):
        server = timing(wander="0.08:3s", seed=seed)
        run = simulate({name: Judge(server) for name in "ab"}, seed, order="block", concurrency=4, deadline=0.03)
        return run.summary.pairs[0].in_time.verdict

    assert sum(verdict(seed) in ("higher", "lower") for seed in range(20)) <= 2


def test_a_search_takes_a_limit_on_being_on_time():
    def held(limit):
        judge = Judge(timing("20ms", slots=1), accuracy=0.9)
        return (
            simulate({"a": judge}, slo=limit, deadline=0.1, duration=60, arrivals="poisson").summary.arms["a"].slo.held
        )

    assert held("on_time>=95%") == pytest.approx(held("p95<100ms"), rel=0.1) and 25 < held("right_on_time>=80%") < 48
    with pytest.raises(InputError, match="needs a deadline"):
        plan_for({"a": Judge(timing())}, slo="on_time>=95%")


def priced(latency="100ms", slots=None, **price):
    return Judge(timing(latency, slots=slots), keys={"price": price})


def test_an_hourly_price_breaks_even_and_has_a_cost_only_at_a_volume():
    """$1.80 an hour is $43.20 a day. One replica takes 10 a second, so 25 need three, which is $0.06 for 1,000."""
    run = simulate({"local": priced(hour=1.8), "dear": priced(request=0.0004), "cheap": priced(request=0.00001)})
    assert run.summary.arms["local"].cost_per_1000 is None and "$1.80/hour" in said(run)
    at_volume = sort_by_arm(run.arms.run, need=25)
    summary = summarise(at_volume)
    assert [summary.arms["local"].cost_per_1000, summary.frontier[0].cost_per_1000] == pytest.approx([0.06] * 2)
    assert (summary.arms["local"].sizing.replicas, summary.arms["local"].sizing.could_be_fewer) == (3, True)
    assert [point.per_day for point in run.summary.break_even] == pytest.approx([108_000, 4_320_000])
    assert "Above 108,000 cases a day, dear costs more than local." in said(run)
    assert "would have to serve 4,320,000 cases a day (50.0/s). This run showed 864,000 a day" in said(run)
    assert list(verdicts(at_volume, "local.cost<0.07", "local.cost<0.05").values()) == ["holds", "fails"]


def test_a_fallback_is_never_cheaper_than_its_first_judge(judge, run):
    url = judge().url
    arms = {"hosted": {"url": url, "price": {"request": 0.0004}}, "own": {"url": judge().url, "price": {"hour": 1.8}}}
    points = run(arms | {"safe": {"first": "hosted", "fallback": "own"}}).summarised().break_even
    assert {point.hourly: point.per_day for point in points} == {"own": pytest.approx(108_000), "safe": None}


def test_an_hourly_price_with_no_steady_rate_gives_no_cost():
    run = simulate({"a": priced(hour=1)}, cases=60, concurrency=50)
    assert summarise(sort_by_arm(run.arms.run, need=5)).arms["a"].cost_per_1000 is None


def test_a_need_ends_in_replicas_and_a_monthly_cost():
    """One replica holds 15/s, so 50/s needs four: 4 x $1.20 x 730 h. By use it is 50 x 3,600 x 730 x $0.0001."""
    judges = {"local": priced("50ms", slots=1, hour=1.2), "hosted": priced(request=0.0001)}
    run = simulate(judges, levels=[Level(rate=15), Level(rate=30)], slo="p95<300ms", need=50, duration=10)
    local, hosted = (arm.sizing for arm in run.summary.arms.values())
    assert (local.replicas, local.monthly_cost) == (4, pytest.approx(3504))
    assert (hosted.replicas, hosted.monthly_cost) == (None, pytest.approx(13_140))
    assert "For 50/s, local needs at most 4 replicas, $3,504 a month." in said(run)
    assert "but it was not shown to hold that rate." in said(run) and "That assumes evenly spaced arrivals" in said(run)


def test_the_options_reach_the_report(judge, cli, scenario):
    server = judge(after(0.005))
    assert "within 300 ms" in cli("time", server.url, "--deadline", "300ms", "--limit", 5, "--out", "run").stdout
    assert open_run("run").summary()["arms"].popitem()[1]["deadline"]["ms"] == 300
    assert "within 1 ms" in cli("report", "run", "--deadline", "1ms").stdout
    sweep = ["sweep", scenario(server.url), "--rate", 200, "--duration", "0.5s", "--need", "60000/min"]
    assert "1000/s" in cli(*sweep, "--slo", "on_time>=90%", "--deadline", "5s").stdout
    assert "goes with --slo" in cli(*sweep, code=2).stderr
