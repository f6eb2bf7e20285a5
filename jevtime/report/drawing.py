"""Blocks as text for a terminal of 80 columns.

Left alone, rich squeezes every column of a wide table, and numbers break or lose digits. So columns of numbers get
fixed widths, only text gives way, and a table that is still too wide is drawn in parts.
"""

import io
import re
import textwrap
from collections.abc import Iterable
from itertools import product

from msgspec import Struct
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from jevtime.report.text.blocks import Block, Grid, Heading, Paragraph
from jevtime.report.words import printable

_WIDTH = 80
_GAP = 2
_INDENT = "  "
_MOST_HEADER_LINES = 4
_LEAST_TEXT_WIDTH = 12
_READABLE_TEXT_WIDTH = 28
_MOST_NUMBER_WIDTH = _WIDTH - _GAP - _LEAST_TEXT_WIDTH
_STYLES = {"strong": "bold", "quiet": "dim", "warning": "yellow"}


class _Column(Struct, frozen=True):
    header: str
    cells: list[str]
    is_text: bool
    least_width: int  # numbers are whole in it, and the header's words; text may fold
    full_width: int  # nothing wraps in it


class _AtJoints(textwrap.TextWrapper):
    """Also breaks after a dot in a name, and before a limit's comparison."""

    wordsep_re = re.compile(r"(\s+|(?<=\w-)|(?<=\w\.)(?=[a-z])|(?=[<>]))")


class _Name(Struct, frozen=True):
    """A cell of text. A word too long for its column breaks at a joint, where rich would break it anywhere."""

    text: str

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(minimum=1, maximum=cell_len(self.text))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if _widest(self.text.split()) <= options.max_width:
            yield Text(self.text)
        else:
            indent = _INDENT if options.max_width >= _LEAST_TEXT_WIDTH else ""  # shows where the next row starts
            yield Text("\n".join(_AtJoints(options.max_width, subsequent_indent=indent).wrap(self.text)))


def draw(blocks: Iterable[Block], colour: bool = False) -> str:
    page = io.StringIO()
    console = Console(file=page, width=_WIDTH, force_terminal=colour, force_jupyter=False, legacy_windows=False)
    previous = None
    for block in blocks:
        if previous and not isinstance(previous, Heading):
            console.line()
        previous = block
        if isinstance(block, Grid):
            _draw_grid(console, block)
        elif isinstance(block, Paragraph):
            _draw_paragraph(console, block)
        elif block.is_major:
            console.rule(Text(printable(block.text), "bold"), align="left", style="dim")
        else:
            console.print(Text(printable(block.text), "bold"))
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())


def _draw_paragraph(console: Console, paragraph: Paragraph) -> None:
    """Where it has several statements, their later lines are indented, so that each one's start stands out."""
    prefix = "warning: " if paragraph.tone == "warning" else ""
    statements = (prefix + printable(paragraph.text)).split("\n")
    indent = _INDENT if len(statements) > 1 else ""
    for statement in statements:
        first, *rest = Text(statement).wrap(console, _WIDTH - len(indent), overflow="fold")
        lines = [first.plain, *(indent + line.plain for line in rest)]
        console.print(Text("\n".join(map(str.rstrip, lines)), _STYLES.get(paragraph.tone, "")))


def _draw_grid(console: Console, grid: Grid) -> None:
    columns = [_column(grid, index) for index in range(len(grid.headers))]
    for number, part in enumerate(_parts_that_fit(columns)):
        if number > 0:
            console.line()
        console.print(_table(part))


def _column(grid: Grid, index: int) -> _Column:
    header = _one_line(grid.headers[index])
    cells = [_one_line(row[index]) for row in grid.rows]
    is_text = index in grid.left
    full_width = _widest([header, *cells])
    if is_text:
        least_width = min(full_width, _LEAST_TEXT_WIDTH)
    else:
        least_width = min(_widest([*header.split(), *cells]), _MOST_NUMBER_WIDTH)
    return _Column(header=header, cells=cells, is_text=is_text, least_width=least_width, full_width=full_width)


def _parts_that_fit(columns: list[_Column]) -> list[list[_Column]]:
    """Each part begins with the first column, which names the rows."""
    names = columns[0]
    parts = [[names]]
    for column in columns[1:]:
        if _total_width(other.least_width for other in [*parts[-1], column]) > _WIDTH:
            parts.append([names])
        parts[-1].append(column)
    return parts


def _table(columns: list[_Column]) -> Table:
    table = Table(box=None, padding=(0, _GAP // 2), pad_edge=False, header_style="cyan")
    for column, width in zip(columns, _widths(columns), strict=True):
        if column.is_text:
            table.add_column(Text(column.header), overflow="fold")
        else:
            table.add_column(Text(column.header), overflow="fold", justify="right", width=width)
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(
            *(_Name(cell) if column.is_text else Text(cell) for column, cell in zip(columns, row, strict=True))
        )
    return table


def _widths(columns: list[_Column]) -> list[int]:
    """Headers wrap into as few lines as leave the text whole; failing that, as leave it readable."""
    for text_width, lines in product((_WIDTH, _READABLE_TEXT_WIDTH), range(1, _MOST_HEADER_LINES)):
        widths = [
            min(column.full_width, text_width) if column.is_text else _width_within(column, lines) for column in columns
        ]
        if _total_width(widths) <= _WIDTH:
            return widths
    return [column.least_width for column in columns]


def _width_within(column: _Column, header_lines: int) -> int:
    widths = range(column.least_width, column.full_width)
    fitting = (width for width in widths if len(textwrap.wrap(column.header, width)) <= header_lines)
    return column.full_width if header_lines == 1 else next(fitting, column.full_width)


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def _widest(texts: list[str]) -> int:
    """At least 1, which is what rich gives an empty column."""
    return max([1, *map(cell_len, texts)])


def _total_width(widths: Iterable[int]) -> int:
    return sum(width + _GAP for width in widths) - _GAP
