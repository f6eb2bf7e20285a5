"""A log may mix its requests with other rows: a load tester's other metrics, health checks, answers from a cache.

Pooled, they give a latency that is true of nothing. `Where` keeps the rows that the user names, and `Groups` stops an
import whose rows a column still splits into groups with times that differ tenfold.
"""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jevtime.model.errors import InputError
from jevtime.model.paths import fold
from jevtime.model.question import label_text
from jevtime.model.records import Attempt
from jevtime.model.table import Array
from jevtime.tables.rows import Row, optional

_TENFOLD = 10
_BEYOND_CHANCE = 5  # These are standard errors, and so many since the extremes of many groups and columns are compared.
_LEAST_SHARE = 0.01  # A smaller group is a part of the tail, as a few retries are.
_MOST_GROUPS = 200  # A column with more values holds ids or measurements.
_LONGEST_VALUE = 200
_MOST_LISTED = 12


def _text(value: Any) -> str:
    return "" if value is None else label_text(value)


class Where:
    """The conditions of `--where`. A row must meet one for each column that they name."""

    def __init__(self, conditions: Sequence[str]) -> None:
        self._values: defaultdict[str, set[str]] = defaultdict(set)
        for condition in conditions:
            name, equals, value = condition.partition("=")
            if not (name.strip() and equals):
                raise InputError(f"--where {condition!r}: write COLUMN=VALUE")
            self._values[name.strip()].add(_text(value).casefold())
        self.columns = list(self._values)
        self._kept = 0
        self._passed_over: dict[str, None] = {}

    def keeps(self, row: Row) -> bool:
        for name, values in self._values.items():
            text = _text(optional(row, name))
            if text.casefold() not in values:
                if len(self._passed_over) < _MOST_LISTED:
                    self._passed_over[f"{name}={text[:_LONGEST_VALUE]}"] = None
                return False
        self._kept += 1
        return True

    def check_some_kept(self) -> None:
        if not self._kept:
            raise InputError(f"no row meets --where; the log has {', '.join(map(repr, self._passed_over))}")


class _Group(NamedTuple):
    median_ms: float
    mean_log: float
    variance_of_log: float
    rows: int
    value: str


class Groups:
    """The rows that hold each value, for each column that has few values."""

    def __init__(self, settled: Sequence[str]) -> None:
        """The settled columns are those that the user has named, and so knows about."""
        self._settled = set(map(fold, settled))
        self._rows: dict[str, defaultdict[str, list[int]]] = {}
        self._passed_over: set[str] = set()

    def read(self, number: int, row: Row, prefix: str = "") -> None:
        for name, value in row.items():
            path = prefix + name
            if path in self._passed_over or isinstance(value, list):
                continue
            if isinstance(value, dict):
                self.read(number, value, f"{path}.")
                continue
            if path not in self._rows:
                self._rows[path] = defaultdict(list)
            by_value = self._rows[path]
            by_value[_text(value)[:_LONGEST_VALUE]].append(number)
            if len(by_value) > _MOST_GROUPS or fold(path) in self._settled:
                self._passed_over.add(path)
                del self._rows[path]

    def refuse_mixture(self, attempts: list[Attempt]) -> None:
        """Arms are judged apart. Failed requests are left out, since they are often far quicker or slower."""
        times_ms = np.full(len(attempts), np.nan)
        rows_of_arm: defaultdict[str, list[int]] = defaultdict(list)
        for number, attempt in enumerate(attempts):
            if attempt.outcome == "compliant" and attempt.interval_ns is not None:
                times_ms[number] = attempt.interval_ns / 1e6
                rows_of_arm[attempt.arm].append(number)
        splits = dict(self._splits(times_ms, [np.array(rows) for rows in rows_of_arm.values()]))
        if splits:
            raise InputError(_describe(splits))

    def _splits(self, times_ms: Array, arms: list[Array]) -> Iterator[tuple[str, list[_Group]]]:
        for path, by_value in self._rows.items():
            if all(len(rows) < 2 for rows in by_value.values()):
                continue
            values = list(dict.fromkeys(["", *by_value]))  # A row that lacks the column counts as blank.
            codes = np.zeros(len(times_ms), np.int32)
            for code, value in enumerate(values):
                codes[by_value.get(value, [])] = code
            for rows in arms:
                groups = _groups(times_ms[rows], codes[rows], values)
                if len(groups) > 1 and _differ_tenfold(groups):
                    yield path, groups


def _groups(times_ms: Array, codes: Array, values: list[str]) -> list[_Group]:
    """The groups that are large enough to count, the slowest first."""
    groups = []
    for code in np.flatnonzero(np.bincount(codes) >= max(2, _LEAST_SHARE * len(codes))):
        own_ms = times_ms[codes == code]
        logs = np.log(own_ms + 0.001)  # The microsecond gives a time of 0 a logarithm.
        groups.append(_Group(float(np.median(own_ms)), logs.mean(), logs.var(ddof=1), len(own_ms), values[code]))
    return sorted(groups, reverse=True)


def _differ_tenfold(groups: list[_Group]) -> bool:
    """Whether the slowest and the fastest do, by more than the spread within the groups explains (a t statistic)."""
    slow, fast = groups[0], groups[-1]
    variance = np.average([each.variance_of_log for each in groups], weights=[each.rows - 1 for each in groups])
    standard_error = math.sqrt(variance * (1 / slow.rows + 1 / fast.rows))
    is_tenfold = slow.median_ms > 0 and slow.median_ms >= _TENFOLD * fast.median_ms
    return is_tenfold and slow.mean_log - fast.mean_log > _BEYOND_CHANCE * standard_error


def _describe(splits: dict[str, list[_Group]]) -> str:
    """The message shows the column with the most groups, which is the likeliest to say what a row is."""
    path = max(splits, key=lambda each: len(splits[each]))
    lines = [f"the column {path!r} splits the rows into kinds whose times differ tenfold. Keep one kind:"]
    for group in splits[path][:_MOST_LISTED]:
        condition = shlex.quote(f"{path}={group.value}") if group.value.isprintable() else repr(f"{path}={group.value}")
        lines.append(f"  --where {condition}   ({group.rows:,} rows, median {group.median_ms:,.6g} ms)")
    lines.append(f"To make an arm of each kind, add --map {shlex.quote(f'arm={path}')}")
    lines.append(f"If they are all requests to one judge, add {shlex.join(f'--ignore={each}' for each in splits)}")
    return "\n".join(lines)
