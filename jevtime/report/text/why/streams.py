"""Streams: the time to each milestone, as a range where the client may have seen it late, and tokens a second."""

from collections.abc import Iterator

from jevtime.analysis.arm_summary import SampleSummary
from jevtime.analysis.explain.streams import Streams
from jevtime.analysis.summary import Summary
from jevtime.model.vocabulary import Population
from jevtime.report import words
from jevtime.report.text.blocks import Block, Paragraph, section

_MILESTONES: dict[Population, str] = {
    "first_token": "first token",
    "first_answer": "first of the answer",
    "complete_verdict": "complete verdict",
}
_ALIKE = 0.01  # figures within this share of each other are shown once
_RANGE = " to "


def streams(summary: Summary) -> Iterator[Block]:
    loads = [(name, figures, figures.streams) for name, figures in _loads(summary) if figures.streams]
    rows = [row for name, figures, streamed in loads for row in _milestones(name, figures, streamed)]
    yield from section("Streams: milliseconds until", ("judge", "", "median", "p95", "p99"), rows, 1)
    if any(_RANGE in cell for row in rows for cell in row[2:]):
        yield Paragraph(
            "A range: jevtime may have seen those tokens late, and the truth lies within it. If it is too wide, add "
            "--workers, lower the load or free some CPU.",
            "quiet",
        )
    rates = (
        [name, words.rate(streamed.tokens_per_s_each), words.rate(streamed.tokens_per_s_total)]
        for name, _, streamed in loads
    )
    yield from section("Output tokens a second", ("judge", "each stream", "all together"), rates)


def _loads(summary: Summary) -> Iterator[tuple[str, SampleSummary]]:
    for name, arm in summary.in_order():
        if arm.levels:
            yield from ((f"{name}, {level.throughput.load}", level) for level in arm.levels)
        else:
            yield name, arm


def _milestones(name: str, figures: SampleSummary, streamed: Streams) -> Iterator[list[str]]:
    """One is left out where it says no more than the first token, or than the end."""
    latencies = figures.latency_ms
    repeats: dict[Population, float | None] = {
        "first_answer": latencies["first_token"].median,
        "complete_verdict": latencies["compliant"].median,
    }
    for population, title in _MILESTONES.items():
        most, least = latencies[population], streamed.at_least_ms[population]
        if most.n and not _are_alike(least.median, repeats.get(population)):
            cells = [_range(least.median, most.median), _range(least.p95, most.p95), _range(least.p99, most.p99)]
            yield [name if population == "first_token" else "", title, *cells]
    end = latencies["compliant"]
    yield ["", "end of the stream", words.ms(end.median), words.ms(end.p95), words.ms(end.p99)]


def _are_alike(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and abs(one - other) <= _ALIKE * other


def _range(least: float | None, most: float | None) -> str:
    if _are_alike(least, most) or words.ms(least) == words.ms(most):
        return words.ms(most)
    return words.ms(least) + _RANGE + words.ms(most)
