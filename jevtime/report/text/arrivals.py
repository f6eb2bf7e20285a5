"""That a run's arrivals were those of a log."""

from collections.abc import Iterator

from jevtime.analysis.summary import Summary
from jevtime.report.text.blocks import Block, Paragraph


def replayed_arrivals(summary: Summary) -> Iterator[Block]:
    if (source := summary.run.replayed) is None:
        return
    text = f"Arrivals were replayed from a log of {source.requests:,} requests, scaled to the rate."
    if source.tick_s and source.tick_s >= 0.01:
        text += f" Its times are in steps of {source.tick_s:g} s, so shorter bursts are not in it."
    yield Paragraph(text)
