"""A dry run's most against a server's own bill, and what is said to be left against the rest of the run."""

import random
import re
import time
from functools import partial

import pytest

from jevtime.api.measure import make_plan
from jevtime.cli.progress import in_words
from jevtime.model.records import Span
from jevtime.model.scenario import Level, Sweep
from jevtime.runner.coordinator.launch import Options, launch
from jevtime.runner.rules.ceilings import ceiling
from jevtime.runner.rules.outlook import outlook
from jevtime.runner.rules.progress import Progress
from tests.support.fake import after, http, verdict
from tests.support.races import Entrant, Field
from tests.support.simulation import Judge, simulate, timing

PRICE = {"price": {"request": 0.001}}
URL = "http://127.0.0.1:1/v1/systemone"
COMMANDS = {
    "plain": {},
    "retries and passes": {"load": {"retries": 2, "backoff": 0, "passes": 2}},
    "two calls": {"load": {"fresh": True, "concurrency": 3, "workers": 2}},
    "timed": {"load": {"duration": 0.3}},
    "paced": {"load": {"rate": 50, "duration": 0.3}},
    "precision": {"load": {"precision": 0.01, "max_calls": 40}},
    "race": {"load": {"race": True}},
    "sweep": {"load": {"duration": 0.2}, "sweep": Sweep((Level(rate=20), Level(rate=40)))},
    "search": {"load": {"max_cost": 0.15}, "sweep": Sweep(slo="p95<1s")},
}


@pytest.mark.parametrize("command", COMMANDS)
def test_no_run_passes_the_most_that_its_dry_run_gave(judge, command):
    rng, bill = random.Random(command), []

    def misbehave(request):
        bill.append(len(request.body) / 1e6 + 0.001)
        kind = rng.choice(["late", "late", "500", "500", "verdict"]) if request.scored else "verdict"
        time.sleep(0.04 if kind == "late" else 0.002)
        return http(status=500) if kind == "500" else verdict(usage={"input_tokens": len(request.body)})

    arm = {"url": judge(misbehave).url, "timeout": 0.03, "price": {"request": 0.001, "input": 1}}
    arms = {"a": arm, "b": arm, "chain": {"first": "a", "fallback": "b"}}
    plan = make_plan({"arms": arms}, limit=6, **COMMANDS[command])
    launch(plan, Options())
    most = ceiling(plan, plan.arms)
    assert 6 < len(bill) <= most.calls and sum(bill) <= most.dollars


def test_the_most_is_nearly_reached_by_a_judge_that_answers_only_probes(judge):
    server = judge(lambda request: after(0.03 if request.scored else 0)(request))
    plan = make_plan(
        {"arms": {"a": {"url": server.url} | PRICE}}, limit=30, load={"warmup": 0, "timeout": 0.02, "markers": False}
    )
    launch(plan, Options())
    most = ceiling(plan, plan.arms)
    assert 0.7 * most.calls < len(server.requests) <= most.calls and most.dollars == pytest.approx(most.calls / 1000)


@pytest.mark.parametrize(
    ("arms", "load", "calls", "dollars"),
    [
        ({"a": PRICE, "b": PRICE}, {"precision": 0.05}, None, 4),
        ({"a": PRICE, "b": PRICE}, {"duration": 60, "max_cost": 3}, None, 3),
        ({"a": PRICE, "b": PRICE}, {"duration": 60, "max_calls": 100}, 200, 0.2),
        ({"a": {"key_env": "KEY"}, "b": {"key_env": "KEY"}}, {"precision": 0.05}, 4000, 0),
        ({"a": PRICE | {"vary": {"model": ["x", "y", "z"]}, "max_cost": 5}}, {"duration": 60}, None, 5),
        ({"a": {}}, {"max_calls": 7}, 7, 0),
    ],
)
def test_caps_lower_the_most(arms, load, calls, dollars):
    plan = make_plan({"arms": {name: {"url": URL} | keys for name, keys in arms.items()}}, load=load)
    most = ceiling(plan, plan.arms)
    assert most.dollars == pytest.approx(dollars) and calls in (None, most.calls)
    assert bool(most.unpriced) == (not dollars)


