"""The commands that make a run from a scenario."""

from typing import Annotated

from typer import Context, Option

from jevtime.cli.options import (
    Arms,
    Arrivals,
    Concurrency,
    Deadline,
    DryRun,
    Duration,
    Fresh,
    InFlight,
    Limit,
    MaxCalls,
    MaxCost,
    Need,
    Out,
    Precision,
    Race,
    Rate,
    Ray,
    Require,
    Resume,
    ScenarioFile,
    Timeout,
    Workers,
    load_options,
)
from jevtime.cli.performing import perform
from jevtime.model.errors import InputError


def demo(out: Out = None) -> None:
    """Choose among three simulated judges. No key, no network."""
    from jevtime.api.demo import demo_plan

    perform(demo_plan(), "demo", out)


def run(
    context: Context,
    scenario: ScenarioFile,
    out: Out = None,
    arms: Arms = None,
    limit: Limit = None,
    concurrency: Concurrency = None,
    rate: Rate = None,
    arrivals: Arrivals = None,
    max_in_flight: InFlight = None,
    duration: Duration = None,
    precision: Precision = None,
    race: Race = False,
    deadline: Deadline = None,
    require: Require = None,
    need: Need = None,
    max_cost: MaxCost = None,
    max_calls: MaxCalls = None,
    timeout: Timeout = None,
    workers: Workers = None,
    ray: Ray = None,
    fresh: Fresh = False,
    resume: Resume = False,
    dry_run: DryRun = False,
) -> None:
    """Time the arms of a scenario."""
    from jevtime.api.measure import make_plan

    plan = make_plan(scenario, arms or (), limit, load_options(context))
    perform(plan, scenario.stem, out, resume, ray, dry_run, requirements=require or (), need=need)


def sweep(
    context: Context,
    scenario: ScenarioFile,
    concurrency: Annotated[str | None, Option(metavar="1,2,4", help="Closed-loop levels. Default: 1 to 32.")] = None,
    rate: Annotated[str | None, Option(metavar="5,10,20", help="Open-loop levels, in requests a second.")] = None,
    slo: Annotated[str | None, Option(metavar="'p95<300ms'", help="Find the highest rate that holds this.")] = None,
    need: Annotated[str | None, Option(metavar="50/s", help="With --slo: the replicas and cost for this rate.")] = None,
    duration: Annotated[
        str | None, Option(metavar="10s", help="Of each level. Default: 10s, or up to 2m for a slow, free judge.")
    ] = None,
    out: Out = None,
    arms: Arms = None,
    limit: Limit = None,
    arrivals: Arrivals = None,
    max_in_flight: InFlight = None,
    deadline: Deadline = None,
    max_cost: MaxCost = None,
    max_calls: MaxCalls = None,
    timeout: Timeout = None,
    workers: Workers = None,
    ray: Ray = None,
    fresh: Fresh = False,
    resume: Resume = False,
    dry_run: DryRun = False,
) -> None:
    """Find how much load each arm holds."""
    from jevtime.api.measure import make_plan
    from jevtime.api.runs import needed_rate
    from jevtime.model.scenario import Level, Sweep
    from jevtime.scenario.file import convert

    if concurrency and rate:
        raise InputError("give --concurrency or --rate, not both")
    key, listed = ("rate", rate) if rate else ("concurrency", concurrency or ("" if slo else "1,2,4,8,16,32"))
    levels = tuple(convert({key: word}, Level, "sweep") for word in listed.replace(",", " ").split())
    if not (levels or slo):
        raise InputError(f"--{key} lists no level")
    if need and not slo:
        raise InputError("--need goes with --slo, which says what one replica must hold")
    load = {name: value for name, value in load_options(context).items() if name not in ("concurrency", "rate")}
    plan = make_plan(scenario, arms or (), limit, load, Sweep(levels=levels, slo=slo, need=needed_rate(need)))
    perform(plan, f"{scenario.stem}-sweep", out, resume, ray, dry_run)
