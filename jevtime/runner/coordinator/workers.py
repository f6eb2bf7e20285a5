"""The coordinator's hold on its workers: orders go out, and records come back.

Whatever goes wrong with a worker or with its reports, whoever waits for it is told.
"""

import queue
import threading
from collections.abc import Sequence

from jevtime.model.errors import InputError
from jevtime.runner.coordinator.interruptions import Interruptions
from jevtime.runner.coordinator.links import Link
from jevtime.runner.coordinator.recorder import Observer, Recorder
from jevtime.runner.messages import Batch, Command, Done, HostRequest, Refused, Stop

_TICK_S = 0.1


class WorkerLost(Exception):
    pass


class WorkerPool:
    def __init__(self, links: list[Link], observer: Observer, interruptions: Interruptions) -> None:
        self.size = len(links)
        self.host_inboxes: dict[str, queue.SimpleQueue[tuple[int, HostRequest] | None]] = {}  # by judge
        self._links = links
        self._observer = observer
        self._interruptions = interruptions
        self._replies: queue.SimpleQueue[tuple[int, Done | Refused | WorkerLost]] = queue.SimpleQueue()
        self._recorder: Recorder | None = None
        self._early_batches: list[tuple[int, Batch]] = []  # from before there was a log
        self._is_stopped = False
        self._listeners = [threading.Thread(target=self._listen, args=(n,), daemon=True) for n in range(self.size)]
        for listener in self._listeners:
            listener.start()

    @property
    def should_stop(self) -> bool:
        """The user has interrupted, or the log cannot be written."""
        return self._interruptions.interrupted or bool(self._recorder and self._recorder.log.problem)

    def report_to(self, recorder: Recorder) -> None:
        self._recorder = recorder
        for worker, batch in self._early_batches:
            self._record(worker, batch)

    def _listen(self, worker: int) -> None:
        cause = ""
        try:
            while (report := self._links[worker].receive()) is not None:
                if isinstance(report, Batch):
                    self._record(worker, report)
                elif isinstance(report, HostRequest):
                    self.host_inboxes[report.judge].put((worker, report))
                else:
                    self._replies.put((worker, report))
        except Exception as error:
            cause = f" ({type(error).__name__}: {error})"
        finally:
            self._replies.put((worker, WorkerLost(f"worker {worker + 1} of {self.size} was lost{cause}")))

    def _record(self, worker: int, batch: Batch) -> None:
        if self._recorder is None:
            self._early_batches.append((worker, batch))
            return
        self._recorder.append(worker + 1, batch.lines)
        if self._recorder.log.problem and not self._is_stopped:  # by the next tick, the reserve could be used up
            self._stop(only_this_order=False)

    def tell(self, commands: Sequence[Command]) -> None:
        """One for each of the first so many workers."""
        for link, command in zip(self._links, commands, strict=False):
            link.send(command)

    def tell_one(self, worker: int, command: Command) -> None:
        self._links[worker].send(command)

    def ask(self, commands: Sequence[Command]) -> list[Done]:
        """If one worker is lost or gives up, the others drain and stop."""
        self.tell(commands)
        replies: dict[int, Done | Refused | WorkerLost] = {}
        while not replies.keys() >= set(range(len(commands))):
            self.tick()
            try:
                worker, reply = self._replies.get(timeout=_TICK_S)
            except queue.Empty:
                continue
            replies[worker] = reply
            if not isinstance(reply, Done) or (reply.problem and len(commands) > 1):
                self._stop(only_this_order=isinstance(reply, Done))
        for reply in replies.values():
            if isinstance(reply, WorkerLost):
                raise reply
            if isinstance(reply, Refused):
                raise InputError(reply.message)
        return [reply for reply in replies.values() if isinstance(reply, Done)]

    def tick(self) -> None:
        self._observer.tick()
        if self._interruptions.wants_suspending:  # the turn ends here, and the schedule gives out the rest afterwards
            self._stop(only_this_order=True)
            self._interruptions.suspend()
        if self.should_stop and not self._is_stopped:
            self._stop(only_this_order=False)
            self._observer.draining()

    def _stop(self, only_this_order: bool) -> None:
        self._is_stopped |= not only_this_order
        self.tell([Stop(only_this_order)] * self.size)

    def close(self) -> None:
        for link in self._links:
            link.close()
        for listener in self._listeners:
            listener.join(5)
