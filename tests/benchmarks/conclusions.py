"""How often conclusions are true, in seeded trials in virtual time, through the product's own schedule and analysis."""

import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np

from jevtime.analysis.samples.rates import throughput
from tests.benchmarks.harness import row
from tests.support.simulation import Judge, simulate, timing
from tests.support.trials import (
    DIFFERENT,
    REGRESSIONS,
    WANDERING,
    gated,
    many_arms,
    second_run,
    steps,
    to_precision,
    trend,
    turns_against_a_block,
    two_arms,
    two_runs,
)

TRIALS = int(os.environ.get("TRIALS", 500))
WANDERS = {"1 s": "0.08:1s", "3 s": WANDERING, "30 s": "0.08:30s", "steps": steps, "trend": trend}
LOADS = {"serial": {}, "4 in flight": {"concurrency": 4}, "100/s": {"rate": 100}}


def each_seed(pool, trial, **options):
    return list(pool.map(partial(trial, **options), range(TRIALS), chunksize=25))


def percent(flags):
    return f"{np.mean(flags):.1%}"


def is_found(pair, shift):
    return pair.speed in (DIFFERENT if shift == 1 else ("slower",))


def in_one_run(pool):
    row("called different", *WANDERS)
    cases = {f"equal, {name}": (1, load) for name, load in LOADS.items()}
    cases |= {f"10% slower, {name}": (1.1, load) for name, load in LOADS.items()}
    cases["3% slower, 1,000 serial cases"] = 1.03, {"cases": 1000}
    cases["equal, cases of very different sizes, 4 in flight"] = 1, {"concurrency": 4, "sizes": 0.7}
    elsewhere = {"own_servers": True, "host": "other.test"}
    cases["equal, serial, a machine each"] = 1, elsewhere
    cases["equal, 4 in flight, a machine each"] = 1, elsewhere | {"concurrency": 4}
    cases["50% slower, serial, a machine each"] = 1.5, elsewhere
    cases["equal, 4 in flight, local servers that wander apart"] = 1, {"own_servers": True, "concurrency": 4}
    cases["equal, blocks, 4 in flight"] = 1, {"order": "block", "concurrency": 4}
    cases["50% slower, blocks, 4 in flight"] = 1.5, {"order": "block", "concurrency": 4}
    for name, (shift, options) in cases.items():
        by_wander = (each_seed(pool, two_arms, shift=shift, wander=wander, **options) for wander in WANDERS.values())
        row(name, *(percent([is_found(pair, shift) for pair in pairs]) for pairs in by_wander))


def between_runs(pool):
    for name in ("serial", "4 in flight"):
        equal = (each_seed(pool, two_runs, wander=wander, **LOADS[name]) for wander in WANDERS.values())
        any_figure = (
            [any(each.verdict in DIFFERENT for each in figures.values()) for figures in runs] for runs in equal
        )
        row(f"equal, two runs, {name}, in any figure", *map(percent, any_figure))
        slower = (each_seed(pool, two_runs, shift=1.5, wander=wander, **LOADS[name]) for wander in WANDERS.values())
        row(
            f"50% slower, two runs, {name}",
            *(percent([each["median"].verdict == "slower" for each in runs]) for runs in slower),
        )


def twelve_arms(pool):
    row("12 equal arms", "any difference in speed", "in accuracy")
    for name in ("serial", "4 in flight"):
        row(name, *map(percent, np.transpose(each_seed(pool, many_arms, **LOADS[name]))))


def regression(seed, name):
    return gated(seed, **REGRESSIONS[name])


def gates(pool):
    row("check --baseline", "holds", "unsure", "fails")
    trials = {
        "unchanged, steady, sigma 0.3": partial(gated, latency="lognormal:30ms:0.3"),
        "unchanged, wandering, 4 in flight": partial(gated, wander=WANDERING, concurrency=4),
        "the same, five baselines": partial(gated, wander=WANDERING, concurrency=4, baselines=5),
        "unchanged, runs vary by 20%, five baselines": partial(gated, run_spread=0.2, baselines=5),
        "15% slower, steady, five baselines": partial(gated, change={"slower": 1.15}, baselines=5),
    }
    trials |= {name: partial(regression, name=name) for name in REGRESSIONS}
    for name, trial in trials.items():
        verdicts = Counter(each_seed(pool, trial))
        row(name, *(f"{verdicts[verdict] / TRIALS:.1%}" for verdict in ("holds", "unsure", "fails")))


