"""80 columns. Warnings are not here: they go to standard error."""

import io
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from jevtime.report.formats import View
from jevtime.report.text.answer import answer
from jevtime.report.text.blocks import Block, Grid, Heading
from jevtime.report.text.quality import quality
from jevtime.report.text.timing import environment, timing
from jevtime.report.words import printable

_WIDTH, _GAP = 80, 2
_STYLES = {"strong": "bold", "quiet": "dim", "warning": "yellow"}


def render(view: View) -> Iterator[str]:
    blocks = [*answer(view.summary), *timing(view.summary, view.detail)]
    blocks += quality(view.summary) if view.quality else ()
    blocks += environment(view.summary) if view.detail else ()
    yield draw(blocks, view.colour)


def draw(blocks: Iterable[Block], colour: bool = False) -> str:
    page = io.StringIO()
    console = Console(file=page, width=_WIDTH, force_terminal=colour, force_jupyter=False, legacy_windows=False)
    spaced = False
    for block in blocks:
        page.write("\n" * spaced)
        spaced = not isinstance(block, Heading)
        if isinstance(block, Grid):
            head, body = _layout(block)
            console.print(Text("\n".join(head), "cyan"), soft_wrap=True)
            page.writelines(f"{line}\n" for line in body)
        elif isinstance(block, Heading):
            console.print(Text(printable(block.text), "bold"))
        else:
            text = ("warning: " if block.tone == "warning" else "") + printable(block.text)
            console.print(Text(text, _STYLES.get(block.tone, "")))
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())


def _layout(grid: Grid) -> tuple[list[str], list[str]]:
    """To fit, headers wrap, and then long names get a line of their own. rich's tables would cut digits off."""
    headers, *rows = ([printable(cell).replace("\n", " ") for cell in row] for row in (grid.headers, *grid.rows))
    cells = [max((cell_len(row[index]) for row in rows), default=0) for index in range(len(headers))]
    widths = [max(cell, cell_len(header)) for cell, header in zip(cells, headers, strict=True)]
    least = [max(map(cell_len, header.split()), default=0) for header in headers]

    def excess() -> int:
        return max(0, sum(widths) + _GAP * (len(widths) - 1) - _WIDTH)

    for index in sorted(range(len(widths)), key=lambda index: cells[index] - widths[index]):
        widths[index] = max(cells[index], least[index]) if excess() else widths[index]
    for index in sorted(grid.left, key=lambda index: -widths[index]):
        widths[index] = max(min(least[index], 8), widths[index] - excess())

    def lines(row: Sequence[str]) -> Iterator[str]:
        line, start = "", 0
        for index, (cell, width) in enumerate(zip(row, widths, strict=True)):
            at = start if index in grid.left else start + width - cell_len(cell)
            if line and cell and (cell_len(line) + _GAP > at or (index in grid.left and at + cell_len(cell) > _WIDTH)):
                yield line
                line = ""
            if cell:
                at = min(at, _WIDTH - cell_len(cell)) if index in grid.left and not line else at
                line += " " * (at - cell_len(line)) + cell
            start += width + _GAP
        yield line

    wrapped = (
        textwrap.wrap(text, width or 1, break_long_words=False)[::-1]
        for text, width in zip(headers, widths, strict=True)
    )
    head = [line for row in reversed(list(zip_longest(*wrapped, fillvalue=""))) for line in lines(row)]
    return head, [line for row in rows for line in lines(row)]
