"""A worker's share of one turn, as a closed or an open loop."""

import asyncio
import math
from collections.abc import Iterator
from itertools import chain, count, islice

from jevtime.model.records import Span
from jevtime.model.scenario import Load
from jevtime.model.vocabulary import SpanKind
from jevtime.runner.decisions import Decider
from jevtime.runner.judge import UNWELL_AFTER
from jevtime.runner.messages import Turn
from jevtime.runner.outbox import Brake, Outbox
from jevtime.runner.pacing import offsets_ns
from jevtime.runner.probes import Prober
from jevtime.wire.clock import now_ns

_BURST = 16  # overdue requests sent before the loop reads its sockets again


def slots_of(turn: Turn, load: Load) -> int:
    """This worker's share of the requests that may be in flight."""
    return len(range(turn.worker, turn.load.concurrency or load.max_in_flight, turn.workers))


def connections_of(turn: Turn, load: Load) -> int:
    """For an open loop: the mean number in flight, with room for bursts and for a 20 ms hiccup."""
    wanted = slots_of(turn, load)
    if turn.load.rate is not None:
        mean = turn.load.rate / turn.workers * (turn.latency_ns / 1e9 + 0.02)
        wanted = min(wanted, math.ceil(1.2 * mean + 3 * math.sqrt(mean)))
    return wanted if turn.stop is None else min(wanted, math.ceil(_size(turn) / turn.workers))


def _size(turn: Turn) -> int:
    return (turn.stop or 0) - turn.start - len(turn.skip)


class TurnLoop:
    def __init__(self, turn: Turn, load: Load, decider: Decider, prober: Prober, outbox: Outbox, brake: Brake) -> None:
        self._turn, self._load, self._decider, self._prober = turn, load, decider, prober
        self._outbox, self._brake = outbox, brake
        numbers: Iterator[int] = count(turn.start) if turn.stop is None else iter(range(turn.start, turn.stop))
        self._decisions = (number for number in numbers if number not in turn.skip) if turn.skip else numbers

    async def run(self) -> int:
        """Returns the length of the sending window. A probe splits the turn, so that it counts in no loop."""
        turn, window_ns = self._turn, 0
        if turn.load.rate is None:
            self._decisions = islice(self._decisions, turn.worker, None, turn.workers)
        while not self._brake.pulled_ns and window_ns < (turn.duration_ns or math.inf):
            if (first := next(self._decisions, None)) is None:
                break
            rest, self._decisions = self._decisions, chain([first], self._decisions)
            kind: SpanKind = "repeat" if turn.pass_number else "turn"
            with self._outbox.span(kind, turn.arm, level=turn.level, load=turn.load) as span:
                if turn.load.rate is None:
                    await self._closed(span, turn.duration_ns and turn.duration_ns - window_ns)
                else:
                    await self._open(span, turn.load.rate)
            window_ns += (span.window_end_ns or span.end_ns or 0) - span.start_ns
            self._decisions, paused = rest, self._decider.troubled and turn.load.rate is None
            await self._recover()
            if not paused:
                break
        return window_ns

    async def _closed(self, span: Span, duration_ns: int | None) -> None:
        decider, brake, decisions = self._decider, self._brake, self._decisions
        decider.deadline_ns = deadline = self._outbox.origin_ns + span.start_ns + (duration_ns or math.inf)

        async def slot() -> None:
            while not (brake.pulled_ns or decider.troubled) and now_ns() < deadline:
                if (decision := next(decisions, None)) is None:
                    return
                if not await decider.decide(decision):
                    await brake.sleep_until(int(min(deadline, now_ns() + (duration_ns or 0))))
                    return

        async with asyncio.TaskGroup() as slots:
            for _ in range(slots_of(self._turn, self._load)):
                slots.create_task(slot())
        if duration_ns and self._turn.final and now_ns() >= deadline:
            span.window_end_ns = span.start_ns + duration_ns

    async def _open(self, span: Span, rate: float) -> None:
        turn, decider, brake, origin_ns = self._turn, self._decider, self._brake, self._outbox.origin_ns
        seed = f"{self._load.seed} {turn.level} {turn.start}"  # the same for each arm and worker
        offsets = offsets_ns(_size(turn), rate, self._load.arrivals == "poisson", seed)
        slots, timeout_ns = asyncio.Semaphore(slots_of(turn, self._load)), self._load.timeout * 1e9
        begin_ns = due_ns = sent_ns = now_ns()
        examination: asyncio.Task[None] | None = None

        async def decide(decision: int, scheduled_ns: int) -> None:
            await decider.decide(decision, scheduled_ns)
            slots.release()

        async with asyncio.TaskGroup() as tasks:
            schedule = islice(zip(self._decisions, offsets, strict=True), turn.worker, None, turn.workers)
            for index, (decision, offset_ns) in enumerate(schedule):
                due_ns = begin_ns + offset_ns
                if index % _BURST == 0:
                    await asyncio.sleep(0)
                await brake.sleep_until(due_ns)
                if 0 < brake.pulled_ns < due_ns:
                    break
                span.queued += slots.locked()
                await slots.acquire()
                if brake.pulled_ns or now_ns() - due_ns > timeout_ns:
                    decider.cancel(decision, "interrupted" if brake.pulled_ns else "client_limit", due_ns - origin_ns)
                    slots.release()
                    continue
                tasks.create_task(decide(decision, due_ns - origin_ns))
                sent_ns = now_ns()
                # In a sweep, failing is a finding; the server is examined once it has drained.
                if decider.troubled and not turn.drain and (examination is None or examination.done()):
                    examination = tasks.create_task(self._examine())
        end_ns = begin_ns + round(_size(turn) / rate * 1e9) + max(0, sent_ns - due_ns)
        span.window_end_ns = min(end_ns, brake.pulled_ns or end_ns) - origin_ns

    async def _examine(self) -> None:
        for judge in self._decider.judges:
            if judge.streak >= UNWELL_AFTER:
                await self._prober.examine(judge)
        self._decider.troubled = False

    async def _recover(self) -> None:
        turn = self._turn
        waits = turn.drain or turn.load.concurrency == 1
        abandoned = [judge for judge in self._decider.judges if judge.abandoned and waits]
        if (abandoned or self._decider.troubled) and not self._brake.pulled_ns:
            with self._outbox.span("warmup", turn.arm):
                for judge in abandoned:
                    await self._prober.drain(judge, thoroughly=turn.drain)
                await self._examine()
