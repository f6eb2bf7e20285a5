"""Results go to standard output; progress, warnings and errors to standard error."""

import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from jevtime.cli.streams import is_read
from jevtime.model.errors import InputError, hint
from jevtime.report.words import printable

if TYPE_CHECKING:
    from jevtime.analysis.summary import Summary
    from jevtime.report.text.blocks import Block

PLAIN_FORMATS = ("table", "md", "json")
_FORMATS_BY_ENDING = {"xml": "junit", "prom": "prometheus"}


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def complain(message: str) -> None:
    say(f"error: {message}")


def emit(pieces: Iterable[str], output: Path | None = None) -> None:
    if output is not None:
        _write_file(pieces, output)
        return
    for piece in pieces:
        sys.stdout.write(piece)
        if not is_read(sys.stdout):
            break
    sys.stdout.flush()


def _write_file(pieces: Iterable[str], output: Path) -> None:
    rest = iter(pieces)
    first = next(rest, "")  # so that a refusal leaves an earlier file as it was
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        with output.open("w", encoding="utf-8", newline="") as file:
            file.write(first)
            file.writelines(rest)
    except OSError as error:
        error.filename = error.filename or str(output)  # a failed write names no file
        raise


def format_for(format: str | None, output: Path | None, known: Collection[str], usual: str = "table") -> str:
    """The one that was asked for, or else the one that the file's ending names."""
    from jevtime.log.folder import is_measurement

    if output and is_measurement(output):
        raise InputError(f"{output} is part of a run; choose another --output")
    if format:
        if format.lower() not in known:
            raise InputError(f"unknown format {format!r}; {hint(format, known)}")
        return format.lower()
    ending = output.suffix.lower().removeprefix(".") if output else ""
    if ending in ("", "txt"):
        return usual
    named = _FORMATS_BY_ENDING.get(ending, ending)
    if named not in known:
        raise InputError(f"the ending .{ending} names no format; add --format, one of {', '.join(known)}")
    return named


def show(blocks: Iterable["Block"], value: object = None, format: str = "table", output: Path | None = None) -> None:
    """A result that is not a run's report: its blocks as a table or Markdown, or its value as JSON."""
    from jevtime.report.formats import json, markdown, terminal

    format = format_for(format, output, PLAIN_FORMATS)
    if format == "table":
        emit([terminal.draw(blocks, output is None and has_colour(sys.stdout))], output)
    else:
        emit([markdown.draw(blocks) if format == "md" else json.as_json(value)], output)


def say_blocks(blocks: Iterable["Block"]) -> None:
    from jevtime.report.formats.terminal import draw

    sys.stderr.write(draw(blocks, has_colour(sys.stderr)))


def warn(summary: "Summary") -> None:
    from jevtime.report.text.how_sure.warnings import warnings

    if summary.warnings:
        say("")
        say_blocks(warnings(summary))
