"""The report's three questions, in order. The terminal, Markdown and the page all follow it.

Rows and charts list the arms in the order of `Summary.sorted_arms`.
"""

from collections.abc import Iterator

from jevtime.analysis.summary import Summary
from jevtime.report.text.answer import answer, method
from jevtime.report.text.blocks import Block
from jevtime.report.text.timing import timing, warnings


def which_one(summary: Summary) -> Iterator[Block]:
    """The answer in words, and a row for each arm."""
    yield from answer(summary)


def how_sure(summary: Summary, with_warnings: bool = True) -> Iterator[Block]:
    """The intervals behind the answer, what would settle the rest, and what could make it wrong."""
    yield from method(summary)
    if with_warnings:
        yield from warnings(summary)


def why(summary: Summary, detail: bool) -> Iterator[Block]:
    """Where the time went, and what became of the decisions with no verdict."""
    yield from timing(summary, detail)
