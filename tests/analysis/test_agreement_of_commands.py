"""`report`, `check`, `compare` and `cascade` never disagree about a run, and the order of its rows changes nothing."""

import csv
import json
import os
import random
from pathlib import Path

import msgspec
import pytest

from jevtime import open_run
from jevtime.analysis.decide.compare import compare
from jevtime.analysis.decide.gate import Gate, check
from jevtime.analysis.summary import summarise
from jevtime.importing.arm import import_log
from tests.support.latencies import bursts, server
from tests.support.simulation import Judge, errors, simulate

SEEDS = range(int(os.environ.get("SEED", 0)), int(os.environ.get("SEED", 0)) + int(os.environ.get("TRIALS", 12)))
LIMITS = [
    "p95<{ms}ms",
    "median<{ms}ms",
    "accuracy>={share}%",
    "coverage>={share}%",
    "deny.recall>={share}%",
    "cost<0.2",
]
MAPPING = {"case": "id", "latency": "ms", "label": "gold", "decision": "said", "confidence": "sure", "cost": "usd"}


def random_run(seed, rng):
    shared = server(seed, "lognormal:30ms:0.2", rng.choice([None, "0.08:3s", bursts]))

    def judge():
        spikes, slower = rng.choice([0, 0, 0.1]), rng.choice([1, 1, 1.1, 1.5])
        return Judge(
            shared,
            slower=lambda _, own: slower * (5 if own.random() < spikes else 1),
            status=errors(rng.choice([0, 0, 0.02, 0.2])),
            accuracy=rng.choice([0.7, 0.9, 1, 1]),
            keys={"price": {"request": rng.choice([1e-4, 1e-4, 3e-4])}},
        )

    load = rng.choice([{}, {"concurrency": 4}, {"rate": 100}, {"order": "block"}])
    return simulate({name: judge() for name in "abc"[: rng.randint(2, 3)]}, seed, cases=rng.choice([60, 200]), **load)


def random_limits(rng):
    return [each.format(ms=rng.randint(30, 70), share=rng.randint(60, 99)) for each in rng.sample(LIMITS, 2)]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_report_and_a_gate_on_one_run_agree(seed):
    rng = random.Random(seed)
    run, limits = random_run(seed, rng), random_limits(rng)
    summary = summarise(run.arms, requirements=limits)
    advice = summary.choice.limits
    in_report = {(each.subject, each.requirement): each for arm in advice.arms.values() for each in arm.findings}
    for line in check(run.arms, Gate(requirements=limits)):
        found = in_report[line.subject, line.requirement]
        assert (found.verdict, found.value, found.interval) == (line.verdict, line.value, line.interval)
    assert all(advice.arms[name].verdict != "fails" for name in advice.take)

    gates = {
        old: {(each.subject, each.figure): each for each in check(run.arms, Gate(baseline_arm=old))}
        for old in summary.arms
    }
    for pair in summary.pairs:
        median, mean, accuracy = (gates[pair.b][pair.a, figure] for figure in ("median", "mean", "accuracy"))
        assert (median.value, median.interval) == (pair.median_ratio, pair.median_ratio_ci)
        assert (accuracy.interval, accuracy.verdict == "fails") == (pair.accuracy.ci, pair.accuracy.verdict == "lower")
        assert (
            pair.speed == "slower" if median.verdict == "fails" else pair.speed != "slower" or mean.verdict == "fails"
        )
        assert (gates[pair.a][pair.b, "median"].verdict == "fails") <= (pair.speed == "faster")
    for one in advice.take:  # Judges that are taken as equals are not surely slower than each other.
        slower = [line for other in set(advice.take) - {one} for (name, _), line in gates[other].items() if name == one]
        assert not [line for line in slower if line.figure == "p95" and line.verdict == "fails"]
    assert {name: arm.figures["overall_accuracy"] for name, arm in summary.arms.items()} == {
        name: arm.quality["verdict"].accuracy for name, arm in summary.arms.items()
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_compare_and_a_gate_on_two_runs_agree(seed):
    rng = random.Random(seed)
    old, new = random_run(seed, rng), random_run(seed + 1000, rng)
    changes = compare(old.arms, new.arms).arms
    lines = [line for line in check(new.arms, Gate(baselines=[old.arms])) if line.allowed is not None]
    assert len(lines) == sum(map(len, changes.values()))
    for line in lines:
        change = changes[line.subject][line.requirement]
        assert (line.value, line.interval, line.verdict == "fails") == (
            change.change,
            change.ci,
            change.standing == "worse",
        )


def random_rows(rng, count, ms, accuracy):
    for case in range(count):
        gold, sure = "deny" if case < count // 5 else "allow", round(rng.uniform(0.5, 1), 1)
        said = gold if rng.random() < accuracy + (sure - 0.75) / 2 else "deny" if gold == "allow" else "allow"
        latency = ms * rng.lognormvariate(0, 0.3) * (1 + case / count)
        yield {
            "id": case,
            "ms": round(latency, 3),
            "gold": gold,
            "said": said * (rng.random() > 0.03),
            "sure": sure,
            "usd": ms / 1e6,
        }


def imported(folder, logs):
    for arm, rows in logs.items():
        with open(f"{folder}-{arm}.csv", "w", newline="") as file:
            writer = csv.DictWriter(file, rows[0])
            writer.writeheader()
            writer.writerows(rows)
        import_log(Path(file.name), Path(folder), MAPPING, arm, None)
    return open_run(folder)


def as_json(value, number):
    """Sums differ in their last digits with the order of their terms, and lists of cases follow the file."""

    def tidy(each):
        return {key: sorted(own) if key in ("broke", "fixed") else own for key, own in each.items()}

    return json.loads(msgspec.json.encode(value), parse_float=number, object_hook=tidy)


@pytest.mark.parametrize("seed", SEEDS[: max(4, len(SEEDS) // 3)])
def test_the_order_of_rows_changes_nothing_and_a_cascade_agrees_with_the_report(seed):
    rng = random.Random(seed)
    count, limits = rng.choice([60, 150]), random_limits(rng)
    logs = {"small": list(random_rows(rng, count, 30, 0.8)), "big": list(random_rows(rng, count, 45, 0.95))}
    runs = imported("sorted", logs), imported("shuffled", {arm: rng.sample(rows, count) for arm, rows in logs.items()})

    def conclusions(run):
        return {
            "report": {key: value for key, value in run.summary(require=limits).items() if key != "run"},
            "check": check(run.arms, Gate(requirements=limits, baseline_arm="big")),
            "compare": compare(open_run("sorted").arms, run.arms).arms,
            "cascade": run.cascade("small", "big", None, "loss<=5%", 0.5, seed),
        }

    in_order = as_json(conclusions(runs[0]), float)
    assert in_order == as_json(conclusions(runs[1]), lambda text: pytest.approx(float(text)))
    for name, alone in in_order["cascade"]["alone"].items():
        arm = in_order["report"]["arms"][name]
        waits, quality = arm["latency_ms"]["to_verdict"], arm["quality"]["verdict"]
        assert [alone[key] for key in ("median_ms", "p95_ms", "mean_ms")] == [
            waits[key] for key in ("median", "p95", "mean")
        ]
        assert (alone["accuracy"], alone["accuracy_ci"]) == (quality["accuracy"], quality["accuracy_ci"])
        assert alone["cost_per_1000"] == pytest.approx(arm["cost_per_1000"])
