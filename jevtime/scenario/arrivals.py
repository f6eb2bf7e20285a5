"""The start times in a real log, as the gaps between its requests."""

from hashlib import sha256
from pathlib import Path

import numpy as np

from jevtime.model.arrivals import ArrivalLog, ArrivalSource
from jevtime.model.errors import InputError
from jevtime.model.table import Array
from jevtime.tables.header import Wanted
from jevtime.tables.quantities import DATES_NS, UNITS_NS, read_moment_ns, refuse_serial_dates, unit_ns_in
from jevtime.tables.rows import column, is_blank, read_rows

_FEWEST_REQUESTS = 10
_MINUTE_US = 60 * 10**6
_TICKS_US = (_MINUTE_US, 10**6, 10**5, 10**4, 10**3, 100, 10, 1)
_UNITLESS_TICKS_US = tuple(10**power for power in range(15, -1, -1))
_STRAY_SHARE = 0.01  # so few rows at either end
_STRAY_STRETCH = 10  # may not make the log this many times as long


def read_arrivals(path: Path, name: str) -> ArrivalLog:
    unit_ns = unit_ns_in(name) or UNITS_NS["s"]
    starts_ns = _read_starts_ns(path, name, unit_ns)
    # The gaps are scaled to a rate, so offsets need no unit. Without one, nothing is said of the clock.
    has_unit = unit_ns_in(name) is not None or starts_ns[0] in DATES_NS
    times_us = np.sort(np.array([(start + 500) // 1000 for start in starts_ns], np.int64))
    try:
        refuse_serial_dates(starts_ns, unit_ns)
        _check_times(times_us)
        tick_us = _shared_tick_us(times_us, _TICKS_US if has_unit else _UNITLESS_TICKS_US)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    times_us -= times_us[0]
    source = ArrivalSource(
        requests=len(times_us),
        sha256=sha256(times_us.astype("<i8").tobytes()).hexdigest(),
        tick_s=tick_us / 1e6 if tick_us and has_unit else None,
    )
    return ArrivalLog(source=source, gaps=_gaps(times_us, tick_us).tobytes())


def _read_starts_ns(path: Path, name: str, unit_ns: float) -> list[int]:
    starts_ns = []
    for place, row in read_rows(path, Wanted([name], is_log=True)):
        try:
            value = column(row, name)
            start_ns = None if is_blank(value) else read_moment_ns(value, "start", unit_ns)
        except InputError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        if start_ns is None:
            raise InputError(f"{path}, {place}: {name!r} holds no time; fill it in, or remove the row")
        starts_ns.append(start_ns)
    return starts_ns


def _check_times(times_us: Array) -> None:
    if len(times_us) < _FEWEST_REQUESTS:
        raise InputError(f"arrivals need at least {_FEWEST_REQUESTS} requests, and it has {len(times_us)}")
    if times_us[0] == times_us[-1]:
        raise InputError("all requests have the same time, so there are no gaps to replay")
    strays = max(1, int(len(times_us) * _STRAY_SHARE))
    if times_us[-1] - times_us[0] > _STRAY_STRETCH * (times_us[-1 - strays] - times_us[strays]):
        raise InputError(
            "the earliest or latest times lie far from all the others, which would make those one burst; "
            "sort by time, and remove the stray rows"
        )


def _shared_tick_us(times_us: Array, ticks_us: tuple[int, ...]) -> int:
    """How finely the log's clock tells the time, where that makes requests share one. Otherwise 0."""
    gaps_us = np.diff(times_us)
    if gaps_us.all():
        return 0
    step_us = int(np.gcd.reduce(gaps_us))
    tick_us = next(tick for tick in ticks_us if step_us % tick == 0)
    if tick_us == _MINUTE_US:
        raise InputError("the times are whole minutes or days, which hides the bursts; save them with their seconds")
    return tick_us


def _gaps(times_us: Array, tick_us: int) -> Array:
    """Requests of one tick did not come at once, so each gets a random place within it.

    A log may begin and end in a burst. The gap that keeps those two apart is the one that a random moment falls in.
    """
    within_tick_us = tick_us * np.random.default_rng(0).random(len(times_us))
    gaps = np.diff(np.sort(times_us + within_tick_us))
    return np.append(gaps, np.square(gaps).sum() / gaps.sum())
