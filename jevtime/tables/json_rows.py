"""The rows of a JSON file: its lines, its array, the table inside its one object, or what a JSONPath selects."""

import shlex
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from jevtime.model.errors import InputError
from jevtime.model.paths import Keys, fold, has_path, lookup, select, wildcard_path
from jevtime.tables.header import HEADER_WITHIN, Wanted
from jevtime.tables.json_values import read_values
from jevtime.tables.limits import MAX_NESTING

Object = dict[str, Any]
Table = list[tuple[Keys, Object]]  # each row with the keys that lead to it

# Some logs keep their failed requests in a list of their own. Its rows get this column, which holds the list's name.
FAILED_LIST = "(listed as)"
_FAILED_LISTS = ("errored", "errors", "failed", "failures", "incomplete", "cancelled", "timeouts", "timed_out")


def read_json(path: Path, file: TextIO, json_path: str, wanted: Wanted) -> Iterator[tuple[str, Any]]:
    """The JSONPath may be empty. In JSON Lines, it is applied to each line."""
    values = read_values(path, file, opens_array=not json_path)
    if json_path:
        rows = (row for _, document in values for row in _finished(_selected(document, json_path), document, wanted))
        return _numbered(rows)
    opening = list(islice(values, 2))
    if len(opening) == 1 and (inner_rows := _rows_inside(path, opening[0][1], wanted)):
        return _numbered(iter(inner_rows))
    return ((f"line {line}", value) for line, value in chain(opening, values))


def is_conversation(value: Any) -> bool:
    """Whether this is a list of chat messages, which is one thing to judge and not a table."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, dict) and ("role" in item or item.keys() >= {"from", "value"}) for item in value)


def _numbered(rows: Iterator[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"row {number}", row) for number, row in enumerate(rows, 1))


def _selected(document: Any, json_path: str) -> Table:
    """What the path selects. A list stands for its items, so `$.results` is as good as `$.results[*]`."""
    table: Table = []
    for keys, value in select(document, json_path):
        if isinstance(value, list):
            table += [((*keys, position), item) for position, item in enumerate(value)]
        else:
            table.append((keys, value))
    return table


def _rows_inside(path: Path, document: Any, wanted: Wanted) -> list[Object]:
    """The rows within a file's one object. Empty where the object is itself the only row."""
    if not isinstance(document, dict):
        return []
    if rows := _rows_of_columns(document, wanted):
        return rows
    if wanted.named and all(has_path(document, name) for name in wanted.named):
        return []
    tables: dict[str, Table] = {}
    _collect_tables(document, (), wanted, tables)
    if not tables:
        return []
    counts = {name: _count_wanted(table, wanted) for name, table in tables.items()}
    if not wanted.named and not any(counts.values()) and wanted.count_in(list(_plain_fields(document))) > 1:
        return []
    chosen = _choose_tables(path, tables, counts, wanted.is_log)
    return list(_finished([row for name in chosen for row in tables[name]], document, wanted))


def _choose_tables(path: Path, tables: dict[str, Table], counts: dict[str, int], is_log: bool) -> list[str]:
    """The outermost table with the most wanted columns and, in a log, the lists of failures beside it."""
    ranks = {}
    for name, ((keys, _), *_) in tables.items():
        ranks[name] = (counts[name] > 0, not (is_log and _is_failed(keys)), counts[name], -len(keys))
    top_rank = max(ranks.values())
    best = [name for name, rank in ranks.items() if rank == top_rank]
    failed = [
        name for name in tables if is_log and name not in best and _is_failed_beside(tables[name], tables[best[0]])
    ]
    # Failures with fewer of the columns may be more requests, or may only tell more of the same ones.
    if len(best) > 1 or any(counts[name] < counts[best[0]] for name in failed):
        choices = "".join(f"\n  {shlex.quote(f'{path}#{name}')}" for name in [*best, *failed][:10])
        raise InputError(
            f"{path}: several parts of the file hold rows. Name one, or join them as in $['a','b'][*]:{choices}"
        )
    return [*best, *failed]


def _is_failed_beside(table: Table, other: Table) -> bool:
    keys, other_keys = table[0][0], other[0][0]
    return _is_failed(keys) and wildcard_path(keys[:-2]) == wildcard_path(other_keys[:-2])


