"""80 columns. Warnings are not here: they go to standard error."""

import io
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.table import Table
from rich.text import Text

from jevtime.report.formats import View
from jevtime.report.text.answer import answer
from jevtime.report.text.blocks import Block, Grid, Heading
from jevtime.report.text.quality import quality
from jevtime.report.text.timing import environment, timing
from jevtime.report.words import printable

_STYLES = {"strong": "bold", "quiet": "dim", "warning": "yellow"}


def render(view: View) -> Iterator[str]:
    blocks = [*answer(view.summary), *timing(view.summary, view.detail)]
    blocks += quality(view.summary) if view.quality else ()
    blocks += environment(view.summary) if view.detail else ()
    yield draw(blocks, view.colour)


def draw(blocks: Iterable[Block], colour: bool = False) -> str:
    page = io.StringIO()
    console = Console(file=page, width=80, force_terminal=colour, force_jupyter=False, legacy_windows=False)
    spaced = False
    for block in blocks:
        if spaced:
            console.print()
        spaced = not isinstance(block, Heading)
        if isinstance(block, Grid):
            console.print(_table(block))
        elif isinstance(block, Heading):
            console.print(Text(printable(block.text), "bold"))
        else:
            text = ("warning: " if block.tone == "warning" else "") + printable(block.text)
            console.print(Text(text, _STYLES.get(block.tone, "")))
    return "".join(line.rstrip() + "\n" for line in page.getvalue().splitlines())


def _table(grid: Grid) -> Table:
    table = Table(box=None, pad_edge=False, header_style="cyan")
    for index, header in enumerate(grid.headers):
        # A name may fold onto a second line; a number may not.
        widest = None if index in grid.left else max((len(row[index]) for row in grid.rows), default=0)
        title = Text(printable(header))
        table.add_column(title, justify="left" if widest is None else "right", overflow="fold", min_width=widest)
    for row in grid.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table
