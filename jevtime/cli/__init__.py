"""Parse, call, print. Commands import what they need when they run, so that --help stays quick."""

import errno
import sys
from typing import Annotated

import typer

from jevtime.cli import importing, judging, measuring, reporting, starting
from jevtime.cli.output import complain, emit
from jevtime.cli.streams import guard_streams
from jevtime.model.errors import InputError, RunError
from jevtime.version import __version__

_FAILED = 1
_BAD_INPUT = 2
_INTERRUPTED = 130
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,  # they would show local variables, and with them keys
    context_settings={"help_option_names": ["-h", "--help"]},
    rich_markup_mode=None,
    no_args_is_help=True,
)
app.command()(measuring.demo)
app.command()(starting.time)
app.command()(starting.init)
app.command()(measuring.run)
app.command()(measuring.sweep)
app.command()(reporting.report)
app.command()(reporting.compare)
app.command()(reporting.check)
app.command()(reporting.cascade)
app.command()(judging.fit)
app.command("import")(importing.import_log)

serve = typer.Typer(help="Serve a simulated judge, or a student.", rich_markup_mode=None, no_args_is_help=True)
serve.command()(judging.sim)
serve.command()(judging.student)
app.add_typer(serve, name="serve")


def _show_version(asked: bool) -> None:
    if asked:
        emit([f"jevtime {__version__}\n"])
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Measure how long AI judges take to give a usable verdict. Start with: jevtime demo"""


def main() -> None:
    guard_streams()
    try:
        app(prog_name="jevtime")
    except InputError as error:
        complain(str(error))
        sys.exit(_BAD_INPUT)
    except RunError as error:
        complain(str(error))
        sys.exit(_FAILED)
    except OSError as error:
        reason = error.strerror or str(error)
        complain(f"{error.filename}: {reason}" if error.filename else reason)
        sys.exit(_FAILED if error.errno in _DISK_ERRORS else _BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