def _collect_tables(value: Any, keys: Keys, wanted: Wanted, tables: dict[str, Table]) -> None:
    """Adds the tables within a value, by their JSONPath. The rows of one with the wanted columns are not searched."""
    if not isinstance(value, dict | list) or is_conversation(value) or len(keys) > MAX_NESTING:
        return
    if table := _as_table(value, keys):
        tables.setdefault(wildcard_path(keys) + "[*]", []).extend(table)
        if _count_wanted(table, wanted) >= max(1, len(wanted.named)) or not wanted.named:
            return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        _collect_tables(inner, (*keys, key), wanted, tables)


def _as_table(value: Object | list[Any], keys: Keys) -> Table:
    """The rows of a list of objects, or of `{"case_0": {...}, "case_1": {...}}`, whose keys become the column `id`."""
    rows = list(value.values()) if isinstance(value, dict) else value
    if not all(isinstance(row, dict) for row in rows):
        return []
    if isinstance(value, list):
        return [((*keys, position), row) for position, row in enumerate(rows)]
    if len(rows) < 2 or not all(rows[0].keys() & row.keys() for row in rows):
        return []
    key_column = "key" if "id" in map(fold, rows[0]) else "id"
    return [((*keys, key), {key_column: key} | row) for key, row in value.items()]


def _count_wanted(table: Table, wanted: Wanted) -> int:
    """How many of the named columns the table has. Where none is named, 1 if it has any of the usual ones."""
    keys, first = table[0]
    if not wanted.named:
        return min(1, wanted.count_in(list(first)))
    names = [_within_row(name, keys) for name in wanted.named]
    return sum(any(has_path(row, name) for _, row in table[:HEADER_WITHIN]) for name in names)


def _within_row(name: str, row_keys: Keys) -> str:
    """A column's name without the path to its table: `results.latency` is the `latency` of each row of `results`."""
    table_keys = [key for key in row_keys if isinstance(key, str)]
    steps = name.split(".")
    for length in range(min(len(steps) - 1, len(table_keys)), 0, -1):
        is_beside = _is_failed(row_keys) and length > 1 and steps[: length - 1] == table_keys[-length:-1]
        if is_beside or steps[:length] == table_keys[-length:]:
            return ".".join(steps[length:])
    return name


def _is_failed(row_keys: Keys) -> bool:
    return len(row_keys) > 1 and fold(str(row_keys[-2])) in _FAILED_LISTS


def _finished(table: Table, document: Any, wanted: Wanted) -> Iterator[Any]:
    """Each row, with the plain fields of the file's object and under the names by which the user called its columns."""
    shared = _plain_fields(document) if isinstance(document, dict) else {}
    dotted_names = [name for name in wanted.named if "." in name and not name.startswith("$")]
    for keys, own in table:
        if not isinstance(own, dict):
            yield own
            continue
        row = shared | own
        for name in dotted_names:
            if not has_path(row, name) and has_path(own, inner_name := _within_row(name, keys)):
                row[name] = lookup(own, inner_name)
        if wanted.is_log and _is_failed(keys):
            row[FAILED_LIST] = keys[-2]
        yield row


def _plain_fields(document: Object) -> Object:
    return {name: value for name, value in document.items() if not isinstance(value, list | dict)}


def _rows_of_columns(document: Object, wanted: Wanted) -> list[Object]:
    """The rows of `{"text": [...], "label": [...]}`. A log may have totals beside its columns, and a case may not."""
    columns = {name: cells for name, value in document.items() if (cells := _cells(value))}
    if wanted.is_log and (named := [name for name in columns if Wanted(wanted.named).count_in([name])]):
        columns = {name: cells for name, cells in columns.items() if cells.keys() == columns[named[0]].keys()}
    elif not len(columns) == len(document) > 1:
        return []
    first, *others = columns.values()
    if any(cells.keys() != first.keys() for cells in others):
        return []
    if all(isinstance(next(iter(cells.values())), dict) for cells in columns.values()):
        return []  # These are several tables, or several conversations.
    shared = _plain_fields(document)
    return [shared | {name: cells[number] for name, cells in columns.items()} for number in first]


def _cells(column: Any) -> dict[Any, Any]:
    """A column's cells by the number of their row, which is how pandas writes them. Empty for any other value."""
    if isinstance(column, list) and len(column) > 1:
        return dict(enumerate(column))
    return column if isinstance(column, dict) and all(map(str.isdecimal, column)) else {}
