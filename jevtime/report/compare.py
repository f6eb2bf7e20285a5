"""What changed between two runs, arm by arm, paired by case."""

from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from jevtime.model.errors import InputError
from jevtime.model.table import Array, RunData
from jevtime.report.figures import Scored, decision_ns, figures
from jevtime.report.pairs import resampled_latency
from jevtime.report.summary import spans_by_arm
from jevtime.report.verdicts import CaseIndex, FirstDecisions
from jevtime.stats.basics import Interval, mean, ratio
from jevtime.stats.bootstrap import Resamples, divide

SAME, UNKNOWN = "no detectable difference", "too few cases to tell"
_RATIOS = {"median": ("faster", "slower"), "p95": ("faster", "slower"), "throughput": ("lower", "higher")}


class Change(Struct, frozen=True):
    a: float | None
    b: float | None
    kind: str  # ratio: b over a; difference: b less a
    change: float | None
    ci: Interval | None
    verdict: str


class Comparison(Struct, frozen=True):
    arms: dict[str, dict[str, Change]]
    paired_cases: int
    lost_arms: list[str]  # in the first run only
    differences: list[str]


class _Side:
    """One arm of one run. Each figure comes with its value in every resample."""

    def __init__(self, index: CaseIndex, arm: str, used: Array, clusters: Array) -> None:
        rows = index.run.attempts.having("arm", arm).having("phase", "scored")
        self._index, self._arm, self._clusters, self._whole = index, arm, clusters, Scored(rows)
        self._scored = Scored(rows.where(used[rows["case"]]))

    def assigned(self) -> Array:
        return np.asarray(self._clusters[self._scored.first_pass["case"]])

    def measure(self, resamples: Resamples) -> dict[str, tuple[float | None, Array]]:
        run, scored, decided = self._index.run, self._scored, self._scored.decided
        headline, clusters = scored.latencies()["compliant"], self._clusters[decided["case"]]
        compliant, ones = decided.equals("outcome", "compliant"), np.ones(len(decided))
        rate = figures(run, self._whole, spans_by_arm(run, "turn")[self._arm]).throughput
        # A closed loop's window is made of its intervals; an open loop's is fixed by its schedule.
        spent = ones if rate.requested_rate else np.nan_to_num(decision_ns(decided))
        scale = ratio(rate.compliant_per_s, ratio(compliant.sum(), spent.sum())) or np.nan
        found = {
            "median": (headline.median, resampled_latency(resamples, scored, self._clusters, 0.5)),
            "p95": (headline.p95, resampled_latency(resamples, scored, self._clusters, 0.95)),
            "coverage": (mean(compliant), resamples.ratio(compliant, ones, clusters)),
            "throughput": (rate.compliant_per_s, scale * resamples.ratio(compliant, spent, clusters)),
        }
        for name, marks in zip(self._index.questions, FirstDecisions(self._index, scored).marks, strict=True):
            graded = marks.labelled()
            samples = resamples.ratio(graded.right, np.ones(len(graded.gold)), self._clusters[graded.cases])
            found["accuracy" if len(self._index.questions) == 1 else f"{name}.accuracy"] = mean(graded.right), samples
        return found


