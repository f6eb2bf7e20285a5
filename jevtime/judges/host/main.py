"""The host's life. Its arguments are two inherited sockets: the one to listen on, and a line to the coordinator.

On that line, one JSON value at a time:
1. The coordinator says what to serve.
2. The host answers with why it cannot, or with "" once it is ready.
3. For each empty line after that, the host ends the abandoned calls that it can. It answers with the age in seconds
   of the oldest that still runs, or null.
4. Whenever a child of the code has set a new record for memory, the host says so unasked.
"""

from __future__ import annotations

import asyncio
import faulthandler
import inspect
import io
import json
import os
import resource
import socket
import sys
import threading
from contextlib import suppress
from typing import IO, Any, Callable, cast

from .calls import Call, Reply, flush_output
from .command import Command
from .function import Function, describe
from .loading import load_function
from .server import Server, close_in_child

_MOST_OPEN_FILES = 65_536


def main() -> None:
    listener, line = (socket.socket(fileno=int(number)) for number in sys.argv[1:])
    for inherited in (listener, line):
        inherited.set_inheritable(False)
        inherited.setblocking(True)
    os.register_at_fork(after_in_child=lambda: close_in_child(line))
    faulthandler.enable()
    _allow_many_connections()
    orders = line.makefile("rb")
    order = json.loads(orders.readline())
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)  # before the import, which may make locks for it
    try:
        answer, is_async = _code_of(order, loop)
    except BaseException as error:
        _say(line, describe(error))
        return
    server = Server(listener, order["token"], answer, _child_peak_teller(line), gets_main_thread=not is_async)
    _in_background(server.accept_forever)
    _in_background(lambda: _answer_checks(orders, line, server, loop))
    if is_async:
        loop.run_forever()
    else:
        asyncio.set_event_loop(asyncio.new_event_loop())  # for a plain function that runs a loop itself
        _in_background(loop.run_forever)  # for one that returns an awaitable
        server.lend_main_thread()


def _code_of(order: dict[str, Any], loop: asyncio.AbstractEventLoop) -> tuple[Callable[[Call], Reply], bool]:
    if order["command"]:
        return Command(order["command"]), False
    output = cast(io.TextIOWrapper, sys.stdout)
    output.reconfigure(line_buffering=True)  # So its last words are kept if the import ends the process.
    function = load_function(order)
    with suppress(ValueError):  # The code may have closed or detached it.
        output.reconfigure(line_buffering=False, write_through=False)
    return Function(function, loop), inspect.iscoroutinefunction(function)


def _child_peak_teller(line: socket.socket) -> Callable[[], None]:
    """Only a parent learns the peak of a child that has ended, and the child may have been too brief to be sampled."""
    largest_kib = 0

    def tell() -> None:
        nonlocal largest_kib
        peak_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        if peak_kib > largest_kib:
            largest_kib = peak_kib
            if peak_kib > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:  # A child begins with its parent's peak.
                _say(line, {"child_peak_kib": peak_kib})

    return tell


def _allow_many_connections() -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if most == resource.RLIM_INFINITY else min(most, _MOST_OPEN_FILES)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))


def _in_background(work: Callable[[], object]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _say(line: socket.socket, value: object) -> None:
    line.sendall(json.dumps(value).encode() + b"\n")


def _answer_checks(orders: IO[bytes], line: socket.socket, server: Server, loop: asyncio.AbstractEventLoop) -> None:
    def check() -> None:
        ages_s = [call.end_if_abandoned() for call in server.calls.copy()]
        _say(line, max((age_s for age_s in ages_s if age_s is not None), default=None))

    _say(line, "")
    for _ in orders:
        flush_output()  # A call that hangs does not do it.
        loop.call_soon_threadsafe(check)  # so that a blocked loop gives no answer
