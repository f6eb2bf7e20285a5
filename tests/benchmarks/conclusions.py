"""How often conclusions are true, in seeded trials in virtual time, through the product's own schedule and analysis."""

import numpy as np

from jevtime.analysis.samples.rates import throughput
from tests.benchmarks.harness import row
from tests.benchmarks.seeded import REAL_LOGS, on_all_cores, percent
from tests.support.latencies import WANDERING, bursts, steps, trend
from tests.support.simulation import Judge, simulate, timing
from tests.support.trials import (
    DIFFERENT,
    many_arms,
    pairs,
    run_of_two,
    second_run,
    to_precision,
    turns_against_a_block,
    two_arms,
    two_runs,
)

WANDERS = {"1 s": "0.08:1s", "3 s": WANDERING, "30 s": "0.08:30s", "steps": steps, "trend": trend}
SERVERS = {name: {"latency": name, "wander": None} for name in REAL_LOGS}
SERVERS["noise 0.3, bursts"] = {"latency": "lognormal:30ms:0.3", "wander": bursts}
LOADS = {"serial": {}, "4 in flight": {"concurrency": 4}, "100/s": {"rate": 100}}


def is_found(pair, shift):
    return pair.speed in (DIFFERENT if shift == 1 else ("slower",))


def in_one_run(each_seed):
    row("called different", *WANDERS)
    cases = {f"equal, {name}": (1, load) for name, load in LOADS.items()}
    cases |= {f"10% slower, {name}": (1.1, load) for name, load in LOADS.items()}
    cases["equal, cases of very different sizes, 4 in flight"] = 1, {"concurrency": 4, "sizes": 0.7}
    hosted = {"hosts": ["one.test", "other.test"]}
    cases["equal, serial, servers that wander apart"] = 1, hosted
    cases["50% slower, serial, servers that wander apart"] = 1.5, hosted
    cases["equal, blocks, 4 in flight"] = 1, {"order": "block", "concurrency": 4}
    cases["50% slower, blocks, 4 in flight"] = 1.5, {"order": "block", "concurrency": 4}
    for name, (shift, options) in cases.items():
        by_wander = (each_seed(two_arms, shift=shift, wander=wander, **options) for wander in WANDERS.values())
        row(name, *(percent([is_found(pair, shift) for pair in found]) for found in by_wander))
    row("called different", "60 cases", 100, 300)
    for name, options in SERVERS.items():
        for shift in (1, 1.2):
            by_size = (each_seed(two_arms, shift=shift, cases=cases, **options) for cases in (60, 100, 300))
            row(f"{name}, {shift}x", *(percent([is_found(pair, shift) for pair in found]) for found in by_size))


def against_a_bootstrap(seed, **options):
    """The width of the interval of the ratio of medians, over that of a bootstrap of the pairs of calls."""
    run = run_of_two(seed, **({"wander": None} | options))
    [pair] = pairs(run)
    a, b = (arm.latency_ms("to_verdict") for arm in run.arms.arms.values())
    drawn = np.random.default_rng(seed).integers(len(a), size=(1000, len(a)))
    low, high = np.quantile(np.log(np.median(b[drawn], axis=1) / np.median(a[drawn], axis=1)), [0.025, 0.975])
    return np.ptp(np.log(pair.median_ratio_ci)) / (high - low)


def widths(each_seed):
    row("width over a paired bootstrap's: median, and share over 2", "60 cases", 100, 300)
    steady = {name: {"latency": name} for name in REAL_LOGS} | {"noise 0.1": {}, "cases of many sizes": {"sizes": 0.7}}
    for name, options in steady.items():
        hosted = options | {"hosts": ["one.test", "other.test"]}
        by_size = (np.array(each_seed(against_a_bootstrap, cases=cases, **hosted)) for cases in (60, 100, 300))
        row(name, *(f"{np.median(ratios):.2f}, {percent(ratios > 2)}" for ratios in by_size))


