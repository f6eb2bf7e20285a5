"""Making a planned run and printing its report, or only saying what it would send."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from typer import Exit

from jevtime.cli.output import complain, emit, has_colour, say, show, warn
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
        _forecast(plan)
        return
    with progress(plan.arms) as observer:
        ending = launch(plan, Options(out=out, label=label, resume=resume, ray=ray, observer=observer))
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


def _forecast(plan: "Plan") -> None:
    from jevtime.report.text.blocks import Grid, Paragraph
    from jevtime.report.words import dollars, printable
    from jevtime.runner.forecast import forecast

    forecasts = [forecast(plan, arm) for arm in plan.arms]
    emit(printable(f"First request of {each.arm}, to {each.url}:\n{each.first_request}\n\n") for each in forecasts)
    rows = [
        [
            each.arm,
            f"{each.requests:,}" if each.requests else "open",
            dollars(each.cost, at_least=each.has_hourly_price),
            dollars(each.cost_per_1000, at_least=each.has_hourly_price),
        ]
        for each in forecasts
    ]
    note = (
        f"Nothing was sent. {len(plan.cases):,} cases. Requests include the shortest warm-up and no retries; in a "
        "timed run or a sweep their number depends on the judge. Costs take 4 bytes as a token and every reply as "
        "max_tokens long."
    )
    if any(each.has_hourly_price for each in forecasts):
        note += " They leave out hourly prices, since the time is not known yet."
    header = ["judge", "requests", "estimated cost", "cost per 1,000"]
    if any(each.requests_if_caching for each in forecasts):
        header.append("more if it caches")
        for row, each in zip(rows, forecasts, strict=True):
            cost = f", {dollars(each.cost_if_caching)}" if each.cost_if_caching else ""
            row.append(f"{each.requests_if_caching:,}{cost}")
        note += " A judge that caches gets each case as it is for the verdict, and with a marker for the time."
    show([Grid(header, rows), Paragraph(f"{note} {_caps_in_words(plan)}".strip(), "quiet")])


def _caps_in_words(plan: "Plan") -> str:
    from jevtime.runner.rules.caps import DEFAULT_CALLS, DEFAULT_DOLLARS

    if plan.caps.max_cost is not None:
        return f"All judges together get at most ${plan.caps.max_cost:g}."
    if not plan.is_open_ended:
        return ""
    return (
        f"A judge that may be billed gets at most its max_cost or else ${DEFAULT_DOLLARS}, or "
        f"{plan.caps.max_calls or DEFAULT_CALLS:,} calls where its cost is unknown; see --max-cost and --max-calls."
    )
