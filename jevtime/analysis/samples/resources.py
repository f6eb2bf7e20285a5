"""The CPU time and memory that an arm took at one load, where jevtime started its server or code."""

from collections import defaultdict

from msgspec import Struct

from jevtime.analysis.samples.sample import Sample, remembered
from jevtime.model.records import Usage
from jevtime.model.units import BYTES_PER


class Footprint(Struct, frozen=True):
    cpu_ms_per_case: float
    peak_memory_mb: float


class StageResources(Footprint, frozen=True):
    """One server or code of a cascade. Its CPU is for each case of the cascade, whether or not the case reached it."""

    judges: tuple[str, ...]  # Where both are on one server, its use cannot be split between them.


class Resources(Footprint, frozen=True):
    stages: list[StageResources]  # Of a cascade: those that jevtime started. Its own figures are their sums.


@remembered
def resources(sample: Sample) -> Resources | None:
    """None for a sample of several loads, or of a group of cases."""
    if sample.load is None:
        return None
    levels = {span.level for _, span in sample.turns}
    readings = defaultdict[tuple[str, ...], list[Usage]](list)
    for _, span in sample.run.spans:
        if span.usage and span.arm == sample.name and span.level in levels:
            readings[span.usage.judges].append(span.usage)
    if not readings or not all(any(usage.cases for usage in own) for own in readings.values()):
        return None
    judges = sample.scenario.judges_of(sample.name)
    stages = [_stage(readings[key]) for key in sorted(readings, key=lambda key: judges.index(key[0]))]
    return Resources(
        cpu_ms_per_case=sum(stage.cpu_ms_per_case for stage in stages),
        peak_memory_mb=sum(stage.peak_memory_mb for stage in stages),
        stages=stages if len(judges) > 1 else [],
    )


def _stage(readings: list[Usage]) -> StageResources:
    """The cases are those of the readings, since a kill leaves some cases without one."""
    return StageResources(
        judges=readings[0].judges,
        cpu_ms_per_case=sum(usage.cpu_ns for usage in readings) / 1e6 / sum(usage.cases for usage in readings),
        peak_memory_mb=max(usage.peak_bytes for usage in readings) / BYTES_PER["mb"],
    )
