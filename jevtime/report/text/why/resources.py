"""What a replica takes: the CPU time and memory of each judge that jevtime started."""

from collections.abc import Iterator

from jevtime.analysis.samples.resources import Footprint, Resources
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, section
from jevtime.report.text.figures import bare


def resources(summary: Summary, detail: bool) -> Iterator[Block]:
    """Of a sweep, the load at which each judge is judged, or in detail every load."""
    rows = []
    for name, used in _loads(summary, detail):
        if used:
            rows.append(_row(name, used))
            rows += [_row(f"{name}: {words.listed(stage.judges)}", stage) for stage in used.stages]
    yield from section("What a replica takes", ("judge", "CPU ms for each case", "peak memory MB"), rows)


def _loads(summary: Summary, detail: bool) -> Iterator[tuple[str, Resources | None]]:
    for name, arm in summary.in_order():
        if not arm.levels:
            yield name, arm.resources
        for level in arm.latest_levels() if detail else filter(None, [arm.level(arm.judged_level)]):
            yield f"{name}, {level.throughput.load}", level.resources


def _row(name: str, used: Footprint) -> list[str]:
    return [name, bare("cpu_ms", used.cpu_ms_per_case), bare("mb", used.peak_memory_mb)]
