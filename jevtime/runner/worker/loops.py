"""A worker's share of one turn, as a closed or an open loop."""

import asyncio
import math

from msgspec.structs import replace

from jevtime.model.records import Span
from jevtime.model.scenario import Load
from jevtime.model.vocabulary import SpanKind
from jevtime.runner.messages import PrepareTurn
from jevtime.runner.rules.health import PROBES_AFTER_A_LEVEL
from jevtime.runner.rules.turns import PacedTurn, TimedTurn
from jevtime.runner.worker.judge import Judge
from jevtime.runner.worker.outbox import Outbox
from jevtime.runner.worker.probes import Prober
from jevtime.runner.worker.sender import Sender
from jevtime.runner.worker.stop import StopSignal
from jevtime.wire.clock import now_ns

_BURST = 16  # overdue requests sent before the loop reads its sockets again


class TurnLoop:
    def __init__(
        self, order: PrepareTurn, load: Load, sender: Sender, prober: Prober, outbox: Outbox, stop: StopSignal
    ) -> None:
        self._turn = turn = order.turn
        self._is_sweep = order.is_sweep
        self._sender = sender
        self._prober = prober
        self._outbox = outbox
        self._stop = stop
        self._slots = turn.slots(load)
        self._decisions = turn.decisions()
        self._started = 0
        self._in_flight = 0
        self._window_ns = 0  # of the spans so far
        self._is_over = False
        self._latest_decision = turn.start - turn.workers  # of an open loop, as of its last examination or its end
        if isinstance(turn, PacedTurn):  # finding its place in the schedule takes time, so it is done beforehand
            self._schedule, self._schedule_end_ns = turn.schedule(load)

    async def run(self) -> None:
        """A probe splits the turn's span, so that it counts in no loop."""
        turn = self._turn
        kind: SpanKind = "warmup" if turn.unaltered_for else "repeat" if turn.pass_number else "turn"
        if turn.load.rest and not turn.start:
            await self._stop.sleep_until(now_ns() + round(turn.load.rest * 1e9))
        while not (self._is_over or self._stop.set_ns):
            with self._outbox.span(kind, turn.arm, level=turn.level, load=turn.load) as span:
                if isinstance(turn, PacedTurn):
                    await self._open_loop(turn, span)
                else:
                    await self._closed_loop(span)
            self._window_ns += span.window_ns
            await self.recover()

    async def _closed_loop(self, span: Span) -> None:
        turn = self._turn
        zero_ns = self._outbox.origin_ns + span.start_ns - self._window_ns  # as if there had been no pause
        if isinstance(turn, TimedTurn):
            self._sender.deadline_ns = zero_ns + turn.longest_ns
        async with asyncio.TaskGroup() as slots:
            for _ in range(self._slots):
                slots.create_task(self._keep_one_in_flight(zero_ns))
        if isinstance(turn, TimedTurn) and now_ns() >= self._sender.deadline_ns:
            span.window_end_ns = zero_ns + turn.longest_ns - self._outbox.origin_ns
            self._is_over = True

    async def _keep_one_in_flight(self, zero_ns: int) -> None:
        sender, stop = self._sender, self._stop
        timed = self._turn if isinstance(self._turn, TimedTurn) else None
        earliest_end_ns = zero_ns + timed.length_ns if timed else math.inf
        while not (stop.set_ns or sender.needs_probe):
            is_time_up = (
                timed and now_ns() >= earliest_end_ns and timed.is_over(now_ns() - zero_ns, self._started / self._slots)
            )
            if is_time_up or (decision := next(self._decisions, None)) is None:
                self._is_over = True
                return
            self._started += 1
            if not await sender.decide(decision):
                if timed:  # the rate cap holds it past the end
                    await stop.sleep_until(int(sender.deadline_ns))
                return

    async def _open_loop(self, turn: PacedTurn, span: Span) -> None:
        stop = self._stop
        free_slots = asyncio.Semaphore(self._slots)
        begin_ns = now_ns()
        end_ns = begin_ns + self._schedule_end_ns
        late_ns = 0
        decision = self._latest_decision
        examination: asyncio.Task[None] | None = None
        async with asyncio.TaskGroup() as tasks:
            for index, (decision, offset_ns) in enumerate(self._schedule):
                due_ns = begin_ns + offset_ns
                if index % _BURST == 0:
                    await asyncio.sleep(0)
                await stop.sleep_until(due_ns)
                if 0 < stop.set_ns < due_ns or turn.ends_before(decision, self._in_flight):
                    end_ns = due_ns
                    break
                span.queued += free_slots.locked()
                await free_slots.acquire()
                scheduled_ns = due_ns - self._outbox.origin_ns
                if stop.set_ns or now_ns() - due_ns > self._sender.timeout_s * 1e9:
                    self._sender.cancel(decision, "interrupted" if stop.set_ns else "client_limit", scheduled_ns)
                    free_slots.release()
                    continue
                self._in_flight += 1
                tasks.create_task(self._decide_and_free(decision, scheduled_ns, free_slots))
                late_ns = now_ns() - due_ns
                # In a sweep, failing is a finding; the server is examined once it has drained.
                if self._sender.needs_probe and not self._is_sweep and (examination is None or examination.done()):
                    self._latest_decision = decision
                    examination = tasks.create_task(self._examine())
        self._latest_decision = decision
        span.window_end_ns = min(end_ns + late_ns, stop.set_ns or end_ns + late_ns) - self._outbox.origin_ns
        self._is_over = True

    async def _decide_and_free(self, decision: int, scheduled_ns: int, free_slots: asyncio.Semaphore) -> None:
        await self._sender.decide(decision, scheduled_ns)
        self._in_flight -= 1
        free_slots.release()

    async def _examine(self) -> None:
        for judge in self._sender.judges:
            if self._sender.has_fallback(judge):
                continue
            if judge.health.is_suspect and self._is_an_outage(judge):
                judge.health = replace(judge.health, failures_in_a_row=0)
            await self._prober.examine(judge)
        self._sender.needs_probe = False

    def _is_an_outage(self, judge: Judge) -> bool:
        """A server that jevtime started will not come back, so it is examined like any other."""
        if not isinstance(self._turn, PacedTurn) or self._is_sweep or judge.arm.start:
            return False
        return judge.health.has_answered(self._latest_decision // self._turn.workers - self._in_flight)

    async def recover(self) -> None:
        """Before another arm's turn, another level or the next serial call, the server works off what timed out."""
        sender = self._sender
        behind = [judge for judge in sender.judges if judge.health.is_worth_waiting_for(sender.has_fallback(judge))]
        if (behind or sender.needs_probe) and not self._stop.set_ns:
            with self._outbox.span("warmup", self._turn.arm):
                for judge in behind:
                    await self._prober.catch_up(judge, most_probes=PROBES_AFTER_A_LEVEL if self._is_sweep else 1)
                await self._examine()
