"""From a plan to a run folder: everything that can be refused is refused before the folder is written."""

import signal
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePath
from time import perf_counter_ns
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jevtime.dialects import dialect_of
from jevtime.log.folder import LOCK, MANIFEST, hash_cases, locked, new_folder, read_manifest, timestamp, write_run
from jevtime.log.writer import LogWriter, next_sitting
from jevtime.model.case import batches
from jevtime.model.errors import InputError, RunError
from jevtime.model.records import Event, Manifest, Segment
from jevtime.model.secrets import masked_scenario
from jevtime.runner.crew import Crew, Observer, WorkerLost
from jevtime.runner.keys import headers_of, masker_of
from jevtime.runner.ledger import Ledger
from jevtime.runner.links import Link, LocalLink, ray_links
from jevtime.runner.machine import OthersLoad, describe_machine, describe_versions
from jevtime.runner.messages import Setup, States
from jevtime.runner.plan import Plan
from jevtime.runner.servers import check_startable, starters
from jevtime.runner.sitting import NextLevel, Sitting
from jevtime.wire.descriptors import reserve_descriptors

_BUSY_SHARE = 0.55
_MAY_CHANGE = ("max_cost", "max_rpm", "key_env", "start_timeout", "workers", "file")  # on a resume


class Options(Struct, frozen=True):
    out: Path | None = None
    label: str = "run"  # names a new folder under results/
    resume: bool = False
    ray: str | None = None
    observer: Observer | None = None


class Ending(Struct):
    folder: Path
    interrupted: bool = False
    problem: str = ""


@contextmanager
def _first_interrupt_drains(ending: Ending) -> Iterator[None]:
    def handle(*_: object) -> None:
        if ending.interrupted:
            raise KeyboardInterrupt
        ending.interrupted = True

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield


def launch(plan: Plan, options: Options, levels: Callable[[Path], NextLevel] | None = None) -> Ending:
    scenario, origin_ns = plan.scenario, perf_counter_ns()
    _check(plan, options)
    ending, logs = Ending(Path()), list[LogWriter]()

    def should_stop() -> bool:
        return ending.interrupted or any(log.problem for log in logs)

    with ExitStack() as stack:
        if options.out:
            stack.enter_context(locked(options.out))
        for name in starters(scenario, plan.arms):  # after a kill, the last sitting's servers take a moment to end
            check_startable(name, scenario.servers[name], plan.folder, patience_s=7 * options.resume)
        others = OthersLoad()
        count = scenario.load.workers
        links: list[Link] = ray_links(options.ray, count) if options.ray else [LocalLink() for _ in range(count)]
        crew = Crew(links, options.observer, should_stop)
        stack.callback(crew.close)
        with ThreadPoolExecutor(1) as thread:  # a large set is hashed while it goes to the workers
            described = thread.submit(_manifest, plan)
            for batch in batches(plan.cases):
                crew.tell([States([bytes(case.state) for case in batch])] * count)
        manifest, ledger = described.result(), Ledger(scenario)
        resumed = options.out is not None and (options.out / MANIFEST).exists()
        if options.out and resumed:
            _catch_up(options.out, manifest, ledger, options.resume)
            if ledger.finished:
                return Ending(options.out)
        sitting = next_sitting(options.out) if options.out else 0
        try:
            ready = crew.ask([Setup(scenario, plan.arms, str(plan.folder.absolute()), sitting, origin_ns)] * count)
        except WorkerLost as lost:
            raise RunError(f"{lost} before anything was sent") from None
        busy = others.share()
        ending.folder = options.out or new_folder(options.label)
        if not options.out:
            stack.enter_context(locked(ending.folder))
        if not resumed:
            stamps = "kernel" if all(reply.stamps == "kernel" for reply in ready) else "read"
            write_run(ending.folder, replace(manifest, stamp_source=stamps), plan.cases)
        logs.append(log := LogWriter(ending.folder))
        log.write(0, Segment(sitting, socket.gethostname(), timestamp(), None))
        stack.callback(log.close)
        stack.callback(crew.close)  # first, since closing brings in the last records
        crew.write_to(log)
        if busy > _BUSY_SHARE and not options.ray:
            log.write(0, Event("busy_machine", message=f"{busy:.0%}"))
        with _first_interrupt_drains(ending):
            try:
                work = Sitting(plan, ending.folder, log, crew, ledger, origin_ns, options.observer, should_stop)
                work.perform(levels and levels(ending.folder))
            except WorkerLost as lost:
                log.write(0, Event("worker_lost", message=str(lost)))
    ending.problem = log.problem
    return ending


def _check(plan: Plan, options: Options) -> None:
    scenario, load = plan.scenario, plan.scenario.load
    if options.resume and not (options.out and any((options.out / name).exists() for name in (MANIFEST, LOCK))):
        raise InputError("--resume needs --out with the folder of an earlier run")
    if options.ray:
        return  # keys and limits are the nodes' own
    for name in scenario.judges(plan.arms):
        try:
            headers_of(scenario.servers[name], dialect_of(scenario.servers[name], scenario.questions))
        except InputError as error:
            raise InputError(f"arms.{name}: {error}") from None
    in_flight = max((level.concurrency or load.max_in_flight for level in plan.levels), default=load.max_in_flight)
    reserve_descriptors(-(-in_flight // load.workers) * max(len(scenario.judges_of(arm)) for arm in plan.arms))


def _manifest(plan: Plan) -> Manifest:
    scenario = masked_scenario(plan.scenario, masker_of(plan.scenario))
    file = scenario.cases.file and PurePath(scenario.cases.file).name
    return Manifest(
        created=timestamp(),
        scenario=replace(scenario, cases=replace(scenario.cases, file=file)),
        arms=plan.arms,
        cases_sha256=hash_cases(plan.cases),
        order=plan.order,
        sweep=plan.sweep,
        machine=describe_machine(),
        versions=describe_versions(),
    )


def _catch_up(folder: Path, manifest: Manifest, ledger: Ledger, resume: bool) -> None:
    from jevtime.log.reader import read_run

    if not resume:
        raise InputError(f"{folder} already holds a run; choose another --out, or continue it with --resume")
    before, now = (
        msgspec.json.decode(msgspec.json.encode({**msgspec.to_builtins(side.scenario), "run": _identity(side)}))
        for side in (read_manifest(folder), manifest)
    )
    with suppress(StopIteration):
        changed = next(_differences(before, now, ""))
        raise InputError(f"cannot resume {folder}: {changed}; use the same scenario, cases and options")
    ledger.catch_up(read_run(folder))


def _identity(manifest: Manifest) -> dict[str, Any]:
    return {"arms": manifest.arms, "sweep": manifest.sweep, "cases": manifest.cases_sha256[:12]}


def _differences(before: Any, now: Any, path: str) -> Iterator[str]:
    if isinstance(before, dict) and isinstance(now, dict):
        free = path in ("load", "cases") or (path.startswith("arms.") and not path.endswith((".body", ".headers")))
        for key in before | now:
            if not (free and key in _MAY_CHANGE):
                yield from _differences(before.get(key), now.get(key), f"{path}.{key}".lstrip("."))
        if path.endswith(("criteria", "questions")) and list(before) != list(now):
            yield f"the order of {path} has changed"
    elif before != now:
        was, is_now = ("unset" if value is None else repr(value)[:60] for value in (before, now))
        yield f"{path.removeprefix('run.')} changed from {was} to {is_now}"
