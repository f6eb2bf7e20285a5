"""Gates for CI. A gate is red on evidence.

- Against a baseline, a figure fails if it is surely worse. It holds if a change as large as the margin is ruled out.
  One that is unsure passes, unless the gate is strict.
- A limit passes only if it is shown to hold.
- Runs that cannot be compared do not pass, and neither does a missing figure or a partial run.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import asdict, replace

from jevtime.analysis.decide.capacity import capacity
from jevtime.analysis.decide.compare import Flips, flips, matched_arms, watched
from jevtime.analysis.decide.findings import Finding, figures_meant, findings, settles, subject_of, verdict_of
from jevtime.analysis.decide.limits import Limit, parse_figure, parse_limit
from jevtime.analysis.figures.comparison import (
    Difference,
    alpha_for,
    conclude,
    difference,
    least_finding,
    margin_of,
    remedy_for,
)
from jevtime.analysis.figures.sides import Sides
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.sample import RunSamples
from jevtime.model.errors import InputError
from jevtime.stats.error_model import LIMIT_ALPHA, MARGIN_BETWEEN_RUNS, TOLERANCE
from jevtime.stats.estimators import exact


class Gate(Struct, frozen=True, kw_only=True):
    requirements: Sequence[str] = ()
    baselines: Sequence[RunSamples] = ()
    baseline_arm: str | None = None  # It is in the checked run itself.
    tolerance: float = TOLERANCE
    margin: float = MARGIN_BETWEEN_RUNS
    is_strict: bool = False
    only: Sequence[str] = ()  # The figures that are held to the baseline, in place of the usual ones.


class Line(Finding, frozen=True, kw_only=True):
    passed: bool = False
    allowed: float | None = None  # Against a baseline: the worst change that is ruled out or, if it fails, tolerated.
    flips: Flips = Flips()


def check(run: RunSamples, gate: Gate) -> list[Line]:
    scenario = run.run.manifest.scenario
    limits = [parse_limit(text, scenario) for text in gate.requirements]
    only = [parse_figure(name.strip(), scenario, FIGURES, context=f"--only {name}") for name in gate.only]
    sides = _sides_by_arm(run, gate)
    lines = list(_completeness(run, gate))
    for limit in limits:
        lines += _against_limit(run, limit, sides, gate)
    if run.run.manifest.sweep and not only:
        return lines
    alpha = alpha_for(math.comb(len(run.arms), 2) if gate.baseline_arm else len(sides))
    for arm, own in sides.items():
        replaced = {limit.figure.name for limit in limits if limit.relative and limit.applies_to(arm)}
        for name, found in watched(own, only):
            is_an_imports_rate = own.obstacle(found.figure) == "measured_rate" and not only
            if found.figure.name not in replaced and not is_an_imports_rate:
                lines.append(_against_baseline(name, found, gate, alpha))
    return lines


def _against_limit(run: RunSamples, limit: Limit, sides: dict[str, Sides], gate: Gate) -> Iterator[Line]:
    if limit.arm and not set(limit.arms) & run.arms.keys():
        raise InputError(f"{limit.text!r}: the run did not time {limit.arm}")
    if limit.relative and not sides:
        raise InputError(f"{limit.text!r} is relative, so it needs --baseline")
    for arm in filter(limit.applies_to, run.arms):
        judged = capacity(run.arms[arm]).judged
        if not limit.relative:
            yield from (Line(**asdict(each), passed=each.verdict == "holds") for each in findings(limit, judged))
        elif arm in sides:
            yield from (_relative(limit, difference(each, sides[arm])) for each in figures_meant(limit.figure, judged))
        elif arm != gate.baseline_arm or arm == limit.arm:
            yield Line("fails", arm, limit.text, note="no baseline")


def _completeness(run: RunSamples, gate: Gate) -> Iterator[Line]:
    for role, each in [("run", run), *(("baseline", baseline) for baseline in gate.baselines)]:
        if not each.run.finished:
            yield Line("fails", role, "is complete", note="partial")
    lost = (arm for each in gate.baselines for arm in each.arms if arm not in matched_arms(each, run).values())
    yield from (Line("fails", arm, "is in the run", note="missing") for arm in dict.fromkeys(lost))


def _sides_by_arm(run: RunSamples, gate: Gate) -> dict[str, Sides]:
    if gate.baseline_arm is not None:
        old = run.named(gate.baseline_arm)
        if len(run.arms) < 2:
            raise InputError(f"the run has no arm to check against {old.name!r}")
        olds = {name: [old] for name in run.arms if name != old.name}
    else:
        olds = {}
        for baseline in gate.baselines:
            if (baseline.run.manifest.sweep is None) != (run.run.manifest.sweep is None):
                raise InputError("a sweep mixes loads, so it can be checked only against another sweep")
            for new, old_name in matched_arms(baseline, run).items():
                olds.setdefault(new, []).append(baseline.arms[old_name])
    return {
        name: Sides([capacity(each).judged for each in own], capacity(run.arms[name]).judged)
        for name, own in olds.items()
    }


def _without_estimate(line: Line, found: Difference) -> Line:
    if remedy := found.why_missing():
        note = "no steady rate" if remedy.needs == "duration" else "not comparable"
        return replace(line, verdict="unsure", note=note, remedy=remedy)
    return replace(line, verdict="fails", note="never" if found.b == math.inf else "no figure")


def _relative(limit: Limit, found: Difference) -> Line:
    line = Line("fails", subject_of(found.sides.new, found.figure), limit.text, found.figure.name, found.kind)
    if (estimate := found.estimate) is None or found.a is None:
        return _without_estimate(line, found)
    if found.figure.name == "slo_rate":  # Its bounds are the gap between two levels, and no error of sampling.
        estimate = exact(estimate.value)
    if limit.relative == "multiple":
        limit = replace(
            limit, value=math.log(max(limit.value, 1e-9)) if found.figure.is_ratio else (limit.value - 1) * found.a
        )
    verdict = verdict_of(limit, estimate)
    low, high = estimate.interval(LIMIT_ALPHA)
    if found.figure.unit == "ms" and limit.is_upper and limit.value >= 0 and high <= least_finding(found, tolerance=0):
        verdict = "holds"  # It is surely less than a millisecond slower.
    return replace(
        line,
        verdict=verdict,
        passed=verdict == "holds",
        value=found.shown(estimate.value),
        interval=(found.shown(low), found.shown(high)),
        remedy=remedy_for(found, LIMIT_ALPHA, partial(settles, limit)) if verdict == "unsure" else None,
        flips=flips(found),
    )


def _against_baseline(name: str, found: Difference, gate: Gate, alpha: float) -> Line:
    figure, margin = found.figure, max(gate.margin, gate.tolerance)
    change = conclude(found, alpha, margin, gate.tolerance)
    fails = change.standing == "worse"
    least = least_finding(found, gate.tolerance)
    allowed = found.shown(-figure.sign * (least if fails else max(least, margin_of(figure, margin))))
    line = Line("fails", found.sides.new.name, name, figure.name, found.kind, allowed=allowed, flips=flips(found))
    if found.estimate is None:
        line = _without_estimate(line, found)
        is_only_too_short = line.remedy is not None and line.remedy.needs == "duration"
        return replace(line, passed=is_only_too_short and not gate.is_strict)
    return replace(
        line,
        verdict="fails" if fails else "holds" if change.is_no_worse else "unsure",
        passed=not fails and (change.is_no_worse or not gate.is_strict),
        value=change.change,
        interval=change.ci,
        note="now never" if found.b == math.inf else "was zero" if change.ci is None else "",
        remedy=None if fails or change.is_no_worse else change.remedy,
    )
