"""What `cascade` says."""

import json
import math
from collections.abc import Iterator

from jevtime.analysis.cascade import Cascade, Point
from jevtime.report import words
from jevtime.report.text.blocks import Block, Paragraph, section

_SHOWN_THRESHOLDS = 25
_POINT = ("accepted", "accuracy", "cost per 1,000 cases", "median ms", "p95 ms", "mean ms")


def _cells(point: Point) -> list[str]:
    times = map(words.ms, (point.median_ms, point.p95_ms, point.mean_ms))
    return [words.share(point.accepted_share), words.share(point.accuracy), words.dollars(point.cost_per_1000), *times]


def cascade(planned: Cascade) -> Iterator[Block]:
    ranking = f"AUROC {words.number(planned.confidence_auroc)}"
    ranking += f", 95% interval {words.between(planned.confidence_auroc_ci)}" if planned.confidence_auroc_ci else ""
    if planned.ranks_errors is False:
        text = f"{planned.first}'s confidence does not rank its errors ({ranking}), so no threshold will help."
        yield Paragraph(text, "strong")
    elif planned.ranks_errors:
        yield Paragraph(f"{planned.first}'s confidence ranks its errors ({ranking}).")
    alone, other = planned.held_out_first.accuracy, planned.held_out_fallback.accuracy
    if alone is not None and other is not None and alone >= other:
        yield Paragraph(f"On the held-out cases, {planned.first} alone is at least as accurate as {planned.fallback}.")
    if planned.selection is None or planned.held_out is None:
        yield Paragraph(f"No threshold meets {planned.goal} on the selection split.", "strong")
    else:
        chosen, held_out = planned.selection, planned.held_out
        yield Paragraph(
            f"For {planned.goal}, {chosen.n:,} selection cases choose the threshold {chosen.threshold:.4g}."
        )
        rows = [
            ["cascade", *_cells(held_out)],
            [planned.first, "", *_cells(planned.held_out_first)[1:]],
            [planned.fallback, "", *_cells(planned.held_out_fallback)[1:]],
        ]
        yield from section(f"Frozen, on the {held_out.n:,} held-out cases", ("", *_POINT), rows)
        if not planned.held_out_meets_goal:
            yield Paragraph(f"On the held-out cases this threshold misses {planned.goal}.", "strong")
        yield Paragraph(
            f"Held-out accuracy of the cascade: 95% interval {words.between(held_out.accuracy_ci, words.share)}. "
            "Its latency is predicted from the two arms. To time it, add an arm with "
            f"first = {json.dumps(planned.first)}, fallback = {json.dumps(planned.fallback)}, "
            f"threshold = {chosen.threshold!r}.",
            "quiet",
        )
    points = planned.thresholds[:: math.ceil(len(planned.thresholds) / _SHOWN_THRESHOLDS)]
    title = f"On all {points[0].n:,} cases"
    if len(points) < len(planned.thresholds):
        title += f" ({len(points)} of {len(planned.thresholds):,} thresholds; --format json has all)"
    yield from section(title, ("threshold", *_POINT), ([f"{point.threshold:.4g}", *_cells(point)] for point in points))
