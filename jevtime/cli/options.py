"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

ScenarioFile = Annotated[Path, Argument(metavar="SCENARIO", help="A TOML file; `jevtime init` writes one.")]
Out = Annotated[Path | None, Option(metavar="RUN", help="The run's folder. Default: a new one under results/.")]
Output = Annotated[Path | None, Option(metavar="FILE", help="Write here; its ending can name the format.")]
Arms = Annotated[list[str] | None, Option("--arm", metavar="NAME", help="Only this arm. Repeatable.")]
Limit = Annotated[int | None, Option(metavar="N", help="Only the first N cases.")]
Concurrency = Annotated[int | None, Option(metavar="N", help="Keep N requests in flight.")]
Rate = Annotated[float | None, Option(metavar="R", help="Start R requests a second, whatever comes back.")]
Arrivals = Annotated[
    str | None, Option(metavar="KIND", help="With a rate: constant, poisson, or FILE:COLUMN to replay a log's times.")
]
InFlight = Annotated[int | None, Option(metavar="N", help="With a rate: the cap on requests in flight.")]
Duration = Annotated[str | None, Option(metavar="30s", help="Send for this long, reusing cases.")]
Timeout = Annotated[str | None, Option(metavar="60s", help="Give up on a request after this long.")]
Workers = Annotated[int | None, Option(metavar="N", help="Split the load over N processes.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run the workers on this Ray cluster.")]
Fresh = Annotated[bool, Option("--fresh", help="Mark every request, so that no cache knows it.")]
Deadline = Annotated[str | None, Option(metavar="300ms", help="Count the verdicts that are right and this quick.")]
Require = Annotated[
    list[str] | None, Option(metavar="LIMIT", help="Choose among the judges that meet it: 'accuracy>=90%'. Repeatable.")
]
Need = Annotated[str | None, Option(metavar="20/s", help="Cost every judge at this volume. Also 100000/day.")]
Precision = Annotated[str | None, Option(metavar="5%", help="Go on until the ratios are known this well.")]
Race = Annotated[bool, Option("--race", help="Drop the judges that cannot be the choice; stop when it is settled.")]
MaxCost = Annotated[float | None, Option(metavar="USD", help="Spend no more than this on all judges together.")]
MaxCalls = Annotated[int | None, Option(metavar="N", help="Make no more than N calls to each judge.")]
Resume = Annotated[bool, Option("--resume", help="Continue the run in --out.")]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the first request, the count, the cost and their most. Send nothing.")
]
Cases = Annotated[Path | None, Option(metavar="FILE", help="JSON Lines, JSON, CSV, TSV, .gz, .xlsx or Parquet.")]
RunFolder = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]


def load_options(context: Context) -> dict[str, Any]:
    """Those of the command's options that were given and are caps, or keys of [load], which they replace.

    Limits and a volume belong to the report, unless they steer a race.
    """
    from jevtime.model.scenario import Caps, Load

    given = {key: value for key, value in context.params.items() if value is not None and value is not False}
    keys = {*Load.__struct_fields__, *Caps.__struct_fields__} - {"require", "need"}
    return {key: value for key, value in given.items() if key in keys}
