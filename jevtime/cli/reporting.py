"""The commands that read runs."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from jevtime.cli.options import Deadline, Need, Output, Require, RunFolder
from jevtime.cli.output import PLAIN_FORMATS, emit, format_for, has_colour, say_blocks, show, warn
from jevtime.model.errors import InputError

Format = Annotated[str, Option(metavar="NAME", help="table, json or md.")]


def report(
    run: RunFolder,
    format: Annotated[
        str | None, Option(metavar="NAME", help="table, json, csv, md, html, svg, hdr or prometheus.")
    ] = None,
    output: Output = None,
    by: Annotated[str | None, Option(metavar="COLUMN", help="Split by a case column, hour or client_host.")] = None,
    deadline: Deadline = None,
    require: Require = None,
    need: Need = None,
    quality: Annotated[bool, Option("--quality", help="Add accuracy, calibration and agreement in full.")] = False,
    detail: Annotated[bool, Option("--detail", help="Add p99, phases, the client and the method.")] = False,
    aggregate_only: Annotated[bool, Option("--aggregate-only", help="No case text, reply or per-case value.")] = False,
    bins: Annotated[int, Option(metavar="N", min=1, max=100, help="Bins of the calibration error.")] = 10,
    chart: Annotated[str | None, Option(metavar="NAME", help="With svg: only this chart.")] = None,
) -> None:
    """Rebuild a run's report, in any format."""
    from jevtime.api.runs import Run
    from jevtime.report.formats import FORMATS, lists_attempts

    format = format_for(format, output, FORMATS, usual="svg" if chart else "table")
    if chart and format != "svg":
        raise InputError("--chart goes with --format svg")
    opened = Run(run).judged_by(deadline, require, need)
    colour = output is None and has_colour(sys.stdout)
    emit(
        opened.rendered(format, by, bins, aggregate_only, quality=quality, detail=detail, chart=chart, colour=colour),
        output,
    )
    if not (lists_attempts(format, aggregate_only) and opened.is_finished()):  # rows have no figure to warn of
        warn(opened.summarised(by, bins, aggregate_only))


def compare(
    a: Annotated[Path, Argument(metavar="A", help="The earlier run.")],
    b: Annotated[Path, Argument(metavar="B", help="The later run.")],
    format: Annotated[str | None, Option(metavar="NAME", help="table, json, md or html.")] = None,
    output: Output = None,
) -> None:
    """Say what changed between two runs."""
    from jevtime.analysis.decide.compare import compare as compare_runs
    from jevtime.api.runs import Run
    from jevtime.report.text.what_changed.comparison import changes, opening

    format = format_for(format, output, (*PLAIN_FORMATS, "html"))
    compared = compare_runs(Run(a).arms, Run(b).arms)
    if format == "html":
        from jevtime.report.formats.html import render_comparison

        emit([render_comparison(compared, a=str(a), b=str(b))], output)
    else:
        show([*opening(compared), *changes(compared)], compared, format, output)


def check(
    run: RunFolder,
    require: Annotated[list[str] | None, Option(metavar="LIMIT", help="As in 'jev.p95<300ms'. Repeatable.")] = None,
    baselines: Annotated[
        list[Path] | None,
        Option("--baseline", metavar="RUN", help="Fail on a regression from this run. Several show how runs vary."),
    ] = None,
    baseline_arm: Annotated[
        str | None, Option(metavar="ARM", help="The sharpest gate: hold the run's other arms to this one.")
    ] = None,
    deadline: Deadline = None,
    need: Need = None,
    strict: Annotated[bool, Option("--strict", help="Against a baseline, also fail what is unsure.")] = False,
    only: Annotated[
        str | None, Option(metavar="accuracy,coverage", help="Hold just these figures to the baseline.")
    ] = None,
    tolerance: Annotated[float, Option(metavar="PERCENT", min=0, max=1000, help="A sure regression to let pass.")] = 5,
    margin: Annotated[float, Option(metavar="PERCENT", min=0, max=1000, help="What --strict must rule out.")] = 25,
    format: Annotated[str | None, Option(metavar="NAME", help="table, json, md or junit.")] = None,
    output: Output = None,
) -> None:
    """Exit with 1 if a run is surely worse than its baseline, or not shown to meet its limits."""
    from jevtime.analysis.decide import gate
    from jevtime.api.runs import Run
    from jevtime.report.formats import junit
    from jevtime.report.text.what_changed import gate as text

    format = format_for(format, output, (*PLAIN_FORMATS, "junit"))
    if not (require or baselines or baseline_arm):
        raise InputError("nothing to check: add --require 'p95<300ms', --baseline RUN or --baseline-arm ARM")
    if baselines and baseline_arm:
        raise InputError("give --baseline or --baseline-arm, not both")
    if only and not (baselines or baseline_arm):
        raise InputError("--only goes with --baseline or --baseline-arm")
    if not tolerance + margin >= 0:
        raise InputError("--tolerance and --margin are numbers")
    folders = [run, *dict.fromkeys(map(Path.resolve, baselines or []))]
    subject, *earlier = (Run(folder).judged_by(deadline, need=need).arms for folder in folders)
    wanted = gate.Gate(
        requirements=require or [],
        baselines=earlier,
        baseline_arm=baseline_arm,
        tolerance=tolerance / 100,
        margin=margin / 100,
        is_strict=strict,
        only=only.split(",") if only else (),
    )
    if not (lines := gate.check(subject, wanted)):
        raise InputError("nothing to check: sweeps are compared only by a limit, as in --require 'slo_rate>=0.9x'")
    simulated = [name for name, arm in subject.arms.items() if arm.is_simulated]
    written = [text.written(line, simulated) for line in lines]
    blocks = list(text.gate(lines, written))
    if format == "junit":
        emit([junit.draw(written)], output)
    else:
        show(blocks, written, format, output)
    if output:  # A job's log then says why it failed.
        say_blocks(blocks)
    raise Exit(not all(line.passed for line in lines))


def cascade(
    run: RunFolder,
    first: Annotated[str, Option(metavar="ARM", help="Accepted when it is confident.")],
    fallback: Annotated[str, Option(metavar="ARM", help="Asked otherwise.")],
    goal: Annotated[str, Option(metavar="LIMIT", help="On loss, accuracy, cost, median, p95 or mean.")] = "loss<=1%",
    question: Annotated[str | None, Option(metavar="NAME", help="Default: the first with gold labels.")] = None,
    selection: Annotated[float, Option(metavar="SHARE", min=0.05, max=0.95, help="Clusters that choose.")] = 0.5,
    seed: Annotated[int, Option(metavar="N", min=0, help="Of the split.")] = 0,
    need: Need = None,
    format: Format = "table",
) -> None:
    """Work out a confidence cascade from two arms of a run."""
    from jevtime.api.runs import Run
    from jevtime.report.text.which_one.cascade import cascade as told

    planned = Run(run).judged_by(need=need).cascade(first, fallback, question, goal, selection, seed)
    show(told(planned), planned, format)
