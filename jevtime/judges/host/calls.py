"""One call of the user's code, and its reply."""

from __future__ import annotations

import json
import socket
import sys
import time
from contextlib import suppress
from typing import Callable, NamedTuple


class Reply(NamedTuple):
    status: int
    body: bytes


def failure(message: str) -> Reply:
    return Reply(500, message.encode(errors="replace"))


def flush_output() -> None:
    """Standard output is buffered during a call, since writing each line by itself would be timed as the code's."""
    with suppress(OSError, ValueError):  # The code may have closed it.
        if sys.__stdout__:
            sys.__stdout__.flush()


class Call:
    def __init__(self, connection: socket.socket, request: bytes) -> None:
        self.state = json.loads(request)["state"]
        self.cancel: Callable[[], object] | None = None  # set by code that can be ended early
        self._connection = connection
        self._abandoned_at: float | None = None

    def end_if_abandoned(self) -> float | None:
        """For how many seconds it has been known that the caller has gone. None while the caller waits."""
        if self._abandoned_at is None:
            if self._is_awaited():
                return None
            self._abandoned_at = time.monotonic()
        if self.cancel is not None:
            cancel, self.cancel = self.cancel, None
            cancel()
        return time.monotonic() - self._abandoned_at

    def _is_awaited(self) -> bool:
        try:
            return bool(self._connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except BlockingIOError:
            return True
        except OSError:
            return False
