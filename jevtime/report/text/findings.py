"""What `check` says."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from msgspec import Struct

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.requirements import Finding
from jevtime.model.limits import DEADLINE_FIGURES, LATENCY_FIGURES, QUALITY_FIGURES
from jevtime.model.vocabulary import Verdict
from jevtime.report import words
from jevtime.report.text.blocks import Block, Grid, Paragraph
from jevtime.report.text.remedies import in_words, to_settle_each

_MARKS: dict[Verdict, str] = {"holds": "ok", "fails": "FAIL", "unsure": "UNSURE"}


class Line(Struct, frozen=True):
    """A finding in words."""

    passed: bool
    verdict: Verdict
    subject: str
    requirement: str
    found: str
    interval: str
    remedy: str
    name: str  # the same in every run, whatever is found
    simulated: bool


def lines_of(checked: Sequence[Finding], arms: Mapping[str, ArmSummary]) -> list[Line]:
    simulated = set()
    for name, arm in arms.items():
        if arm.simulated:
            simulated |= {name, *(f"{name}.{question}" for question in arm.quality)}
    return [line_of(finding, is_simulated=finding.subject in simulated) for finding in checked]


def line_of(finding: Finding, is_simulated: bool = False) -> Line:
    against = "" if finding.margin is None else " against the baseline"
    shown = _unit(finding)
    is_never = finding.value is None and finding.kind == "ms" and finding.interval
    found = "never" if is_never else "no figure" if finding.value is None else shown(finding.value)
    return Line(
        passed=finding.verdict == "holds",
        verdict=finding.verdict,
        subject=finding.subject,
        requirement=_requirement(finding),
        found=finding.note or found,
        interval=_interval(finding, shown),
        remedy=in_words(finding.remedy) if finding.remedy else "",
        name=f"{finding.subject}: {_without_subject(finding)}{against}",
        simulated=is_simulated,
    )


def sentence(line: Line) -> str:
    """One line, for where it stands alone."""
    subject = f"{line.subject} (simulated)" if line.simulated else line.subject
    bounds = f", with 95% bounds of {line.interval}" if line.interval else ""
    remedy = f" To settle it, {line.remedy}." if line.remedy else ""
    return f"{_MARKS[line.verdict]}: {subject}, {line.requirement}. Found: {line.found}{bounds}.{remedy}"


def _unit(finding: Finding) -> Callable[[float], str]:
    is_share = finding.figure in ("coverage", *DEADLINE_FIGURES) or QUALITY_FIGURES.get(finding.figure) == "share"
    match finding.kind:
        case "ms":
            return lambda value: f"{words.ms(value)} ms"
        case "share":
            return lambda value: f"{value:.2%}"
        case "rate":
            return lambda value: f"{words.rate(value)}/s"
        case "ratio":
            return words.percent_change
        case "difference":
            return words.points if is_share else lambda value: f"{value:+,.4g}"
    return words.dollars if finding.figure == "cost_per_1000" else lambda value: f"{value:,.6g}"


def _interval(finding: Finding, shown: Callable[[float], str]) -> str:
    if finding.interval is None:
        return ""
    low, high = finding.interval
    if math.isinf(low):
        return "never" if low > 0 else "any"
    if math.isinf(high):
        return f"{shown(low)} or more"
    return f"{shown(low).removesuffix(' ms').removesuffix(' pt')} to {shown(high)}"


def _without_subject(finding: Finding) -> str:
    """The requirement, less the arm, grid or question that the subject already names."""
    prefix = finding.subject
    while prefix and not finding.requirement.startswith(f"{prefix}."):
        prefix, _, _ = prefix.rpartition(".")
    return finding.requirement.removeprefix(f"{prefix}.")


def _requirement(finding: Finding) -> str:
    """Against a baseline, the requirement is the margin, or the tolerance where that was broken."""
    if finding.margin is None:
        return _without_subject(finding)
    if finding.kind == "difference":
        return f"{finding.requirement} >= {0 - finding.margin * 100:.2g} pt"
    if finding.figure in LATENCY_FIGURES:
        return f"{finding.requirement} <= +{finding.margin:.0%}"
    return f"{finding.requirement} >= {1 / (1 + finding.margin) - 1:.0%}"


def findings(checked: Sequence[Finding], arms: Mapping[str, ArmSummary]) -> Iterator[Block]:
    lines = lines_of(checked, arms)
    if simulated := dict.fromkeys(line.subject for line in lines if line.simulated):
        yield Paragraph(f"Simulated: {', '.join(simulated)}.")
    rows = [[_MARKS[line.verdict], line.subject, line.requirement, line.found, line.interval] for line in lines]
    yield Grid(("", "judge", "requirement", "found", "95% bounds"), rows, left=(0, 1, 2))
    tally = Counter(line.verdict for line in lines)
    if tally["holds"] == len(lines):
        yield Paragraph(f"All {len(lines)} hold." if len(lines) > 1 else "It holds.", "strong")
        return
    results = words.counts({"failed": tally["fails"], "unsure": tally["unsure"]})
    yield Paragraph(f"Of {len(lines)}: {results}.", "strong")
    if any(finding.verdict == "fails" and finding.margin is not None and finding.interval for finding in checked):
        yield Paragraph("A sure change for the worse fails once it passes --tolerance, also within the margin.")
    yield from map(Paragraph, to_settle_each((finding.figure, finding.remedy) for finding in checked))
    needs = {finding.remedy.needs for finding in checked if finding.remedy and finding.margin is not None}
    if "samples" in needs:
        yield Paragraph("The baseline needs those cases too.")
    if "turns" in needs:
        yield Paragraph("More baselines may do in place of turns.")
