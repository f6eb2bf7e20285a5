"""What a run has done so far: one fold over the records of its log, the same live and on a resume."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import Struct

from jevtime.model.endpoint import Endpoint
from jevtime.model.records import Attempt, Event, Record, Segment, Span
from jevtime.model.scenario import Level
from jevtime.runner.rules import warm_up
from jevtime.runner.rules.budget import Bill
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.unaltered import Unaltered

if TYPE_CHECKING:
    from jevtime.model.run import RunBuilder

_UNFLUSHED_S = 0.3  # a kill may lose the records of this last stretch
_MOST_UNFLUSHED = 8000  # or as many as fit in a worker's buffer and its pipe


class Backlog(Struct):
    """One arm's progress in one level and pass."""

    start: int = 0  # the first decision that is not done
    done_later: set[int] = set()
    reached: int = 0  # one past the highest decision that was started
    windows_ns: dict[tuple[int, int], int] = {}  # time spent sending, by sitting and segment
    attempts: int = 0
    summed_ns: int = 0
    dollars: float = 0
    rate_limited: int = 0  # the attempts that got a 429

    def finish(self, decision: int) -> None:
        if decision == self.start:
            self.start += 1
        else:
            self.done_later.add(decision)
        while self.start in self.done_later:
            self.done_later.remove(self.start)
            self.start += 1

    @property
    def done(self) -> int:
        return self.start + len(self.done_later)

    @property
    def window_ns(self) -> int:
        """Workers send at the same time, and sittings follow one another."""
        by_sitting = Counter[int]()
        for (sitting, _), length_ns in self.windows_ns.items():
            by_sitting[sitting] = max(by_sitting[sitting], length_ns)
        return by_sitting.total()


