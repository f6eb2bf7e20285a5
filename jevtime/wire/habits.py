"""What a server does with a connection after a reply.

Some close it without saying so. A request written just before that close is lost, and on the wire it looks the same as
one that was read and dropped. So the first connection to bring each status is watched before it is used again. If the
watch proves too short, the next is longer.
"""

_FIRST_WATCH_NS = 20_000_000
_SLOW_CLOSE_NS = 250_000_000  # a later close is an idle timeout, not part of the reply
UNUSED = 0  # the last status of a connection that has had no reply


class ClosingHabits:
    def __init__(self) -> None:
        self.kept_after = {UNUSED}  # the statuses after which a connection outlasted its watch
        self.answered_after = {UNUSED}  # and those after which one brought another reply
        self.watch_ns = _FIRST_WATCH_NS
        self._closes_unasked = False

    def saw_close(self, last_status: int, since_reply_ns: int, *, unasked: bool) -> None:
        """`unasked` if the server cannot have read another request first."""
        if since_reply_ns >= _SLOW_CLOSE_NS:
            return
        self._closes_unasked |= unasked
        if last_status not in self.answered_after:
            self.kept_after.discard(last_status)
            self.watch_ns = _SLOW_CLOSE_NS

    def explains_reset(self, since_reply_ns: int) -> bool:
        """Closing with a request unread gives a reset. So does an abort, so the server must be known to close."""
        return self._closes_unasked and since_reply_ns < _SLOW_CLOSE_NS
