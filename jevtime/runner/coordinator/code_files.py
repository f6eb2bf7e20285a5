"""Checksums of the files that an arm's own code is in, so that a resume does not pool two judges."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jevtime.dialects.code import FUNCTION_NAME, CodeArm
from jevtime.runner.coordinator.servers import find_program

# Any other file among a command's arguments may be a log that it writes, a key or a large model.
_SCRIPT_ENDINGS = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".R", ".jar")


def code_checksums(arm: CodeArm, folder: Path) -> dict[str, str]:
    """By each file's name, without its folders."""
    checksums = {}
    for path in _code_files(arm, folder):
        with suppress(OSError), path.open("rb") as file:
            name = os.fsencode(path.name).decode(errors="replace")
            checksums[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums


def _code_files(arm: CodeArm, folder: Path) -> Iterator[Path]:
    if arm.command:
        if program := find_program(arm.command[0], folder):
            yield Path(program)
        names = [word for word in arm.command[1:] if word.endswith(_SCRIPT_ENDINGS)]
    elif named := FUNCTION_NAME.fullmatch(arm.python or ""):
        place = named["place"]
        module = place.replace(".", "/")
        names = [place] if place.endswith(".py") else [f"{module}.py", f"{module}/__init__.py"]
    else:
        return  # a live function has no file
    yield from filter(os.path.isfile, (folder / os.path.expanduser(name) for name in names))
