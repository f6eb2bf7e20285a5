"""CSV and TSV as spreadsheets save them: any common delimiter, titles above the header, blank rows."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

from jevtime.model.errors import InputError
from jevtime.model.paths import fold

_HEADER_WITHIN = 100  # rows


def read_delimited(path: Path, text: TextIO, named: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    csv.field_size_limit(2**30)
    delimiter, skipped = _find_header(text, named)
    reader = csv.reader(text, delimiter=delimiter)
    names = next(islice(reader, skipped, None), [])
    padded = any(name.startswith(" ") for name in names)  # otherwise a leading space is the cell's own
    header = [name.strip().strip('"') for name in names]
    repeated = [name for name, times in Counter(filter(None, header)).items() if times > 1]
    if repeated:
        raise InputError(f"{path}, line {reader.line_num}: two columns are called {repeated[0]!r}")
    line = above = reader.line_num
    text.seek(0)
    reader = csv.reader(islice(text, above, None), delimiter=delimiter, skipinitialspace=padded, strict=True)
    try:
        for cells in reader:
            place, line = f"line {line + 1}", above + reader.line_num
            if any(map(str.strip, cells[len(header) :])):
                raise InputError(
                    f"{path}, {place}: {len(cells)} cells under {len(header)} column names; "
                    f"text that holds {delimiter!r} needs double quotes around it"
                )
            if any(map(str.strip, cells)) and list(map(str.strip, cells)) != header:
                cells += [""] * (len(header) - len(cells))
                yield place, {name: cell for name, cell in zip(header, cells, strict=False) if name}
    except csv.Error as error:
        raise InputError(f'{path}, line {line + 1}: a stray or unclosed quote ({error}); write one as ""') from None


def _find_header(text: TextIO, named: Sequence[str]) -> tuple[str, int]:
    """The delimiter, and the number of rows above the header.

    The header is the first row with the most named columns. Failing that, it is the first full row of the
    table's usual width, under the delimiter that splits most rows alike.
    """
    wanted, candidates = set(map(fold, named)), []
    for delimiter in ",\t;|":
        rows: list[list[str]] = []
        with suppress(csv.Error):
            rows += islice(csv.reader(text, delimiter=delimiter, skipinitialspace=True), _HEADER_WITHIN)
        text.seek(0)
        widths = Counter(len(row) for row in rows if any(row))
        for index, row in enumerate(rows):
            cells = [cell for cell in row if cell.strip()]
            regular = len(cells) > 1 and widths[len(row)] * 2 > widths.total() > 1
            found = len(wanted & {fold(cell) for cell in cells if len(cell) < 200})
            if cells and not row[0].lower().startswith("sep="):
                filled = len(cells) if regular and not found else 0
                candidates.append(
                    (found, regular, filled >= len(row) - 1, -index, len(cells), delimiter == ",", delimiter)
                )
    best = max(candidates, default=None)
    return (",", 0) if best is None else (best[-1], -best[3])
