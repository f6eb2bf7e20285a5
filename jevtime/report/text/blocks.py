"""The pieces that a report is made of."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from msgspec import Struct


class Heading(Struct, frozen=True, tag=True):
    text: str


class Paragraph(Struct, frozen=True, tag=True):
    text: str
    tone: Literal["plain", "strong", "quiet", "warning"] = "plain"


class Grid(Struct, frozen=True, tag=True):
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)  # the columns of text; the others hold numbers


Block = Heading | Paragraph | Grid


def section(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]], *left: int) -> Iterator[Block]:
    """Nothing if there are no rows. Columns with nothing to show are left out."""
    if not (listed := list(rows)):
        return
    shown = [index for index in range(len(headers)) if any(row[index] not in ("", "-") for row in listed)]
    numbers = set(range(1, len(headers))) - set(left)
    if not set(shown) & (numbers or set(left)):
        return
    yield Heading(title)
    kept = [[row[index] for index in shown] for row in listed]
    yield Grid([headers[index] for index in shown], kept, [n for n, index in enumerate(shown) if index in (0, *left)])
