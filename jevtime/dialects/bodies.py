"""A response's body as stamped chunks, and as JSON."""

from collections.abc import Sequence
from typing import Any

import orjson

from jevtime.dialects.answers import Invalid

Chunks = Sequence[tuple[int, int | None, bytes]]  # nanoseconds since the start, slack, bytes
WRONG_SHAPE = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)  # of valid JSON


def download_ns(chunks: Chunks, interval_ns: int) -> int:
    """From the body's first real byte. Some gateways send headers and white space while the judge still works."""
    for stamp_ns, _, data in chunks:
        if data and not data.isspace():
            return max(0, interval_ns - stamp_ns)
    return 0


def parse_json(body: bytes) -> Any:
    try:
        return orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError:
        raise Invalid("malformed" if body.strip() else "empty") from None


def refuse_error(document: dict[str, Any]) -> None:
    if document.get("error") or document.get("errors"):
        raise Invalid("error_body")
