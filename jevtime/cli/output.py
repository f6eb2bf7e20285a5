"""Results go to standard output; progress, warnings and errors to standard error."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from jevtime.model.errors import InputError, hint
from jevtime.report.words import printable

if TYPE_CHECKING:
    from jevtime.analysis.summary import Summary
    from jevtime.report.text.blocks import Block


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    say(f"error: {message}")


def emit(pieces: Iterable[str], output: Path | None = None) -> None:
    if output is None:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
        return
    rest = iter(pieces)
    first = next(rest, "")  # so that a refusal leaves an earlier file as it was
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.open("w", encoding="utf-8", newline="") as file:
        file.write(first)
        file.writelines(rest)


def show(blocks: Iterable["Block"], value: object = None, format: str = "table") -> None:
    """A result that is not a run's report: its blocks as a table or Markdown, or its value as JSON."""
    from jevtime.report.formats import json, markdown, terminal

    if format not in ("table", "md", "json"):
        raise InputError(f"unknown format {format!r}; {hint(format, ('table', 'md', 'json'))}")
    if format == "table":
        emit([terminal.draw(blocks, has_colour(sys.stdout))])
    else:
        emit([markdown.draw(blocks) if format == "md" else json.as_json(value)])


def warn(summary: "Summary") -> None:
    from jevtime.report.formats.terminal import draw
    from jevtime.report.text.timing import warnings

    if summary.warnings:
        sys.stderr.write("\n" + draw(warnings(summary), has_colour(sys.stderr)))
