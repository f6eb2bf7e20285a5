"""The pieces that a report is made of."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct


class Heading(Struct, frozen=True, tag=True):
    text: str
    is_major: bool = False  # of one of the report's parts, and not of a table


class Paragraph(Struct, frozen=True, tag=True):
    text: str
    tone: Literal["plain", "strong", "quiet", "warning"] = "plain"


class Grid(Struct, frozen=True, tag=True):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)  # the columns of text; the others hold numbers


Block = Heading | Paragraph | Grid
MOST_SENTENCES = 3  # of one kind; more are a table, or are summed up
MOST_ARMS_IN_FULL = 6  # with more, the tables that are not the answer wait for --detail


def paragraphs(*topics: Iterable[str]) -> Iterator[Block]:
    """One for each topic that has anything to say, with a line for each of its statements."""
    return (Paragraph(text) for lines in topics if (text := "\n".join(lines)))


def first_few(sentences: Sequence[str], others: str) -> list[str]:
    """`others` has a place for how many were left out."""
    if len(sentences) <= MOST_SENTENCES:
        return list(sentences)
    return [*sentences[: MOST_SENTENCES - 1], others.format(len(sentences) - MOST_SENTENCES + 1)]


def table(headers: Sequence[str], rows: Sequence[Sequence[str]], *left: int) -> Grid:
    """Columns with nothing to show are left out."""
    shown = _filled_columns(headers, rows)
    kept = [[row[index] for index in shown] for row in rows]
    return Grid([headers[index] for index in shown], kept, [n for n, index in enumerate(shown) if index in (0, *left)])


def _filled_columns(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[int]:
    return [index for index in range(len(headers)) if any(row[index] not in ("", "-") for row in rows)]


def section(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], *left: int) -> Iterator[Block]:
    """A table under its title. Nothing if it has no figure to show."""
    listed = list(rows)
    numbers = set(range(1, len(headers))) - set(left)
    if set(_filled_columns(headers, listed)) & (numbers or set(left)):
        yield Heading(title)
        yield table(headers, listed, *left)
