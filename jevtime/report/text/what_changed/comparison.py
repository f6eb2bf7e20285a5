"""What `compare` says."""

import math
from collections.abc import Iterator

from jevtime.analysis.decide.compare import Comparison, Flips
from jevtime.analysis.figures.comparison import Change
from jevtime.analysis.figures.figure import Figure
from jevtime.analysis.figures.table import FIGURES
from jevtime.report import words
from jevtime.report.text.blocks import Block, Grid, Heading, Paragraph, paragraphs
from jevtime.report.text.figures import amount, bare, heading, span
from jevtime.report.text.how_sure.remedies import to_settle

OBSTACLES = {
    "same_load": "The runs had different loads, so their speeds are not compared.",
    "whole_runs": "A run is partial, so speeds are not compared.",
    "quiet_machine": "A run was made on a busy machine, so speeds are not compared.",
    "measured_rate": "An imported log's rate is that at which its requests came, so rates are not compared.",
}
_MOST_NAMED = 10


def _figure(name: str) -> Figure:
    """A figure of one of several questions has that question before its name."""
    return FIGURES.get(name) or FIGURES[name.rpartition(".")[2]]


def _title(name: str) -> str:
    return FIGURES[name].title if name in FIGURES else name


def opening(compared: Comparison) -> Iterator[Block]:
    """What stands in the way of comparing, and then the worst change."""
    every = [(arm, name, change) for arm, own in compared.arms.items() for name, change in own.items()]
    needs = {change.remedy.needs for _, _, change in every if change.remedy}
    lines = [text for obstacle, text in OBSTACLES.items() if obstacle in needs]
    found = [each for each in every if each[2].standing == "worse"] or [
        each for each in every if each[2].standing == "better"
    ]
    if found:
        arm, name, change = max(found, key=lambda each: _size(_figure(each[1]), each[2]))
        before, after = (amount(_figure(name).unit, value) for value in (change.a, change.b))
        verdict = "Worse in B" if change.standing == "worse" else "Nothing is surely worse in B. Better"
        lines.append(f"{verdict}: {arm}, {_title(name)}, from {before} to {after}.")
    else:
        lines.append("Nothing is surely worse or better in B.")
    yield Paragraph("\n".join(lines), "strong")
    if compared.simulated:
        yield Paragraph(f"Simulated: {words.some(compared.simulated)}. The figures are made up.", "strong")


def _size(figure: Figure, change: Change) -> float:
    """In margins, so that figures of different units can be ranked."""
    if change.change is None:
        return 0
    return abs(math.log(max(change.change, 1e-9)) if figure.is_ratio else change.change) / figure.margin_factor


def flipped(subject: str, flips: Flips) -> Iterator[str]:
    if flips.broke:
        ids = words.some([case_id[:40] for case_id in flips.broke], _MOST_NAMED)
        broke = words.counted(len(flips.broke), "case")
        yield f"{subject}: {broke} broke, and {len(flips.fixed):,} came right. Broke: {ids}."


def changes(compared: Comparison) -> Iterator[Block]:
    for arm, own in compared.arms.items():
        yield Heading(arm)
        yield Grid(("", "A", "B", "change", "95% interval", ""), [_row(*each) for each in own.items()], left=(0, 5))
        yield from paragraphs(line for name, flips in compared.flips[arm].items() for line in flipped(name, flips))
    if compared.lost_arms:
        yield Paragraph(f"Only in A: {', '.join(compared.lost_arms)}.")
    yield from paragraphs(
        to_settle((_title(name), each.remedy) for own in compared.arms.values() for name, each in own.items())
    )
    if compared.differences:
        yield Heading("The runs differ in")
        yield Paragraph("\n".join(compared.differences))
    yield Paragraph(
        f"{compared.paired_cases:,} cases are paired. Times are to a verdict, and medians and means are of the cases "
        "that both runs answered. The intervals hold together, and allow for drift between runs.",
        "quiet",
    )


def _row(name: str, change: Change) -> list[str]:
    figure = _figure(name)
    before, after = (
        "never" if value is None and name == "p95" else bare(figure.unit, value) for value in (change.a, change.b)
    )
    verdict = "not compared" if change.ci is None and change.verdict == "unsure" else change.verdict
    label = heading(figure) if name in FIGURES else name
    return [label, before, after, bare(change.kind, change.change), span(change.kind, change.ci), verdict]