@pytest.mark.parametrize("words", ["run --duration 1m", "run --precision 5%", "sweep", "sweep --slo p95<1s"])
def test_a_dry_run_is_never_open(cli, scenario, words):
    command, *options = words.split()
    shown = cli(command, scenario(URL, "[arms.a.price]\nrequest = 0.001"), *options, "--dry-run").stdout
    assert (
        re.search(r"at most [\d,]+ requests, and spend at most \$\d", " ".join(shown.split())) and "open" not in shown
    )


def outlook_and_truth(run, share):
    """After that share of the turns, of which none is just after the warm-up."""
    ends = [n + 1 for n, record in enumerate(run.records) if type(record) is Span]
    first_case = next(n for n, record in enumerate(run.records) if getattr(record, "case", -1) >= 0)
    cut = ends[int(share * len(ends))] if share else first_case
    progress = Progress(run.plan)
    progress.add(0, run.records[:cut])
    rest = [record for record in run.records[cut:] if hasattr(record, "cost")]
    return outlook(run.plan, progress), run.now_s - rest[0].start_ns / 1e9, sum(each.cost for each in rest)


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"concurrency": 4},
        {"duration": 60},
        {"rate": 5, "duration": 60},
        {"passes": 2},
        {"fresh": True},
        {"levels": [Level(concurrency=1), Level(concurrency=4), Level(rate=5)]},
    ],
    ids=str,
)
def test_what_is_said_to_be_left_is_what_the_rest_takes(options, share):
    paid = partial(Judge, keys={"price": {"request": 1e-4}})
    run = simulate({"a": paid(timing("lognormal:100ms:0.1")), "b": paid(timing("lognormal:300ms:0.1"))}, **options)
    left, seconds, dollars = outlook_and_truth(run, share)
    assert left.least == left.most
    assert (left.most.seconds, left.most.dollars) == pytest.approx((seconds, dollars), rel=0.15)


@pytest.mark.parametrize("options", [{"race": True}, {"precision": 0.02}, {"slo": "p95<1s", "duration": 5}], ids=str)
def test_where_jevtime_decides_how_much_to_send_a_range_holds_the_rest(options):
    judges = {name: Judge(timing("lognormal:100ms:0.2", slots=2), keys={"price": {"request": 1e-5}}) for name in "ab"}
    left, seconds, dollars = outlook_and_truth(simulate(judges, cases=100, **options), share=0)
    assert 0.8 * left.least.seconds <= seconds <= 1.2 * left.most.seconds
    assert 0.8 * left.least.dollars <= dollars <= 1.2 * left.most.dollars
    assert re.match(r"Left: about \d+ s to \d+ \w+ and \$[\d.]+ to \$[\d.]+", in_words(left))


def test_a_cap_shortens_what_is_left():
    run = Field({"a": Entrant(1, dollars=10)}).simulate(0, race=False)
    whole, *_ = outlook_and_truth(run, share=0)
    run.plan = make_plan(Field({"a": Entrant(1, dollars=10)}).tables(0), load={"max_cost": 1})
    capped, *_ = outlook_and_truth(run, share=0)
    assert 0.6 < capped.most.dollars < 1 and whole.most.dollars == pytest.approx(10)
    assert capped.most.seconds / whole.most.seconds == pytest.approx(capped.most.dollars / 10)


def test_the_progress_says_what_is_left_once_the_warm_up_is_over(judge, cli, scenario):
    file = scenario(judge().url, "[arms.a.price]\nrequest = 0.01")
    lines = cli("run", file, "--rate", 20, "--duration", "2s").stderr.splitlines()
    assert lines[:2] == ["a: warming up", "a: 20/s"] and re.fullmatch(r"Left: about \d s and \$0\.[48]00", lines[2])
