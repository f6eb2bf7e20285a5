"""The commands for the judges that jevtime serves itself."""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from jevtime.cli.options import ScenarioFile
from jevtime.cli.output import say, show
from jevtime.model.errors import InputError

if TYPE_CHECKING:
    from jevtime.judges.training import Fit
    from jevtime.report.text.blocks import Grid

Host = Annotated[str, Option(metavar="ADDRESS")]
Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes a free one.")]
Seed = Annotated[int, Option(metavar="N", min=0)]
Features = Annotated[str | None, Option(metavar="FILE.py:NAME", help="A function from a state to a list of numbers.")]


def _share(least: float, most: float) -> Callable[[str], float]:
    """typer's own `min` and `max` let nan through."""

    def parse(text: str) -> float:
        with suppress(ValueError):
            if least <= float(text) <= most:
                return float(text)
        raise BadParameter(f"{text!r} is not a number from {least} to {most}")

    return parse


def sim(
    host: Host = "127.0.0.1",
    port: Port = 8008,
    latency: Annotated[
        str, Option(metavar="SPEC", help="100ms, exp:MEAN, uniform:LOW:HIGH or lognormal:MEDIAN:SIGMA.")
    ] = "lognormal:50ms:0.3",
    per_input_token: Annotated[
        str, Option(metavar="TIME", help="Add this for each input token that is not cached, as in 0.05ms.")
    ] = "0ms",
    per_output_token: Annotated[str, Option(metavar="TIME", help="Add this for each output token.")] = "0ms",
    reasoning_tokens: Annotated[
        int, Option(metavar="N", min=0, max=10**6, help="Give each reply from 0 to N unseen output tokens.")
    ] = 0,
    wander: Annotated[
        str | None, Option(metavar="SIGMA:TIME", help="Let its speed drift, as in 0.08:3s: by 8%, forgetting in 3 s.")
    ] = None,
    capacity: Annotated[
        int | None, Option(metavar="N", min=1, max=10**6, help="Serve N at once; others queue.")
    ] = None,
    rate_limit: Annotated[float | None, Option(metavar="R", help="Answer 429 past R requests a second.")] = None,
    cache: Annotated[
        float | None,
        Option(
            metavar="SHARE", parser=_share(0, 1), help="A prefix cache, which can save this share of the service time."
        ),
    ] = None,
    hide_cache: Annotated[bool, Option("--hide-cache", help="Do not report cached tokens.")] = False,
    faults: Annotated[
        list[str] | None,
        Option(
            "--fault",
            metavar="NAME=SHARE",
            help="truncated, malformed, refusal, unknown_label, empty, error_body, disconnect, hang, or a status "
            "such as http_429. Repeatable.",
        ),
    ] = None,
    accuracy: Annotated[float, Option(metavar="SHARE", parser=_share(0.4, 1), help="On the built-in cases.")] = 0.9,
    name: Annotated[str, Option(metavar="TEXT", help="It answers as the model simulated-TEXT.")] = "judge",
    key_env: Annotated[str | None, Option(metavar="NAME", help="Demand the key in this variable.")] = None,
    seed: Seed = 0,
) -> None:
    """Serve a simulated judge, as System One and as chat."""
    from jevtime.judges.faults import parse_faults
    from jevtime.judges.serving import serve
    from jevtime.judges.sim import Simulator
    from jevtime.judges.timing import Timing, parse_latency, parse_wander
    from jevtime.judges.verdicts import Verdicts
    from jevtime.model.units import parse_seconds
    from jevtime.runner.keys import read_key

    if rate_limit is not None and not 0 < rate_limit < math.inf:
        raise InputError("--rate-limit must be a number above 0")
    if hide_cache and cache is None:
        raise InputError("--hide-cache needs --cache SHARE")
    timing = Timing(
        latency=parse_latency(latency),
        slots=capacity,
        wander=None if wander is None else parse_wander(wander),
        cache=cache,
        rate_limit=rate_limit,
        per_input_token_s=parse_seconds(per_input_token),
        per_output_token_s=parse_seconds(per_output_token),
        seed=seed,
    )
    judge = Simulator(
        verdicts=Verdicts(name, accuracy),
        timing=timing,
        faults=parse_faults(faults or []),
        reports_cache=cache is not None and not hide_cache,
        most_reasoning_tokens=reasoning_tokens,
        seed=seed,
    )
    key = read_key(key_env) if key_env else None
    serve(
        routes=judge.routes,
        model=judge.model,
        host=host,
        port=port,
        announce=lambda url: say(f"A simulated judge is listening on {url}"),
        key=key,
    )


def student(
    checkpoint: Annotated[Path, Argument(metavar="CHECKPOINT", help="From `jevtime fit`.")] = Path("student.json"),
    host: Host = "127.0.0.1",
    port: Port = 8008,
    features: Features = None,
) -> None:
    """Serve a fitted student as System One."""
    from jevtime.judges.serving import serve
    from jevtime.judges.student import MODEL, load_student

    serve(
        routes=load_student(checkpoint, features).routes,
        model=MODEL,
        host=host,
        port=port,
        announce=lambda url: say(f"The student is listening on {url}"),
    )


def fit(
    scenario: ScenarioFile,
    out: Annotated[Path, Option(metavar="FILE", help="The checkpoint to write.")] = Path("student.json"),
    teacher: Annotated[str, Option(metavar="ARM", help="Learn this arm's verdicts in --run, not the gold.")] = "",
    run: Annotated[Path | None, Option("--run", metavar="RUN", help="The run that holds the teacher.")] = None,
    disagreements_first: Annotated[
        bool, Option("--disagreements-first", help="Begin each round with the cases it gets wrong.")
    ] = False,
    features: Features = None,
    holdout: Annotated[
        float, Option(metavar="SHARE", parser=_share(0, 0.9), help="Clusters kept back to check on.")
    ] = 0.2,
    seed: Seed = 0,
) -> None:
    """Train the student verifier on a scenario's cases."""
    from jevtime.api.runs import Run
    from jevtime.api.teaching import fit_student
    from jevtime.judges.training import Training
    from jevtime.report.text.blocks import Paragraph

    if bool(teacher) != bool(run):
        raise InputError("--teacher and --run go together")
    how = Training(features=features, holdout=holdout, seed=seed, disagreements_first=disagreements_first)
    fits = fit_student(scenario, out, how, run=Run(run) if run else None, teacher=teacher)
    note = "Figures are on the held-out cases. A run leaves the others out of the student's accuracy too."
    show([_fit_table(fits, has_teacher=bool(teacher)), Paragraph(note, "quiet")])
    features_option = f" --features {features}" if features else ""
    say(f"\nWrote {out}. To serve it: jevtime serve student {out}{features_option}")


def _fit_table(fits: dict[str, "Fit"], has_teacher: bool) -> "Grid":
    from jevtime.report.text.blocks import Grid
    from jevtime.report.words import between, share

    headers = ["question", "trained", "held out", "accuracy", "Wilson 95%", "constant"]
    if has_teacher:
        headers.append("as teacher")
    rows = []
    for question, result in fits.items():
        row = [
            question,
            f"{result.trained_on:,}",
            f"{result.held_out:,}",
            share(result.accuracy),
            between(result.accuracy_ci, share),
            share(result.baseline),
        ]
        if has_teacher:
            row.append(share(result.agreement))
        rows.append(row)
    return Grid(headers, rows)
