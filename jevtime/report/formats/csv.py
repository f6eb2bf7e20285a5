"""With --aggregate-only: a row for each arm and population. `csv_attempts.py` writes the usual CSV."""

from collections.abc import Iterator
from typing import Any

from jevtime.analysis.arm_summary import SampleSummary
from jevtime.model.vocabulary import POPULATIONS
from jevtime.report.formats import View, cells

_TEXT_COLUMNS = ("arm", "group", "load", "population")


def render(view: View) -> Iterator[str]:
    rows: list[dict[str, Any]] = []
    for name, arm in view.summary.arms.items():
        parts: list[tuple[str, SampleSummary]] = [("", part) for part in (arm, *arm.levels)]
        parts += [(value, group.arms[name]) for value, group in view.summary.groups.items()]
        for group_name, part in parts:
            rows += _rows(name, group_name, part)
    yield cells.header(rows[0])
    yield cells.lines([_column(name, rows) for name in rows[0]], count=len(rows))


def _rows(arm: str, group: str, figures: SampleSummary) -> Iterator[dict[str, Any]]:
    for population in POPULATIONS:
        latency = figures.latency_ms[population]
        yield {
            "arm": arm,
            "group": group,
            "load": figures.throughput.load,
            "assigned": figures.assigned,
            "coverage": figures.coverage,
            "population": population,
            "n": latency.n,
            "median_ms": latency.median,
            "p95_ms": latency.p95,
            "p99_ms": latency.p99,
            "mean_ms": latency.mean,
        }


def _column(name: str, rows: list[dict[str, Any]]) -> cells.Cells:
    values = [row[name] for row in rows]
    return cells.texts(values) if name in _TEXT_COLUMNS else cells.numbers(values)
