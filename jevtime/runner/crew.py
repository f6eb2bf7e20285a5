"""The coordinator's hold on its workers: orders go out, and records come back into the log."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import Protocol

from jevtime.log.writer import LogWriter
from jevtime.model.errors import InputError
from jevtime.runner.links import Link
from jevtime.runner.messages import Batch, Command, Done, Refused, Stop

_TICK_S = 0.1


class Observer(Protocol):
    """Whoever shows progress."""

    def stage(self, arm: str, text: str, total: int | None = None, done: int | None = None) -> None: ...

    def advance(self, arm: str, decided: int, latencies_ns: list[int]) -> None: ...

    def tick(self) -> None: ...

    def draining(self) -> None: ...


class WorkerLost(Exception):
    pass


class Crew:
    def __init__(self, links: list[Link], observer: Observer | None, should_stop: Callable[[], bool]) -> None:
        self.size = len(links)
        self._links, self._observer, self._should_stop = links, observer, should_stop
        self._replies: queue.SimpleQueue[tuple[int, Done | Refused | None]] = queue.SimpleQueue()
        self._log: LogWriter | None = None
        self._early: list[tuple[int, bytes]] = []  # what came before there was a log
        self._arm, self._stopped = "", False
        self._listeners = [threading.Thread(target=self._listen, args=(n,), daemon=True) for n in range(self.size)]
        for listener in self._listeners:
            listener.start()

    def write_to(self, log: LogWriter) -> None:
        self._log = log
        for segment, lines in self._early:
            log.append(segment, lines)

    def _listen(self, worker: int) -> None:
        while isinstance(report := self._links[worker].receive(), Batch | Done | Refused):
            if not isinstance(report, Batch):
                self._replies.put((worker, report))
            elif self._log is None:
                self._early.append((worker + 1, report.lines))
            else:
                self._log.append(worker + 1, report.lines)
                if self._log.problem and not self._stopped:  # by the next tick, the reserve could be used up
                    self._stop(only_this_turn=False)
                if self._observer and report.decided:
                    self._observer.advance(self._arm, report.decided, report.latencies_ns)
        self._replies.put((worker, None))

    def tell(self, commands: Sequence[Command]) -> None:
        self._arm = getattr(commands[0], "arm", self._arm)
        for link, command in zip(self._links, commands, strict=False):
            link.send(command)

    def collect(self, count: int) -> list[Done]:
        """The replies of the first `count` workers. If one is lost or gives up, the others drain and stop."""
        replies: dict[int, Done | Refused | None] = {}
        while not replies.keys() >= set(range(count)):
            self.tick()
            try:
                worker, reply = self._replies.get(timeout=_TICK_S)
            except queue.Empty:
                continue
            replies[worker] = reply
            if not isinstance(reply, Done) or (reply.problem and count > 1):
                self._stop(only_this_turn=isinstance(reply, Done))
        for worker, reply in replies.items():
            if reply is None:
                raise WorkerLost(f"worker {worker + 1} of {self.size} was lost")
            if isinstance(reply, Refused):
                raise InputError(reply.message)
        return [reply for reply in replies.values() if isinstance(reply, Done)]

    def ask(self, commands: Sequence[Command]) -> list[Done]:
        self.tell(commands)
        return self.collect(len(commands))

    def tick(self) -> None:
        if self._observer:
            self._observer.tick()
        if not self._stopped and self._should_stop():
            self._stop(only_this_turn=False)
            if self._observer:
                self._observer.draining()

    def _stop(self, only_this_turn: bool) -> None:
        self._stopped = self._stopped or not only_this_turn
        self.tell([Stop(only_this_turn)] * self.size)

    def close(self) -> None:
        for link in self._links:
            link.close()
        for listener in self._listeners:
            listener.join(5)
