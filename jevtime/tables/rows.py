"""A file of rows, in any of the formats that people bring. Case files and imported logs both come through here."""

import re
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jevtime.model.errors import InputError, hint
from jevtime.model.paths import BadPath, lookup
from jevtime.tables.delimited import read_delimited
from jevtime.tables.header import Wanted
from jevtime.tables.json_rows import read_json
from jevtime.tables.limits import MAX_FILE_BYTES, MAX_NESTING, MAX_ROWS
from jevtime.tables.text import open_text

Row = dict[str, Any]

_FILE_AND_PART = re.compile(r"(.*?\.xls[xm](?=#)|.*?(?=#\$))#(.+)", re.IGNORECASE)
_CONTAINERS = frozenset((dict, list))
_TOTALS = frozenset(("total", "totals", "grand total", "sum", "average", "mean", "median", "aggregated"))
_PLACEHOLDERS = frozenset(("na", "n/a", "#n/a", "<na>", "nan", "null", "\\n"))


def read_rows(path: Path, wanted: Wanted) -> Iterator[tuple[str, Row]]:
    """Each row with its place, as in `line 7`."""
    number = 0
    total_words = Counter[str]()
    for number, (place, row) in enumerate(_rows(path, wanted), 1):
        if not isinstance(row, dict):
            raise InputError(f"{path}, {place}: expected an object with named fields")
        if number > MAX_ROWS:
            raise InputError(f"{path}: over the limit of {MAX_ROWS:,} rows")
        if _nested_deeper(row, MAX_NESTING):
            raise InputError(f"{path}, {place}: nested deeper than the limit of {MAX_NESTING} levels")
        total_words[_total_word(row)] += 1
        yield place, row
    if not number:
        raise InputError(f"{path}: the file has no rows")
    if is_total(row) and "" in row.values() and total_words[_total_word(row)] == 1:
        raise InputError(f"{path}, {place}: the last row looks like a total; remove it")


def file_and_part(path: Path) -> tuple[Path, str]:
    """The file, and the sheet or JSONPath that follows it, as in `book.xlsx#Test` or `log.json#$.results[*]`."""
    match = _FILE_AND_PART.fullmatch(str(path))
    return (Path(match[1]), match[2]) if match else (path, "")


def column(row: Row, name: str) -> Any:
    try:
        return lookup(row, name)
    except BadPath:
        raise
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


def is_total(row: Row) -> bool:
    """Whether the row is a word such as `Total`, and then only figures. A case with the label `mean` has text too."""
    if not _total_word(row):
        return False
    _, *others = (str(value) for value in row.values() if not is_blank(value))
    return not any(re.search(r"[^\W\d_]{3}", text) and not is_placeholder(text) for text in others)


def _total_word(row: Row) -> str:
    for value in row.values():
        if not is_blank(value):
            word = value[:20].strip().rstrip(":").lower() if isinstance(value, str) else ""
            return word if word in _TOTALS else ""
    return ""


def _nested_deeper(container: Any, levels: int) -> bool:
    if levels == 0:
        return True
    items = container.values() if isinstance(container, dict) else container
    if _CONTAINERS.isdisjoint(map(type, items)):  # as most rows are flat, and this is far less work
        return False
    return any(_nested_deeper(item, levels - 1) for item in items if type(item) in _CONTAINERS)


def _rows(path: Path, wanted: Wanted) -> Iterator[tuple[str, Any]]:
    path, part = file_and_part(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        from jevtime.tables.workbook import read_workbook

        return read_workbook(path, part, wanted)
    if path.suffix.lower() == ".parquet":
        _refuse_json_path(path, part)
        if find_spec("pyarrow") is None:
            raise InputError(f"{path}: Parquet needs jevtime's `parquet` extra: pip install pyarrow")
        from jevtime.tables.parquet import read_parquet

        return read_parquet(path, wanted)
    return _text_rows(path, part, wanted)


def _refuse_json_path(path: Path, json_path: str) -> None:
    if json_path:
        raise InputError(f"{path}: a JSONPath selects rows of JSON only; leave out #{json_path}")


def _text_rows(path: Path, json_path: str, wanted: Wanted) -> Iterator[tuple[str, Any]]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(f"{path}: {suffix} files are not read; save it as .xlsx or CSV")
    if suffix in (".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst", ".xlsx", ".parquet"):
        raise InputError(f"{path}: unpack it first; of packed files, only gzipped text is read")
    with open_text(path, MAX_FILE_BYTES) as text:
        looks_like_json = re.match(r"\s*(\{|\[\s*\{)", text.read(4096))
        text.seek(0)
        if looks_like_json or suffix in (".json", ".jsonl", ".ndjson"):
            yield from read_json(path, text, json_path, wanted)
        else:
            _refuse_json_path(path, json_path)
            yield from read_delimited(path, text, wanted)
