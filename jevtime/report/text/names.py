"""Long names that begin alike, shortened so that what tells them apart stands out."""

import os
import re
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from jevtime.report.text.blocks import Block, Grid, Paragraph

_LEAST_SHARED = 16


def with_short_names(blocks: Iterable[Block], names: Collection[str]) -> Iterator[Block]:
    shared = _shared_start(names)
    if not shared:
        yield from blocks
        return
    start_of_name = re.compile(f"{re.escape(shared)}(?={'|'.join(re.escape(name[len(shared) :]) for name in names)})")

    def short(text: str) -> str:
        return start_of_name.sub("…", text)

    yield Paragraph(f"In the judges' names, … stands for {shared}", "quiet")
    for block in blocks:
        if isinstance(block, Grid):
            rows = [[short(cell) for cell in row] for row in block.rows]
            yield replace(block, headers=[short(header) for header in block.headers], rows=rows)
        else:
            yield replace(block, text=short(block.text))


def _shared_start(names: Collection[str]) -> str:
    """Whole words, which leave something of every name."""
    start = re.match(r".*[-_ /:]", os.path.commonprefix([name[:-1] for name in names]))
    return start[0] if start and len(names) > 2 and len(start[0]) >= _LEAST_SHARED else ""
