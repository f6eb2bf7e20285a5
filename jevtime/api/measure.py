"""Planning and making a run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from jevtime.api.functions import LiveFunctions, name_of
from jevtime.cases.loading import load_cases
from jevtime.model.arrivals import file_and_column
from jevtime.model.errors import InputError, RunError, hint
from jevtime.model.scenario import Caps, Scenario, Sweep
from jevtime.model.units import parse_rate
from jevtime.runner.checks import check_plan
from jevtime.runner.coordinator.launch import Options, launch
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.shuffling import shuffled
from jevtime.scenario.file import build_scenario, convert, read_scenario
from jevtime.wire.descriptors import make_room

if TYPE_CHECKING:
    from jevtime.api.runs import Run

Source = str | PathLike[str] | Mapping[str, Any]
_LEVEL_S = 10
_MOST_IN_FLIGHT = 8192  # by default, for a slow judge at a high rate
_LOADS = {"rate", "concurrency"}


def run(
    scenario: Source | Callable[[Any], Any],
    out: str | PathLike[str] | None = None,
    *,
    arms: Sequence[str] = (),
    limit: int | None = None,
    resume: bool = False,
    max_cost: float | None = None,
    max_calls: int | None = None,
    **load: Any,
) -> "Run":
    """Runs a scenario, given as a file, as its tables or as one function. Other keywords replace keys of [load].

    `max_cost` is a ceiling in USD for all arms together, and `max_calls` is one for each judge.
    It blocks until the run ends. The sending is done by other processes, so a running event loop is no obstacle.
    """
    from jevtime.api.runs import Run

    if callable(scenario):
        scenario = {"arms": {name_of(scenario): scenario}}
    load |= {"max_cost": max_cost, "max_calls": max_calls}
    plan = make_plan(scenario, arms=[arms] if isinstance(arms, str) else arms, limit=limit, load=load)
    ending = launch(plan, Options(out=None if out is None else Path(out), resume=resume))
    if ending.problem:
        raise RunError(ending.problem)
    finished = Run(ending.folder)
    with suppress(OSError):
        finished.save_summary()
    return finished


def make_plan(
    source: Source,
    arms: Sequence[str] = (),
    limit: int | None = None,
    load: Mapping[str, Any] | None = None,
    sweep: Sweep | None = None,
    arms_table: Mapping[str, Any] | None = None,
) -> Plan:
    """`load` has the options that replace keys of [load], and those that are the command's caps."""
    load = {key: value for key, value in (load or {}).items() if value is not None}
    caps = convert({key: load.pop(key) for key in Caps.__struct_fields__ if key in load}, Caps, "")
    path = None if isinstance(source, Mapping) else Path(source)
    table = dict(source) if isinstance(source, Mapping) else read_scenario(Path(source))
    if arms_table:
        table["arms"] = arms_table
    functions = LiveFunctions()
    table["arms"] = functions.named(table.get("arms", {}))
    table["load"] = _load_table(table.get("load", {}), load, sweep)
    lacks_duration = isinstance(table["load"], dict) and "duration" not in table["load"]
    has_default_duration = lacks_duration and bool(sweep and sweep.levels)
    if has_default_duration:
        table["load"]["duration"] = _LEVEL_S
    if load and isinstance(defaults := table.get("defaults"), dict):  # an option for all arms replaces a default
        table["defaults"] = {key: value for key, value in defaults.items() if key not in load}
    if limit is not None and isinstance(table.setdefault("cases", {}), dict):
        table["cases"] = table["cases"] | {"limit": limit}
    try:
        scenario = build_scenario(table)
        for name in arms:
            if not scenario.arms_called(name):
                raise InputError(f"no arm {name!r}; {hint(name, [*table['arms'], *scenario.arms])}")
        if sweep and scenario.load.passes > 1:
            raise InputError("load.passes does not go with a sweep")
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from None
    folder = path.parent if path else Path()
    plan = Plan(
        scenario=scenario,
        arms=list(dict.fromkeys(each for name in arms or scenario.arms for each in scenario.arms_called(name))),
        cases=load_cases(scenario, folder),
        folder=folder,
        sweep=sweep,
        functions=functions.pickled,
        has_default_duration=has_default_duration,
        caps=caps,
    )
    if "max_in_flight" not in table["load"]:
        plan = _with_default_cap(plan)
    plan = _with_arrival_log(plan, is_option=bool(load.get("arrivals")))
    check_plan(plan)
    return replace(plan, cases=shuffled(plan.cases, plan.load.seed)) if plan.is_shuffled else plan


def _with_arrival_log(plan: Plan, is_option: bool) -> Plan:
    """An option's file is relative to the working folder. A scenario's is only read for the runs that have a rate."""
    if (log := file_and_column(plan.load.arrivals or "")) is None:
        return plan
    if not plan.is_paced:
        if is_option:
            raise InputError("--arrivals needs --rate, to which the log is scaled; in a sweep, --slo does too")
        return plan
    from jevtime.scenario.arrivals import read_arrivals  # numpy is slow to import

    file, column = log
    folder = Path() if is_option else plan.folder
    return replace(plan, arrival_log=read_arrivals(folder / expanduser(file), column))


def _load_table(written: Any, given: Mapping[str, Any], sweep: Sweep | None) -> Any:
    """Options replace what the scenario says, which replaces a sweep's defaults."""
    if given.keys() >= _LOADS:
        raise InputError("give --concurrency or --rate, not both")
    if not isinstance(written, dict):
        return written  # building the scenario reports it
    if sweep or given.keys() & _LOADS:
        written = {key: value for key, value in written.items() if key not in _LOADS}
    defaults = {"arrivals": "poisson"} if sweep and not sweep.levels else {}
    table = defaults | written | dict(given)
    if isinstance(table.get("need"), str):
        table["need"] = parse_rate(table["need"])
    if isinstance(table.get("require"), str):
        table["require"] = [table["require"]]
    return table


def _with_default_cap(plan: Plan) -> Plan:
    load = replace(plan.load, max_in_flight=_within_open_files(plan.scenario, plan.load.max_in_flight))
    room = _within_open_files(plan.scenario, _MOST_IN_FLIGHT) if plan.is_paced else 0
    return replace(plan, scenario=replace(plan.scenario, load=load), room_in_flight=room)


def _within_open_files(scenario: Scenario, in_flight: int) -> int:
    """The default max_in_flight gives way to the machine's limit."""
    judges = max(len(scenario.judges_of(name)) for name in scenario.arms)
    return max(1, make_room(in_flight * judges) // judges)
