"""What `compare` says."""

from collections.abc import Callable, Iterator

from jevtime.analysis.changes import Change
from jevtime.analysis.compare import Comparison
from jevtime.report import words
from jevtime.report.text.blocks import Block, Grid, Heading, Paragraph
from jevtime.report.text.remedies import to_settle_each

_UNITS: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "median": ("median ms", words.ms),
    "p95": ("p95 ms", words.ms),
    "compliant.p95": ("compliant p95 ms", words.ms),
    "coverage": ("answered (coverage)", words.share),
    "throughput": ("verdicts a second", words.rate),
}


def comparison(compared: Comparison) -> Iterator[Block]:
    yield from cautions(compared)
    yield from changes(compared)


def cautions(compared: Comparison) -> Iterator[Block]:
    if compared.simulated:
        yield Paragraph(f"Simulated: {words.some(compared.simulated)}. The figures are made up.", "strong")


def changes(compared: Comparison) -> Iterator[Block]:
    remedies = []
    for arm, own in compared.arms.items():
        yield Heading(f"{arm}: {_headline(own['median'])}")
        shown = {name: change for name, change in own.items() if change.a is not None or change.b is not None}
        rows = [_row(name, change) for name, change in shown.items()]
        yield Grid(("", "A", "B", "change", "95% interval", ""), rows, left=(0, 5))
        remedies += [(name, change.remedy) for name, change in shown.items()]
    if compared.lost_arms:
        yield Paragraph(f"Only in A: {', '.join(compared.lost_arms)}.")
    yield from map(Paragraph, to_settle_each(remedies))
    if compared.differences:
        yield Heading("The runs differ in")
        yield Paragraph("\n".join(compared.differences))
    yield Paragraph(
        f"{compared.paired_cases:,} cases are paired. Times are to a verdict, and medians are of the cases that both "
        "runs answered. The intervals hold together, and allow for drift between runs.",
        "quiet",
    )


def _headline(median: Change) -> str:
    if median.change is None:
        return "no median to compare"
    if median.verdict == "same":
        return f"the same in the median, within {words.rounded_up(median.within or 0, '%')}"
    return "unsure whether the median changed" if median.verdict == "unsure" else f"{median.verdict} in B"


def _row(name: str, change: Change) -> list[str]:
    label, shown = _UNITS.get(name, (name, words.share))
    as_change = words.percent_change if change.kind == "ratio" else words.points
    before, after = ("never" if value is None and name == "p95" else shown(value) for value in (change.a, change.b))
    return [label, before, after, as_change(change.change), words.between(change.ci, as_change), change.verdict]
