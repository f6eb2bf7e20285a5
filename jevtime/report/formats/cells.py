"""CSV, a column at a time. A column that holds one value, as most do, is formatted once."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, wraps
from itertools import groupby, repeat
from typing import Any

import msgspec
import numpy as np

from jevtime.model.table import Array
from jevtime.report.words import printable

Cells = list[str] | str  # one for each row, or the one that all rows have
_PLAIN_LINES = re.compile(r"(?:\w[\w.:/-]*+|\n)*+", re.ASCII)
_NEEDS_QUOTES = re.compile(r'[",\n]')


def _once_if_constant(cells_of: Callable[[Sequence[Any]], list[str]]) -> Callable[[Sequence[Any]], Cells]:
    @wraps(cells_of)
    def cells(values: Sequence[Any]) -> Cells:
        if values[0] == values[-1] and values.count(values[0]) == len(values):
            return cells_of(values[:1])[0]
        return cells_of(values)

    return cells


@lru_cache(maxsize=4096)
def text(value: str | None) -> str:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    cell = printable(value or "")
    if cell.lstrip().startswith(("=", "+", "-", "@")):
        cell = f"'{cell}"
    if _NEEDS_QUOTES.search(cell):
        cell = '"' + cell.replace('"', '""') + '"'
    return cell


@_once_if_constant
def texts(values: Sequence[str | None]) -> list[str]:
    """Request ids all differ and seldom need care, so one look at the whole column comes first."""
    given = [value or "" for value in values]
    lines = "\n".join(given)
    if lines.count("\n") < len(values) and _PLAIN_LINES.fullmatch(lines):
        return given
    return list(map(text, values))


def _numbers(values: Sequence[float | None]) -> list[str]:
    """A missing one is empty. JSON's encoder writes a whole column many times faster than `str` would."""
    listed = msgspec.json.encode(values).decode()
    return listed.strip("[]").replace("null", "").split(",")


numbers = _once_if_constant(_numbers)


@_once_if_constant
def milliseconds(values_ns: Sequence[int | None]) -> list[str]:
    return _numbers([None if value is None else value / 1e6 for value in values_ns])


@_once_if_constant
def flags(values: Sequence[object]) -> list[str]:
    return ["1" if value else "0" for value in values]


def times(unix_s: Array) -> Cells:
    """ISO 8601 in UTC, to the millisecond. Many rows share a second, so each second is formatted once."""
    is_known = ~np.isnan(unix_s)
    unix_us = np.rint(unix_s[is_known] * 1e6).astype(np.int64)
    seconds, thousandths = np.divmod(unix_us // 1000, 1000)
    distinct, places = np.unique(seconds, return_inverse=True)
    dates = np.datetime_as_string(distinct.astype("datetime64[s]")).astype(object)
    cells = np.full(len(unix_s), "", object)
    cells[is_known] = dates[places] + _fractions()[thousandths]
    return list(cells.tolist())


@lru_cache
def _fractions() -> Array:
    return np.array([f".{thousandths:03}Z" for thousandths in range(1000)], object)


def lines(columns: Iterable[Cells], count: int) -> str:
    parts: list[Iterable[str]] = []
    for are_constant, neighbours in groupby(columns, key=lambda column: isinstance(column, str)):
        if are_constant:
            parts.append(repeat(",".join(map(str, neighbours)), count))
        else:
            parts += neighbours
    return "\n".join(map(",".join, zip(*parts, strict=True))) + "\n"


def header(names: Iterable[str]) -> str:
    return ",".join(map(text, names)) + "\n"
