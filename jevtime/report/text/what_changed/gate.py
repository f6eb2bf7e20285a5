"""What `check` says."""

from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from jevtime.analysis.decide.gate import Line
from jevtime.model.vocabulary import Verdict
from jevtime.report import words
from jevtime.report.text.blocks import Block, Grid, Paragraph, paragraphs
from jevtime.report.text.figures import amount, span
from jevtime.report.text.how_sure.remedies import in_words, to_settle
from jevtime.report.text.what_changed.comparison import OBSTACLES, flipped


class WrittenLine(Struct, frozen=True):
    passed: bool
    verdict: Verdict
    subject: str
    requirement: str
    found: str
    interval: str
    remedy: str
    name: str  # It is the same in every run, whatever is found.
    simulated: bool
    broke: list[str]  # The ids of the cases that the baseline had right.

    @property
    def mark(self) -> str:
        if self.passed:
            return "ok" if self.verdict == "holds" else "unsure"
        return "FAIL" if self.verdict == "fails" else "UNSURE"

    def sentence(self) -> str:
        """For where it stands alone."""
        subject = f"{self.subject} (simulated)" if self.simulated else self.subject
        bounds = f", with 95% bounds of {self.interval}" if self.interval else ""
        remedy = f" To settle it, {self.remedy}." if self.remedy else ""
        broke = f" Broke: {words.some(self.broke, 10)}." if self.broke else ""
        return f"{self.mark}: {subject}, {self.requirement}. Found: {self.found}{bounds}.{remedy}{broke}"


def written(line: Line, simulated_arms: Collection[str]) -> WrittenLine:
    kind = line.kind or "number"
    requirement = _without_subject(line)
    name = f"{line.subject}: {requirement}"
    if line.allowed is not None:  # It reads as a limit that could be typed.
        change = line.allowed - 1 if kind == "ratio" else line.allowed
        requirement += (
            f" {'<=' if change > 0 else '>='} {round(change * 100, 1):+,g}{'%' if kind == 'ratio' else ' pt'}"
        )
        name += " against the baseline"
    return WrittenLine(
        passed=line.passed,
        verdict=line.verdict,
        subject=line.subject,
        requirement=requirement,
        found=line.note or amount(kind, line.value),
        interval=span(kind, line.interval),
        remedy=in_words(line.remedy) if line.remedy else "",
        name=name,
        simulated=any(line.subject == arm or line.subject.startswith(f"{arm}.") for arm in simulated_arms),
        broke=line.flips.broke,
    )


def _without_subject(line: Line) -> str:
    """The requirement, less the arm, grid or question that the subject already names."""
    prefix = line.subject
    while prefix and not line.requirement.startswith(f"{prefix}."):
        prefix, _, _ = prefix.rpartition(".")
    return line.requirement.removeprefix(f"{prefix}.")


def gate(lines: Sequence[Line], texts: Sequence[WrittenLine]) -> Iterator[Block]:
    if simulated := dict.fromkeys(text.subject for text in texts if text.simulated):
        yield Paragraph(f"Simulated: {', '.join(simulated)}.")
    rows = [[text.mark, text.subject, text.requirement, text.found, text.interval] for text in texts]
    yield Grid(("", "judge", "requirement", "found", "95% bounds"), rows, left=(0, 1, 2))
    red = [line for line in lines if not line.passed]
    if red:
        tally = {
            "failed": sum(line.verdict == "fails" for line in red),
            "unsure": sum(line.verdict != "fails" for line in red),
        }
        yield Paragraph(f"Of {len(lines)}: {words.counts(tally)}.", "strong")
    elif all(line.verdict == "holds" for line in lines):
        yield Paragraph(f"All {len(lines)} hold." if len(lines) > 1 else "It holds.", "strong")
    else:
        yield Paragraph("It passes: nothing is surely worse. --strict also fails what is unsure.", "strong")
    needs = {line.remedy.needs for line in red if line.remedy}
    yield from paragraphs(
        [text for obstacle, text in OBSTACLES.items() if obstacle in needs],
        dict.fromkeys(sentence for line in lines for sentence in flipped(line.subject, line.flips)),
        _could_have_missed([line for line in lines if line.passed]),
        to_settle((line.figure, line.remedy) for line in red),
    )
    if any(line.allowed is not None and line.remedy and line.remedy.needs == "samples" for line in red):
        yield Paragraph("The baseline needs those cases too.")


def _could_have_missed(passed: Sequence[Line]) -> Iterator[str]:
    """The worst change that each figure's interval allows, over all arms."""
    worst: dict[str, tuple[float, str]] = {}
    for line in passed:
        if line.allowed is not None and line.interval and line.kind:
            is_upper = line.allowed > (1 if line.kind == "ratio" else 0)
            end = line.interval[1] if is_upper else line.interval[0]
            candidate = end if is_upper else -end, amount(line.kind, end)
            worst[line.requirement] = max(candidate, worst.get(line.requirement, candidate))
    if worst:
        listed = ", ".join(f"{name} {end}" for name, (_, end) in worst.items())
        yield f"The largest regressions that it could have missed: {listed}."
