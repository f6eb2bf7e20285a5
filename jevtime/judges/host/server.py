"""As much HTTP as jevtime's own client speaks, with a thread for each connection.

`http.server` parses headers with the email package, which would put a tenth of a millisecond into every interval.
"""

from __future__ import annotations

import hmac
import os
import queue
import socket
import threading
import time
from contextlib import suppress
from typing import IO, Callable

from .calls import Call, Reply

_LONGEST_HEAD = 8192
_HEAD = b"HTTP/1.1 %d \r\nServer-Timing: code;dur=%.3f\r\nContent-Length: %d\r\n\r\n"
_REFUSAL = b"HTTP/1.1 401 \r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class Server:
    def __init__(
        self,
        listener: socket.socket,
        token: str,
        answer: Callable[[Call], Reply],
        after_reply: Callable[[], None],
        gets_main_thread: bool,
    ) -> None:
        self.calls: set[Call] = set()  # those that are running
        self._listener = listener
        self._authorization = f"Bearer {token}".encode()
        self._answer = answer
        self._after_reply = after_reply
        self._connections: set[socket.socket] = set()
        self._main_thread_is_free = threading.Semaphore(1 if gets_main_thread else 0)
        self._for_main_thread: queue.SimpleQueue[tuple[socket.socket, IO[bytes], bytes]] = queue.SimpleQueue()
        os.register_at_fork(after_in_child=self._let_go)

    def _let_go(self) -> None:
        """A forked child that held the connections open would make a crash look like a hang."""
        for connection in self._connections:
            close_in_child(connection)
        self._connections.clear()

    def accept_forever(self) -> None:
        while True:
            with suppress(ConnectionError):
                connection, _ = self._listener.accept()
                self._connections.add(connection)
                threading.Thread(target=self._greet, args=(connection,), daemon=True).start()

    def lend_main_thread(self) -> None:
        """So a serial run calls the function on the thread that imported it, as sqlite3 and `signal` need."""
        while True:
            self._serve(*self._for_main_thread.get())
            self._main_thread_is_free.release()

    def _greet(self, connection: socket.socket) -> None:
        connection.settimeout(None)  # whatever default the user's code has set
        stream = connection.makefile("rb")
        request = None
        with suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request = self._read_request(connection, stream)
        if request is not None and self._main_thread_is_free.acquire(blocking=False):
            self._for_main_thread.put((connection, stream, request))
        else:
            self._serve(connection, stream, request)

    def _serve(self, connection: socket.socket, stream: IO[bytes], request: bytes | None) -> None:
        with connection, stream, suppress(OSError):
            while request is not None:
                call = Call(connection, request)
                self.calls.add(call)
                began = time.perf_counter()
                try:
                    status, body = self._answer(call)
                finally:
                    self.calls.discard(call)
                connection.sendall(_HEAD % (status, (time.perf_counter() - began) * 1000, len(body)) + body)
                self._after_reply()
                request = self._read_request(connection, stream)
        self._connections.discard(connection)

    def _read_request(self, connection: socket.socket, stream: IO[bytes]) -> bytes | None:
        """Its body. None if the caller has gone, or is not this run."""
        headers = {}
        room = _LONGEST_HEAD
        while (line := stream.readline(room)) != b"\r\n":
            if not line:
                return None
            room -= len(line)
            name, _, value = line.partition(b":")
            headers[name] = value.strip()
        if not hmac.compare_digest(headers.get(b"Authorization", b""), self._authorization):
            connection.sendall(_REFUSAL)
            return None
        length = int(headers[b"Content-Length"])
        request = stream.read(length)
        return request if len(request) == length else None


def close_in_child(held: socket.socket) -> None:
    """`close` would wait for the socket's streams, which belong to threads that a fork does not copy."""
    with suppress(OSError):
        os.close(held.detach())
