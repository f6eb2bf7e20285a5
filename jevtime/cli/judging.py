"""The commands for the judges that jevtime serves itself."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jevtime.cli.options import ScenarioFile
from jevtime.cli.output import say, show
from jevtime.model.errors import InputError

Host = Annotated[str, Option(metavar="ADDRESS")]
Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")]
Seed = Annotated[int, Option(metavar="N", min=0)]
Features = Annotated[str | None, Option(metavar="FILE.py:NAME", help="A function from a state to a list of numbers.")]


def sim(
    host: Host = "127.0.0.1",
    port: Port = 8008,
    latency: Annotated[
        str, Option(metavar="SPEC", help="100ms, exp:MEAN, uniform:LOW:HIGH or lognormal:MEDIAN:SIGMA.")
    ] = "lognormal:50ms:0.3",
    capacity: Annotated[
        int | None, Option(metavar="N", min=1, max=10**6, help="Serve N at once; others queue.")
    ] = None,
    faults: Annotated[
        list[str] | None,
        Option(
            "--fault",
            metavar="NAME=SHARE",
            help="truncated, malformed, refusal, unknown_label, empty, error_body, disconnect, hang, or a status "
            "such as http_429. Repeatable.",
        ),
    ] = None,
    accuracy: Annotated[float, Option(metavar="SHARE", min=0.4, max=1, help="On the built-in cases.")] = 0.9,
    name: Annotated[str, Option(metavar="TEXT", help="It answers as the model simulated-TEXT.")] = "judge",
    key_env: Annotated[str | None, Option(metavar="NAME", help="Demand the key in this variable.")] = None,
    seed: Seed = 0,
) -> None:
    """Serve a simulated judge, as System One and as chat."""
    from jevtime.judges.serving import serve
    from jevtime.judges.sim import Simulator, parse_faults, parse_latency
    from jevtime.runner.keys import read_key

    judge = Simulator(name, parse_latency(latency), capacity, parse_faults(faults or []), accuracy, seed)
    key = read_key(key_env) if key_env else None
    serve(judge.routes, judge.model, host, port, lambda url: say(f"A simulated judge is listening on {url}"), key)


def student(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="From `jevtime fit`.")] = Path("student.json"),
    host: Host = "127.0.0.1",
    port: Port = 8008,
    features: Features = None,
) -> None:
    """Serve a fitted student as System One."""
    from jevtime.judges.serving import serve
    from jevtime.judges.student import MODEL, load_student

    routes = {"/v1/systemone": load_student(checkpoint, features).handle}
    serve(routes, MODEL, host, port, lambda url: say(f"The student is listening on {url}"))  # type: ignore[arg-type]


def fit(
    scenario: ScenarioFile,
    out: Annotated[Path, Option(metavar="FILE", help="The checkpoint to write.")] = Path("student.json"),
    teacher: Annotated[str, Option(metavar="ARM", help="Learn this arm's verdicts in --run, not the gold.")] = "",
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="The run that holds the teacher.")] = None,
    disagreements_first: Annotated[
        bool, Option("--disagreements-first", help="Begin each round with the cases it gets wrong.")
    ] = False,
    features: Features = None,
    holdout: Annotated[float, Option(metavar="SHARE", min=0, max=0.9, help="Clusters kept back to check on.")] = 0.2,
    seed: Seed = 0,
) -> None:
    """Train the student verifier on a scenario's cases."""
    from jevtime.api.runs import Run
    from jevtime.api.teaching import fit_student
    from jevtime.judges.training import Training
    from jevtime.report.text.blocks import Grid, Paragraph
    from jevtime.report.words import between, share

    if bool(teacher) != bool(run):
        raise InputError("--teacher and --run go together")
    how = Training(features, holdout, seed, disagreements_first)
    fits = fit_student(scenario, out, how, Run(run) if run else None, teacher)
    headers = ["question", "trained", "held out", "accuracy", "Wilson 95%", "constant", "as teacher"][: 7 if run else 6]
    rows = [
        [
            *(name, f"{each.trained_on:,}", f"{each.held_out:,}", share(each.accuracy)),
            *(between(each.accuracy_ci, share), share(each.baseline), share(each.agreement)),
        ][: len(headers)]
        for name, each in fits.items()
    ]
    note = "Figures are on the held-out cases. Time the student on other cases than these: it has seen their answers."
    show([Grid(headers, rows), Paragraph(note, "quiet")])
    say(f"\nWrote {out}. To serve it: jevtime serve student {out}" + (f" --features {features}" if features else ""))
