"""What went wrong with an attempt, in a line."""

from contextlib import suppress
from typing import Any

import orjson

from jevtime.model.records import Attempt


def complaint(attempt: Attempt) -> str:
    """The reason, and the server's own words."""
    words = attempt.reply or ""
    with suppress(orjson.JSONDecodeError):
        message: Any = orjson.loads(words)
        while isinstance(message, dict):
            message = message.get("error") or message.get("detail") or message.get("message")
        if isinstance(message, str):
            words = message
    return ": ".join(filter(None, (attempt.reason.replace("http_", "HTTP "), " ".join(words.split())[:400])))
