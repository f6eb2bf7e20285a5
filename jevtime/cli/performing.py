"""Making a planned run and printing its report, or only saying what it would send."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from jevtime.cli.output import complain, emit, has_colour, say, warn
from jevtime.model.errors import RunError

if TYPE_CHECKING:
    from jevtime.runner.rules.plan import Plan


def perform(
    plan: "Plan",
    label: str,
    out: Path | None,
    resume: bool = False,
    ray: str | None = None,
    dry_run: bool = False,
    requirements: Sequence[str] = (),
    need: str | None = None,
) -> None:
    from jevtime.cli.progress import progress
    from jevtime.runner.coordinator.launch import Options, launch

    if requirements or need:  # A bad one is refused before anything is sent.
        from msgspec.structs import replace

        from jevtime.analysis.decide.limits import parse_requirements
        from jevtime.api.runs import needed_rate

        parse_requirements(requirements, plan.scenario)
        rate = needed_rate(need)
        if plan.load.race:  # They steer it, so the run keeps them.
            load = replace(plan.load, require=tuple(requirements) or plan.load.require, need=rate or plan.load.need)
            plan = replace(plan, scenario=replace(plan.scenario, load=load))
    if dry_run:
        from jevtime.cli.dry_run import show_forecast

        show_forecast(plan)
        return
    with progress(plan) as view:
        ending = launch(
            plan, Options(out=out, label=label, resume=resume, ray=ray, observer=view, on_start=view.follow)
        )
    from jevtime.api.runs import Run

    finished = Run(ending.folder).judged_by(require=requirements, need=need)
    summary = finished.summarised()
    say("")
    try:
        emit(finished.rendered("table", colour=has_colour(sys.stdout)))
    except RunError as error:
        raise RunError(f"{error}. What was measured is kept in {ending.folder}") from None
    warn(summary)
    if ending.problem:
        complain(f"{ending.problem}. What was measured is kept: make room, then use --resume --out {ending.folder}")
        raise Exit(1)
    say(f"\nSaved in {ending.folder}\nMore: jevtime report {ending.folder} --output report.html")
    if summary.partial:
        say(f"To go on, repeat the command with: --resume --out {ending.folder}")
    finished.save_summary()
    if ending.interrupted and summary.partial:
        raise Exit(130)
    raise Exit(summary.partial or not all(arm.outcomes["compliant"] for arm in summary.arms.values()))
