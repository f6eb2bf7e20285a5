"""What `compare`, `check` and `cascade` say."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

from jevtime.report import words
from jevtime.report.cascade import Cascade, Point
from jevtime.report.check import Finding
from jevtime.report.compare import SAME, UNKNOWN, Comparison
from jevtime.report.text.blocks import Block, Grid, Heading, Paragraph, section

_SHOWN_THRESHOLDS = 25
_UNITS = {"median": ("median ms", words.ms), "p95": ("p95 ms", words.ms), "throughput": ("verdicts/s", words.rate)}
_POINT = ("accepted", "accuracy", "per 1,000", "median ms", "p95 ms", "mean ms")


def comparison(found: Comparison) -> Iterator[Block]:
    for arm, changes in found.arms.items():
        median = changes["median"]
        ending = {SAME: " in the median", UNKNOWN: ""}.get(median.verdict, " in B")
        yield Heading(f"{arm}: {'no median to compare' if median.change is None else median.verdict + ending}")
        rows = []
        for name, change in changes.items():
            if change.a is not None or change.b is not None:
                label, shown = _UNITS.get(name, (name, words.share))
                interval = words.between(change.ci, partial(words.change, change)).replace(" pt to", " to")
                verdict = "" if change.verdict in (SAME, UNKNOWN) else change.verdict
                rows.append([label, shown(change.a), shown(change.b), words.change(change), interval, verdict])
        yield Grid(("", "A", "B", "change", "95% interval", ""), rows, (0, 5))
    if found.differences:
        yield Heading("The runs differ in")
        yield Paragraph("\n".join(found.differences))
    yield Paragraph(
        f"{found.paired_cases:,} cases are paired. Intervals resample clusters of cases, "
        "so they leave out what varies from one run to the next, such as a service's load.",
        "quiet",
    )


def findings(found: Sequence[Finding]) -> Iterator[Block]:
    rows = [["ok" if each.passed else "FAIL", each.subject, each.requirement, each.found] for each in found]
    yield Grid(("", "arm", "requirement", "found"), rows, (0, 1, 2, 3))
    failed = sum(not each.passed for each in found)
    yield Paragraph(f"{failed} of {len(found)} failed." if failed else f"All {len(found)} hold.", "strong")


def _cells(point: Point) -> list[str]:
    times = map(words.ms, (point.median_ms, point.p95_ms, point.mean_ms))
    return [words.share(point.accepted_share), words.share(point.accuracy), words.dollars(point.cost_per_1000), *times]


def cascade(found: Cascade) -> Iterator[Block]:
    ranking = f"AUROC {words.number(found.confidence_auroc)}"
    ranking += f", 95% interval {words.between(found.confidence_auroc_ci)}" if found.confidence_auroc_ci else ""
    if found.ranks_errors is False:
        text = f"{found.first}'s confidence does not rank its errors ({ranking}), so no threshold will help."
        yield Paragraph(text, "strong")
    elif found.ranks_errors:
        yield Paragraph(f"{found.first}'s confidence ranks its errors ({ranking}).")
    alone, other = found.held_out_first.accuracy, found.held_out_fallback.accuracy
    if alone is not None and other is not None and alone >= other:
        yield Paragraph(f"On the held-out cases, {found.first} alone is at least as accurate as {found.fallback}.")
    if found.selection is None or found.held_out is None:
        yield Paragraph(f"No threshold meets {found.goal} on the selection split.", "strong")
    else:
        chosen, held_out = found.selection, found.held_out
        yield Paragraph(f"For {found.goal}, {chosen.n:,} selection cases choose the threshold {chosen.threshold:.4g}.")
        rows = [
            ["cascade", *_cells(held_out)],
            [found.first, "", *_cells(found.held_out_first)[1:]],
            [found.fallback, "", *_cells(found.held_out_fallback)[1:]],
        ]
        yield from section(f"Frozen, on the {held_out.n:,} held-out cases", ("", *_POINT), rows)
        if not found.held_out_meets_goal:
            yield Paragraph(f"On the held-out cases this threshold misses {found.goal}.", "strong")
        yield Paragraph(
            f"Held-out accuracy of the cascade: Wilson 95% {words.between(held_out.accuracy_ci, words.share)}. "
            "Its latency is predicted from the two arms. To time it, add an arm with "
            f"first = {json.dumps(found.first)}, fallback = {json.dumps(found.fallback)}, "
            f"threshold = {chosen.threshold!r}.",
            "quiet",
        )
    points = found.thresholds[:: -(-len(found.thresholds) // _SHOWN_THRESHOLDS)]
    title = f"On all {points[0].n:,} cases"
    if len(points) < len(found.thresholds):
        title += f" ({len(points)} of {len(found.thresholds):,} thresholds; --format json has all)"
    yield from section(title, ("threshold", *_POINT), ([f"{point.threshold:.4g}", *_cells(point)] for point in points))
