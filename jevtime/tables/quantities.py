"""Numbers and times as other harnesses and spreadsheets write them. One that could mean two things is refused."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from jevtime.model.errors import InputError
from jevtime.model.paths import words_of
from jevtime.tables.rows import is_placeholder

UNITS_NS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1e9),
    **dict.fromkeys(("ms", "milli", "millis", "milliseconds"), 1e6),
    **dict.fromkeys(("us", "µs", "micro", "micros", "microseconds"), 1e3),
    **dict.fromkeys(("ns", "nano", "nanos", "nanoseconds"), 1.0),
}
DATES_NS = range(10**18, 25 * 10**17)  # These run from 2001 to 2049. Any other moment is an offset on some clock.
_LONGEST_NS = 9e18  # A 64-bit integer holds no more.
_GROUPED = re.compile(r"\d{1,3}(?P<mark>[,.' \xa0\u202f])\d{3}(?:(?P=mark)\d{3})*(?P<rest>(?!(?P=mark))[,.]\d+)?")
_SPREADSHEET_DAYS = (30_000, 60_000)
_ISO_DATE = re.compile(r"\s*\d{4}-\d\d-")


def unit_ns_in(name: str) -> float | None:
    """The unit in which a column's name ends, as `time_ms` and `startTimeUnixNano` do."""
    words = words_of(name)
    return UNITS_NS.get(words[-1]) if words else None


def read_number(value: Any, field: str, most: float = 1e9) -> float | None:
    if value is None:
        return None
    text = str(value).strip()
    if field == "cost":
        text = text.removeprefix("$")
    if is_placeholder(text):
        return None
    try:
        number = float(_ungrouped(text, field).removesuffix("%").replace(",", "."))
    except ValueError:
        wanted = "an ISO 8601 time or a number" if field in ("start", "end") else "a plain number such as 1234.5"
        raise InputError(f"{field} {text[:40]!r} is not {wanted}") from None
    if text.endswith("%"):
        number /= 100
    if not 0 <= number <= most:
        raise InputError(f"{field} {text!r} is not between 0 and {most:g}")
    return number


def _ungrouped(text: str, field: str) -> str:
    grouped = _GROUPED.fullmatch(text)
    if not grouped or text.startswith("0"):
        return text
    mark = grouped["mark"]
    if grouped["rest"] or mark not in ",." or text.count(mark) > 1:
        return text.replace(mark, "")
    if mark == ",":
        raise InputError(f"{field} {text!r} is ambiguous: write it with a decimal point and no thousands separator")
    return text


def read_duration_ns(value: Any, field: str, unit_ns: float) -> int | None:
    number = read_number(value, field, most=_LONGEST_NS / unit_ns)
    return None if number is None else round(number * unit_ns)


def read_moment_ns(value: Any, field: str, unit_ns: float) -> int | None:
    """A date and time; or a number, which is Unix time if it is as large as that, else an offset in the unit."""
    if value is None:
        return None
    text = str(value).strip()
    if _ISO_DATE.match(text):
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            raise InputError(f"{field} {value!r} is not an ISO 8601 time") from None
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1e6) * 1000
    number = read_number(value, field, most=_LONGEST_NS)
    if number is None:
        return None
    digits = int(math.log10(number or 1))
    if digits in (9, 12, 15, 18) and number < 2.5 * 10**digits:
        unit_ns = 10 ** (18 - digits)
    if number * unit_ns > _LONGEST_NS:
        raise InputError(f"{field} {text!r} is too large for its unit; end the column's name in one, as in time_ns")
    return int(text) * int(unit_ns) if text.isdecimal() else round(number * unit_ns)


def refuse_serial_dates(starts_ns: Iterable[int | None], unit_ns: float) -> None:
    starts = [start_ns / unit_ns for start_ns in starts_ns if start_ns]
    low, high = _SPREADSHEET_DAYS
    if len(starts) > 1 and low < min(starts) < high and max(starts) - min(starts) < 1:
        raise InputError("start looks like a spreadsheet's count of days; save it as ISO 8601 or Unix time")
