"""What a server's error says about asking again: whether that could help, and when."""

import math
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from msgspec import Struct

# Each matches a field and its value, in JSON or in the text of an SDK's exception. So it finds them at any depth, and
# in any event of a stream.
_FIELD = rb"""["'](?:code|type|error_code)["']\s?:\s?["']?"""
_SPENT_CREDIT = re.compile(
    _FIELD + rb"(?:insufficient_quota|credit_balance_exhausted|billing_\w+|\w*(?:spend|usage)_limit_\w+|402)\b"
    rb"""|["']message["']\s?:\s?["'](?:Your credit balance is too low|You have reached your specified)"""  # Anthropic
)
_PASSING_ERROR = re.compile(_FIELD + rb"(?:(?:overloaded|api|server|rate_limit)_error|408|429|5\d\d)\b")
_SEARCHED_BYTES = 2**13  # at each end of a body, since a stream's error comes last


class Refusal(Struct, frozen=True):
    is_out_of_credit: bool = False
    should_retry: bool | None = None  # None where only the status tells
    wait_s: float | None = None


def read_refusal(status: int, headers: Mapping[str, str], body: bytes, now: datetime) -> Refusal:
    """Reads a response with an error's status, or a successful one whose body holds an error."""
    text = body[:_SEARCHED_BYTES] + body[_SEARCHED_BYTES:][-_SEARCHED_BYTES:]
    is_final = headers.get("x-should-retry") == "false"
    if status == 402 or (status == 429 and is_final) or _SPENT_CREDIT.search(text):
        return Refusal(is_out_of_credit=True)
    if is_final:
        return Refusal(should_retry=False)
    is_passing = status < 300 and _PASSING_ERROR.search(text)
    return Refusal(should_retry=True if is_passing else None, wait_s=asked_wait_s(headers, now))


def asked_wait_s(headers: Mapping[str, str], now: datetime) -> float | None:
    """What Retry-After says, in any of its forms."""
    for name, unit_s in (("retry-after-ms", 1e-3), ("retry-after", 1.0)):
        if name in headers and (wait_s := _parse_wait_s(headers[name], unit_s, now)) is not None:
            return wait_s
    return None


def _parse_wait_s(value: str, unit_s: float, now: datetime) -> float | None:
    try:
        wait_s = float(value) * unit_s
    except ValueError:
        try:
            moment = parsedate_to_datetime(value)
        except (ValueError, OverflowError):
            return None
        return max(0.0, (moment.replace(tzinfo=moment.tzinfo or UTC) - now).total_seconds())
    return wait_s if 0 <= wait_s < math.inf else None
