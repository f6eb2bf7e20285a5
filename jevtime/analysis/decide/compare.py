"""What changed between two runs, arm by arm."""

from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec import Struct

from jevtime.analysis.decide.findings import figures_meant
from jevtime.analysis.figures.comparison import Change, Difference, alpha_for, conclude, difference
from jevtime.analysis.figures.figure import Figure
from jevtime.analysis.figures.sides import Sides, twins
from jevtime.analysis.figures.table import FIGURES, WATCHED
from jevtime.analysis.samples.sample import RunSamples, Sample
from jevtime.model.errors import InputError
from jevtime.model.run import RunData
from jevtime.model.secrets import Masker, masked_scenario
from jevtime.model.settings import changed_settings


class Flips(Struct, frozen=True):
    """The ids of the cases that were right and are now wrong, and the reverse."""

    broke: list[str] = []
    fixed: list[str] = []


class Comparison(Struct, frozen=True):
    arms: dict[str, dict[str, Change]]
    flips: dict[str, dict[str, Flips]]  # By arm, and under the name of each figure of accuracy.
    paired_cases: int
    lost_arms: list[str]  # They are in the first run only.
    differences: list[str]
    simulated: list[str]  # In either run.


def matched_arms(a: RunSamples, b: RunSamples) -> dict[str, str]:
    """From each arm of b to the arm of a that it is compared with."""
    if matched := {name: name for name in b.arms if name in a.arms}:
        return matched
    if len(a.arms) == len(b.arms) == 1:
        return dict(zip(b.arms, a.arms, strict=True))
    raise InputError(f"the runs share no arm: {', '.join(a.arms)} against {', '.join(b.arms)}")


def watched(sides: Sides, figures: list[Figure] | None = None) -> Iterator[tuple[str, Difference]]:
    """Each figure's name and difference, where there is something to say. By default they are the usual ones."""
    for meant in figures or [FIGURES[name] for name in WATCHED]:
        for figure in figures_meant(meant, sides.olds[0]):
            found = difference(figure, sides)
            if figure.name == "p95" and found.a == np.inf:  # A twentieth had no verdict before, too.
                found = difference(figure := FIGURES["compliant.p95"], sides)
            has_several = figure.question and len(sides.new.index.questions) > 1
            never_retried = figure.name == "first_try" and found.a == found.b == 1
            is_too_short = (
                figure.unit == "rate" and found.b is None and not sides.obstacle(figure) and found.why_missing()
            )
            if figures or is_too_short or (found.a is not None and not never_retried):
                yield f"{figure.question}.{figure.name}" if has_several else figure.name, found


def flips(found: Difference) -> Flips:
    """Against several baselines, a case counts only if they all agree on it."""
    if found.figure.name != "accuracy" or not (found.estimate and found.figure.question and found.sides.common_cases()):
        return Flips()
    *olds, new = (answers.labelled() for answers in found.sides.answers(found.figure.question))
    times_right = sum(np.isin(new.cases, old.cases[old.right]) for old in olds)
    broke, fixed = new.cases[(times_right == len(olds)) & ~new.right], new.cases[(times_right == 0) & new.right]
    cases = found.sides.new.run.cases
    return Flips(*([cases[number].id for number in sorted(numbers.tolist())] for numbers in (broke, fixed)))


def compare(a: RunSamples, b: RunSamples) -> Comparison:
    if a.run.manifest.sweep or b.run.manifest.sweep:
        raise InputError("a sweep mixes loads, so it cannot be compared; run each side at one load")
    matched = matched_arms(a, b)
    twin = twins(a.run, b.run)
    arms, flipped = {}, {}
    differences = list(_run_differences(a.run, b.run, paired=len(np.unique(twin[twin >= 0]))))
    for second, first in matched.items():
        label = first if first == second else f"{first} → {second}"
        old, new = a.arms[first], b.arms[second]
        found = dict(watched(Sides([old], new)))
        arms[label] = {name: conclude(each, alpha_for(len(matched))) for name, each in found.items()}
        flipped[label] = {name: flips(each) for name, each in found.items() if each.figure.name == "accuracy"}
        differences += [f"{label}: {change}" for change in changed_settings(_arm_settings(old), _arm_settings(new))]
        differences += [f"{label}: the code in {file} changed" for file in _edited(old, new)]
    return Comparison(
        arms=arms,
        flips=flipped,
        paired_cases=int(np.isin(b.sent_cases, twin[a.sent_cases]).sum()),
        lost_arms=[name for name in a.arms if name not in matched.values()],
        differences=differences,
        simulated=[new for new, old in matched.items() if a.arms[old].is_simulated or b.arms[new].is_simulated],
    )


def _arm_settings(arm: Sample) -> dict[str, object]:
    served = ", ".join(sorted(arm.rows.model.counts()))
    settings = masked_scenario(arm.run.manifest.scenario, Masker([])).arms[arm.name]  # as this version would store it
    return {**msgspec.to_builtins(settings), "served model": served or None}


def _edited(a: Sample, b: Sample) -> list[str]:
    before, after = _code_checksums(a), _code_checksums(b)
    return [file for file in before if file in after and before[file] != after[file]]


def _code_checksums(arm: Sample) -> dict[str, str]:
    manifest = arm.run.manifest
    judges = manifest.scenario.judges_of(arm.name)
    return {file: checksum for judge in judges for file, checksum in manifest.code_sha256.get(judge, {}).items()}


def _run_differences(a: RunData, b: RunData, paired: int) -> Iterator[str]:
    if not paired == len(a.cases) == len(b.cases):
        use = f"only the {paired:,} in both are compared" if paired else "none is in both, so nothing is paired"
        yield f"cases: {len(a.cases):,} → {len(b.cases):,}; {use}"
    yield from map(str, changed_settings(_run_settings(a), _run_settings(b)))
    for side, run in (("first", a), ("second", b)):
        if not run.finished:
            yield f"the {side} run is partial"


def _run_settings(run: RunData) -> dict[str, object]:
    manifest = run.manifest
    return {
        "questions": manifest.scenario.questions,
        "load": manifest.scenario.load,
        "machine": manifest.machine,
        "versions": manifest.versions,
        "stamps": manifest.stamp_source,
        "arms": manifest.arms,
    }
