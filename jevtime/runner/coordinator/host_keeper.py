"""Keeps a user's code fit to be timed, from a thread of its own.

A thread cannot be killed, so a function that hangs is ended with its whole process.
- After a failed call, a worker sends nothing until its `check` is granted. The host only has to answer.
- Before a probe, a worker waits until its `settle` is granted. No abandoned call may be running.
- If the host has ended, gives no answer, or has a call that outlives its grace, all workers are paused. When their
  calls in flight are over, it is replaced.
"""

import queue
import threading
from contextlib import suppress
from pathlib import Path
from time import perf_counter_ns

from jevtime.model.errors import RunError
from jevtime.runner.coordinator.hosts import Door, HostEnded, HostProcess
from jevtime.runner.coordinator.meter import Meter
from jevtime.runner.coordinator.workers import WorkerPool
from jevtime.runner.messages import HostNews, HostRequest, HostWish
from jevtime.runner.rules.plan import Plan

_LEAST_GRACE_S = 2.0
_POLL_S = 0.02


class HostKeeper:
    def __init__(self, name: str, plan: Plan, run_folder: Path, door: Door, meter: Meter, workers: WorkerPool) -> None:
        self._name = name
        self._plan = plan
        self._run_folder = run_folder
        self._door = door
        self._meter = meter
        self._workers = workers
        self._inbox: queue.SimpleQueue[tuple[int, HostRequest] | None] = queue.SimpleQueue()  # None only wakes it
        self._wishes: list[tuple[int, HostWish]] = []  # with the worker that waits for each
        self._drained: set[int] = set()
        self._is_closing = False
        self._grace_s = _LEAST_GRACE_S
        self._problem = ""
        self._thread = threading.Thread(target=self._keep, daemon=True)
        self._host = self._start_host()
        self.launched_ns = self._host.server.launched_ns

    def _start_host(self) -> HostProcess:
        return HostProcess(self._name, self._plan, self._run_folder, self._door, self._meter, on_end=self._wake)

    def _wake(self) -> None:
        self._inbox.put(None)

    def wait_until_ready(self) -> str:
        """What is wrong, if anything."""

        def should_stop() -> bool:
            self._workers.tick()
            return self._workers.should_stop

        if problem := self._host.wait_until_ready(should_stop):
            return problem
        startup_s = (perf_counter_ns() - self.launched_ns) / 1e9
        self._grace_s = max(_LEAST_GRACE_S, startup_s)  # a wait that is shorter than a restart is worth trying
        self._workers.host_inboxes[self._name] = self._inbox
        self._announce(is_paused=False)
        self._thread.start()
        return ""

    def stop(self) -> None:
        self._is_closing = True
        self._wake()
        self._host.stop()
        if self._thread.is_alive():
            self._thread.join()
            self._host.stop()  # it may have started another meanwhile

    def _keep(self) -> None:
        is_settled = True
        while not self._is_closing:
            self._read_inbox(timeout_s=None if is_settled else _POLL_S)
            try:
                is_settled = bool(self._problem) or self._look_after()
            except Exception as error:  # the workers are waiting, and must be told
                self._problem = f"{self._name} could not be started again: {error}"
                self._announce(is_paused=False)
                is_settled = True
            self._grant("check")
            if is_settled:
                self._grant("settle")
        self._read_inbox(timeout_s=0)  # a later block may call this code again, and must find no wish open
        self._grant("check")
        self._grant("settle")

    def _read_inbox(self, timeout_s: float | None) -> None:
        with suppress(queue.Empty):
            letter = self._inbox.get(timeout=timeout_s)
            while True:
                if letter is not None:
                    self._note(*letter)
                letter = self._inbox.get_nowait()

    def _note(self, worker: int, request: HostRequest) -> None:
        if request.wish is None:
            self._drained.add(worker)
        else:
            self._wishes.append((worker, request.wish))

    def _look_after(self) -> bool:
        """Whether no abandoned call is left."""
        with suppress(HostEnded, TimeoutError):
            age_s = self._host.oldest_abandoned_s(self._grace_s)
            if age_s is None or age_s < self._grace_s:
                return age_s is None
        self._drain()
        if not (self._is_closing or self._has_recovered()):
            self._replace_host()
        self._announce(is_paused=False)
        return True

    def _drain(self) -> None:
        self._drained.clear()
        self._announce(is_paused=True)
        while len(self._drained) < self._workers.size and not self._is_closing:
            if self._host.has_ended:
                self._host.stop()
                self._door.turn_away_callers()
            self._read_inbox(timeout_s=_POLL_S)

    def _has_recovered(self) -> bool:
        """It may only have been busy with calls that were still awaited."""
        with suppress(HostEnded, TimeoutError):
            return self._host.oldest_abandoned_s(_POLL_S) is None
        return False

    def _replace_host(self) -> None:
        cause = "it had ended" if self._host.has_ended else "a call did not end after its timeout"
        self._host.stop()
        self._host.server.note(f"jevtime is starting the code again: {cause}")
        self._host = self._start_host()
        if problem := self._host.wait_until_ready(should_stop=lambda: self._is_closing):
            raise RunError(problem)

    def _announce(self, is_paused: bool) -> None:
        news = HostNews(judge=self._name, is_paused=is_paused, problem=self._problem)
        self._workers.tell([news] * self._workers.size)

    def _grant(self, wish: HostWish) -> None:
        for worker, wished in self._wishes:
            if wished == wish:
                self._workers.tell_one(worker, HostNews(judge=self._name, granted=wish))
        self._wishes = [(worker, wished) for worker, wished in self._wishes if wished != wish]
