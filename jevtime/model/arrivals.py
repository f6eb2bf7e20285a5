"""When an open loop's requests arrive: by a rule, or as they did in a log."""

from pathlib import PureWindowsPath

from msgspec import Struct

RULES = ("constant", "poisson")


class ArrivalSource(Struct, frozen=True):
    """What a run stores of the log that it replayed."""

    requests: int
    sha256: str  # of its times, so the rest of the file may change
    tick_s: float | None = None  # set where requests shared a time, and were spread over the clock's tick


class ArrivalLog(Struct, frozen=True):
    source: ArrivalSource
    gaps: bytes  # 64-bit floats: from each request to the next, and from the last round to the first again


def names_a_log(arrivals: str | None) -> bool:
    return arrivals is not None and arrivals not in RULES


def file_and_column(arrivals: str) -> tuple[str, str] | None:
    """The last colon divides them, unless it is a Windows drive's."""
    file, _, column = arrivals.rpartition(":")
    is_drive = len(file) == 1 and column.startswith(("\\", "/"))
    return (file, column) if file and column.strip() and not is_drive else None


def without_folder(arrivals: str | None) -> str | None:
    if arrivals is None or (parts := file_and_column(arrivals)) is None:
        return arrivals
    file, column = parts
    return f"{PureWindowsPath(file).name}:{column}".encode(errors="replace").decode()
