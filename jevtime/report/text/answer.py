"""How a report opens: a row for each arm, and the comparison in sentences."""

from collections.abc import Iterator

from jevtime.analysis.arm_summary import ArmSummary, GroupFigures
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text import money
from jevtime.report.text.blocks import Block, Grid, Paragraph
from jevtime.report.text.conclusions import conclusions, in_time_conclusions
from jevtime.report.text.deadline import in_time
from jevtime.report.text.sweep import sweep

_HEADERS = ("arm", "coverage", "median ms", "p95 ms", "verdicts/s", "accuracy", "per 1,000")
_MATERIALLY_LONGER = 1.1


def accuracy(figures: GroupFigures) -> str:
    """Of the first question that has gold labels."""
    return words.share(next((quality.accuracy for quality in figures.quality.values() if quality.n), None))


def answer(summary: Summary) -> Iterator[Block]:
    if simulated := [name for name, arm in summary.arms.items() if arm.simulated]:
        names = "every arm" if len(simulated) == len(summary.arms) > 4 else ", ".join(simulated)
        yield Paragraph(
            f"Simulated: {names}. Timed for real, but the latency, accuracy and cost are made up.", "strong"
        )
    if summary.partial:
        yield Paragraph("Partial run: not every case was decided.", "strong")
    if any(arm.levels for arm in summary.arms.values()):
        for name, arm in summary.arms.items():
            yield from sweep(name, arm)
        yield from _paragraphs(money.sizings(summary), money.break_evens(summary))
        return
    yield Grid(_HEADERS, [_row(name, summary.arms[name]) for name in summary.sorted_arms])
    yield from _paragraphs([note for name, arm in summary.arms.items() for note in _beside_the_row(name, arm)])
    yield from in_time(summary)
    yield from _paragraphs(in_time_conclusions(summary), conclusions(summary), money.break_evens(summary))


def method(summary: Summary) -> Iterator[Block]:
    if not any(arm.levels for arm in summary.arms.values()):
        yield Paragraph(_method(summary), "quiet")


def _paragraphs(*topics: list[str]) -> Iterator[Block]:
    return (Paragraph("\n".join(sentences)) for sentences in topics if sentences)


def _row(name: str, arm: ArmSummary) -> list[str]:
    return [
        name,
        words.share(arm.coverage),
        words.ms(arm.latency_ms.compliant.median),
        words.ms(arm.latency_ms.compliant.p95),
        words.rate(arm.throughput.compliant_per_s),
        accuracy(arm),
        words.dollars(arm.cost_per_1000, at_least=arm.cost_is_lower_bound),
    ]


def _beside_the_row(name: str, arm: ArmSummary) -> Iterator[str]:
    """What the row alone would understate."""
    headline, waited = arm.latency_ms.compliant, arm.latency_ms.to_verdict
    longer = [
        f"{words.ms(wait)} ms at {place}"
        for place, shown, wait in (("the median", headline.median, waited.median), ("p95", headline.p95, waited.p95))
        if shown and wait and wait > shown * _MATERIALLY_LONGER + 1
    ]
    was_retried = sum(arm.attempt_reasons.values()) > sum(arm.reasons.values())
    if longer and (was_retried or arm.client.queued):
        yield f"{name}: with {'retries' if was_retried else 'queueing'}, a verdict takes {words.listed(longer)}."
    if arm.cost_is_lower_bound:
        most = f", which could make it {words.dollars(arm.most_cost_per_1000)}" if arm.most_cost_per_1000 else ""
        unpriced = words.counted(arm.unpriced_attempts, "request")
        yield f"{name}: its cost leaves out {unpriced} that may have been billed{most}."


def _method(summary: Summary) -> str:
    about = summary.run
    load = next(filter(None, (arm.throughput.load for arm in summary.arms.values())), None)
    parts = [words.counted(about.cases, "case")]
    if about.imported:
        parts.append("imported")
    elif load:
        parts.append(f"load: {load}")
    if summary.pairs and not about.imported:
        took_turns = any(pair.took_turns for pair in summary.pairs)
        parts.append("interleaved" if took_turns else "one block for each arm, so the intervals allow for drift")
    sentences = [", ".join(parts) + ".", f"Latency covers compliant responses; percentiles by {about.percentiles}."]
    if summary.run.arrivals != "closed" and any(pair.took_turns for pair in summary.pairs):
        sentences.append("Each arm had that rate in its own turns; `sweep` shows whether a quota allows it for long.")
    if load == "serial":
        sentences.append("A serial rate is not capacity.")
    if any(arm.cost_per_hour for arm in summary.arms.values()):
        sentences.append("An hourly price is spread over the decisions at this load.")
    qualities = next(iter(summary.arms.values())).quality
    graded = [name for name, quality in qualities.items() if quality.n]
    if graded and len(qualities) > 1:
        sentences.append(f"Accuracy is for {graded[0]!r}.")
    if graded and any(arm.assigned > about.cases for arm in summary.arms.values()):
        sentences.append("Accuracy counts only the first decision on each case.")
    sentences += [f"{arm} went through the proxy {proxy}." for arm, proxy in about.proxies.items()]
    return " ".join(sentences)
