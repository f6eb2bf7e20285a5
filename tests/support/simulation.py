"""Runs in virtual time. Sockets and sleeping are left out; the rules, the log's records and the analysis are the
product's own, and the judge's timing is that of `serve sim`."""

import heapq
import math
import random
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from pathlib import Path

import msgspec

from jevtime.analysis.samples.sample import sort_by_arm
from jevtime.analysis.summary import summarise
from jevtime.api.measure import make_plan
from jevtime.judges.timing import Timing, Tokens, parse_latency, parse_wander
from jevtime.model.question import Answer
from jevtime.model.records import Attempt, Event, Manifest, Segment, Span
from jevtime.model.run import RunBuilder
from jevtime.model.scenario import Sweep
from jevtime.model.vocabulary import status_reason
from jevtime.runner.rules import schedule
from jevtime.runner.rules.decision import FIRST_STEP, advance, decision_rules
from jevtime.runner.rules.progress import Progress
from jevtime.runner.rules.turns import PacedTurn, TimedTurn

WRONG = {"allow": "hold", "hold": "deny", "deny": "allow"}
_BETWEEN_TURNS_S = 0.001


def timing(latency="lognormal:30ms:0.1", wander=None, seed=0, **more):
    wander = parse_wander(wander) if isinstance(wander, str) else wander
    return Timing(parse_latency(latency), wander=wander, seed=seed, **more)


@dataclass
class Judge:
    """One arm's behaviour. Arms that share a `Timing` are on one server."""

    server: Timing
    slower: object = 1.0  # a factor, or a function of the case's number and a random generator
    status: object = None  # a function of the same, which gives an error's status or None
    accuracy: object = 1.0  # a chance, or a function of the same, which says whether it is right
    unsure_share: float | None = None  # of its verdicts, to which it gives a confidence of 0 and not 1
    tells_cached: bool = False
    refuses_filler: bool = False
    tokens: object = None  # a function of the same, which gives the call's `Tokens`
    keys: dict = field(default_factory=dict)
    host: str = "127.0.0.1"  # never contacted


def errors(share, status=503):
    return lambda _, rng: status if rng.random() < share else None


def plan_for(judges, cases=300, levels=None, slo=None, need=None, cascade=None, **load):
    """`cascade` has the keys of an arm of that name, which is then the only one that runs."""
    ports = {}
    arms = {
        name: {"url": f"http://{judge.host}:{ports.setdefault(id(judge.server), 1 + len(ports))}/v1/systemone"}
        | judge.keys
        for name, judge in judges.items()
    }
    sweep = Sweep(tuple(levels or ()), slo, need) if levels or slo else None
    scenario, chosen = {"arms": arms | ({"cascade": cascade} if cascade else {})}, ["cascade"] if cascade else ()
    plan = make_plan(scenario, chosen, limit=min(cases, 910), load={"max_in_flight": 1024} | load, sweep=sweep)
    more = [
        msgspec.structs.replace(plan.cases[n % 910], id=f"more{n}", state=msgspec.Raw(b'"case %d"' % n))
        for n in range(910, cases)
    ]
    return msgspec.structs.replace(plan, cases=plan.cases + more, folder=Path())


