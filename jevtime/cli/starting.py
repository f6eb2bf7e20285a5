"""The commands that need no scenario file: `time` and `init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from jevtime.cli.options import (
    Cases,
    Concurrency,
    Deadline,
    DryRun,
    Duration,
    Fresh,
    Limit,
    MaxCalls,
    MaxCost,
    Need,
    Out,
    Precision,
    Race,
    Rate,
    Require,
    Resume,
    Timeout,
    Workers,
    load_options,
)
from jevtime.cli.output import emit, say
from jevtime.cli.performing import perform
from jevtime.model.errors import InputError

State = Annotated[str | None, Option(metavar="COLUMN,...", help="What the judge sees of --cases. Default: a guess.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The gold column of --cases, or none. Default: a guess.")]


def time(
    context: Context,
    targets: Annotated[
        list[str], Argument(metavar="URL...", help="A URL, host:port, a preset (typesafe:MODEL), or FILE.py:FUNCTION.")
    ],
    model: Annotated[str | None, Option(metavar="M", help="For each target that names none.")] = None,
    cases: Cases = None,
    state: State = None,
    label: Label = None,
    dialect: Annotated[str, Option(metavar="NAME", help="Where the path does not tell it.")] = "",
    key_env: Annotated[str | None, Option(metavar="NAME", help="The variable that holds the URL's key.")] = None,
    stream: Annotated[bool, Option("--stream", help="Stream generative judges.")] = False,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any key of an arm, as in body.temperature=0.")
    ] = None,
    out: Out = None,
    limit: Limit = None,
    concurrency: Concurrency = None,
    rate: Rate = None,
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
    fresh: Fresh = False,
    resume: Resume = False,
    dry_run: DryRun = False,
) -> None:
    """Time judges by address, with no scenario file."""
    from jevtime.api.measure import make_plan
    from jevtime.api.targets import ask_servers, scenario_of, with_settings

    shared = {"dialect": dialect, "model": model, "key_env": key_env, "stream": stream}
    tables, assumed = scenario_of(targets, with_settings(shared, settings or []))
    guessed, guesses = _guess(cases, state, label)
    plan = make_plan(tables | guessed, (), limit, load_options(context))
    if cases:
        say(guesses)
        say(f"To change these guesses: --state, --label, or jevtime init --cases {shlex.quote(str(cases))}\n")
    if dry_run and assumed:
        say(f"A dry run asks no server, so it assumes System One for {', '.join(assumed)}.")
    perform(
        plan if dry_run else ask_servers(plan, assumed),
        "time",
        out,
        resume,
        dry_run=dry_run,
        requirements=require or (),
        need=need,
    )


def init(
    cases: Cases = None,
    state: State = None,
    label: Label = None,
    out: Annotated[Path, Option(metavar="FILE", help="The scenario to write.")] = Path("scenario.toml"),
) -> None:
    """Write a scenario to edit, from a case file's columns and labels."""
    import msgspec

    from jevtime.cases.builtin import QUESTIONS
    from jevtime.scenario.starter import starter_text

    if out.exists():
        raise InputError(f"{out} exists; choose another --out")
    tables, guesses = _guess(cases, state, label)
    if cases:
        say(guesses)
        same_drive = cases.absolute().drive == out.absolute().drive
        tables["cases"]["file"] = Path(os.path.relpath(cases, out.parent) if same_drive else cases).as_posix()
    else:
        tables = {"cases": {"state": "state", "id": "id"}, "questions": msgspec.to_builtins(QUESTIONS)}
    emit([starter_text(tables)], out)
    say(f"Wrote {out}. Check it, then: jevtime run {out}")


def _guess(cases: Path | None, state: str | None, label: str | None) -> tuple[dict[str, Any], str]:
    if cases:
        from jevtime.cases.guess import guess_tables

        return guess_tables(cases, state=state, label=label)
    if state is not None or label is not None:
        raise InputError("--state and --label name columns of a case file; add --cases FILE")
    return {}, ""
