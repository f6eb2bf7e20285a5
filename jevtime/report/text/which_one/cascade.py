"""What `cascade` says."""

import json
import math
from collections.abc import Iterator

from jevtime.analysis.decide.cascade import Cascade
from jevtime.analysis.decide.replay import Point
from jevtime.report import words
from jevtime.report.text.blocks import Block, Paragraph, section

_SHOWN_THRESHOLDS = 25
_POINT = ("accepted", "accuracy", "cost per 1,000 cases", "median ms", "p95 ms", "mean ms")


def _cells(point: Point) -> list[str]:
    times = (
        words.ms(ms) if ms is not None or point.median_ms is None else "never"
        for ms in (point.median_ms, point.p95_ms, point.mean_ms)
    )
    return [words.share(point.accepted_share), words.share(point.accuracy), words.dollars(point.cost_per_1000), *times]


def _chosen(planned: Cascade, chosen: Point, held_out: Point) -> Iterator[Block]:
    kept = "keeps" if planned.held_out_meets_goal else "misses"
    yield Paragraph(
        f"For {planned.goal}, {chosen.n:,} selection cases choose the threshold {chosen.threshold:.4g}. "
        f"On the held-out cases, it {kept} that goal.",
        "strong",
    )
    rows = [
        ["cascade", *_cells(held_out)],
        [planned.first, "", *_cells(planned.held_out_first)[1:]],
        [planned.fallback, "", *_cells(planned.held_out_fallback)[1:]],
    ]
    yield from section(f"Frozen, on the {held_out.n:,} held-out cases", ("", *_POINT), rows)
    yield Paragraph(
        f"Held-out accuracy of the cascade: 95% interval {words.between(held_out.accuracy_ci, words.share)}. "
        "Its latency is predicted from the two arms. To time it, add an arm with "
        f"first = {json.dumps(planned.first)}, fallback = {json.dumps(planned.fallback)}, "
        f"threshold = {chosen.threshold!r}.",
        "quiet",
    )


def cascade(planned: Cascade) -> Iterator[Block]:
    if name := planned.better_alone:
        yield Paragraph(f"Take {name} alone: it meets {planned.goal}, and no cascade is shown to do better.", "strong")
    ranking = f"AUROC {words.number(planned.confidence_auroc)}"
    ranking += f", 95% interval {words.between(planned.confidence_auroc_ci)}" if planned.confidence_auroc_ci else ""
    if planned.ranks_errors is False:
        yield Paragraph(
            f"{planned.first}'s confidence does not rank its errors ({ranking}), so no threshold will help."
        )
    elif planned.ranks_errors:
        yield Paragraph(f"{planned.first}'s confidence ranks its errors ({ranking}).")
    if planned.selection is None or planned.held_out is None:
        yield Paragraph(f"No threshold is shown to meet {planned.goal} on the selection cases.", "strong")
    elif not planned.better_alone:
        yield from _chosen(planned, planned.selection, planned.held_out)
    rows = ([name, *_cells(point)[1:]] for name, point in planned.alone.items())
    yield from section("Each judge alone, on all cases", ("judge", *_POINT[1:]), rows)
    points = planned.thresholds[:: math.ceil(len(planned.thresholds) / _SHOWN_THRESHOLDS)]
    title = f"On all {points[0].n:,} cases"
    if len(points) < len(planned.thresholds):
        title += f" ({len(points)} of {len(planned.thresholds):,} thresholds; --format json has all)"
    yield from section(title, ("threshold", *_POINT), ([f"{point.threshold:.4g}", *_cells(point)] for point in points))
