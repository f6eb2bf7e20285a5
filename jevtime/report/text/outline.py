"""The report's three questions, in order. The terminal, Markdown and the page all follow it.

Rows and charts list the arms in the order of `Summary.sorted_arms`. A reader is not taken to know jevtime's own words:
an arm is called a judge here, and coverage is the share that it answered.
"""

from collections.abc import Iterator

from jevtime.analysis.summary import Summary
from jevtime.report.text.blocks import Block, Heading
from jevtime.report.text.how_sure.intervals import intervals
from jevtime.report.text.how_sure.method import method
from jevtime.report.text.how_sure.warnings import warnings
from jevtime.report.text.which_one.answer import answer, by_group
from jevtime.report.text.why.resources import resources
from jevtime.report.text.why.timing import timing


def which_one(summary: Summary) -> Iterator[Block]:
    """The answer in words, and a row for each arm."""
    yield from answer(summary)


def how_sure(summary: Summary, detail: bool = True, with_warnings: bool = True) -> Iterator[Block]:
    """The intervals behind the answer, what would settle the rest, and what could make it wrong."""
    yield from intervals(summary, detail)
    yield from method(summary)
    if with_warnings:
        yield from warnings(summary)


def why(summary: Summary, detail: bool) -> Iterator[Block]:
    """Where the time went, and what became of the decisions with no verdict."""
    yield from timing(summary, detail)
    yield from resources(summary, detail)
    yield from by_group(summary)


def outline(summary: Summary, detail: bool, with_warnings: bool) -> Iterator[Block]:
    """All three, for a format that is read from top to bottom."""
    yield from which_one(summary)
    for title, part in (("How sure", how_sure(summary, detail, with_warnings)), ("Why", why(summary, detail))):
        if blocks := list(part):
            yield Heading(title, is_major=True)
            yield from blocks