def turns(pool):
    row("turns against one block", "median", "p95", "mean", "rate", "overloaded in turns", "in a block")
    poisson = {"arrivals": "poisson", "duration": 10}
    for name, queue, load in (
        ("1 slot, 8 in flight", {"latency": "exp:30ms", "slots": 1}, {"concurrency": 8, "cases": 900}),
        ("2 slots, 16 in flight", {"latency": "lognormal:30ms:0.3", "slots": 2}, {"concurrency": 16, "cases": 900}),
        ("1 slot, 85% busy", {"latency": "exp:10ms", "slots": 1}, {"rate": 85} | poisson),
        ("8 slots, 85% busy", {"latency": "exp:100ms", "slots": 8}, {"rate": 68} | poisson),
        ("1 slot, 130% busy", {"latency": "exp:10ms", "slots": 1}, {"rate": 130} | poisson),
    ):
        sides = list(zip(*each_seed(pool, turns_against_a_block, queue=queue, **load), strict=True))
        means = [np.mean([_figures_of(each) for each in side], axis=0) for side in sides]
        overloaded = [percent([each.throughput.backlog == "growing" for each in side]) for side in sides]
        row(name, *(f"{change:+.1%}" for change in means[0] / means[1] - 1), *overloaded)


def _figures_of(arm):
    latency = arm.latency_ms["compliant"]
    return latency.median, latency.p95, latency.mean, arm.throughput.compliant_per_s


def rate_of(seed, queue, **load):
    run = simulate({name: Judge(timing(seed=seed, **queue)) for name in "ab"}, seed, **load)
    return throughput(run.arms.arms["a"]).compliant_per_s


def rates(pool):
    row("steady rate", "truth", "null", "within 5%", "mean error")
    noisy = {"latency": "lognormal:298.5ms:0.1"}  # a mean of 300 ms
    for name, truth, queue, load in (
        ("50 in flight, 60 cases, 300 ms", 166.7, noisy, {"concurrency": 50, "cases": 60}),
        ("the same, 300 cases", 166.7, noisy, {"concurrency": 50}),
        ("the same, on 8 slots", 26.67, noisy | {"slots": 8}, {"concurrency": 50}),
        ("20/s at 4 s, for 10 s", 20, {"latency": "lognormal:4s:0.3"}, {"rate": 20, "duration": 10}),
        ("1/s, in turns", 1, {}, {"rate": 1, "cases": 60}),
        (
            "20/s on a capacity of 8/s",
            8,
            {"latency": "lognormal:124.4ms:0.1", "slots": 1},
            {"rate": 20, "duration": 10},
        ),
    ):
        measured = np.array(each_seed(pool, rate_of, queue=queue, **load), float)
        off = measured[~np.isnan(measured)] / truth - 1
        row(
            name,
            truth,
            percent(np.isnan(measured)),
            *([percent(abs(off) < 0.05), f"{off.mean():+.1%}"] if len(off) else "--"),
        )


def caches(pool):
    row("a second run", "within 5% of the first", "states marked")
    for name, options in {
        "80% of the time cached, and says so": {"tells_cached": True},
        "the same, and hides it": {"tells_cached": False},
        "30%, hidden": {"tells_cached": False, "cache": 0.3},
        "40%, hidden, sigma 0.3": {"tells_cached": False, "cache": 0.4, "latency": "lognormal:30ms:0.3"},
        "no cache": {"tells_cached": False, "cache": None},
        "no cache, sigma 0.3": {"tells_cached": False, "cache": None, "latency": "lognormal:30ms:0.3"},
    }.items():
        ratios, marked = np.transpose(each_seed(pool, second_run, **options))
        row(name, percent(abs(ratios - 1) < 0.05), percent(marked))


def precision(pool):
    pairs, decisions = zip(*each_seed(pool, to_precision), strict=True)
    covered = percent([pair.median_ratio_ci[0] <= 1 <= pair.median_ratio_ci[1] for pair in pairs])
    row("--precision 5%, sigma 0.3", f"covers the truth in {covered}", f"after {np.median(decisions):,.0f} decisions")


def main():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # a process for each core is quicker than threads within each
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for part in (in_one_run, between_runs, twelve_arms, gates, turns, rates, caches, precision):
            part(pool)
