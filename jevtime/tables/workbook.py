"""The table in an Excel workbook. Cells become the text that a CSV file would hold, so both give the same cases."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import date, time
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from jevtime.model.errors import InputError, hint
from jevtime.tables.header import HEADER_WITHIN, Cells, Wanted, column_names, find_header, named_cells
from jevtime.tables.limits import MAX_FILE_BYTES
from jevtime.tables.text import check_size, check_unpacked_size

_FILLED_CELL = re.compile(rb'<c r="([A-Z]{1,3})(\d+)"[^>/]*>')
_MOST_CELLS = 10**8  # The library refuses a larger sheet by itself.
_FEW_CELLS = 10**6
_CELLS_PER_BYTE = 4  # A filled cell takes over 20 bytes, so a sheet with more cells than this is 99% empty.


class _Fit(NamedTuple):
    """How likely a sheet is to hold the table. Earlier fields count for more."""

    has_rows: bool
    wanted_names: int
    has_several_columns: bool


def read_workbook(path: Path, sheet_name: str, wanted: Wanted) -> Iterator[tuple[str, dict[str, str]]]:
    check_size(path, MAX_FILE_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(path, sum(part.file_size for part in archive.infolist()), MAX_FILE_BYTES)
            _refuse_stray_cell(path, archive)
        with CalamineWorkbook.from_path(path) as book:
            sheet = _choose_sheet(path, book, sheet_name, wanted)
    except (zipfile.BadZipFile, zlib.error, CalamineError) as error:
        raise InputError(f"{path}: cannot be read as an .xlsx file: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    if sheet is not None:
        yield from _table(path, sheet, wanted)


def _refuse_stray_cell(path: Path, archive: zipfile.ZipFile) -> None:
    """The library keeps each cell up to the furthest filled one, so a stray one can take gigabytes."""
    for part in archive.infolist():
        most_cells = max(_FEW_CELLS, _CELLS_PER_BYTE * part.file_size)
        if not part.filename.startswith("xl/worksheets/sheet") or most_cells > _MOST_CELLS:
            continue
        cells = _FILLED_CELL.findall(archive.read(part)) or [(b"A", b"1")]
        last_column = max({letters for letters, _ in cells}, key=_column_number)
        if _column_number(last_column) * int(cells[-1][1]) > most_cells:
            rightmost = next(cell for cell in reversed(cells) if cell[0] == last_column)
            furthest = " and ".join(b"".join(cell).decode() for cell in dict.fromkeys((cells[-1], rightmost)))
            raise InputError(
                f"{path}: {Path(part.filename).stem} reaches to {furthest}, and is nearly all empty; "
                "delete the stray cells, or save the table as CSV"
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _choose_sheet(path: Path, book: CalamineWorkbook, name: str, wanted: Wanted) -> CalamineSheet | None:
    if name:
        if name not in book.sheet_names:
            raise InputError(f"{path}: no sheet {name!r}; {hint(name, book.sheet_names)}")
        return book.get_sheet_by_name(name, load_merged_cells=True)
    sheets = [
        book.get_sheet_by_name(each.name, load_merged_cells=True)
        for each in book.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
    ]
    fits = [_fit(sheet, wanted) for sheet in sheets]
    best = [sheet for sheet, fit in zip(sheets, fits, strict=True) if fit.has_rows and fit == max(fits)]
    if len(best) > 1:
        names = ", ".join(repr(sheet.name) for sheet in best)
        raise InputError(f"{path}: the sheets {names} each hold a table; name one, as in '{path}#{best[0].name}'")
    return best[0] if best else None


def _fit(sheet: CalamineSheet, wanted: Wanted) -> _Fit:
    rows = list(islice(_rows(sheet), HEADER_WITHIN))
    position = find_header(rows, wanted)
    header = rows[position] if rows else []
    return _Fit(
        has_rows=any(any(cells) for cells in rows[position + 1 :]),
        wanted_names=wanted.count_in(header),
        has_several_columns=sum(map(bool, header)) > 1,
    )


def _rows(sheet: CalamineSheet) -> Iterator[Cells]:
    """From the first used row and column."""
    if sheet.start is None:
        return
    rows: Iterator[Sequence[object]] = sheet.iter_rows(preserve_errors=True)
    for values in islice(rows, sheet.start[0], None):
        yield [_text(value) for value in values]


def _text(value: object) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.15g}"  # the digits that Excel shows
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, date | time):
        return value.isoformat()
    return value.value if isinstance(value, CellError) else str(value)


def _table(path: Path, sheet: CalamineSheet, wanted: Wanted) -> Iterator[tuple[str, dict[str, str]]]:
    if sheet.start is None:
        return
    first_row, first_column = sheet.start
    merged = _merged_downwards(sheet, first_column)
    header_position = find_header(list(islice(_rows(sheet), HEADER_WITHIN)), wanted)
    rows = islice(enumerate(_rows(sheet), first_row), header_position, None)
    index, above = next(rows)
    try:
        names = column_names(above)
    except InputError as error:
        raise InputError(f"{path}, row {index + 1} of {sheet.name!r}: {error}") from None
    characters = 0
    for index, cells in rows:
        for column in merged.get(index, ()):
            cells[column] = above[column]
        above = cells
        characters += sum(map(len, cells))  # the archive holds a repeated text only once
        check_unpacked_size(path, characters, MAX_FILE_BYTES)
        if row := named_cells(names, cells):
            yield f"row {index + 1} of {sheet.name!r}", row


def _merged_downwards(sheet: CalamineSheet, first_column: int) -> dict[int, list[int]]:
    """For each row, the columns in which a merged cell shows the value of the row above."""
    columns: dict[int, list[int]] = {}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if 0 <= left - first_column < sheet.width:
            for row in range(top + 1, bottom + 1):
                columns.setdefault(row, []).append(left - first_column)
    return columns
