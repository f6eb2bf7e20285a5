"""The rows of a JSON file: its lines, its array, or the table inside its one object."""

from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from jevtime.model.errors import InputError
from jevtime.model.paths import fold, has_path
from jevtime.tables.header import Wanted
from jevtime.tables.json_values import read_values

Object = dict[str, Any]


def read_json(path: Path, file: TextIO, wanted: Wanted) -> Iterator[tuple[str, Any]]:
    values = read_values(path, file)
    opening = list(islice(values, 2))
    inner_rows = _rows_inside(path, opening[0][1], wanted) if len(opening) == 1 else []
    if inner_rows:
        for number, row in enumerate(inner_rows, 1):
            yield f"row {number}", row
    else:
        for line, value in chain(opening, values):
            yield f"line {line}", value


def is_conversation(value: Any) -> bool:
    """A list of chat messages, which is one thing to judge and not a table."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, dict) and ("role" in item or item.keys() >= {"from", "value"}) for item in value)


def _rows_inside(path: Path, whole: Any, wanted: Wanted) -> list[Object]:
    """Empty where the object is itself the only row. Rows of `{"results": [...]}` inherit its plain fields."""
    if not isinstance(whole, dict):
        return []
    if rows := _rows_of_columns(whole):
        return rows
    if wanted.named and all(has_path(whole, name) for name in wanted.named):
        return []
    if rows := _rows_by_id(whole):
        return rows
    tables = {name: rows for name, value in whole.items() if (rows := _listed_rows(value) or _rows_by_id(value))}
    if len(tables) > 1:
        tables = {name: rows for name, rows in tables.items() if wanted.count_in(list(rows[0]))} or tables
    if len(tables) > 1:
        raise InputError(f"{path}: {' and '.join(map(repr, list(tables)[:5]))} each hold rows; save one of them alone")
    shared = {name: value for name, value in whole.items() if not isinstance(value, list | dict)}
    has_usual_names = any(wanted.count_in(list(rows[0])) for rows in tables.values())
    if not wanted.named and not has_usual_names and wanted.count_in(list(shared)) > 1:
        return []
    return [shared | row for rows in tables.values() for row in rows]


def _listed_rows(value: Any) -> list[Object]:
    if isinstance(value, list) and all(isinstance(row, dict) for row in value) and not is_conversation(value):
        return value
    return []


def _rows_by_id(value: Any) -> list[Object]:
    """`{"case_0": {...}, "case_1": {...}}`. The key becomes the column `id`, unless the rows have their own."""
    if not isinstance(value, dict) or len(value) < 2 or not all(isinstance(row, dict) for row in value.values()):
        return []
    first, *others = value.values()
    if not all(first.keys() & row.keys() for row in others):
        return []
    key_column = "key" if "id" in map(fold, first) else "id"
    return [{key_column: key} | row for key, row in value.items()]


def _rows_of_columns(whole: Object) -> list[Object]:
    """`{"text": [...], "label": [...]}`, or the same with each cell under its row's number, as pandas writes it."""
    columns = list(whole.values())
    if len(columns) < 2:
        return []
    first = columns[0]
    if isinstance(first, dict) and all(map(str.isdecimal, first)):
        if not all(isinstance(column, dict) and column.keys() == first.keys() for column in columns):
            return []
        return [{name: column[number] for name, column in whole.items()} for number in first]
    if not all(isinstance(column, list) and len(column) == len(first) > 1 for column in columns):
        return []
    if all(isinstance(column[0], dict) for column in columns):  # several tables, or several conversations
        return []
    return [dict(zip(whole, cells, strict=True)) for cells in zip(*columns, strict=True)]
