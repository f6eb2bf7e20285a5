"""Sockets that stamp their own writes and reads.

- The start is read just before a request's first `send`.
- A read's bytes and their receive time come from one `recvmsg`. Peeking for the time can be early.
- The stamp is exact if the connection is still established and one data segment came since the last read.
  Otherwise something later (a FIN, a TLS ticket, another event) may have moved it: it is an upper bound,
  and its slack is how long the loop may have left the bytes waiting.
- A read has the time of its last segment in sequence. If that one overtook a lost or late segment, its time is
  earlier than the bytes could be read, and is not used.
- Then, or with no stamp, or after a step of the wall clock, the time of the read stands in, as an upper bound.
"""

import os
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socket import IPPROTO_TCP
from time import time_ns
from typing import Any

from jevtime.wire.clock import STEP_NS, WallOffset, now_ns
from jevtime.wire.loop import WatchedSelector

if sys.platform == "linux":
    import fcntl
    import termios

_SO_TIMESTAMPNS = 35  # Python's socket module does not name it
_CONTROL_BYTES = 32
READ_BYTES = 65536
_ESTABLISHED = 1
_TIMESPEC = struct.Struct("@ll")
_TCP_INFO_OPTION = 11
# tcpi_state, tcpi_last_data_recv, tcpi_min_rtt, tcpi_data_segs_in and tcpi_rcv_ooopack, which came with Linux 5.4
_TCP_INFO = struct.Struct("@B51xI92xII68xI")
_send = socket.socket.send


class TimedSocket(socket.socket):
    """Stamps with the time of the read. This much works on every platform."""

    __slots__ = (
        "armed",
        "busy_at_short_write_ns",
        "closed_before_request",
        "first_write_ns",
        "from_kernel",
        "is_streaming",
        "is_urgent",
        "made_ns",
        "read_ns",
        "rtt_ns",
        "sent_bytes",
        "sent_ns",
        "slack_ns",
        "watch",
        "write_slack_ns",
    )

    def __init__(self, family: int, kind: int, protocol: int, watch: WatchedSelector) -> None:
        super().__init__(family, kind, protocol)
        self.watch = watch
        self.made_ns = now_ns()
        self.armed = True  # the next write is the start of something
        self.from_kernel = self.is_streaming = self.is_urgent = False
        self.first_write_ns = self.sent_ns = self.read_ns = self.busy_at_short_write_ns = 0
        self.sent_bytes = 0  # by the request's first write
        self.closed_before_request: bool | None = None  # None until the server closes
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
        try:
            self.sent_bytes = written = _send(self, data)
        except ConnectionError:
            self.closed_before_request = True
            raise
        if written < len(data):
            self.write_slack_ns, self.busy_at_short_write_ns = 0, self.watch.busy_until(now_ns())
        return written

    def _continued(self) -> None:
        if self.write_slack_ns is not None:
            self.write_slack_ns = self.watch.busy_until(now_ns()) - self.busy_at_short_write_ns

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data = super().recv(READ_BYTES)
        self._stamp_read(now_ns())
        if not data:
            self.note_close()
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        size = super().recv_into(buffer)
        self._stamp_read(now_ns())
        if not size:
            self.note_close()
        return size

    def _stamp_read(self, moment_ns: int) -> None:
        self.read_ns, self.from_kernel = moment_ns, False
        self.slack_ns = self._most_unread_ns(moment_ns)

    def _most_unread_ns(self, moment_ns: int) -> int:
        """How long before the stamp the first of the bytes may have come."""
        watch = self.watch
        if not self.is_streaming:  # the loop's sleep, which may be long, is taken to end when bytes come
            return moment_ns - watch.previous_sweep_ns - watch.slept_ns
        was_empty_ns = watch.previous_round_ns if self.is_urgent else watch.previous_sweep_ns
        return max(0, self.read_ns - max(was_empty_ns, self.sent_ns))

    def begin_stream(self) -> None:
        self.is_streaming = self.is_urgent = True
        self.watch.open_streams += 1
        self.watch.hurry(self)

    def relax(self) -> None:
        """The first token has come."""
        self.is_urgent = False
        self.watch.relax(self)

    def end_stream(self) -> None:
        if self.is_urgent:
            self.relax()
        if self.is_streaming:
            self.is_streaming = False
            self.watch.open_streams -= 1

    def note_close(self) -> None:
        """The server has closed in good order. Asked at once, before TLS writes its own goodbye."""
        if self.closed_before_request is None and self.fileno() >= 0:
            self.closed_before_request = self.request_is_unreceived()

    def request_is_unreceived(self) -> bool:
        """All that a server sends acknowledges what it has received, so this shows what it had when it last sent."""
        if sys.platform == "linux":
            with suppress(OSError):  # gVisor calls itself Linux, but does not answer this for TCP.
                unacknowledged = fcntl.ioctl(self, termios.TIOCOUTQ, bytes(4))
                return int.from_bytes(unacknowledged, sys.byteorder) >= self.sent_bytes
        # A reset that follows a close answers bytes that came too late.
        return self.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0

    def is_quiet(self) -> bool:
        """Whether nothing waits to be read, not even a close."""
        try:
            super().recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


