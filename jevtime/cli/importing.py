"""The `import` command."""

import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jevtime.cli.output import emit, has_colour, say, warn
from jevtime.model.errors import InputError


def import_log(
    file: Annotated[Path, Argument(metavar="FILE", help="A row for each request. FILE#JSONPATH selects nested rows.")],
    out: Annotated[Path, Option(metavar="RUN", help="A new run, or an imported one to add an arm to.")],
    mapped: Annotated[
        list[str],
        Option(
            "--map",
            metavar="FIELD=COLUMN",
            help="Fields: arm, case, cluster, latency, start, end, elapsed, ok, status, error, label, decision, "
            "swapped, swapped_as_said, probabilities, confidence, cost. More pairs may follow.",
        ),
    ],
    more: Annotated[list[str] | None, Argument(metavar="[FIELD=COLUMN]...", hidden=True)] = None,
    arm: Annotated[str | None, Option(metavar="NAME", help="Default: the mapped column, or the file's name.")] = None,
    unit: Annotated[str | None, Option(metavar="s|ms|us|ns", help="Of times whose names do not tell.")] = None,
    where: Annotated[
        list[str] | None, Option(metavar="COLUMN=VALUE", help="Only these rows are requests. Repeatable.")
    ] = None,
    labels: Annotated[str, Option(metavar="A,B,...", help="The valid decisions, where the gold lacks some.")] = "",
    ignored: Annotated[
        list[str] | None, Option("--ignore", metavar="COLUMN", help="Do not stop over this column. Repeatable.")
    ] = None,
) -> None:
    """Turn another harness's log into a run."""
    from jevtime.api.runs import Run
    from jevtime.importing.arm import import_log as imported
    from jevtime.model.question import label_text

    mapping = _mapping([*mapped, *(more or ())])
    declared = [label_text(label) for label in labels.split(",") if label.strip()]
    for note in imported(file, out, mapping, arm, unit, labels=declared, ignored=ignored or (), where=where or ()):
        say(note)
    opened = Run(out)
    opened.save_summary()
    emit(opened.rendered("table", colour=has_colour(sys.stdout)))
    warn(opened.summarised())
    say(f"\nSaved in {out}")


def _mapping(words: list[str]) -> dict[str, str]:
    mapping: dict[str, str] = {}
    for word in words:
        for pair in re.split(r",(?=[a-z_]+=)", word):
            field, _, column = pair.partition("=")
            if not column or mapping.setdefault(field.strip().lower(), column) != column:
                raise InputError(f"--map {pair!r}: write FIELD=COLUMN, once for each field; import one file at a time")
    return mapping
