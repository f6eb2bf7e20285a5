"""When each request of a log began and how long it took, from any two of `start`, `latency` and `end`."""

import re
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from jevtime.model.errors import InputError
from jevtime.model.paths import fold, words_of
from jevtime.tables.quantities import (
    DATES_NS,
    UNITS_NS,
    read_duration_ns,
    read_moment_ns,
    refuse_serial_dates,
    unit_ns_in,
)

_SECOND_NS = 10**9
_FEWEST_TICKS = 10  # A clock must tick this often within the usual request to time it.
_DECIMAL_MARK = re.compile(r"[,.](?=\d+$)")
_STATISTICS = {"median", "mean", "average", "avg", "percentile"}
_PERCENTILE = re.compile(r"(?<![a-z])p\(?(50|75|90|95|99)|\d ?%", re.IGNORECASE)
_UNIT_CHOICES = "--unit s, ms, us or ns"


class Times(NamedTuple):
    start_ns: int | None
    latency_ns: int | None
    elapsed_ns: int | None


class TimeColumns:
    def __init__(self, mapping: dict[str, str], unit: str | None, ignored: Sequence[str]) -> None:
        if "end" in mapping and ("start" in mapping) == ("latency" in mapping):
            raise InputError("--map: end goes with one of start and latency, and gives the other")
        if "latency" in mapping and fold(mapping["latency"]) not in map(fold, ignored):
            _refuse_statistic(mapping["latency"])
        self._is_derived = "end" in mapping and "start" in mapping
        self._units_ns = _units_ns(mapping, unit)
        self._decimal_marks = set[str]()

    def read(self, values: dict[str, Any]) -> Times:
        """A row's times, from its values by field."""
        latency_ns = self._duration_ns(values, "latency")
        start_ns = self._moment_ns(values, "start")
        end_ns = self._moment_ns(values, "end")
        if end_ns is not None and latency_ns is not None:
            start_ns = end_ns - latency_ns
        elif end_ns is not None and start_ns is not None:
            if end_ns < start_ns:
                raise InputError(f"the end, {values['end']}, is before the start, {values['start']}")
            latency_ns = end_ns - start_ns
        self._decimal_marks.update(_DECIMAL_MARK.findall(str(values.get("latency")).strip().removesuffix(".0")))
        if len(self._decimal_marks) > 1:
            raise InputError("the latencies end in both decimal points and decimal commas; use one of them")
        return Times(start_ns, latency_ns, self._duration_ns(values, "elapsed"))

    def check_clock(self, starts_ns: list[int | None], latencies_ns: list[int | None]) -> None:
        """Refuses moments that cannot be what they were taken for."""
        refuse_serial_dates(starts_ns, self._units_ns.get("start", _SECOND_NS))
        known_ns = [each for each in latencies_ns if each is not None]
        if not self._is_derived or not known_ns:
            return
        if not any(each % _SECOND_NS for each in known_ns) and median(known_ns) < _FEWEST_TICKS * _SECOND_NS:
            raise InputError("start and end differ by whole seconds, which is too coarse to time these requests")

    def _duration_ns(self, values: dict[str, Any], field: str) -> int | None:
        return read_duration_ns(values[field], field, self._units_ns[field]) if field in values else None

    def _moment_ns(self, values: dict[str, Any], field: str) -> int | None:
        moment_ns = read_moment_ns(values.get(field), field, self._units_ns.get(field, _SECOND_NS))
        if self._is_derived and field not in self._units_ns and moment_ns is not None and moment_ns not in DATES_NS:
            raise InputError(f"{field} {values[field]!r} is not a date, and has no unit; add {_UNIT_CHOICES}")
        return moment_ns


def _refuse_statistic(name: str) -> None:
    if _STATISTICS.intersection(words_of(name)) or _PERCENTILE.search(name):
        raise InputError(
            f"{name!r} is named as a summary of many requests, and import needs a row for each request. "
            f"If it is the time of one, add --ignore {name!r}"
        )


def _units_ns(mapping: dict[str, str], unit: str | None) -> dict[str, float]:
    """The unit of each field that has one. A column's name may tell its own; otherwise it has the latency's."""
    if unit is not None and unit not in UNITS_NS:
        raise InputError(f"unknown unit {unit!r}; give {_UNIT_CHOICES}")
    in_latency_name = unit_ns_in(mapping.get("latency", ""))
    usual = UNITS_NS[unit] if unit else in_latency_name
    if in_latency_name not in (None, usual):
        raise InputError(f"--unit {unit} contradicts the column's name, {mapping['latency']!r}")
    units = {}
    for field in ("latency", "elapsed", "start", "end"):
        if own := unit_ns_in(mapping.get(field, "")) or usual:
            units[field] = own
        elif field in mapping and field in ("latency", "elapsed"):
            raise InputError(f"the name {mapping[field]!r} does not tell its unit; add {_UNIT_CHOICES}")
    return units