class Progress:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._has_later_passes = plan.load.passes > 1
        self._has_caps = plan.has_caps
        self._sittings: dict[int, int] = {}  # by segment
        self.backlogs: defaultdict[tuple[str, int, int], Backlog] = defaultdict(Backlog)  # by arm, level and pass
        self.loads: dict[tuple[str, int], Level] = {}  # by arm and level
        self.finished_levels: set[tuple[str, int]] = set()
        self.finished = False
        self.bills: defaultdict[str, Bill] = defaultdict(Bill)  # by judge, and kept only where there is a cap
        self.unrecorded = Counter[str]()  # by arm: the requests that kills may have left without a record
        self.first_markers: defaultdict[str, dict[int, dict[int, str]]] = defaultdict(dict)  # for later passes
        self._caches: set[Endpoint | str] = set()  # those that a warm-up has shown
        self.asked: defaultdict[str, Backlog] = defaultdict(Backlog)  # by judge: the cases that it has had unaltered
        self.unaltered: dict[str, dict[tuple[int, int], Unaltered]] = {}  # by judge, case and order
        # These three are of the latest sitting.
        self.stopped: set[str] = set()
        self.warm_ups: defaultdict[tuple[str, str], list[Attempt]] = defaultdict(list)  # by arm and judge
        self.sitting = 0
        self.race_round: dict[str, int] | None = None  # For each arm in it, the decision before which it ends.
        self.contenders = plan.arms  # Those that a race has not dropped.
        self.timings: RunBuilder | None = None  # every interval, kept only where the schedule depends on them
        if plan.is_search or plan.grows_in_rounds:
            from jevtime.model import run  # numpy is slow to import

            self.timings = run.RunBuilder(plan.cases, plan.scenario.questions, keeps_answers=plan.load.race)

    def add(self, segment: int, records: Sequence[Record]) -> None:
        if self.timings is not None:
            self.timings.add(segment, records)
        for record in records:
            if type(record) is Attempt:
                self._add_attempt(record)
            elif type(record) is Span:
                self._add_span(segment, record)
            elif type(record) is Event:
                self._add_event(record)
            elif type(record) is Segment:
                self._add_segment(segment, record)

    @property
    def segment_count(self) -> int:
        return len(self._sittings)

    def caches(self, judge: str) -> bool:
        return self._plan.cache_of(judge) in self._caches

    def latency_ns(self, arm: str) -> int:
        """Of one call to each of the arm's judges, as the warm-up found it."""
        return sum(warm_up.typical_ns(self.warm_ups[arm, judge]) for judge in self._plan.scenario.judges_of(arm))

    def seen(self, arm: str, before_level: float = math.inf) -> int:
        """The arm may have sent the cases below this."""
        own = (backlog for (name, level, _), backlog in self.backlogs.items() if name == arm and level < before_level)
        return max((backlog.reached for backlog in own), default=0)

    def _add_unscored(self, attempt: Attempt) -> None:
        judge = attempt.judge or attempt.arm
        if attempt.phase == "warmup" and attempt.outcome != "cancelled":
            calls = self.warm_ups[attempt.arm, judge]
            calls.append(attempt)
            if len(calls) >= self._plan.load.warmup and warm_up.caches(calls):
                self._caches.add(self._plan.cache_of(judge))
        elif attempt.case >= 0 and (attempt.last or attempt.folded):
            self.unaltered.setdefault(judge, {})[attempt.case, attempt.step] = Unaltered.of(attempt)
            if attempt.last:
                self.asked[judge].finish(attempt.case)

    def _add_marked(self, attempt: Attempt) -> None:
        calls = self.unaltered.get(attempt.judge or attempt.arm, {})
        if unaltered := calls.get((attempt.case, attempt.step % self._plan.scenario.orders)):
            unaltered.learn_from(attempt)

    def _add_attempt(self, attempt: Attempt) -> None:
        if self._has_caps:
            self.bills[attempt.judge or attempt.arm].add(attempt)
        if attempt.phase != "scored":
            self._add_unscored(attempt)
            return
        if self.unaltered and attempt.marker:
            self._add_marked(attempt)
        decision = attempt.decision
        backlog = self.backlogs[attempt.arm, attempt.level, attempt.pass_number]
        if attempt.interval_ns is not None:
            backlog.attempts += 1
            backlog.summed_ns += attempt.interval_ns
            if attempt.cost:
                backlog.dollars += attempt.cost
            if attempt.status == 429:
                backlog.rate_limited += 1
            if self._has_later_passes and not attempt.pass_number and decision < len(self._plan.cases):
                self.first_markers[attempt.arm].setdefault(decision, {})[attempt.step] = attempt.marker
        if decision >= backlog.reached:
            backlog.reached = decision + 1
        if attempt.last:
            backlog.finish(decision)

    def _add_span(self, segment: int, span: Span) -> None:
        if span.load is None:
            return
        self.loads[span.arm, span.level] = span.load
        if span.end_ns is None:
            return
        backlog = self.backlogs[span.arm, span.level, 0]
        if span.kind == "turn":
            key = self._sittings[segment], segment
            backlog.windows_ns[key] = backlog.windows_ns.get(key, 0) + span.window_ns
        if span.cut:
            lost = self._most_lost(span.arm, span.load, backlog)
            self.unrecorded[span.arm] += lost
            backlog.reached += lost

    def _most_lost(self, arm: str, level: Level, backlog: Backlog) -> int:
        """Those in flight at a kill, and those whose records were on their way. A turn's first is sent on at once."""
        mean_s = backlog.summed_ns / backlog.attempts / 1e9 if backlog.summed_ns else None
        if level.rate is not None:
            longest_s = 2 * mean_s if mean_s else self._plan.scenario.timeout_s(arm)
            in_flight = min(self._plan.room_in_flight or self._plan.load.max_in_flight, level.rate * longest_s + 1)
            per_s = level.rate
        else:
            in_flight = level.concurrency or 1
            per_s = in_flight / mean_s if mean_s else 0
        unflushed = min(per_s * _UNFLUSHED_S, _MOST_UNFLUSHED)
        if not self._plan.load.precision:  # However quick the judge, a turn holds no more than its level.
            unflushed = min(unflushed, self._plan.decisions_at(level) or math.inf)
        return math.ceil(in_flight + unflushed)

    def _add_event(self, event: Event) -> None:
        if event.code == "level_done":
            self.finished_levels.add((event.arm, event.level))
        elif event.code == "arm_stopped":
            self.stopped.add(event.arm)
        elif event.code == "finished":
            self.finished = True

    def _add_segment(self, number: int, segment: Segment) -> None:
        self._sittings[number] = segment.sitting
        if segment.sitting > self.sitting:
            self.sitting = segment.sitting
            self.stopped.clear()
            self.warm_ups.clear()
