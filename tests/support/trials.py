"""One seeded trial of each kind of conclusion. Tests run a few dozen, and `make bench` some hundreds."""

import math
import random

from jevtime.analysis.decide.choice import choose
from jevtime.analysis.decide.compare import compare
from jevtime.analysis.decide.gate import Gate, check
from jevtime.analysis.decide.pairs import Contest
from jevtime.analysis.explain.breakdown import marked_share
from jevtime.analysis.figures.table import FIGURES
from tests.support.latencies import WANDERING, server
from tests.support.simulation import Judge, errors, simulate, timing

DIFFERENT = ("faster", "slower", "lower", "higher")


def pairs(run):
    return list(Contest(run.arms).pairs())


def run_of_two(seed, shift=1.0, latency="lognormal:30ms:0.1", wander=WANDERING, hosts=None, sizes=0.0, **options):
    """The true ratio is `shift`. With `hosts`, each has a server. `sizes` is the spread of the cases' log latencies."""
    first = server(seed, latency, wander)
    second = server(seed + 10**6, latency, wander) if hosts else first

    def slower(factor):
        return (lambda case, _: factor * math.exp(random.Random(f"{seed} {case}").gauss(0, sizes))) if sizes else factor

    one, other = hosts or ["127.0.0.1"] * 2
    return simulate(
        {"a": Judge(first, slower(1.0), host=one), "b": Judge(second, slower(shift), host=other)}, seed, **options
    )


def two_arms(seed, shift=1.0, **options):
    [pair] = pairs(run_of_two(seed, shift, **options))
    return pair


def many_arms(seed, count=12, **options):
    """Whether any pair of equal arms is said to differ: in speed, and in accuracy."""
    shared = server(seed, wander=WANDERING)
    compared = pairs(simulate({f"arm{n}": Judge(shared, accuracy=0.85) for n in range(count)}, seed, **options))
    return any(each.speed in DIFFERENT for each in compared), any(
        each.accuracy.verdict in DIFFERENT for each in compared
    )


def one_arm(seed, latency="lognormal:30ms:0.1", wander=None, slower=1.0, status=None, accuracy=0.9, **options):
    return simulate({"a": Judge(server(seed, latency, wander), slower, status, accuracy)}, seed, **options)


def two_runs(seed, shift=1.0, wander=WANDERING, **options):
    """What `compare` says of each figure."""
    before = one_arm(2 * seed, wander=wander, **options)
    after = one_arm(2 * seed + 1, wander=wander, slower=shift, **options)
    return compare(before.arms, after.arms).arms["a"]


def gate_lines(seed, change=None, baselines=1, run_spread=0.0, is_strict=False, **options):
    """The lines of `check --baseline`. `change` holds the options that only the new run has."""

    def made(number, **more):
        given = options | more
        own_speed = math.exp(random.Random(f"speed {seed} {number}").gauss(0, run_spread))
        slower = given.get("slower", 1)
        return one_arm(
            seed * 100 + number, **(given | {"slower": slower if callable(slower) else slower * own_speed})
        ).arms

    earlier = [made(number + 1) for number in range(baselines)]
    return check(made(0, **(change or {})), Gate(baselines=earlier, is_strict=is_strict))


def is_red(seed, **options):
    return not all(line.passed for line in gate_lines(seed, **options))


def stalls(_, rng):
    return 20 if rng.random() < 1 / 15 else 1


def right_before(case, _):
    return case % 10 != 0


def nine_broken(case, rng):
    return right_before(case, rng) and case not in range(3, 180, 20)


REGRESSIONS = {
    "30% slower, 100 cases": {"change": {"slower": 1.3}, "cases": 100},
    "1 call in 15 is 20 times slower, 100 cases": {"change": {"slower": stalls}, "cases": 100},
    "9 cases of 200 broken, none fixed": {"change": {"accuracy": nine_broken}, "accuracy": right_before, "cases": 200},
    "15% of 300 calls get 503 and are retried": {"change": {"status": errors(0.15)}, "retries": 2},
    "errors rise from 0 to 4.5% in 1,000": {"change": {"status": errors(0.045)}, "cases": 1000},
}


def priced(seed, number, accuracy, dollars, fails=0, latency="lognormal:30ms:0.3"):
    """`dollars` are for 1,000 cases."""
    keys = {"price": {"request": dollars / 1000}}
    return Judge(
        server(seed * 10 + number, latency), status=errors(fails), accuracy=accuracy, keys=keys, host=f"{number}.test"
    )


# The right choice, and the arguments of `advice_on`.
CHOICES = {
    "92% with 1% errors, against 65% at ten times the price; a deadline": (
        "good",
        {"judges": {"good": (0.92, 0.1, 0.01), "poor": (0.65, 1.0)}, "cases": 60, "deadline": 60},
    ),
    "93% at $0.12, against 80% at $0.10": (
        "good",
        {"judges": {"good": (0.93, 0.12), "poor": (0.8, 0.1)}, "cases": 60, "requirements": ["p95<1min"]},
    ),
    "90%, against 90.9% at 100 times the price; 910 cases": (
        "cheap",
        {"judges": {"dear": (0.909, 10), "cheap": (0.9, 0.1)}, "cases": 910, "requirements": ["p95<1min"]},
    ),
}


def advice_on(seed, judges, requirements=(), latency="lognormal:30ms:0.3", **options):
    """`judges` has the arguments of `priced` for each name."""
    made = {name: priced(seed, number, *own, latency=latency) for number, (name, own) in enumerate(judges.items())}
    return choose(Contest(simulate(made, seed, **options).arms), requirements).advice


def turns_against_a_block(seed, queue, **load):
    """An arm's summary when it takes turns with another, and as one long block. Each has a server of its own."""

    def summary_of(order):
        judges = {name: Judge(timing(seed=seed * 2 + number, **queue)) for number, name in enumerate("ab")}
        return simulate(judges, seed, order=order, **load).summary.arms["a"]

    return summary_of("interleaved"), summary_of("block")


def second_run(seed, tells_cached, cache=0.8, **options):
    """The medians of two runs against one server, and the share of the second's states that were marked."""
    judge = Judge(timing(seed=seed, cache=cache, **options), tells_cached=tells_cached)
    first = simulate({"a": judge}, 2 * seed, cases=200)
    second = simulate({"a": judge}, 2 * seed + 1, now_s=first.now_s, cases=200)
    medians = [FIGURES["compliant.median"].value(run.arms.arms["a"]) for run in (first, second)]
    return medians[1] / medians[0], marked_share(second.arms.arms["a"])


def to_precision(seed, shift=1.0, precision=0.05):
    """The pair of a run that goes on from 60 noisy cases, and how many decisions each arm made."""
    shared = server(seed, "lognormal:30ms:0.3", WANDERING)
    run = simulate({"a": Judge(shared), "b": Judge(shared, shift)}, seed, cases=60, precision=precision)
    [pair] = pairs(run)
    return pair, len(run.arms.arms["a"].scored.decided)
