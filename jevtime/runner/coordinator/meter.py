"""Records the CPU time and peak memory of a server or code that jevtime started, through all its restarts.

- The kernel keeps count of CPU time and of each process's peak. Both are read between turns, when nothing is timed.
- Only the sum over several processes must be sampled. That takes a fixed small share of a core, however large they are.
- A replica must also get through its start, so the peak before the first turn is a part of every turn's.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from jevtime.model.records import Span, Usage
from jevtime.runner.coordinator import process_tree
from jevtime.runner.coordinator.recorder import Recorder
from jevtime.runner.rules.turns import Turn

_SHORTEST_PAUSE_S = 0.02
_SHARE_IN_TURNS = 0.005  # Sampling takes this share of one core.
_SHARE_BETWEEN_TURNS = 0.1  # There it delays the run, and no call.
# A long turn is recorded in parts, so that a kill loses only the last. Calls in flight blur where a part ends.
_SHORTEST_PART_S = 5
_LATENCIES_IN_A_PART = 20


class Meter:
    def __init__(self, recorder: Recorder, origin_ns: int) -> None:
        self._recorder = recorder
        self._origin_ns = origin_ns
        self._lock = threading.RLock()
        self._root: int | None = None  # The supervisor, while there is one.
        self._ended_cpu_ns = 0  # This was used under earlier supervisors.
        self._least_bytes = 0
        self._peak_bytes = 0  # It is 0 until the turn has had a sample.
        self._latest_bytes = 0
        self._has_had_a_turn = False
        self._next_full_reading_s = 0.0
        self._after_sample: Callable[[], None] | None = None
        self._is_wanted = threading.Event()
        self._is_closed = threading.Event()
        self._is_wanted.set()
        threading.Thread(target=self._sample_until_closed, daemon=True).start()

    def follow(self, supervisor: int) -> None:
        with self._lock:
            self._root = supervisor

    def let_go(self, supervisor: int) -> None:
        """Takes a last reading, before the supervisor ends its tree."""
        with self._lock:
            if self._root == supervisor:
                self._ended_cpu_ns = self._cpu_ns()
                self._sample()
                self._root = None

    def needs_at_least(self, size_bytes: int) -> None:
        """For the peak of a process that may have come and gone between two samples."""
        with self._lock:
            self._least_bytes = max(self._least_bytes, size_bytes)

    def sees(self, port: int | None) -> bool:
        """Whether the judge is in the tree. One that `docker run` started is not, and its client's use is no guide."""
        if self._root is None or not process_tree.memory(self._root, counts_shares=False).resident:
            return False
        return port is None or process_tree.listens_on(self._root, port)

    def close(self) -> None:
        self._is_closed.set()
        self._is_wanted.set()

    @contextmanager
    def during(self, turn: Turn, judges: tuple[str, ...]) -> Iterator[None]:
        """Records what those judges use in a turn, unless it is unscored or a later pass."""
        backlog = self._recorder.progress.backlogs[turn.arm, turn.level, turn.pass_number]
        part_s = max(_SHORTEST_PART_S, _LATENCIES_IN_A_PART * turn.latency_ns / 1e9)
        began_s, cases_before, cpu_before_ns = time.monotonic(), backlog.done, self._cpu_ns()

        def record(least_s: float = part_s) -> None:
            nonlocal began_s, cases_before, cpu_before_ns
            if turn.unaltered_for or turn.pass_number or time.monotonic() - began_s < least_s:
                return
            cases, cpu_ns = backlog.done, self._cpu_ns()
            usage = Usage(judges, cases - cases_before, max(0, cpu_ns - cpu_before_ns), self._peak_so_far())
            now_ns = time.perf_counter_ns() - self._origin_ns
            self._recorder.write(Span("warmup", turn.arm, now_ns, now_ns, level=turn.level, usage=usage))
            began_s, cases_before, cpu_before_ns = time.monotonic(), cases, cpu_ns

        with self._lock:
            self._begin_turn()
            self._after_sample = record
            self._is_wanted.set()
        try:
            yield
        finally:
            with self._lock:
                self._after_sample = None
                self._is_wanted.clear()
        with self._lock:
            self._end_turn()
            record(least_s=0)

    def _begin_turn(self) -> None:
        if not self._has_had_a_turn:
            self._has_had_a_turn = True
            self._sample()
            self._least_bytes = self._peak_so_far()
        self._peak_bytes = 0
        if self._root:
            process_tree.reset_peaks(self._root)

    def _end_turn(self) -> None:
        """The tree is at rest, so the most that one process has given back came on top of what all still hold."""
        if self._root is None:
            return
        began_s = time.monotonic()
        is_full = began_s >= self._next_full_reading_s
        memory = process_tree.memory(self._root, counts_shares=is_full)
        if is_full:
            self._latest_bytes = memory.resident
            self._next_full_reading_s = began_s + (time.monotonic() - began_s) / _SHARE_BETWEEN_TURNS
        self._peak_bytes = max(self._peak_bytes or self._latest_bytes, memory.resident + memory.largest_fall)

    def _peak_so_far(self) -> int:
        return max(self._peak_bytes, self._least_bytes)

    def _cpu_ns(self) -> int:
        with self._lock:
            return self._ended_cpu_ns + (process_tree.cpu_ns(self._root) if self._root else 0)

    def _sample(self) -> None:
        if self._root:
            memory = process_tree.memory(self._root)
            self._latest_bytes = memory.resident
            self._peak_bytes = max(self._peak_bytes, memory.resident, memory.largest_peak)

    def _sample_until_closed(self) -> None:
        """The pause comes first, or a sample would meet the first call of every turn."""
        pause_s = _SHORTEST_PAUSE_S
        while self._is_wanted.wait() and not self._is_closed.wait(pause_s):
            if not self._is_wanted.is_set():
                continue
            began_s = time.thread_time()
            with self._lock:
                self._sample()
                if self._after_sample:
                    self._after_sample()
            pause_s = max(_SHORTEST_PAUSE_S, (time.thread_time() - began_s) / _SHARE_IN_TURNS)
