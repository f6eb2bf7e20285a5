"""Parse, call, print. Commands import what they need when they run, so that --help stays quick."""

import errno
import io
import sys
from typing import Annotated

import typer

from jevtime.cli import importing, judging, measuring, reporting, starting
from jevtime.cli.output import complain
from jevtime.model.errors import InputError, RunError
from jevtime.version import __version__

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,  # they would show local variables, and with them keys
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    no_args_is_help=True,
)
serve = typer.Typer(help="Serve a simulated judge, or a student.", rich_markup_mode=None, no_args_is_help=True)
for command in (measuring.demo, starting.time, starting.init, measuring.run, measuring.sweep):
    app.command()(command)
for command in (reporting.report, reporting.compare, reporting.check, reporting.cascade, judging.fit):  # type: ignore[assignment]
    app.command()(command)
app.command("import")(importing.import_log)
serve.command()(judging.sim)
serve.command()(judging.student)
app.add_typer(serve, name="serve")


def _show_version(asked: bool) -> None:
    if asked:
        print(f"jevtime {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure how long AI judges take to give a usable verdict. Start with: jevtime demo"""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    try:
        app(prog_name="jevtime")
    except (InputError, RunError) as error:
        complain(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        complain(": ".join(str(part) for part in (error.filename, error.strerror or error) if part))
        sys.exit(1 if error.errno in (errno.ENOSPC, errno.EFBIG, errno.EIO) else 2)
    except KeyboardInterrupt:
        sys.exit(130)
