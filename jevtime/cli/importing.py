"""The `import` command."""

import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jevtime.cli.output import emit, has_colour, say, warn
from jevtime.model.errors import InputError


def import_log(
    file: Annotated[Path, Argument(metavar="FILE", help="A row for each request: JSON Lines, JSON, CSV or Parquet.")],
    out: Annotated[Path, Option(metavar="RUN", help="A new run, or an imported one to add an arm to.")],
    mapped: Annotated[
        list[str],
        Option(
            "--map",
            metavar="FIELD=COLUMN",
            help="Fields: arm, case, cluster, latency, start, label, decision, probabilities, confidence, cost, "
            "swapped, elapsed. More pairs may follow.",
        ),
    ],
    more: Annotated[list[str] | None, Argument(metavar="[FIELD=COLUMN]...", hidden=True)] = None,
    arm: Annotated[str | None, Option(metavar="NAME", help="Default: the mapped column, or the file's name.")] = None,
    unit: Annotated[str | None, Option(metavar="s|ms", help="Of the latency, where its name does not tell.")] = None,
) -> None:
    """Turn another harness's log into a run."""
    from jevtime.api.runs import Run
    from jevtime.log.importing import import_log as imported

    mapping: dict[str, str] = {}
    for pair in (part for word in (*mapped, *(more or ())) for part in re.split(r",(?=[a-z]+=)", word)):
        field, _, column = pair.partition("=")
        if not column or mapping.setdefault(field.strip().lower(), column) != column:
            raise InputError(f"--map {pair!r}: write FIELD=COLUMN, once for each field; import one file at a time")
    if unit not in (None, "s", "ms"):
        raise InputError("--unit is s or ms")
    imported(file, out, mapping, arm, unit)
    opened = Run(out)
    opened.save_summary()
    emit(opened.rendered("table", colour=has_colour(sys.stdout)))
    warn(opened.summarised())
    say(f"\nSaved in {out}")
