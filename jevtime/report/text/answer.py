"""How a report opens: which judge to take, what each leader gives up, and a row for each."""

from collections.abc import Iterator

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text import money
from jevtime.report.text.blocks import MOST_SENTENCES, Block, Paragraph, first_few, paragraphs, section, table
from jevtime.report.text.factors import grid_lines
from jevtime.report.text.failures import without_verdict
from jevtime.report.text.leads import leads, longer_waits
from jevtime.report.text.limits import against_limits
from jevtime.report.text.sweep import sweep

_HEADERS = ("judge", "answered", "median ms", "p95 ms", "verdicts a second", "accuracy", "cost per 1,000 cases")


def answer(summary: Summary) -> Iterator[Block]:
    yield from (Paragraph(text, "strong") for text in _cautions(summary))
    if not summary.run.cases_sent:
        return
    yield from paragraphs(_which_question(summary))
    yield from against_limits(summary)
    if summary.is_sweep():
        yield from sweep(summary)
        return
    yield from paragraphs(leads(summary))
    yield table(_HEADERS, [_row(name, arm) for name, arm in summary.in_order()])
    yield Paragraph(" ".join(_key(summary)), "quiet")
    yield from _waits(summary)
    yield from paragraphs(_unknown_costs(summary))
    yield from paragraphs(*(grid_lines(name, grid) for name, grid in summary.grids.items()))
    yield from paragraphs(money.break_evens(summary))


def _cautions(summary: Summary) -> Iterator[str]:
    """What a reader must know before any figure."""
    if simulated := [name for name, arm in summary.arms.items() if arm.simulated]:
        names = "every judge" if len(simulated) == len(summary.arms) > 4 else ", ".join(simulated)
        yield f"Simulated: {names}. Timed for real, but the latency, accuracy and cost are made up."
    if summary.partial:
        stopped = [name for name, arm in summary.arms.items() if arm.stopped]
        cause = f"{words.some(stopped)} stopped early" if stopped else "not every case was decided"
        cause = cause if summary.run.cases_sent else "no case was sent"
        yield f"Partial run: {cause}."
    if causes := without_verdict(summary):
        yield "\n".join(causes)


def _which_question(summary: Summary) -> Iterator[str]:
    """Said before any advice, since a judge that ties on this question may be far worse on another."""
    qualities = next(iter(summary.arms.values())).quality
    graded = [name for name in qualities if any(arm.quality[name].n for arm in summary.arms.values())]
    if graded and len(qualities) > 1 and not summary.is_sweep():
        others = " The others are under --quality, and a limit such as 'accuracy>=90%' covers them all."
        yield f"Accuracy is for the question {graded[0]!r} alone.{others if len(graded) > 1 else ''}"


def _row(name: str, arm: ArmSummary) -> list[str]:
    return [
        name,
        words.share(arm.coverage),
        words.ms(arm.latency_ms.compliant.median),
        words.ms(arm.latency_ms.compliant.p95),
        words.rate(arm.throughput.compliant_per_s),
        words.share(arm.accuracy()),
        words.dollars(arm.cost_per_1000, at_least=arm.cost_is_lower_bound),
    ]


def _key(summary: Summary) -> Iterator[str]:
    arms = summary.arms.values()
    yield "Answered is the share of cases that got a usable verdict."
    if any(arm.latency_ms.compliant.n for arm in arms):
        yield "Half of those came within the median, and 95% within p95."
    if any(arm.accuracy() is not None and (arm.coverage or 0) < 1 for arm in arms):
        yield "Accuracy counts a missing verdict as wrong."


def _waits(summary: Summary) -> Iterator[Block]:
    """Where the row alone would understate the wait."""
    waits = {name: longer for name, arm in summary.in_order() if (longer := longer_waits(arm))}
    if len(waits) > MOST_SENTENCES:
        rows = ([name, words.ms(wait.median_ms), words.ms(wait.p95_ms), wait.cause] for name, wait in waits.items())
        yield from section("The wait for a verdict is longer", ("judge", "median ms", "p95 ms", "with"), rows, 3)
        return
    sentences = []
    for name, wait in waits.items():
        places = {"the median": wait.median_ms, "p95": wait.p95_ms}
        times = [f"{words.ms(ms)} ms at {place}" for place, ms in places.items() if ms]
        sentences.append(f"{name}: with {wait.cause}, a verdict takes {words.listed(times)}.")
    yield from paragraphs(sentences)


def _unknown_costs(summary: Summary) -> list[str]:
    sentences = []
    for name, arm in summary.in_order():
        if arm.cost_is_lower_bound:
            most = f", which could make it {words.dollars(arm.most_cost_per_1000)}" if arm.most_cost_per_1000 else ""
            left_out = []
            if arm.unpriced_attempts:
                left_out.append(f"{words.counted(arm.unpriced_attempts, 'request')} that may have been billed")
            if arm.unpriced_cache_writes:
                left_out.append("any surcharge for writing to a cache (give price.cache_write)")
            sentences.append(f"{name}: its cost leaves out {' and '.join(left_out)}{most}.")
    return first_few(sentences, "The costs of {} other judges leave some out too.")