class SimulatedRun:
    def __init__(self, plan, judges, seed=0, now_s=0.0):
        self.plan, self.judges, self.now_s = plan, judges, now_s
        self.progress = Progress(plan)
        self.records = []
        self._rng = random.Random(f"run {seed}")
        self._salt = f"salt {seed}"
        self._origin_s = now_s
        self._write(Segment(0, "simulated", "", "kernel"))
        for group in plan.groups(plan.arms):
            for arm in group:
                self._warm_up(arm)
            while (step := schedule.next_step(plan, self.progress, group, self._salt)) is not None:
                if isinstance(step, schedule.LevelDone):
                    self._write(Event("level_done", step.arm, step.level))
                else:
                    self._take_turn(step)
        self._write(Event("finished"))

    @cached_property
    def arms(self):
        builder = RunBuilder(self.plan.cases, self.plan.scenario.questions)
        builder.add(0, self.records)
        manifest = Manifest(
            created="",
            scenario=self.plan.scenario,
            arms=self.plan.arms,
            cases_sha256="",
            order=self.plan.order,
            sweep=self.plan.sweep,
            replayed=self.plan.arrival_log and self.plan.arrival_log.source,
        )
        return sort_by_arm(builder.build_run(manifest))

    @cached_property
    def summary(self):
        return summarise(self.arms)

    def _write(self, *records):
        self.records += records
        self.progress.add(0, records)

    def _ns(self, moment_s):
        return round((moment_s - self._origin_s) * 1e9)

    def _call(self, arm, case, marker, start_s):
        judge, rng = self.judges[arm], self._rng
        status = judge.status(case, rng) if judge.status and case >= 0 else None
        if judge.refuses_filler and case < 0:
            status = 500
        attempt = Attempt("compliant", arm=arm, case=case, marker=marker, start_ns=self._ns(start_s))
        end_s = start_s + 0.001
        if status is None:
            text = marker + (bytes(self.plan.cases[case].state).decode() if case >= 0 else "filler " * 12)
            stretch = judge.slower(case, rng) if callable(judge.slower) else judge.slower
            tokens = judge.tokens(case, rng) if judge.tokens else Tokens()
            service = judge.server.serve(start_s, text, stretch, tokens)
            if judge.tokens:
                attempt.input_tokens, attempt.output_tokens = tokens.input, tokens.output
            status = 429 if service.refused else None
            end_s = end_s if service.refused else service.end_s
            if judge.tells_cached:
                attempt.input_tokens, attempt.cached_tokens = len(text), service.cached_characters
        if status is not None:
            attempt.outcome, attempt.reason, attempt.status = "error", status_reason(status), status
        elif end_s - start_s > self.plan.scenario.timeout_s(arm):
            attempt.outcome, attempt.reason, end_s = "failed", "timeout", start_s + self.plan.scenario.timeout_s(arm)
        elif case >= 0:
            [gold] = self.plan.cases[case].labels
            is_right = judge.accuracy(case, rng) if callable(judge.accuracy) else rng.random() < judge.accuracy
            confidence = None if judge.unsure_share is None else float(rng.random() >= judge.unsure_share)
            attempt.answers = (Answer(gold if is_right else WRONG[gold], confidence=confidence),)
        if (price := self.plan.scenario.servers[arm].price) and attempt.outcome == "compliant":
            attempt.cost = price.request
        attempt.interval_ns = self._ns(end_s) - attempt.start_ns
        return attempt, end_s

    def _warm_up(self, arm):
        for judge in self.plan.scenario.judges_of(arm):
            while (
                marker := schedule.next_warm_up_marker(self.plan, self.progress, arm, judge, self._salt)
            ) is not None:
                attempt, self.now_s = self._call(judge, -1, marker, self.now_s)
                attempt.phase, attempt.arm, attempt.judge = "warmup", arm, judge * (judge != arm)
                self._write(attempt)

    def _take_turn(self, turn):
        rest_s = 0 if turn.start else turn.load.rest or 0
        begin_s = self.now_s = self.now_s + _BETWEEN_TURNS_S + rest_s
        kind = "warmup" if turn.unaltered_for else "repeat" if turn.pass_number else "turn"
        span = Span(kind, turn.arm, self._ns(begin_s), level=turn.level, load=turn.load)
        loop = _Loop(self, turn)
        window_s = loop.paced(begin_s) if isinstance(turn, PacedTurn) else loop.closed(begin_s)
        span.end_ns = self._ns(self.now_s)
        span.window_end_ns = window_s and span.start_ns + round(window_s * 1e9)
        self._write(*loop.attempts, span)
        if loop.timed_out:  # as the probe after a turn does, wait for the server to catch up
            self.now_s = max(self.judges[judge].server.serve(self.now_s).end_s for judge in loop.judges)


class _Loop:
    def __init__(self, run, turn):
        self.run, self.turn = run, turn
        self.rules = decision_rules(run.plan.scenario, turn.arm)
        self.judges = run.plan.scenario.judges_of(turn.arm)
        self.attempts, self.timed_out = [], False
        self._pending, self._order = [], count()  # a heap of when a decision's next step is due, or it ends

    def _send(self, moment_s, decision, step, scheduled_ns):
        run, turn = self.run, self.turn
        judge = self.judges[step.number // self.rules.orders]
        marker = turn.markings[judge].marker(decision, step.number, 0, step.resends)
        attempt, end_s = run._call(judge, decision % len(run.plan.cases), marker, moment_s)
        attempt.arm, attempt.judge = turn.arm, judge * (judge != turn.arm)
        attempt.decision, attempt.level, attempt.pass_number = decision, turn.level, turn.pass_number
        attempt.scheduled_ns = scheduled_ns
        attempt.phase = "probe" if turn.unaltered_for else "scored"
        self.attempts.append(attempt)
        self.timed_out |= attempt.reason == "timeout"
        step = advance(self.rules, step, attempt, unaltered=turn.markings[judge].verdicts)
        due_s = end_s + (step.wait_s if step else 0)
        heapq.heappush(self._pending, (due_s, next(self._order), decision, step, scheduled_ns))

    def _finish_one(self, by_s=math.inf):
        """Whether a decision finished by then."""
        while self._pending and self._pending[0][0] <= by_s:
            moment_s, _, decision, step, scheduled_ns = heapq.heappop(self._pending)
            self.run.now_s = max(self.run.now_s, moment_s)
            if step is None:
                return True
            self._send(moment_s, decision, step, scheduled_ns)
        return False

    def closed(self, begin_s):
        turn, slots = self.turn, self.turn.slots(self.run.plan.load)
        is_timed = isinstance(turn, TimedTurn)
        for started, decision in enumerate(turn.decisions()):
            if started >= slots:
                self._finish_one()
            if is_timed and turn.is_over((self.run.now_s - begin_s) * 1e9, started / slots):
                break
            self._send(self.run.now_s, decision, FIRST_STEP, None)
        while self._finish_one():
            pass
        is_last = is_timed and (self.run.now_s - begin_s) * 1e9 >= turn.longest_ns
        return turn.longest_ns / 1e9 if is_last else None

    def paced(self, begin_s):
        due, end_ns = self.turn.schedule(self.run.plan.load)
        for decision, offset_ns in due:
            due_s = begin_s + offset_ns / 1e9
            while self._finish_one(by_s=due_s):
                pass
            self.run.now_s = due_s
            if self.turn.ends_before(decision, len(self._pending)):
                end_ns = offset_ns
                break
            self._send(due_s, decision, FIRST_STEP, self.run._ns(due_s))
        while self._finish_one():
            pass
        return end_ns / 1e9


def simulate(judges, seed=0, now_s=0.0, **options):
    return SimulatedRun(plan_for(judges, seed=seed, **options), judges, seed, now_s)