def between_runs(each_seed):
    for name in ("serial", "4 in flight"):
        equal = (each_seed(two_runs, wander=wander, **LOADS[name]) for wander in WANDERS.values())
        any_figure = (
            [any(each.verdict in DIFFERENT for each in figures.values()) for figures in runs] for runs in equal
        )
        row(f"equal, two runs, {name}, in any figure", *map(percent, any_figure))
        slower = (each_seed(two_runs, shift=1.5, wander=wander, **LOADS[name]) for wander in WANDERS.values())
        row(
            f"50% slower, two runs, {name}",
            *(percent([each["median"].verdict == "slower" for each in runs]) for runs in slower),
        )


def twelve_arms(each_seed):
    row("12 equal arms", "any difference in speed", "in accuracy")
    for name in ("serial", "4 in flight"):
        row(name, *map(percent, np.transpose(each_seed(many_arms, **LOADS[name]))))


def turns(each_seed):
    row("turns against one block", "median", "p95", "mean", "rate", "overloaded in turns", "in a block")
    poisson = {"arrivals": "poisson", "duration": 10}
    for name, queue, load in (
        ("1 slot, 8 in flight", {"latency": "exp:30ms", "slots": 1}, {"concurrency": 8, "cases": 900}),
        ("2 slots, 16 in flight", {"latency": "lognormal:30ms:0.3", "slots": 2}, {"concurrency": 16, "cases": 900}),
        ("1 slot, 85% busy", {"latency": "exp:10ms", "slots": 1}, {"rate": 85} | poisson),
        ("8 slots, 85% busy", {"latency": "exp:100ms", "slots": 8}, {"rate": 68} | poisson),
        ("1 slot, 130% busy", {"latency": "exp:10ms", "slots": 1}, {"rate": 130} | poisson),
    ):
        sides = list(zip(*each_seed(turns_against_a_block, queue=queue, **load), strict=True))
        means = [np.mean([_figures_of(each) for each in side], axis=0) for side in sides]
        overloaded = [percent([each.throughput.backlog == "growing" for each in side]) for side in sides]
        row(name, *(f"{change:+.1%}" for change in means[0] / means[1] - 1), *overloaded)


def _figures_of(arm):
    latency = arm.latency_ms["compliant"]
    return latency.median, latency.p95, latency.mean, arm.throughput.compliant_per_s


def rate_of(seed, queue, **load):
    run = simulate({name: Judge(timing(seed=seed, **queue)) for name in "ab"}, seed, **load)
    return throughput(run.arms.arms["a"]).compliant_per_s


def rates(each_seed):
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
        measured = np.array(each_seed(rate_of, queue=queue, **load), float)
        off = measured[~np.isnan(measured)] / truth - 1
        row(
            name,
            truth,
            percent(np.isnan(measured)),
            *([percent(abs(off) < 0.05), f"{off.mean():+.1%}"] if len(off) else "--"),
        )


def caches(each_seed):
    row("a second run", "within 5% of the first", "states marked")
    for name, options in {
        "80% of the time cached, and says so": {"tells_cached": True},
        "the same, and hides it": {"tells_cached": False},
        "30%, hidden": {"tells_cached": False, "cache": 0.3},
        "40%, hidden, sigma 0.3": {"tells_cached": False, "cache": 0.4, "latency": "lognormal:30ms:0.3"},
        "no cache": {"tells_cached": False, "cache": None},
        "no cache, sigma 0.3": {"tells_cached": False, "cache": None, "latency": "lognormal:30ms:0.3"},
    }.items():
        ratios, marked = np.transpose(each_seed(second_run, **options))
        row(name, percent(abs(ratios - 1) < 0.05), percent(marked))


def precision(each_seed):
    found, decisions = zip(*each_seed(to_precision), strict=True)
    covered = percent([pair.median_ratio_ci[0] <= 1 <= pair.median_ratio_ci[1] for pair in found])
    row("--precision 5%, sigma 0.3", f"covers the truth in {covered}", f"after {np.median(decisions):,.0f} decisions")


def main():
    on_all_cores(in_one_run, widths, between_runs, twelve_arms, turns, rates, caches, precision)
