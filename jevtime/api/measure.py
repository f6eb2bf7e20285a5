"""Planning and making a run."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from jevtime.model.bounds import MAX_RATE
from jevtime.model.errors import InputError, RunError, hint
from jevtime.model.scenario import Level, Sweep
from jevtime.runner.launch import Ending, Options, launch
from jevtime.runner.plan import Plan, check_plan
from jevtime.runner.sitting import NextLevel
from jevtime.scenario.cases import load_cases
from jevtime.scenario.file import build_scenario, read_scenario
from jevtime.wire.descriptors import make_room

if TYPE_CHECKING:
    from jevtime.api.runs import Run

Source = str | PathLike[str] | Mapping[str, Any]
_LEVEL_S, _SEARCH_LEVEL_S = 10, 20
_FEWEST_IN_FIRST_LEVEL = 5


def run(
    scenario: Source,
    out: str | PathLike[str] | None = None,
    *,
    arms: Sequence[str] = (),
    limit: int | None = None,
    resume: bool = False,
    **load: Any,
) -> "Run":
    """Runs a scenario, given as a file or as its tables. Other keywords replace keys of [load].

    It blocks until the run ends. The sending is done by other processes, so a running event loop is no obstacle.
    """
    from jevtime.api.runs import Run

    ending = measure(
        make_plan(scenario, [arms] if isinstance(arms, str) else arms, limit, load),
        Options(None if out is None else Path(out), resume=resume),
    )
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
    path = None if isinstance(source, Mapping) else Path(source)
    table = dict(source) if isinstance(source, Mapping) else read_scenario(Path(source))
    table |= {"arms": arms_table} if arms_table else {}
    given = {key: value for key, value in (load or {}).items() if value is not None}
    if {"rate", "concurrency"} <= given.keys():
        raise InputError("give --concurrency or --rate, not both")
    if isinstance(written := table.get("load", {}), dict):
        replaced = ("rate", "concurrency") if sweep or given.keys() & {"rate", "concurrency"} else ()
        table["load"] = _sweep_defaults(sweep) | {key: written[key] for key in written if key not in replaced} | given
    if limit is not None and isinstance(table.setdefault("cases", {}), dict):
        table["cases"] = table["cases"] | {"limit": limit}
    try:
        scenario = build_scenario(table)
        for name in arms:
            if name not in scenario.arms:
                raise InputError(f"no arm {name!r}; {hint(name, scenario.arms)}")
        if sweep and scenario.load.passes > 1:
            raise InputError("load.passes does not go with a sweep")
    except InputError as error:
        raise InputError(f"{path}: {error}" if path else str(error)) from None
    if "max_in_flight" not in table["load"]:  # the default gives way to the machine's limit
        judges = max(len(scenario.judges_of(name)) for name in scenario.arms)
        room = max(1, make_room(scenario.load.max_in_flight * judges) // judges)
        scenario = replace(scenario, load=replace(scenario.load, max_in_flight=room))
    folder = path.parent if path else Path()
    plan = Plan(scenario, list(dict.fromkeys(arms or scenario.arms)), load_cases(scenario, folder), folder, sweep)
    check_plan(plan)
    return plan


def _sweep_defaults(sweep: Sweep | None) -> dict[str, Any]:
    if sweep is None:
        return {}
    return {"duration": _LEVEL_S} if sweep.levels else {"duration": _SEARCH_LEVEL_S, "arrivals": "poisson"}


def measure(plan: Plan, options: Options) -> Ending:
    if plan.sweep is None:
        return launch(plan, options)
    if listed := plan.sweep.levels:
        return launch(plan, options, lambda _: lambda _, number, __: listed[number] if number < len(listed) else None)
    return launch(plan, options, lambda folder: _search(plan, folder))


def _search(plan: Plan, folder: Path) -> NextLevel:
    """Judges each level as the report will, from the log, so that the two cannot disagree."""
    from jevtime.log.reader import RunReader
    from jevtime.report.figures import Scored
    from jevtime.report.levels import levels, tried
    from jevtime.report.summary import spans_by_arm
    from jevtime.stats.search import next_rate

    scenario, reader = plan.scenario, RunReader(folder)
    history: dict[str, list[tuple[float, bool]]] = {arm: [] for arm in plan.arms}

    def next_level(arm: str, _: int, latency_s: float) -> Level | None:
        news = reader.read()
        turns = spans_by_arm(news, "turn")
        for name, found in history.items():
            found += tried(levels(news, name, Scored(news.attempts.having("arm", name)), turns[name]))
        caps = [scenario.servers[judge].max_rpm for judge in scenario.judges_of(arm)]
        highest = min([MAX_RATE, *(cap / 60 / scenario.orders for cap in caps if cap)])
        first = max(0.5 / latency_s if latency_s else 1, _FEWEST_IN_FIRST_LEVEL / (scenario.load.duration or 1))
        rate = next_rate(history[arm], first, highest)
        return None if rate is None else Level(rate=max(rate, 0.001))

    return next_level
