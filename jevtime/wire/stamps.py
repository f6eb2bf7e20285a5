"""Sockets that stamp their own writes and reads.

- The start is read just before a request's first `send`.
- A read's bytes and their receive time come from one `recvmsg`. Peeking for the time can be early.
- The stamp is exact if the connection is still established and one data segment came since the last read.
  Otherwise something later (a FIN, a TLS ticket, another event) may have moved it: it is an upper bound,
  and its slack is how long the loop may have left the bytes waiting.
- With no stamp, or after a step of the wall clock, the time of the read stands in, as an upper bound.
"""

import os
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from time import time_ns
from typing import Any

from jevtime.wire.clock import STEP_NS, WallOffset, now_ns
from jevtime.wire.loop import WatchedSelector

_SO_TIMESTAMPNS = 35  # Python's socket module does not name it
_CONTROL_BYTES = 32
_READ_BYTES = 65536
_ESTABLISHED = 1
_TIMESPEC = struct.Struct("@ll")
_TCP_INFO = struct.Struct("@B147xII")  # tcpi_state, tcpi_min_rtt, tcpi_data_segs_in
_send = socket.socket.send


class TimedSocket(socket.socket):
    """Stamps with the time of the read. This much works on every platform."""

    __slots__ = (
        *("armed", "busy_at_short_write_ns", "first_write_ns", "from_kernel", "made_ns", "read_ns"),
        *("rtt_ns", "sent_ns", "slack_ns", "watch", "write_slack_ns"),
    )

    def __init__(self, family: int, kind: int, protocol: int, watch: WatchedSelector) -> None:
        super().__init__(family, kind, protocol)
        self.watch = watch
        self.made_ns = now_ns()
        self.armed = True  # the next write is the start of something
        self.from_kernel = False
        self.first_write_ns = self.sent_ns = self.read_ns = self.busy_at_short_write_ns = 0
        self.rtt_ns: int | None = None
        self.slack_ns: int | None = None
        self.write_slack_ns: int | None = None  # set when the request did not fit in one write

    def send(self, data: Any, flags: int = 0, /) -> int:
        if not self.armed:
            self._continued()
            return _send(self, data)
        self.armed = False
        self.write_slack_ns = None
        self.sent_ns = now_ns()
        written = _send(self, data)
        if written < len(data):
            self.write_slack_ns, self.busy_at_short_write_ns = 0, self.watch.busy_until(now_ns())
        return written

    def _continued(self) -> None:
        if self.write_slack_ns is not None:
            self.write_slack_ns = self.watch.busy_until(now_ns()) - self.busy_at_short_write_ns

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data = super().recv(_READ_BYTES)
        self._stamp_read(now_ns())
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        size = super().recv_into(buffer)
        self._stamp_read(now_ns())
        return size

    def _stamp_read(self, moment_ns: int) -> None:
        self.read_ns, self.from_kernel = moment_ns, False
        self.slack_ns = self.watch.last_busy_ns + moment_ns - self.watch.woke_ns


class KernelSocket(TimedSocket):
    __slots__ = ("segments", "wall")

    def __init__(self, family: int, kind: int, protocol: int, watch: WatchedSelector, wall: WallOffset) -> None:
        super().__init__(family, kind, protocol, watch)
        self.wall = wall
        self.segments = 0
        self.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)

    def sendmsg(self, buffers: Any, *rest: Any) -> int:
        self._continued()  # from Python 3.12, asyncio writes the rest of a short write this way
        return super().sendmsg(buffers, *rest)

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data, control, _, _ = self.recvmsg(_READ_BYTES, _CONTROL_BYTES)
        self._stamp(control)
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        size, control, _, _ = self.recvmsg_into([buffer], _CONTROL_BYTES)
        self._stamp(control)
        return size

    def _stamp(self, control: list[tuple[int, int, bytes]]) -> None:
        moment, wall = now_ns(), self.wall
        if not -STEP_NS < time_ns() - moment - wall.offset_ns < STEP_NS:
            wall.recheck()
        state, rtt_us, segments = _TCP_INFO.unpack(self.getsockopt(6, 11, 156))  # IPPROTO_TCP, TCP_INFO
        exact = state == _ESTABLISHED and segments == self.segments + 1
        self.segments, self.rtt_ns = segments, rtt_us * 1000
        if not control or wall.stepped_ns > self.sent_ns:
            self._stamp_read(moment)
            return
        seconds, nanoseconds = _TIMESPEC.unpack(control[0][2])
        self.read_ns, self.from_kernel = seconds * 1_000_000_000 + nanoseconds - wall.offset_ns, True
        self.slack_ns = None if exact else self.watch.last_busy_ns + moment - self.watch.woke_ns


@contextmanager
def kernel_stamps() -> Iterator[WallOffset | None]:
    """Switches stamping on and proves that it works, or yields None.

    The kernel starts stamping some milliseconds after the first socket asks, and stops with the last one,
    so one loopback socket stays open throughout.
    """
    if sys.platform != "linux" or os.environ.get("JEVTIME_STAMPS") == "read":
        yield None
        return
    wall = WallOffset()
    with WatchedSelector() as watch, socket.socket() as listener:
        try:
            listener.bind(("127.0.0.1", 0))
            listener.listen()
            keeper = KernelSocket(socket.AF_INET, socket.SOCK_STREAM, 0, watch, wall)
        except OSError:
            yield None
            return
        with keeper:
            yield wall if _is_stamped(listener, keeper) else None


def _is_stamped(listener: socket.socket, keeper: KernelSocket) -> bool:
    try:
        keeper.connect(listener.getsockname())
        with listener.accept()[0] as peer:
            listener.close()
            for _ in range(200):
                before = now_ns()
                peer.send(b".")
                keeper.recv(1)
                if keeper.from_kernel and before - STEP_NS <= keeper.read_ns <= now_ns():
                    return True
                time.sleep(0.001)
    except (OSError, struct.error):  # a sandbox or an old kernel with a shorter TCP_INFO
        pass
    return False
