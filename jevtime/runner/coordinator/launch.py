"""From a plan to a run folder: everything that can be refused is refused before the folder is written."""

import math
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter_ns

from msgspec import Struct
from msgspec.structs import replace

from jevtime.dialects import dialect_of
from jevtime.log.folder import LOCK, MANIFEST, locked, new_folder, timestamp, write_run
from jevtime.log.writer import LogWriter, next_sitting
from jevtime.model.case import batches
from jevtime.model.errors import InputError, RunError
from jevtime.model.records import LOCAL_HOST, Event, Manifest, Segment
from jevtime.model.vocabulary import StampSource
from jevtime.runner.coordinator.coordinator import Coordinator
from jevtime.runner.coordinator.hosts import Door, check_hostable, code_arms
from jevtime.runner.coordinator.interruptions import Interruptions
from jevtime.runner.coordinator.links import Link, LocalLink, ray_links
from jevtime.runner.coordinator.machine import OthersLoad
from jevtime.runner.coordinator.recorder import NoObserver, Observer, Recorder
from jevtime.runner.coordinator.resuming import in_stored_order, manifest_of, take_up
from jevtime.runner.coordinator.servers import check_startable
from jevtime.runner.coordinator.workers import WorkerLost, WorkerPool
from jevtime.runner.keys import headers_of
from jevtime.runner.messages import Setup, States
from jevtime.runner.rules.plan import Plan, starters
from jevtime.runner.rules.progress import Progress
from jevtime.runner.shared_states import shared
from jevtime.wire.descriptors import reserve_descriptors

_BUSY_SHARE = 0.55
_SERVERS_END_S = 7  # after a kill, the last sitting's servers take a moment to end


class Options(Struct, frozen=True):
    out: Path | None = None
    label: str = "run"  # names a new folder under results/
    resume: bool = False
    ray: str | None = None
    observer: Observer = NoObserver()
    on_start: Callable[[Progress], None] | None = None  # It is given the progress, which it may then read at any time.


class Ending(Struct, frozen=True):
    folder: Path
    interrupted: bool = False
    problem: str = ""


def launch(plan: Plan, options: Options) -> Ending:
    origin_ns = perf_counter_ns()
    _check(plan, options)
    interruptions = Interruptions()
    with ExitStack() as stack:
        if options.out:
            stack.enter_context(locked(options.out))
        for name in starters(plan.scenario, plan.arms):
            patience_s = _SERVERS_END_S if options.resume else 0
            check_startable(name, plan.scenario.servers[name], plan.folder, patience_s)
        if options.out and options.resume:
            plan = in_stored_order(options.out, plan)
        others = OthersLoad()
        workers = WorkerPool(_links(plan, options), options.observer, interruptions)
        stack.callback(workers.close)
        handover = stack.enter_context(ExitStack())
        manifest = _hand_out_cases(plan, workers, options, handover)
        plan, progress = _starting_point(plan, manifest, options)
        if options.out and progress.finished:
            return Ending(options.out)
        sitting = next_sitting(options.out) if options.out else 0
        doors = _open_doors(plan, stack)
        stamps = _set_up(workers, plan, doors, sitting, origin_ns)
        handover.close()
        busy_share = others.share()

        folder = options.out or new_folder(options.label)
        if not options.out:
            stack.enter_context(locked(folder))
        if not (folder / MANIFEST).exists():
            write_run(folder, replace(manifest, stamp_source=stamps), plan.cases)
        recorder = Recorder(LogWriter(folder), progress, options.observer)
        stack.callback(recorder.log.close)
        stack.callback(workers.close)  # before the log, since closing brings in the last records
        recorder.write(Segment(sitting=sitting, host=LOCAL_HOST, started=timestamp(), stamps=None))
        workers.report_to(recorder)
        if options.on_start:
            options.on_start(progress)
        if busy_share > _BUSY_SHARE and not options.ray:
            recorder.write(Event("busy_machine", message=f"{busy_share:.0%}"))
        with interruptions.caught():
            try:
                Coordinator(plan, folder, recorder, workers, options.observer, origin_ns, doors).perform()
            except WorkerLost as lost:
                recorder.write(Event("worker_lost", message=str(lost)))
    return Ending(folder, interrupted=interruptions.interrupted, problem=recorder.log.problem)


def _check(plan: Plan, options: Options) -> None:
    scenario, load = plan.scenario, plan.load
    if options.resume and not (options.out and any((options.out / name).exists() for name in (MANIFEST, LOCK))):
        raise InputError("--resume needs --out with the folder of an earlier run")
    for name, arm in code_arms(plan, plan.arms).items():
        if options.ray:
            raise InputError(f"arms.{name}: code is served on this machine's loopback, which --ray cannot reach")
        check_hostable(name, arm, plan)
    if options.ray:
        return  # keys and limits are the nodes' own
    for name in scenario.judges(plan.arms):
        try:
            headers_of(scenario.servers[name], dialect_of(scenario.servers[name], scenario.questions))
        except InputError as error:
            raise InputError(f"arms.{name}: {error}") from None
    in_flight = max((level.concurrency or load.max_in_flight for level in plan.levels), default=load.max_in_flight)
    most_judges = max(len(scenario.judges_of(arm)) for arm in plan.arms)
    reserve_descriptors(math.ceil(in_flight / load.workers) * most_judges)


def _links(plan: Plan, options: Options) -> list[Link]:
    if options.ray:
        return ray_links(options.ray, plan.load.workers)
    return [LocalLink() for _ in range(plan.load.workers)]


def _hand_out_cases(plan: Plan, workers: WorkerPool, options: Options, handover: ExitStack) -> Manifest:
    """A large set is hashed for the manifest while it goes to the workers."""
    with ThreadPoolExecutor(1) as thread:
        manifest = thread.submit(manifest_of, plan)
        if workers.size > 1 and not options.ray:
            workers.tell([handover.enter_context(shared(plan.cases))] * workers.size)
        else:
            for batch in batches(plan.cases):
                workers.tell([States([bytes(case.state) for case in batch])] * workers.size)
    return manifest.result()


def _starting_point(plan: Plan, manifest: Manifest, options: Options) -> tuple[Plan, Progress]:
    if options.out is None or not (options.out / MANIFEST).exists():
        return plan, Progress(plan)
    if not options.resume:
        raise InputError(f"{options.out} already holds a run; choose another --out, or continue it with --resume")
    return take_up(options.out, plan, manifest)


def _open_doors(plan: Plan, stack: ExitStack) -> dict[str, Door]:
    doors = {name: Door() for name in code_arms(plan, plan.arms)}
    for door in doors.values():
        stack.enter_context(door.listener)
    return doors


def _set_up(workers: WorkerPool, plan: Plan, doors: dict[str, Door], sitting: int, origin_ns: int) -> StampSource:
    served = {name: doors[name].fitted(arm) for name, arm in code_arms(plan, plan.arms).items()}
    scenario = replace(plan.scenario, arms=plan.scenario.arms | served)
    setup = Setup(
        scenario=scenario,
        arms=plan.arms,
        folder=plan.folder.absolute(),
        sitting=sitting,
        origin_ns=origin_ns,
        coordinator_host=socket.gethostname(),
    )
    try:
        replies = workers.ask([setup] * workers.size)
    except WorkerLost as lost:
        raise RunError(f"{lost} before anything was sent") from None
    return "kernel" if all(reply.stamps == "kernel" for reply in replies) else "read"
