"""Ctrl-C and Ctrl-Z. Workers are outside the terminal's process group, so the coordinator acts for them."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class Interruptions:
    def __init__(self) -> None:
        self.interrupted = False
        self.wants_suspending = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        """A first interrupt only takes note, so that requests can drain. A second one quits."""
        handlers = {signal.SIGINT: self._interrupt, signal.SIGTERM: self._interrupt}
        if hasattr(signal, "SIGTSTP"):
            handlers[signal.SIGTSTP] = self._ask_to_suspend
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number, handler in handlers.items():
                    stack.callback(signal.signal, number, signal.signal(number, handler))
            yield

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt
        self.interrupted = True

    def _ask_to_suspend(self, *_: object) -> None:
        self.wants_suspending = True

    def suspend(self) -> None:
        """Returns when the shell continues the process."""
        self.wants_suspending = False
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)
