"""Carries out one turn's decisions, step by step, as `rules/decision.py` says."""

import asyncio
import math

from jevtime.model.records import Attempt
from jevtime.model.scenario import Scenario
from jevtime.model.vocabulary import CancelledReason, Phase
from jevtime.runner.rules.decision import FIRST_STEP, Step, advance, decision_rules
from jevtime.runner.rules.health import HEALTHY
from jevtime.runner.rules.turns import Turn
from jevtime.runner.worker.judge import Judge
from jevtime.runner.worker.outbox import Outbox
from jevtime.runner.worker.states import CaseStates
from jevtime.runner.worker.stop import StopSignal


class Sender:
    def __init__(
        self, turn: Turn, scenario: Scenario, judges: list[Judge], states: CaseStates, outbox: Outbox, stop: StopSignal
    ) -> None:
        self.judges = judges
        self.timeout_s = scenario.timeout_s(turn.arm)
        self.deadline_ns = math.inf  # no decision is started after this
        self.needs_probe = False
        self._turn = turn
        self._rules = decision_rules(scenario, turn.unaltered_for or turn.arm)
        self._phase: Phase = "probe" if turn.unaltered_for else "scored"
        self._states = states
        self._outbox = outbox
        self._stop = stop
        self._steps = [
            (judge, turn.markings[judge.name], is_swapped)
            for judge in judges
            for is_swapped in (False, True)[: scenario.orders]
        ]

    async def decide(self, decision: int, scheduled_ns: int | None = None) -> bool:
        """False if a cap or a stop held it back."""
        turn = self._turn
        case = decision % self._states.count
        step: Step | None = FIRST_STEP
        while step is not None:
            judge, marking, is_swapped = self._steps[step.number]
            state, copy = self._states.of(case, is_swapped)
            marker = marking.marker(decision, step.number, copy, step.resends)
            body = judge.dialect.request(state, marker)
            if (step.wait_s or judge.is_capped) and not await self._wait(judge, body, step, decision, scheduled_ns):
                return False
            stream = judge.dialect.new_stream() if judge.dialect.streams else None
            try:
                exchange = await judge.pool.exchange(
                    body, step.new_connection, listener=stream.hear if stream else None
                )
            except asyncio.CancelledError:
                self.cancel(decision, "interrupted", scheduled_ns, abandoned=(judge, body))
                raise
            is_first_time = decision == case and not turn.pass_number and not turn.level and not turn.unaltered_for
            attempt = judge.record(turn.arm, body, exchange, keep_verdict=is_first_time, stream=stream)
            attempt.case = case
            attempt.decision = decision
            attempt.level = turn.level
            attempt.pass_number = turn.pass_number
            attempt.marker = marker
            attempt.scheduled_ns = scheduled_ns
            attempt.phase = self._phase
            refusal = judge.heed(attempt, exchange, self._stop) if attempt.reason else None
            if judge.is_capped or attempt.cost:
                judge.charge(attempt, body)
            if attempt.reason or judge.health is not HEALTHY:
                self._follow_health(judge, attempt)
            if marking.watches_repeats and not attempt.reason:
                attempt.cached |= judge.repeats.is_from_a_cache(state, attempt)
            step = advance(self._rules, step, attempt, refusal, marking.verdicts)
            self._outbox.add(attempt)
        return True

    async def _wait(self, judge: Judge, body: bytes, step: Step, decision: int, scheduled_ns: int | None) -> bool:
        """For a back-off, and then for the judge's caps."""
        await self._stop.sleep(step.wait_s)
        is_unstarted = step is FIRST_STEP and scheduled_ns is None
        if await judge.admit(body, self._stop, self.deadline_ns if is_unstarted else math.inf):
            return True
        if not is_unstarted:
            self.cancel(decision, "interrupted", scheduled_ns)
        return False

    def has_fallback(self, judge: Judge) -> bool:
        return judge is not self.judges[-1]

    def _follow_health(self, judge: Judge, attempt: Attempt) -> None:
        health = judge.health.after(attempt)
        judge.health = HEALTHY if health == HEALTHY else health
        is_serial = self._turn.load.concurrency == 1 or judge.is_cold
        self.needs_probe |= health.interrupts(is_serial=is_serial, has_fallback=self.has_fallback(judge))

    def cancel(
        self,
        decision: int,
        reason: CancelledReason,
        scheduled_ns: int | None,
        abandoned: tuple[Judge, bytes] | None = None,
    ) -> None:
        """A request that the client never sent, or abandoned in flight. An interrupted decision is left to do."""
        attempt = Attempt(
            outcome="cancelled",
            reason=reason,
            arm=self._turn.arm,
            case=decision % self._states.count,
            decision=decision,
            level=self._turn.level,
            pass_number=self._turn.pass_number,
            scheduled_ns=scheduled_ns,
            phase=self._phase,
            judge="" if self._turn.unaltered_for == self._turn.arm else self._turn.unaltered_for,
            status=0,
            last=reason != "interrupted",
        )
        if abandoned:
            judge, body = abandoned
            attempt.judge = "" if judge.name == self._turn.arm else judge.name
            attempt.cost_ceiling = judge.dialect.worst_cost(body)
        self._outbox.add(attempt)
