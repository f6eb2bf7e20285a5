"""A file of rows, in any of the formats that people bring. Case files and imported logs both come through here."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from jevtime.model.errors import InputError, hint
from jevtime.model.paths import lookup
from jevtime.scenario.delimited import read_delimited
from jevtime.scenario.json_values import MAX_NESTING, read_values
from jevtime.scenario.text import check_size, open_text

MAX_FILE_BYTES = 2**30
MAX_ROWS = 2_000_000

Row = dict[str, Any]


def read_rows(path: Path, named: Sequence[str] = ()) -> Iterator[tuple[str, Row]]:
    """Each row with its place, as in `line 7`. The `named` columns help to find a table's header."""
    number = 0
    for number, (place, row) in enumerate(_rows(path, named), 1):
        if not isinstance(row, dict):
            raise InputError(f"{path}, {place}: expected an object with named fields")
        if number > MAX_ROWS:
            raise InputError(f"{path}: over the limit of {MAX_ROWS:,} rows")
        if _nested_deeper(row, MAX_NESTING):
            raise InputError(f"{path}, {place}: nested deeper than the limit of {MAX_NESTING} levels")
        yield place, row
    if not number:
        raise InputError(f"{path}: the file has no rows")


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
    return None if isinstance(value, str) and not value.strip() else value


def _nested_deeper(value: Any, levels: int) -> bool:
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_nested_deeper(item, levels - 1) for item in items if type(item) in (dict, list))


def _rows(path: Path, named: Sequence[str]) -> Iterator[tuple[str, Any]]:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
        raise InputError(f"{path}: {suffix} files are not read; save or unpack it as CSV, JSON Lines or Parquet")
    if suffix == ".parquet":
        yield from _parquet(path)
        return
    with open_text(path, MAX_FILE_BYTES) as text:
        looks_like_json = re.match(r"\s*(\{|\[\s*\{)", text.read(4096))
        text.seek(0)
        if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
            yield from _json(path, text, named)
        else:
            yield from read_delimited(path, text, named)


def _json(path: Path, file: TextIO, named: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """JSON Lines, an array, or one object that holds the array."""
    values = read_values(path, file)
    opening = list(islice(values, 2))
    if len(opening) == 1 and (inner := _inner_rows(opening[0][1], named)):
        yield from ((f"row {number}", row) for number, row in enumerate(inner, 1))
    else:
        yield from ((f"line {line}", value) for line, value in chain(opening, values))


def _inner_rows(value: Any, named: Sequence[str]) -> list[Row]:
    """The rows of `{"results": [...]}`. They inherit its plain fields."""
    if not isinstance(value, dict) or (named and all(optional(value, name) is not None for name in named)):
        return []
    lists = [item for item in value.values() if isinstance(item, list) and all(type(row) is dict for row in item)]
    shared = {name: item for name, item in value.items() if not isinstance(item, list | dict)}
    return [shared | row for row in lists[0]] if len(lists) == 1 else []


def _parquet(path: Path) -> Iterator[tuple[str, Any]]:
    check_size(path, MAX_FILE_BYTES)
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError(f"{path}: Parquet needs jevtime's `parquet` extra: pip install pyarrow") from None
    try:
        file = ParquetFile(path)
        unpacked = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        if unpacked > MAX_FILE_BYTES or file.metadata.num_rows > MAX_ROWS:
            raise InputError(f"{path}: over the limit of {MAX_ROWS:,} rows or {MAX_FILE_BYTES // 2**20} MiB unpacked")
        rows = (row for batch in file.iter_batches(4096) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"row {number}", {name: None if value != value else value for name, value in row.items()}
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path}: not a Parquet file: {error}") from None
