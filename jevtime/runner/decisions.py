"""One decision: its steps (both orders, a cascade's fallback), their retries, and a record for each attempt."""

import asyncio
import math
from collections.abc import Sequence

from jevtime.model.pairwise import align, verdicts
from jevtime.model.question import Answer
from jevtime.model.records import Attempt
from jevtime.model.scenario import Scenario
from jevtime.model.vocabulary import Reason
from jevtime.runner.judge import UNWELL_AFTER, Judge
from jevtime.runner.messages import Turn
from jevtime.runner.outbox import Brake, Outbox
from jevtime.runner.pacing import LONGEST_WAIT_S, backoff_s
from jevtime.runner.states import new_marker, swapped
from jevtime.wire.clock import now_ns
from jevtime.wire.exchange import Exchange

_MAY_HAVE_BEEN_READ = (
    "timeout",
    "disconnected",
    "protocol",
    "http_500",
    "http_502",
    "http_504",
)  # so that a retry could meet a cache


def _worth_retrying(attempt: Attempt) -> bool:
    if attempt.outcome == "error":
        return attempt.status in (408, 429) or attempt.status >= 500
    return attempt.outcome == "failed" and attempt.reason != "too_large"


class Decider:
    def __init__(
        self,
        turn: Turn,
        scenario: Scenario,
        judges: list[Judge],
        states: Sequence[bytes],
        twins: set[int],
        outbox: Outbox,
        brake: Brake,
    ) -> None:
        self.judges = judges
        self.deadline_ns = math.inf
        self.troubled = False  # a judge needs a probe before the turn goes on
        self.reached = turn.start
        self._turn, self._states, self._twins, self._outbox, self._brake = turn, states, twins, outbox, brake
        self._questions = list(scenario.questions.values())
        self._orders, self._retries = scenario.orders, scenario.load.retries
        self._threshold = getattr(scenario.arms[turn.arm], "threshold", 0)
        self._steps = [(judge, turn.seen[judge.name]) for judge in judges for _ in range(self._orders)]
        self._single = len(self._steps) == 1

    async def decide(self, decision: int, scheduled_ns: int | None = None) -> bool:
        """False if it was not started, because the rate cap would hold it past the deadline."""
        turn, outbox = self._turn, self._outbox
        count = len(self._states)
        case = decision % count
        step = tries = earlier_ns = 0
        began_ns, marker, stale = None, None, False
        original: tuple[Answer, ...] = ()
        while True:
            judge, seen = self._steps[step]
            if marker is None:
                if turn.pass_number:
                    marker = turn.markers.get(decision, {}).get(step, "")
                else:
                    marker = "" if seen <= decision < count and case not in self._twins else new_marker()
            state = swapped(self._states[case]) if step % self._orders else self._states[case]
            body = judge.dialect.request(state, marker)
            if judge.capped:
                unstarted = began_ns is None and scheduled_ns is None and not stale
                if not await judge.admit(body, self._brake, self.deadline_ns if unstarted else math.inf):
                    if not unstarted:
                        self.cancel(decision, "interrupted", scheduled_ns)
                    return False
            if decision >= self.reached:
                self.reached = decision + 1
            try:
                exchange = await judge.pool.exchange(body, stale)
            except asyncio.CancelledError:
                self.cancel(decision, "interrupted", scheduled_ns)
                raise
            first_round = decision < count and not turn.pass_number and not (turn.level and marker)
            attempt = judge.assess(turn.arm, body, exchange, first_round)
            attempt.case, attempt.decision, attempt.marker, attempt.try_number = case, decision, marker, tries
            attempt.level, attempt.pass_number = turn.level, turn.pass_number
            attempt.scheduled_ns, attempt.began_ns = scheduled_ns, began_ns
            if not self._single:
                self._place(attempt, judge, step, earlier_ns, original)
            elif not attempt.reason:  # the usual way, kept short
                outbox.latencies_ns.append(exchange.stop_ns - exchange.start_ns)
                break
            if stale := attempt.reason == "stale_connection":
                attempt.last = False
                outbox.add(attempt)
                continue
            began_ns = attempt.start_ns if began_ns is None else began_ns
            self.troubled |= judge.streak >= UNWELL_AFTER or (judge.abandoned and turn.load.concurrency == 1)
            if (wait_s := self._retry_wait_s(attempt, exchange)) is not None:
                attempt.last = False
                outbox.add(attempt)
                await self._brake.sleep_until(now_ns() + round(wait_s * 1e9))
                if self._brake.pulled_ns:
                    return True
                tries += 1
                marker = new_marker() if attempt.reason in _MAY_HAVE_BEEN_READ and not turn.pass_number else marker
                continue
            if (following := self._following_step(attempt)) is None:
                if not attempt.reason:
                    outbox.latencies_ns.append(earlier_ns + (attempt.interval_ns or 0))
                break
            attempt.last, attempt.folded = False, True
            outbox.add(attempt)
            earlier_ns += attempt.interval_ns or 0
            step, tries, marker = following, 0, None
            original = attempt.answers if step % self._orders else ()
        outbox.decided += 1
        outbox.add(attempt)
        return True

    def cancel(self, decision: int, reason: Reason, scheduled_ns: int | None) -> None:
        """A request that the client never sent, or gave up. An interrupted decision is left for a resume."""
        turn = self._turn
        attempt = Attempt("cancelled", reason, arm=turn.arm, decision=decision, scheduled_ns=scheduled_ns, status=0)
        attempt.case, attempt.level, attempt.pass_number = decision % len(self._states), turn.level, turn.pass_number
        attempt.last = reason != "interrupted"
        self.reached = max(self.reached, decision + 1)
        self._outbox.decided += attempt.last
        self._outbox.add(attempt)

    def _place(self, attempt: Attempt, judge: Judge, step: int, earlier_ns: int, original: tuple[Answer, ...]) -> None:
        attempt.step, attempt.earlier_ns = step, earlier_ns
        attempt.judge = judge.name if len(self.judges) > 1 else ""
        if original and attempt.answers:
            pairs = zip(self._questions, attempt.answers, strict=True)
            attempt.answers = tuple(align(asked, answer) if asked.both_orders else answer for asked, answer in pairs)
            attempt.original = original

    def _retry_wait_s(self, attempt: Attempt, exchange: Exchange) -> float | None:
        if attempt.try_number >= self._retries or not _worth_retrying(attempt):
            return None
        wait_s = backoff_s(attempt.try_number, exchange.headers)
        return wait_s if wait_s <= LONGEST_WAIT_S else None

    def _following_step(self, attempt: Attempt) -> int | None:
        stage, order = divmod(attempt.step, self._orders)
        if not attempt.reason and order + 1 < self._orders:
            return attempt.step + 1
        if stage + 1 == len(self.judges) or attempt.outcome == "cancelled":
            return None
        answers = verdicts(self._questions, attempt.answers, attempt.original)
        sure = answers and all((answer.certainty or 0) >= self._threshold for answer in answers)
        return None if sure else self._orders
