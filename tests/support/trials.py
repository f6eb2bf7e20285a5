"""One seeded trial of each kind of conclusion. Tests run a few dozen, and `make bench` some hundreds."""

import math
import random

from jevtime.analysis import gate
from jevtime.analysis.breakdown import marked_share
from jevtime.analysis.compare import compare
from jevtime.analysis.figures import figures
from jevtime.analysis.pairs import pairs
from tests.support.simulation import Judge, errors, simulate, timing

WANDERING = "0.08:3s"
DIFFERENT = ("faster", "slower", "lower", "higher")


def steps(seed):
    """Every two seconds on average, the speed jumps to a new level."""
    rng, level, until_s = random.Random(f"steps {seed}"), 0.0, -1.0

    def wander(now_s, _):
        nonlocal level, until_s
        if now_s > until_s:
            level, until_s = rng.gauss(0, 0.08), now_s + rng.expovariate(0.5)
        return level

    return wander


def trend(seed):
    """1% slower each second, or faster."""
    return lambda now_s, _: (0.01 if seed % 2 else -0.01) * now_s


def server(wander, seed, **more):
    return timing(wander=wander(seed) if callable(wander) else wander, seed=seed, **more)


def two_arms(seed, shift=1.0, wander=WANDERING, own_servers=False, host="127.0.0.1", sizes=0.0, **options):
    """The pair of one run, whose true ratio is `shift`. `sizes` is the spread of the cases' own log latencies."""
    first = server(wander, seed)
    second = server(wander, seed + 10**6) if own_servers else first

    def slower(factor):
        return (lambda case, _: factor * math.exp(random.Random(f"{seed} {case}").gauss(0, sizes))) if sizes else factor

    judges = {"a": Judge(first, slower(1.0)), "b": Judge(second, slower(shift), host=host)}
    [pair] = pairs(simulate(judges, seed, **options).arms)
    return pair


def many_arms(seed, count=12, **options):
    """Whether any pair of equal arms is said to differ: in speed, and in accuracy."""
    shared = server(WANDERING, seed)
    compared = pairs(simulate({f"arm{n}": Judge(shared, accuracy=0.85) for n in range(count)}, seed, **options).arms)
    return any(pair.speed in DIFFERENT for pair in compared), any(
        pair.accuracy.verdict in DIFFERENT for pair in compared
    )


def one_arm(seed, latency="lognormal:30ms:0.1", wander=None, slower=1.0, status=None, accuracy=0.9, **options):
    judge = Judge(server(wander, seed, latency=latency), slower, status, accuracy)
    return simulate({"a": judge}, seed, **options)


def two_runs(seed, shift=1.0, wander=WANDERING, **options):
    """What `compare` says of each figure."""
    before = one_arm(2 * seed, wander=wander, **options)
    after = one_arm(2 * seed + 1, wander=wander, slower=shift, **options)
    return compare(before.arms, after.arms).arms["a"]


def gated(seed, change=None, baselines=1, run_spread=0.0, **options):
    """The verdict of `check --baseline`. `change` holds the options that only the new run has."""

    def made(number, **more):
        own_speed = math.exp(random.Random(f"speed {seed} {number}").gauss(0, run_spread))
        return one_arm(seed * 100 + number, **({"slower": own_speed} | options | more)).analysed

    wanted = gate.Gate(baselines=[made(number + 1) for number in range(baselines)], tolerance=0.05, margin=0.25)
    verdicts = {finding.verdict for finding in gate.check(made(0, **(change or {})), wanted)}
    return next(verdict for verdict in ("fails", "unsure", "holds") if verdict in verdicts)


def two_of_sixty(case, _):
    return 500 if case in (11, 47) else None


REGRESSIONS = {
    "15% of calls get 503 and are retried": {"change": {"status": errors(0.15)}, "retries": 2},
    "60 cases, 1 in 15 now 20x slower": {
        "change": {"slower": lambda _, rng: 20 if rng.random() < 1 / 15 else 1},
        "cases": 60,
        "accuracy": 1,
    },
    "errors rise from 0 to 4.5% in 1,000": {"change": {"status": errors(0.045)}, "cases": 1000},
    "two failures in 60": {"change": {"status": two_of_sixty}, "cases": 60, "accuracy": 1},
    "1.2x slower on every case, and refuses the long ones": {
        "slower": lambda case, _: 3 if case % 3 == 0 else 1,
        "change": {"slower": 1.2, "status": lambda case, _: 413 if case % 3 == 0 else None},
    },
    "a baseline at another load": {"change": {"concurrency": 4}},
    "25% slower, 60 cases, sigma 0.5": {
        "change": {"slower": 1.25},
        "cases": 60,
        "latency": "lognormal:30ms:0.5",
        "accuracy": 1,
    },
}


def turns_against_a_block(seed, queue, **load):
    """An arm's figures when it takes turns with another, and as one long block. Each has a server of its own."""

    def figures_of(order):
        judges = {name: Judge(timing(seed=seed * 2 + number, **queue)) for number, name in enumerate("ab")}
        return figures(simulate(judges, seed, order=order, **load).arms.arms["a"])

    return figures_of("interleaved"), figures_of("block")


def second_run(seed, tells_cached, cache=0.8, **options):
    """The medians of two runs against one server, and the share of the second's states that were marked."""
    judge = Judge(timing(seed=seed, cache=cache, **options), tells_cached=tells_cached)
    first = simulate({"a": judge}, 2 * seed, cases=200)
    second = simulate({"a": judge}, 2 * seed + 1, now_s=first.now_s, cases=200)
    medians = [figures(run.arms.arms["a"]).latency_ms.compliant.median for run in (first, second)]
    return medians[1] / medians[0], marked_share(second.arms.arms["a"])


def to_precision(seed, shift=1.0, precision=0.05):
    """The pair of a run that goes on from 60 noisy cases, and how many decisions each arm made."""
    shared = server(WANDERING, seed, latency="lognormal:30ms:0.3")
    run = simulate({"a": Judge(shared), "b": Judge(shared, shift)}, seed, cases=60, precision=precision)
    [pair] = pairs(run.arms)
    return pair, len(run.arms.arms["a"].scored.decided)