def compare(a: RunData, b: RunData) -> Comparison:
    if a.manifest.sweep or b.manifest.sweep:
        raise InputError("a sweep mixes loads, so it cannot be compared; run each side at one load")
    matched = [(arm, arm) for arm in a.manifest.arms if arm in b.manifest.arms]
    if not matched and len(a.manifest.arms) == len(b.manifest.arms) == 1:
        matched = [(a.manifest.arms[0], b.manifest.arms[0])]
    if not matched:
        raise InputError(f"the runs share no arm: {', '.join(a.manifest.arms)} against {', '.join(b.manifest.arms)}")
    indexes, twin = (CaseIndex(a), CaseIndex(b)), _twins(a, b)
    paired = twin >= 0
    clusters = np.where(paired, indexes[0].clusters[twin], indexes[1].clusters + len(a.cases))
    used = (np.isin(np.arange(len(a.cases)), twin) | ~paired.any(), paired | ~paired.any())
    arms, differences = {}, list(_run_differences(a, b, int(paired.sum())))
    for first, second in matched:
        sides = _Side(indexes[0], first, used[0], indexes[0].clusters), _Side(indexes[1], second, used[1], clusters)
        resamples = Resamples(np.concatenate([side.assigned() for side in sides]))
        before, after = (side.measure(resamples) for side in sides)
        label = first if first == second else f"{first} → {second}"
        arms[label] = {name: _change(name, before[name], after[name], resamples) for name in before if name in after}
        differences += _changed(f"{label}: ", _arm_settings(a, first), _arm_settings(b, second))
    lost = [arm for arm in a.manifest.arms if arm not in dict(matched)]
    return Comparison(arms, int(paired.sum()), lost, differences)


def _twins(a: RunData, b: RunData) -> Array:
    """For each case of b, the case of a with its id and state, or else with its state; -1 for none."""
    by_id = {case.id: number for number, case in enumerate(a.cases)}
    if a.manifest.imported or b.manifest.imported:  # their states are unknown
        return np.array([by_id.get(case.id, -1) for case in b.cases])
    by_state = {bytes(case.state): number for number, case in enumerate(a.cases)}
    same = (case.id in by_id and a.cases[by_id[case.id]].state == case.state for case in b.cases)
    pairs = zip(b.cases, same, strict=True)
    return np.array([by_id[case.id] if found else by_state.get(bytes(case.state), -1) for case, found in pairs])


def _change(
    name: str, before: tuple[float | None, Array], after: tuple[float | None, Array], resamples: Resamples
) -> Change:
    (a, old), (b, new) = before, after
    if name in _RATIOS:
        kind, change, interval, still = "ratio", ratio(b, a), resamples.interval(divide(new, old)), 1
    else:
        change = None if a is None or b is None else b - a
        kind, interval, still = "difference", resamples.interval(new - old), 0
    down, up = _RATIOS.get(name, ("lower", "higher"))
    if change is None or interval is None:
        return Change(a, b, kind, change, None, UNKNOWN)
    verdict = down if interval[1] < still - 1e-9 else up if interval[0] > still + 1e-9 else SAME
    return Change(a, b, kind, change, interval, verdict)


def _arm_settings(run: RunData, arm: str) -> dict[str, Any]:
    served = ", ".join(sorted(run.attempts.having("arm", arm).counts("model")))
    return {**msgspec.to_builtins(run.manifest.scenario.arms[arm]), "served model": served or None}


def _changed(prefix: str, before: dict[str, Any], after: dict[str, Any]) -> Iterator[str]:
    for key in before | after:
        if before.get(key) != after.get(key):
            was, now = ("default" if value is None else str(value)[:80] for value in (before.get(key), after.get(key)))
            yield f"{prefix}{key}: {was} → {now}"


def _run_differences(a: RunData, b: RunData, paired: int) -> Iterator[str]:
    one, other = a.manifest, b.manifest
    if not paired == len(a.cases) == len(b.cases):
        use = f"only the {paired:,} in both are compared" if paired else "none is in both, so nothing is paired"
        yield f"cases: {len(a.cases):,} → {len(b.cases):,}; {use}"
    if one.scenario.questions != other.scenario.questions:
        yield "questions: their wording or options"
    yield from _changed("load ", msgspec.to_builtins(one.scenario.load), msgspec.to_builtins(other.scenario.load))
    yield from _changed("machine ", one.machine, other.machine)
    yield from _changed(
        "", *({**side.versions, "stamps": side.stamp_source, "arms": side.arms} for side in (one, other))
    )
    for side, run in (("first", a), ("second", b)):
        if not run.finished:
            yield f"the {side} run is partial"
