"""A file of rows, in any of the formats that people bring. Case files and imported logs both come through here."""

import re
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jevtime.model.errors import InputError, hint
from jevtime.model.paths import fold, lookup
from jevtime.tables.delimited import read_delimited
from jevtime.tables.header import Wanted
from jevtime.tables.json_rows import read_json
from jevtime.tables.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_ROWS
from jevtime.tables.text import open_text

Row = dict[str, Any]

_WORKBOOK_AND_SHEET = re.compile(r"(.*?\.xls[xm])(?:#(.+))?", re.IGNORECASE)
_CONTAINERS = frozenset((dict, list))
_TOTALS = ("total", "totals", "grand_total", "sum", "average", "mean", "median")
_PLACEHOLDERS = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"))


def read_rows(path: Path, wanted: Wanted) -> Iterator[tuple[str, Row]]:
    """Each row with its place, as in `line 7`."""
    number = 0
    for number, (place, row) in enumerate(_rows(path, wanted), 1):
        if not isinstance(row, dict):
            raise InputError(f"{path}, {place}: expected an object with named fields")
        if number > MAX_ROWS:
            raise InputError(f"{path}: over the limit of {MAX_ROWS:,} rows")
        if _nested_deeper(row, MAX_NESTING):
            raise InputError(f"{path}, {place}: nested deeper than the limit of {MAX_NESTING} levels")
        yield place, row
    if not number:
        raise InputError(f"{path}: the file has no rows")
    if begins_as_total(row) and "" in row.values():
        raise InputError(f"{path}, {place}: the last row looks like a total; remove it")


def column(row: Row, name: str) -> Any:
    try:
        return lookup(row, name)
    except LookupError:
        raise InputError(f"no column {name!r}; {hint(name, row)}") from None


def optional(row: Row, name: str | None) -> Any:
    """None where the value is absent, null or blank."""
    try:
        value = lookup(row, name) if name else None
    except LookupError:
        return None
    return None if is_blank(value) else value


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and (not value or value.isspace()))


def is_placeholder(text: str) -> bool:
    """What programs and spreadsheets write for a missing value. Python's is `None`; `none` is a word like any other."""
    return text == "None" or text.casefold() in _PLACEHOLDERS


def begins_as_total(row: Row) -> bool:
    first = next((value for value in row.values() if not is_blank(value)), None)
    return isinstance(first, str) and len(first) < 20 and fold(first).rstrip(":") in _TOTALS


def _nested_deeper(container: Any, levels: int) -> bool:
    if levels == 0:
        return True
    items = container.values() if isinstance(container, dict) else container
    if _CONTAINERS.isdisjoint(map(type, items)):  # as most rows are flat, and this is far less work
        return False
    return any(_nested_deeper(item, levels - 1) for item in items if type(item) in _CONTAINERS)


def _rows(path: Path, wanted: Wanted) -> Iterator[tuple[str, Any]]:
    if workbook := _WORKBOOK_AND_SHEET.fullmatch(path.name):
        from jevtime.tables.workbook import read_workbook

        return read_workbook(path.with_name(workbook[1]), workbook[2] or "", wanted)
    if path.suffix.lower() == ".parquet":
        if find_spec("pyarrow") is None:
            raise InputError(f"{path}: Parquet needs jevtime's `parquet` extra: pip install pyarrow")
        from jevtime.tables.parquet import read_parquet

        return read_parquet(path, wanted)
    return _text_rows(path, wanted)


def _text_rows(path: Path, wanted: Wanted) -> Iterator[tuple[str, Any]]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path}: {suffix} files are not read; save it as .xlsx or CSV")
    if suffix in (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".xlsx", ".parquet"):
        raise InputError(f"{path}: unpack it first; of packed files, only gzipped text is read")
    with open_text(path, MAX_FILE_BYTES) as text:
        looks_like_json = re.match(r"\s*(\{|\[\s*\{)", text.read(4096))
        text.seek(0)
        if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
            yield from read_json(path, text, wanted)
        else:
            yield from read_delimited(path, text, wanted)
