"""The commands that make a run, and `init`."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from jevtime.cli.output import complain, emit, has_colour, say, show, warn
from jevtime.model.errors import InputError

if TYPE_CHECKING:
    from jevtime.runner.plan import Plan

ScenarioFile = Annotated[Path, Argument(metavar="SCENARIO", help="A TOML file; `jevtime init` writes one.")]
Out = Annotated[Path | None, Option(metavar="RUN", help="The run's folder. Default: a new one under results/.")]
Arms = Annotated[list[str] | None, Option("--arm", metavar="NAME", help="Only this arm. Repeatable.")]
Limit = Annotated[int | None, Option(metavar="N", help="Only the first N cases.")]
Concurrency = Annotated[int | None, Option(metavar="N", help="Keep N requests in flight.")]
Rate = Annotated[float | None, Option(metavar="R", help="Start R requests a second, whatever comes back.")]
Arrivals = Annotated[str | None, Option(metavar="KIND", help="With a rate: constant or poisson.")]
InFlight = Annotated[int | None, Option(metavar="N", help="With a rate: the cap on requests in flight.")]
Duration = Annotated[str | None, Option(metavar="30s", help="Send for this long, reusing cases with a marker.")]
Timeout = Annotated[str | None, Option(metavar="60s", help="Give up on a request after this long.")]
Workers = Annotated[int | None, Option(metavar="N", help="Split the load over N processes.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")]
Fresh = Annotated[bool, Option("--fresh", help="Mark every request, so that no cache knows it.")]
Resume = Annotated[bool, Option("--resume", help="Continue the run in --out.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show the first request, the count and the cost. Send nothing.")]
Cases = Annotated[Path | None, Option(metavar="FILE", help="JSON Lines, JSON, CSV, TSV or Parquet.")]


def demo(out: Out = None) -> None:
    """Time three simulated judges and a student. No key, no network."""
    from tempfile import TemporaryDirectory

    from jevtime.api.demo import demo_plan

    with TemporaryDirectory() as scratch:
        _perform(demo_plan(Path(scratch)), "demo", out)


def run(
    scenario: ScenarioFile,
    out: Out = None,
    arms: Arms = None,
    limit: Limit = None,
    concurrency: Concurrency = None,
    rate: Rate = None,
    arrivals: Arrivals = None,
    max_in_flight: InFlight = None,
    duration: Duration = None,
    timeout: Timeout = None,
    workers: Workers = None,
    ray: Ray = None,
    fresh: Fresh = False,
    resume: Resume = False,
    dry_run: DryRun = False,
) -> None:
    """Time the arms of a scenario."""
    from jevtime.api.measure import make_plan

    plan = make_plan(scenario, arms or (), limit, _load(locals()))
    _perform(plan, scenario.stem, out, resume, ray, dry_run)


def sweep(
    scenario: ScenarioFile,
    concurrency: Annotated[str | None, Option(metavar="1,2,4", help="Closed-loop levels. Default: 1 to 32.")] = None,
    rate: Annotated[str | None, Option(metavar="5,10,20", help="Open-loop levels, in requests a second.")] = None,
    slo: Annotated[str | None, Option(metavar="'p95<300ms'", help="Find the highest rate that holds this.")] = None,
    duration: Annotated[str | None, Option(metavar="10s", help="Of each level. Default: 10s; 20s in a search.")] = None,
    out: Out = None,
    arms: Arms = None,
    limit: Limit = None,
    arrivals: Arrivals = None,
    max_in_flight: InFlight = None,
    timeout: Timeout = None,
    workers: Workers = None,
    ray: Ray = None,
    fresh: Fresh = False,
    resume: Resume = False,
    dry_run: DryRun = False,
) -> None:
    """Find how much load each arm holds."""
    from jevtime.api.measure import make_plan
    from jevtime.model.scenario import Level, Sweep
    from jevtime.report.requirements import parse_slo
    from jevtime.scenario.file import convert

    load = _load(locals()) | {"concurrency": None, "rate": None}
    if concurrency and rate:
        raise InputError("give --concurrency or --rate, not both")
    if slo is not None:
        parse_slo(slo)
    key, listed = ("rate", rate) if rate else ("concurrency", concurrency or ("" if slo else "1,2,4,8,16,32"))
    levels = tuple(convert({key: word}, Level, "sweep") for word in listed.replace(",", " ").split())
    if not (levels or slo):
        raise InputError(f"--{key} lists no level")
    plan = make_plan(scenario, arms or (), limit, load, Sweep(levels, slo))
    _perform(plan, f"{scenario.stem}-sweep", out, resume, ray, dry_run)


def time(
    targets: Annotated[list[str], Argument(metavar="URL...", help="A URL, host:port, or a preset: typesafe:MODEL.")],
    model: Annotated[str | None, Option(metavar="M", help="For each target that names none.")] = None,
    cases: Cases = None,
    dialect: Annotated[str, Option(metavar="NAME", help="Where the path does not tell it.")] = "",
    key_env: Annotated[str | None, Option(metavar="NAME", help="The variable that holds the URL's key.")] = None,
    stream: Annotated[bool, Option("--stream", help="Stream generative judges.")] = False,
    out: Out = None,
    limit: Limit = None,
    concurrency: Concurrency = None,
    rate: Rate = None,
    duration: Duration = None,
    timeout: Timeout = None,
    workers: Workers = None,
    fresh: Fresh = False,
    resume: Resume = False,
    dry_run: DryRun = False,
) -> None:
    """Time judges by address, with no scenario file."""
    from jevtime.api.measure import make_plan
    from jevtime.api.targets import ask_servers, scenario_of
    from jevtime.model.scenario import Arm
    from jevtime.scenario.guess import guess_tables

    load = _load(locals())
    tables, assumed = scenario_of(targets, Arm(dialect=dialect, model=model, key_env=key_env, stream=stream))
    guessed, guesses = guess_tables(cases) if cases else ({}, "")
    plan = make_plan(tables | guessed, (), limit, load)
    if cases:
        say(f"{guesses}\nTo change these guesses: jevtime init --cases {cases}\n")
    if dry_run and assumed:
        say(f"A dry run asks no server, so it assumes System One for {', '.join(assumed)}.")
    _perform(plan if dry_run else ask_servers(plan, assumed, stream), "time", out, resume, dry_run=dry_run)


def init(
    cases: Cases = None,
    out: Annotated[Path, Option(metavar="FILE", help="The scenario to write.")] = Path("scenario.toml"),
) -> None:
    """Write a scenario to edit, from a case file's columns and labels."""
    import msgspec

    from jevtime.scenario.builtin import QUESTIONS
    from jevtime.scenario.guess import guess_tables
    from jevtime.scenario.starter import starter_text

    if out.exists():
        raise InputError(f"{out} exists; choose another --out")
    tables = {"cases": {"state": "state", "id": "id"}, "questions": msgspec.to_builtins(QUESTIONS)}
    if cases:
        tables, guesses = guess_tables(cases)
        say(guesses)
        same_drive = cases.absolute().drive == out.absolute().drive
        tables["cases"]["file"] = Path(os.path.relpath(cases, out.parent) if same_drive else cases).as_posix()
    emit([starter_text(tables)], out)
    say(f"Wrote {out}. Check it, then: jevtime run {out}")


