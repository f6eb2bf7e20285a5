"""CSV and TSV as spreadsheets save them: any common delimiter, titles above the header, blank rows."""

import csv
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TextIO

from jevtime.model.errors import InputError
from jevtime.tables.header import HEADER_WITHIN, Cells, Wanted, column_names, find_header, named_cells

_DELIMITERS = ",\t;|"


class _Fit(NamedTuple):
    """How well a delimiter makes a table of the file. Earlier fields count for more."""

    wanted_names: int
    rows_split_alike: bool
    rows_split: bool
    nearness_to_top: int
    header_width: int


def read_delimited(path: Path, text: TextIO, wanted: Wanted) -> Iterator[tuple[str, dict[str, str]]]:
    csv.field_size_limit(2**30)
    openings = {delimiter: _opening_rows(text, delimiter) for delimiter in _DELIMITERS}
    delimiter = max(openings, key=lambda delimiter: _fit(openings[delimiter], wanted))
    reader = csv.reader(text, delimiter=delimiter)
    header = next(islice(reader, find_header(openings[delimiter], wanted), None), [])
    header_line = reader.line_num
    try:
        names = column_names(header)
    except InputError as error:
        raise InputError(f"{path}, line {header_line}: {error}") from None
    is_padded = any(cell.startswith(" ") for cell in header)  # otherwise a leading space is the cell's own
    is_unquoted = delimiter == "\t" and _quotes_are_text(text, len(names))
    text.seek(0)
    lines = islice(text, header_line, None)
    if is_unquoted:
        rows = _unquoted_rows(lines, header_line + 1, is_padded)
    else:
        rows = _quoted_rows(path, lines, header_line + 1, delimiter, is_padded)
    for line, cells in rows:
        if len(cells) > len(names) and any(map(str.strip, cells[len(names) :])):
            raise InputError(
                f"{path}, line {line}: {len(cells)} cells under {len(names)} column names; "
                f"text that holds {delimiter!r} needs double quotes around it"
            )
        if row := named_cells(names, cells):
            yield f"line {line}", row


def _unquoted_rows(lines: Iterator[str], first_line: int, is_padded: bool) -> Iterator[tuple[int, Cells]]:
    for line, text in enumerate(lines, first_line):
        cells = text.removesuffix("\n").split("\t")
        yield line, [cell.lstrip(" ") for cell in cells] if is_padded else cells


def _quoted_rows(
    path: Path, lines: Iterator[str], first_line: int, delimiter: str, is_padded: bool
) -> Iterator[tuple[int, Cells]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
    line = first_line
    try:
        for cells in reader:
            yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f'{path}, line {line}: a stray or unclosed quote ({error}); write one as ""') from None


def _opening_rows(text: TextIO, delimiter: str) -> list[Cells]:
    rows: list[Cells] = []
    with suppress(csv.Error):
        rows += islice(csv.reader(text, delimiter=delimiter, skipinitialspace=True), HEADER_WITHIN)
    text.seek(0)
    if rows and rows[0] and rows[0][0].lower().startswith("sep="):  # a note to Excel
        rows[0] = []
    return rows


def _fit(rows: list[Cells], wanted: Wanted) -> _Fit:
    position = find_header(rows, wanted)
    header = rows[position] if rows else []
    widths = Counter(len(cells) for cells in rows[position:] if any(cells))
    is_table = len(header) > 1 and widths.total() > 1
    return _Fit(
        wanted_names=wanted.count_in(header) if wanted.marks_header(header) else 0,
        rows_split_alike=is_table and widths[len(header)] * 2 > widths.total(),
        rows_split=is_table and widths[1] * 2 < widths.total(),
        nearness_to_top=-position,
        header_width=len(header),
    )


def _quotes_are_text(lines: TextIO, width: int) -> bool:
    """Spreadsheets quote the cells of a TSV file, and most programs do not.

    Any quotes are text if each line that has one is a whole row as it stands, and some line cannot be read as quoted.
    """
    has_quote = False
    has_stray_quote = False
    for line in lines:
        if '"' not in line:
            continue
        has_quote = True
        if line.count("\t") != width - 1:
            return False
        try:
            next(csv.reader([line], delimiter="\t", strict=True))
        except csv.Error:
            has_stray_quote = True
    return has_stray_quote or not has_quote