class KernelSocket(TimedSocket):
    __slots__ = ("checked_ns", "out_of_order", "segments", "wall")

    def __init__(self, family: int, kind: int, protocol: int, watch: WatchedSelector, wall: WallOffset) -> None:
        super().__init__(family, kind, protocol, watch)
        self.wall = wall
        self.segments = self.out_of_order = self.checked_ns = 0  # the kernel's counts at the last read, and its time
        self.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)

    def sendmsg(self, buffers: Any, *rest: Any) -> int:
        self._continued()  # from Python 3.12, asyncio writes the rest of a short write this way
        return super().sendmsg(buffers, *rest)

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        data, control, _, _ = self.recvmsg(READ_BYTES, _CONTROL_BYTES)
        self._stamp(control)
        if not data:
            self.note_close()
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        size, control, _, _ = self.recvmsg_into([buffer], _CONTROL_BYTES)
        self._stamp(control)
        if not size:
            self.note_close()
        return size

    def _stamp(self, control: list[tuple[int, int, bytes]]) -> None:
        info = self.getsockopt(IPPROTO_TCP, _TCP_INFO_OPTION, _TCP_INFO.size)
        state, since_data_ms, rtt_us, segments, out_of_order = _TCP_INFO.unpack(info)
        moment_ns, wall = now_ns(), self.wall
        if not -STEP_NS < time_ns() - moment_ns - wall.offset_ns < STEP_NS:
            wall.recheck()
        if control and wall.stepped_ns <= self.sent_ns:
            seconds, nanoseconds = _TIMESPEC.unpack(control[0][2])
            self.read_ns = seconds * 1_000_000_000 + nanoseconds - wall.offset_ns
            self.from_kernel = True
            if out_of_order and self._may_have_overtaken(out_of_order):
                self._stamp_late_read(moment_ns, since_data_ms)
            elif state == _ESTABLISHED and segments == self.segments + 1:
                self.slack_ns = None
            else:
                self.slack_ns = self._most_unread_ns(moment_ns)
        else:
            self._stamp_read(moment_ns)
        self.segments, self.out_of_order, self.checked_ns = segments, out_of_order, moment_ns
        self.rtt_ns = rtt_us * 1000

    def _may_have_overtaken(self, out_of_order: int) -> bool:
        """The stamped segment came in order if it came after the last read, and none has come out of order since."""
        return out_of_order != self.out_of_order or self.read_ns <= self.checked_ns

    def _stamp_late_read(self, moment_ns: int, since_data_ms: int) -> None:
        """The kernel knows to a tick when the gap was filled, which shows a wait that the loop could not see."""
        self.read_ns = moment_ns
        self.slack_ns = max(self._most_unread_ns(moment_ns), since_data_ms * 1_000_000)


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
