"""What changed between two runs, arm by arm."""

from collections.abc import Iterator

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.arms import ArmData, RunArms
from jevtime.analysis.changes import SAME_SHARE, Change, Remedy, conclude
from jevtime.analysis.sides import Sides, twins
from jevtime.model.errors import InputError
from jevtime.model.limits import LATENCY_FIGURES
from jevtime.model.run import RunData
from jevtime.model.secrets import Masker, masked_scenario
from jevtime.model.settings import changed_settings
from jevtime.stats.estimates import shared_miss

SAME_BETWEEN_RUNS = 0.25


class Comparison(Struct, frozen=True):
    arms: dict[str, dict[str, Change]]
    paired_cases: int
    lost_arms: list[str]  # in the first run only
    differences: list[str]
    simulated: list[str]  # in either run


def matched_arms(a: RunArms, b: RunArms) -> dict[str, str]:
    """From each arm of b to the arm of a that it is compared with."""
    if a.run.manifest.sweep or b.run.manifest.sweep:
        raise InputError("a sweep mixes loads, so it cannot be compared; run each side at one load")
    if matched := {name: name for name in b.arms if name in a.arms}:
        return matched
    if len(a.arms) == len(b.arms) == 1:
        return dict(zip(b.arms, a.arms, strict=True))
    raise InputError(f"the runs share no arm: {', '.join(a.arms)} against {', '.join(b.arms)}")


def miss_for(figure: str, figures: int, arms: int) -> float:
    """How often one figure's interval may miss, of so many for each arm."""
    return shared_miss(arms if figure == "median" else arms * (figures - 1), has_other_figures=True)


def compare(a: RunArms, b: RunArms) -> Comparison:
    matched = matched_arms(a, b)
    twin = twins(a.run, b.run)
    paired = int((twin >= 0).sum())
    arms = {}
    differences = list(_run_differences(a.run, b.run, paired))
    for second, first in matched.items():
        label = first if first == second else f"{first} → {second}"
        arms[label] = _changes(Sides(a.arms[first], b.arms[second], twin), arms=len(matched))
        changes = changed_settings(_arm_settings(a.arms[first]), _arm_settings(b.arms[second]))
        differences += [f"{label}: {change}" for change in changes]
        differences += [f"{label}: the code in {file} changed" for file in _edited(a.arms[first], b.arms[second])]
    return Comparison(
        arms=arms,
        paired_cases=int(np.isin(twin[b.sent_cases], a.sent_cases).sum()),
        lost_arms=[name for name in a.arms if name not in matched.values()],
        differences=differences,
        simulated=[new for new, old in matched.items() if a.arms[old].is_simulated or b.arms[new].is_simulated],
    )


def _changes(sides: Sides, arms: int) -> dict[str, Change]:
    figures = sides.usual_figures()
    estimated = max(2, sum(measured.estimate is not None for measured in figures.values()))
    changes = {}
    for name, measured in figures.items():
        margin = SAME_BETWEEN_RUNS if measured.scale == "ratio" else SAME_SHARE
        change = conclude(measured, miss_for(name, estimated, arms), margin, is_time=name in LATENCY_FIGURES)
        if name == "throughput" and (needs_s := sides.steady_rate_needs_s()):
            change = replace(change, remedy=Remedy("duration", needs_s))
        if name in LATENCY_FIGURES and measured.a is not None and measured.b is None and sides.is_surely_never(name):
            change = replace(change, verdict="slower", remedy=None)
        changes[name] = change
    return changes


def _arm_settings(arm: ArmData) -> dict[str, object]:
    served = ", ".join(sorted(arm.rows.model.counts()))
    settings = masked_scenario(arm.run.manifest.scenario, Masker([])).arms[arm.name]  # as this version would store it
    return {**msgspec.to_builtins(settings), "served model": served or None}


def _edited(a: ArmData, b: ArmData) -> list[str]:
    before, after = _code_checksums(a), _code_checksums(b)
    return [file for file in before if file in after and before[file] != after[file]]


def _code_checksums(arm: ArmData) -> dict[str, str]:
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
