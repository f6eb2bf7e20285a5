"""How a report opens: which judge to take, the leaders, and a row for each."""

from collections.abc import Iterator

from jevtime.analysis.arm_summary import GroupSummary
from jevtime.analysis.figures.table import FIGURES, SHOWN
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, Paragraph, first_few, paragraphs, section, table
from jevtime.report.text.figures import bare, heading
from jevtime.report.text.which_one import money
from jevtime.report.text.which_one.advice import what_to_take
from jevtime.report.text.which_one.factors import grid_lines
from jevtime.report.text.which_one.leads import leads
from jevtime.report.text.which_one.race import race
from jevtime.report.text.which_one.sweep import is_materially_longer, sweep
from jevtime.report.text.why.failures import without_verdict

_HEADINGS = [heading(FIGURES[name]).removeprefix("compliant.") for name in SHOWN]


def answer(summary: Summary) -> Iterator[Block]:
    yield from (Paragraph(text, "strong") for text in _cautions(summary))
    if not summary.run.cases_sent:
        return
    yield from what_to_take(summary)
    if summary.is_sweep():
        yield from sweep(summary)
        return
    if not summary.race:  # It measures only what the choice needs, which is too little to name the other leaders.
        yield from paragraphs(leads(summary))
    yield table(("judge", *_HEADINGS), [[name, *_cells(arm)] for name, arm in summary.in_order()])
    yield Paragraph(" ".join(_key(summary)), "quiet")
    yield from section("The wait for a verdict is longer", ("judge", "median ms", "p95 ms", "with"), _waits(summary), 3)
    yield from paragraphs(_unknown_costs(summary))
    yield from paragraphs(*(grid_lines(name, grid) for name, grid in summary.grids.items()))
    yield from paragraphs(money.sizings(summary), money.break_evens(summary))
    yield from race(summary)


def by_group(summary: Summary) -> Iterator[Block]:
    rows = (
        [value[:60], name, f"{arm.assigned:,}", *_cells(arm)]
        for value, group in summary.groups.items()
        for name in summary.sorted_arms
        if (arm := group.arms[name]).assigned
    )
    yield from section(f"By {summary.by}", (summary.by or "", "judge", "n", *_HEADINGS), rows, 1)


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


def _cells(arm: GroupSummary) -> list[str]:
    cells = {name: bare(FIGURES[name].unit, value) for name, value in arm.figures.items()}
    cells["cost_per_1000"] = words.dollars(arm.cost_per_1000, at_least=arm.cost_is_lower_bound)
    if arm.cost_per_hour and arm.cost_per_1000 is None:
        cells["cost_per_1000"] = f"${arm.cost_per_hour:,.2f}/hour"
    return list(cells.values())


def _key(summary: Summary) -> Iterator[str]:
    arms, about = summary.arms.values(), summary.run
    yield "Answered is the share of cases that got a usable verdict."
    if any(arm.latency_ms["compliant"].n for arm in arms):
        yield "Half of those came within the median, and 95% within p95."
    if about.graded_questions and any((arm.coverage or 0) < 1 for arm in arms):
        yield "Accuracy counts a missing verdict as wrong."
    if len(about.graded_questions) > 1:
        yield f"Accuracy is the mean over {len(about.graded_questions)} questions; --quality has each."
    if balanced := about.balanced_questions:
        where = f" of {words.some(balanced)}" if len(about.graded_questions) > 1 else ""
        yield f"One label is most of the gold{where}, so accuracy is balanced: each label counts alike."


def _waits(summary: Summary) -> Iterator[list[str]]:
    """Where the row alone would understate the wait."""
    for name, arm in summary.in_order():
        replies, waits = arm.latency_ms["compliant"], arm.latency_ms["to_verdict"]
        is_longer = is_materially_longer(waits.median, replies.median) or is_materially_longer(waits.p95, replies.p95)
        was_retried = sum(arm.attempt_reasons.values()) > sum(arm.reasons.values())
        if is_longer and (was_retried or arm.client.queued):
            yield [name, words.ms(waits.median), words.ms(waits.p95), "retries" if was_retried else "queueing"]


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
