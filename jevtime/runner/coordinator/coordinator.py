"""One sitting of a run. It starts servers, asks the rules what comes next, and has the workers do it."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from time import perf_counter_ns

from msgspec.structs import replace

from jevtime.model.endpoint import Address, address_of
from jevtime.model.marker import make_marker
from jevtime.model.records import Event, Span
from jevtime.model.vocabulary import SpanKind
from jevtime.runner.complaints import complaint
from jevtime.runner.coordinator.host_keeper import HostKeeper
from jevtime.runner.coordinator.hosts import Door, code_arms
from jevtime.runner.coordinator.meter import Meter
from jevtime.runner.coordinator.recorder import Observer, Recorder
from jevtime.runner.coordinator.servers import Server, check_startable, is_listening, start_command
from jevtime.runner.coordinator.workers import WorkerPool
from jevtime.runner.messages import Done, Go, PrepareTurn, SendFiller
from jevtime.runner.rules import schedule, warm_up
from jevtime.runner.rules.budget import Budget
from jevtime.runner.rules.caps import budgets
from jevtime.runner.rules.health import is_outage, is_still_starting
from jevtime.runner.rules.plan import Plan, starters
from jevtime.runner.rules.turns import Turn

_POLL_S = 0.01


class Coordinator:
    def __init__(
        self,
        plan: Plan,
        folder: Path,
        recorder: Recorder,
        workers: WorkerPool,
        observer: Observer,
        origin_ns: int,
        doors: dict[str, Door],
    ) -> None:
        self._plan = plan
        self._scenario = plan.scenario
        self._folder = folder
        self._recorder = recorder
        self._progress = recorder.progress
        self._workers = workers
        self._observer = observer
        self._origin_ns = origin_ns
        self._doors = doors
        self._salt = os.urandom(8).hex()
        self._servers: list[Server] = []
        self._meters: dict[Address | str, Meter | None] = {}  # By server. It is None for one that is out of sight.
        self._stages: dict[str, tuple[str, int | None]] = {}

    def perform(self) -> None:
        plan, progress = self._plan, self._progress
        groups = plan.groups([arm for arm in plan.arms if not schedule.is_complete(plan, progress, arm)])
        for group in groups[1:]:  # find a wrong key before the first block, not after it
            if not (starters(self._scenario, group) or code_arms(plan, group)):
                for arm in group:
                    self._warm_up(arm, only_check=True)
        for group in groups:
            if self._workers.should_stop or self._is_refused():
                break
            with self._serving(group):
                for arm in group:
                    self._warm_up(arm)
                if not self._is_refused():
                    self._follow_schedule(group)
                    self._cool_down(group)
        if all(schedule.is_complete(plan, progress, arm) for arm in plan.arms):
            self._recorder.write(Event("finished"))

    def _is_refused(self) -> bool:
        """An arm stopped before its first case, so the run ends. A resume goes on: the others may have work left."""
        return self._progress.sitting == 0 and any(not self._progress.seen(arm) for arm in self._progress.stopped)

    def _warm_up(self, arm: str, only_check: bool = False) -> None:
        for judge in self._scenario.judges_of(arm):
            calls = self._progress.warm_ups[arm, judge]
            while not (arm in self._progress.stopped or self._workers.should_stop or self._is_refused()):
                marker = schedule.next_warm_up_marker(self._plan, self._progress, arm, judge, self._salt)
                if marker is None or (only_check and calls and not warm_up.failed(calls)):
                    if warm_up.failed(calls) and not (self._scenario.may_be_down(arm, judge) and is_outage(calls)):
                        self._stop_arm(arm, f"the warm-up of {judge} failed. {complaint(calls[-1])}")
                    break
                self._stage(arm, "warming up")
                order = SendFiller(arm=arm, judge=judge, phase="warmup", marker=marker, budgets=self._budgets(arm))
                self._stop_on_problem(arm, self._workers.ask([order]))

    def _follow_schedule(self, group: list[str]) -> None:
        while not self._workers.should_stop:
            step = schedule.next_step(self._plan, self._progress, group, self._salt)
            if step is None:
                return
            if isinstance(step, schedule.LevelDone):
                self._recorder.write(Event("level_done", step.arm, step.level))
                self._stage(step.arm, "done")
            else:
                self._take_turn(step)

    def _take_turn(self, turn: Turn) -> None:
        text = str(turn.load) + (f", pass {turn.pass_number + 1}" if turn.pass_number else "")
        if not turn.unaltered_for and self._stages.get(turn.arm) != (text, turn.total):
            self._stages[turn.arm] = text, turn.total
            done = self._progress.backlogs[turn.arm, turn.level, turn.pass_number].done
            self._observer.stage(turn.arm, text, total=turn.total, done=done)
        elif turn.unaltered_for and self._stages.get(turn.arm, ("", None))[0] != text:
            self._stage(turn.arm, "asking for verdicts")
        count = min(self._workers.size, turn.load.concurrency or self._plan.load.max_in_flight)
        orders = [
            PrepareTurn(
                turn=replace(turn, worker=worker, workers=count),
                budgets=self._budgets(turn.arm, count),
                is_sweep=self._plan.sweep is not None,
            )
            for worker in range(count)
        ]
        self._workers.ask(orders)
        with ExitStack() as stack:
            for meter, judges in self._meters_of(turn.arm).items():
                stack.enter_context(meter.during(turn, judges))
            replies = self._workers.ask([Go()] * count)
        self._stop_on_problem(turn.arm, replies)

    def _meters_of(self, arm: str) -> dict[Meter, tuple[str, ...]]:
        """Each with the judges on its server. There are none if one is missing, or a part would pass for the whole."""
        meters: dict[Meter, tuple[str, ...]] = {}
        for judge in self._scenario.judges_of(arm):
            if (server := self._scenario.server_of(judge)) in self._meters:
                if (meter := self._meters[server]) is None:
                    return {}
                meters[meter] = (*meters.get(meter, ()), judge)
        return meters

    def _budgets(self, arm: str, workers: int = 1) -> dict[str, Budget]:
        return budgets(self._plan, self._progress, arm, workers)

    def _stage(self, arm: str, text: str) -> None:
        self._stages[arm] = text, None
        self._observer.stage(arm, text)

    def _stop_on_problem(self, arm: str, replies: list[Done]) -> None:
        needed = [judge for judge in self._scenario.judges_of(arm) if not self._scenario.may_be_down(arm, judge)]
        exits = [self._exit_message(judge) for judge in needed]
        if problem := next(filter(None, exits + [reply.problem for reply in replies]), ""):
            self._stop_arm(arm, problem)

    def _stop_arm(self, arm: str, problem: str) -> None:
        self._recorder.write(Event("arm_stopped", arm, message=self._exit_message(arm) or problem))
        self._stage(arm, "stopped")

    def _exit_message(self, arm: str) -> str:
        messages = (server.exit_message() for server in self._servers if self._judge_at(server, arm))
        return next(filter(None, messages), "")

    def _judge_at(self, server: Server, arm: str) -> str:
        """The judge through which the arm calls this server, if it does."""
        for judge in self._scenario.judges_of(arm):
            if self._scenario.server_of(judge) == self._scenario.server_of(server.name):
                return judge
        return ""

    @contextmanager
    def _spans(self, kind: SpanKind, arms: list[str], start_ns: int | None = None) -> Iterator[None]:
        spans = [Span(kind=kind, arm=arm, start_ns=(start_ns or perf_counter_ns()) - self._origin_ns) for arm in arms]
        self._recorder.write(*spans)
        try:
            yield
        finally:
            self._recorder.write(*(replace(span, end_ns=perf_counter_ns() - self._origin_ns) for span in spans))

    @contextmanager
    def _serving(self, group: list[str]) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(self._meters.clear)
            for name in starters(self._scenario, group):
                self._start_server(name, group, stack)
            for name in code_arms(self._plan, group):  # after the servers, which the code may call
                self._start_code(name, group, stack)
            try:
                yield
            except BaseException:
                self._workers.close()  # before the servers, or requests in flight would be logged as their failures
                raise

    def _start_server(self, name: str, group: list[str], stack: ExitStack) -> None:
        arm = self._scenario.servers[name]
        check_startable(name, arm, self._plan.folder, patience_s=2)
        meter = stack.enter_context(closing(Meter(self._recorder, self._origin_ns)))
        server = Server(name, self._scenario, self._plan.folder, self._folder, start_command(arm), meter)
        self._servers.append(server)
        users = [arm for arm in group if self._judge_at(server, arm)]
        stack.callback(self._servers.remove, server)
        stack.callback(self._shut_down, server, users)
        self._await_start(users, server.launched_ns, lambda: self._wait_until_up(server, users[0]))
        self._keep_meter(name, meter, address_of(arm.url).port)

    def _start_code(self, name: str, group: list[str], stack: ExitStack) -> None:
        meter = stack.enter_context(closing(Meter(self._recorder, self._origin_ns)))
        keeper = HostKeeper(name, self._plan, self._folder, self._doors[name], meter, self._workers)
        users = [arm for arm in group if name in self._scenario.judges_of(arm)]
        stack.callback(self._shut_down, keeper, users)
        self._await_start(users, keeper.launched_ns, keeper.wait_until_ready)
        self._keep_meter(name, meter, port=None)

    def _keep_meter(self, name: str, meter: Meter, port: int | None) -> None:
        if not (is_in_sight := meter.sees(port)):
            meter.close()
        self._meters[self._scenario.server_of(name)] = meter if is_in_sight else None

    def _await_start(self, users: list[str], launched_ns: int, wait: Callable[[], str]) -> None:
        self._stage(users[0], "starting")
        with self._spans("startup", users, launched_ns):
            problem = wait()
        if problem:
            for arm in users:
                self._stop_arm(arm, problem)

    def _shut_down(self, server: Server | HostKeeper, users: list[str]) -> None:
        with self._spans("shutdown", users):
            server.stop()

    def _wait_until_up(self, server: Server, arm: str) -> str:
        """What is wrong, if anything. A health route may say yes too early, so only a real request counts."""
        waiting_for = "nothing listens on its port"
        pause_s = _POLL_S
        while not (self._workers.should_stop or server.exit_message()):
            if is_listening(server.arm):
                marker = make_marker(os.urandom(8)) if self._plan.load.markers else ""
                judge = self._judge_at(server, arm)
                order = SendFiller(arm=arm, judge=judge, phase="startup", marker=marker, budgets=self._budgets(arm))
                [reply] = self._workers.ask([order])
                if reply.problem or (reply.filler and not is_still_starting(reply.filler)):
                    return reply.problem
                waiting_for = complaint(reply.filler) if reply.filler else waiting_for
                pause_s = min(0.25, pause_s * 1.1)
            if perf_counter_ns() - server.launched_ns > server.arm.start_timeout * 1e9:
                late = f"the server of {server.name} gave no answer by its start_timeout ({waiting_for})."
                return late + server.last_lines()
            time.sleep(pause_s)
            self._workers.tick()
        return server.exit_message()

    def _cool_down(self, group: list[str]) -> None:
        for arm in group:
            pause_s = max(self._scenario.servers[judge].cooldown for judge in self._scenario.judges_of(arm))
            if not pause_s or arm in self._progress.stopped or self._workers.should_stop:
                continue
            self._stage(arm, "cooling down")
            deadline = time.monotonic() + pause_s
            with self._spans("cooldown", [arm]):
                while (left_s := deadline - time.monotonic()) > 0 and not self._workers.should_stop:
                    time.sleep(min(left_s, 0.1))
                    self._workers.tick()
            self._stage(arm, "done")