def _load(options: dict[str, Any]) -> dict[str, Any]:
    """The options that replace keys of [load]."""
    from jevtime.model.scenario import Load

    return {key: value for key, value in options.items() if key in Load.__struct_fields__ and value is not False}


def _perform(
    plan: "Plan", label: str, out: Path | None, resume: bool = False, ray: str | None = None, dry_run: bool = False
) -> None:
    from jevtime.api.measure import measure
    from jevtime.cli.progress import progress
    from jevtime.runner.launch import Options

    if dry_run:
        _forecast(plan)
        return
    with progress(plan.arms) as observer:
        ending = measure(plan, Options(out, label, resume, ray, observer))
    from jevtime.api.runs import Run

    finished = Run(ending.folder)
    summary = finished.summarised()
    say("")
    emit(finished.rendered("table", colour=has_colour(sys.stdout)))
    warn(summary)
    if ending.problem:
        complain(f"{ending.problem}. What was measured is kept: make room, then use --resume --out {ending.folder}")
        raise Exit(1)
    say(f"\nSaved in {ending.folder}\nMore: jevtime report {ending.folder} --output report.html")
    finished.save_summary()
    if ending.interrupted and summary.partial:
        raise Exit(130)
    raise Exit(summary.partial or not all(arm.outcomes["compliant"] for arm in summary.arms.values()))


def _forecast(plan: "Plan") -> None:
    from jevtime.report.text.blocks import Grid, Paragraph
    from jevtime.report.words import dollars, printable
    from jevtime.runner.plan import forecast

    forecasts = [forecast(plan, arm) for arm in plan.arms]
    emit(printable(f"First request of {each.arm}, to {each.url}:\n{each.first_request}\n\n") for each in forecasts)
    rows = [
        [each.arm, f"{each.requests:,}" if each.requests else "open", dollars(each.cost), dollars(each.cost_per_1000)]
        for each in forecasts
    ]
    note = (
        f"Nothing was sent. {len(plan.cases):,} cases. Requests include the warm-up but no retries; in a timed run or "
        "a search their number depends on the judge. Costs take 4 bytes as a token and every reply as max_tokens long."
    )
    show([Grid(("arm", "requests", "estimated cost", "per 1,000"), rows), Paragraph(note, "quiet")])
