"""One sitting of a run: servers, warm-up, turns and cooldown, in the order that keeps the comparison fair."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from time import perf_counter_ns

from msgspec.structs import replace

from jevtime.log.writer import LogWriter
from jevtime.model.endpoint import address_of
from jevtime.model.records import Event, Span
from jevtime.model.scenario import Level
from jevtime.model.vocabulary import SpanKind
from jevtime.runner.crew import Crew, Observer
from jevtime.runner.ledger import Backlog, Ledger, first_pass_markers
from jevtime.runner.messages import Done, Go, Turn, Warm
from jevtime.runner.plan import Plan, decisions_at
from jevtime.runner.servers import Server, check_startable, is_listening, starters

# The load of an arm's next level, from its number and the warm latency in seconds; None when there is none.
NextLevel = Callable[[str, int, float], Level | None]

_EVERY_CASE = 2**62
_SLICE_NS = 1_000_000_000
_POLL_S = 0.01


class Sitting:
    def __init__(
        self,
        plan: Plan,
        folder: Path,
        log: LogWriter,
        crew: Crew,
        ledger: Ledger,
        origin_ns: int,
        observer: Observer | None,
        should_stop: Callable[[], bool],
    ) -> None:
        self._plan, self._scenario, self._load, self._folder = plan, plan.scenario, plan.scenario.load, folder
        self._log, self._crew, self._ledger, self._origin_ns = log, crew, ledger, origin_ns
        self._observer, self._should_stop = observer, should_stop
        self._servers: list[Server] = []
        self._stopped: set[str] = set()
        self._warmed: dict[tuple[str, str], int] = {}
        self._latency_ns: dict[tuple[str, str], int] = {}

    def perform(self, next_level: NextLevel | None) -> None:
        plan = self._plan
        arms = [arm for arm in plan.arms if plan.sweep or (arm, 0) not in self._ledger.finished_levels]
        for arm in arms[1:] if plan.order == "block" else ():  # find a wrong key before the first block, not after
            if not starters(self._scenario, [arm]) and not self._warm(arm, min(1, self._load.warmup)):
                return
        for group in [arms] if arms and plan.order == "interleaved" else [[arm] for arm in arms]:
            if self._should_stop():
                break
            with self._serving(group):
                if not all(self._warm(arm, self._load.warmup) for arm in group):
                    return
                if next_level is None:
                    self._level(group, 0, plan.level)
                else:
                    self._sweep(group[0], next_level)
                self._cool_down(group)
        decided = not plan.sweep and all((arm, 0) in self._ledger.finished_levels for arm in arms)
        if decided or not (self._stopped or self._should_stop()):
            self._log.write(0, Event("finished"))

    def _stage(self, arm: str, text: str, total: int | None = None, done: int | None = None) -> None:
        if self._observer:
            self._observer.stage(arm, text, total, done)

    def _stop_arm(self, arm: str, problem: str) -> None:
        self._stopped.add(arm)
        self._log.write(0, Event("arm_stopped", arm, message=problem))
        self._stage(arm, "stopped")

    def _obituary(self, arm: str) -> str:
        return next(filter(None, (server.obituary() for server in self._servers if self._uses(arm, server))), "")

    def _uses(self, arm: str, server: Server) -> str:
        """The judge through which the arm calls this server, if it does."""
        judges = self._scenario.judges_of(arm)
        return next(
            (name for name in judges if address_of(self._scenario.servers[name].url) == address_of(server.arm.url)), ""
        )

    @contextmanager
    def _spans(self, kind: SpanKind, arms: list[str], start_ns: int | None = None) -> Iterator[None]:
        spans = [Span(kind, arm, (start_ns or perf_counter_ns()) - self._origin_ns) for arm in arms]
        self._log.write(0, *spans)
        try:
            yield
        finally:
            self._log.write(0, *(replace(span, end_ns=perf_counter_ns() - self._origin_ns) for span in spans))

    @contextmanager
    def _serving(self, group: list[str]) -> Iterator[None]:
        def shut_down(server: Server, users: list[str]) -> None:
            with self._spans("shutdown", users):
                server.stop()
            self._servers.remove(server)

        with ExitStack() as stack:
            for name in starters(self._scenario, group):
                check_startable(name, self._scenario.servers[name], self._plan.folder, patience_s=2)
                server = Server(name, self._scenario, self._plan.folder, self._folder)
                self._servers.append(server)
                users = [arm for arm in group if self._uses(arm, server)]
                stack.callback(shut_down, server, users)
                self._stage(users[0], "starting")
                with self._spans("startup", users, server.launched_ns):
                    problem = self._wait_until_up(server, users[0])
                for arm in users if problem else ():
                    self._stop_arm(arm, problem)
            stack.push(self._abandon)
            yield

    def _abandon(self, error: type[BaseException] | None, *_: object) -> None:
        """The workers go before the servers, or requests in flight would be logged as the judge's failures."""
        if error:
            self._crew.close()

    def _wait_until_up(self, server: Server, arm: str) -> str:
        """A health route may say yes before the model is loaded, so only a real request counts."""
        waiting, pause_s = "nothing listens on its port", _POLL_S
        while not (self._should_stop() or server.obituary()):
            if is_listening(server.arm):
                waiting = self._ask([Warm(self._uses(arm, server), 1, "startup", arm=arm)])[0].problem
                if not waiting:
                    break
                pause_s = min(0.25, pause_s * 1.1)
            if perf_counter_ns() - server.launched_ns > server.arm.start_timeout * 1e9:
                return (
                    f"the server of {server.name} gave no answer by its start_timeout ({waiting}).{server.last_lines()}"
                )
            time.sleep(pause_s)
            self._crew.tick()
        return server.obituary()

    def _ask(self, orders: list[Warm] | list[Turn]) -> list[Done]:
        budgets = self._ledger.budgets(orders[0].arm, len(orders))
        replies = self._crew.ask([replace(order, budgets=budgets, workers=len(orders)) for order in orders])
        if isinstance(orders[0], Turn):
            replies = self._crew.ask([Go()] * len(orders))
        for reply in replies:
            for judge, dollars in reply.spent.items():
                self._ledger.spent[judge] += dollars
        return replies

    def _warm(self, arm: str, calls: int) -> bool:
        """Brings the arm's warm-up calls up to `calls`. False if the run should end here.

        A resume goes on without the arm: the others have been checked before, and may have work left.
        """
        for judge in self._scenario.judges_of(arm) if arm not in self._stopped else ():
            while (missing := calls - self._warmed.get((arm, judge), 0)) > 0:
                self._stage(arm, "warming up")
                [reply] = self._ask([Warm(judge, missing, arm=arm)])
                self._warmed[arm, judge], self._latency_ns[arm, judge] = calls, reply.latency_ns
                if reply.problem and calls == self._load.warmup:
                    self._stop_arm(arm, self._obituary(arm) or f"the warm-up of {judge} failed. {reply.problem}")
                    return self._log.sitting > 0
                calls = self._load.warmup if reply.problem else calls  # one refusal may be a firewall's whim
        return arm not in self._stopped or self._log.sitting > 0

    def _sweep(self, arm: str, next_level: NextLevel) -> None:
        for number in count():
            if (arm, number) in self._ledger.finished_levels:
                continue
            if arm in self._stopped or self._should_stop():
                return
            level = self._ledger.levels.get((arm, number)) or next_level(arm, number, self._latency_of(arm) / 1e9)
            if level is None:
                return
            self._level([arm], number, level)

    def _latency_of(self, arm: str) -> int:
        return sum(self._latency_ns.get((arm, judge), 0) for judge in self._scenario.judges_of(arm))

    def _level(self, group: list[str], number: int, level: Level) -> None:
        total = decisions_at(level, self._load, len(self._plan.cases))
        first = Turn(level, number, 0, 0, total, set(), {}, {}, arm="", drain=self._plan.sweep is not None)
        self._pass([replace(first, arm=arm) for arm in group])
        if self._load.passes > 1 and not self._should_stop():
            from jevtime.log.reader import read_run

            run = read_run(self._folder)
            markers = {arm: first_pass_markers(run, arm) for arm in group}
            for pass_number in range(1, self._load.passes):
                later = []
                for arm, sent in markers.items():
                    stop = max(sent, default=-1) + 1
                    self._ledger.backlogs[arm, number, pass_number].skip |= set(range(stop)) - sent.keys()
                    later.append(replace(first, arm=arm, pass_number=pass_number, stop=stop, markers=sent))
                self._pass(later)
        for arm in group if not self._should_stop() else ():
            if arm not in self._stopped:
                self._log.write(0, Event("level_done", arm, number))
                self._ledger.finished_levels.add((arm, number))
                self._stage(arm, "done")

    def _pass(self, wholes: list[Turn]) -> None:
        """Each of `wholes` is all that one arm has to do. Several arms take short turns, in rotating order."""
        level, cases = wholes[0].load, len(self._plan.cases)
        backlogs = {whole.arm: self._ledger.backlogs[whole.arm, whole.level, whole.pass_number] for whole in wholes}
        for whole in wholes:
            text = str(level) + (f", pass {whole.pass_number + 1}" if whole.pass_number else "")
            self._stage(whole.arm, text, whole.stop, backlogs[whole.arm].start + len(backlogs[whole.arm].skip))
        size = max(1, min(10, cases // 20)) if level.concurrency == 1 else 8 * (level.concurrency or 0)
        size = size or math.ceil(2 * (level.rate or 0))
        for rotation in count():
            wholes = [whole for whole in wholes if self._has_work(whole, backlogs[whole.arm])]
            if not wholes:
                return
            boundary = (min(backlogs[whole.arm].start for whole in wholes) // size + 1) * size
            shift = rotation % len(wholes)
            for whole in wholes[shift:] + wholes[:shift]:
                if self._has_work(whole, backlogs[whole.arm]):
                    self._turn(whole, backlogs[whole.arm], boundary if len(backlogs) > 1 else None)

    def _time_left_ns(self, backlog: Backlog) -> int:
        return round((self._load.duration or 0) * 1e9) - backlog.window_ns

    def _has_work(self, whole: Turn, backlog: Backlog) -> bool:
        left = self._time_left_ns(backlog) if whole.stop is None else whole.stop - backlog.start
        return left > 0 and whole.arm not in self._stopped and not self._should_stop()

    def _turn(self, whole: Turn, backlog: Backlog, boundary: int | None) -> None:
        arm, turn = whole.arm, replace(whole, start=backlog.start, latency_ns=self._latency_of(whole.arm))
        if whole.stop is None:
            turn.duration_ns = min(self._time_left_ns(backlog), _SLICE_NS if boundary else _EVERY_CASE)
            turn.final = turn.duration_ns == self._time_left_ns(backlog)
        elif boundary is not None:
            turn.stop = max(backlog.start, min(whole.stop, boundary))
            turn.markers = {n: whole.markers[n] for n in range(turn.start, turn.stop) if n in whole.markers}
        turn.skip = {number for number in backlog.skip if turn.start <= number < (turn.stop or _EVERY_CASE)}
        # A cascade leaves the unmarked cases to the arms that it is made of.
        owned = [judge for judge in self._scenario.judges_of(arm) if judge == arm or judge not in self._plan.arms]
        for judge in self._scenario.judges_of(arm):
            unmarked = judge in owned and not self._load.fresh
            turn.seen = turn.seen | {judge: self._ledger.seen(judge) if unmarked else _EVERY_CASE}
        workers = min(self._crew.size, turn.load.concurrency or self._load.max_in_flight)
        replies = self._ask([replace(turn, worker=worker) for worker in range(workers)])
        reached = max(reply.reached for reply in replies)
        for judge in owned:
            self._ledger.mark_seen(judge, reached)
        backlog.start = reached if turn.stop is None else turn.stop
        backlog.window_ns += max(reply.window_ns for reply in replies)
        if problem := self._obituary(arm) or next(filter(None, (reply.problem for reply in replies)), ""):
            self._stop_arm(arm, problem)

    def _cool_down(self, group: list[str]) -> None:
        for arm in group:
            pause_s = max(self._scenario.servers[judge].cooldown for judge in self._scenario.judges_of(arm))
            if pause_s and arm not in self._stopped and not self._should_stop():
                self._stage(arm, "cooling down")
                deadline = time.monotonic() + pause_s
                with self._spans("cooldown", [arm]):
                    while (left_s := deadline - time.monotonic()) > 0 and not self._should_stop():
                        time.sleep(min(left_s, 0.1))
                        self._crew.tick()
                self._stage(arm, "done")
