"""Checksums of the files that an arm's own code is in, so that a resume does not pool two judges."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from jevtime.dialects.code import FUNCTION_NAME, CodeArm
from jevtime.runner.coordinator.servers import find_program

# Any other file among a command's arguments may be a log that it writes, a key or a large model.
_SCRIPT_ENDINGS = (".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".R", ".jar")
# The code may be for a later Python than this one, which `ast` could not parse.
_IMPORT = re.compile(r"(?:\bfrom +([\w.]+) +)?\bimport(?:_module)?\b *(\([^)]*\)|(?:\\\n|[^;\n])*)")


def code_checksums(arm: CodeArm, folder: Path) -> dict[str, str]:
    """By each file's name. One that is imported also has the folders of its package."""
    checksums = {}
    for name, path in _code_files(arm, folder.resolve()).items():
        with suppress(OSError), path.open("rb") as file:
            checksums[os.fsencode(name).decode(errors="replace")] = hashlib.file_digest(file, "sha256").hexdigest()
    return checksums


def _code_files(arm: CodeArm, folder: Path) -> dict[str, Path]:
    named = [path for path in _named_files(arm, folder) if os.path.isfile(path)]
    files = {path.name: path for path in named}
    for script in (path.resolve() for path in named if path.suffix == ".py"):
        above_package = next((each for each in script.parents if not (each / "__init__.py").is_file()), folder)
        roots = list(dict.fromkeys([above_package, folder, script.parent]))
        seen, unread = {script}, [script]
        while unread:
            for root, path in _imported_files(unread.pop(), roots):
                if path not in seen:
                    seen.add(path)
                    unread.append(path)
                    files.setdefault(path.relative_to(root).as_posix(), path)
    return files


def _named_files(arm: CodeArm, folder: Path) -> Iterator[Path]:
    """A live function has none."""
    if arm.command:
        if program := find_program(arm.command[0], folder):
            yield Path(program)
        yield from (folder / os.path.expanduser(word) for word in arm.command[1:] if word.endswith(_SCRIPT_ENDINGS))
    elif named := FUNCTION_NAME.fullmatch(arm.python or ""):
        place = named["place"]
        module = place.replace(".", "/")
        names = [place] if place.endswith(".py") else [f"{module}.py", f"{module}/__init__.py"]
        yield from (folder / os.path.expanduser(name) for name in names)


def _imported_files(file: Path, roots: list[Path]) -> Iterator[tuple[Path, Path]]:
    """The files below these roots that importing this one can run, each after its root."""
    modules = list(_modules_named_in(file))
    for root in roots:
        package = file.parent.relative_to(root).parts if file.is_relative_to(root) else ()
        for module in [".", *modules]:  # Its own package is imported before it.
            dots = len(module) - len(module.lstrip("."))
            start = package[: len(package) + 1 - dots] if dots else ()
            place = root
            for part in (*start, *filter(None, module.split("."))):
                place /= part
                for path in filter(os.path.isfile, (place / "__init__.py", place.with_name(f"{part}.py"))):
                    yield root, path


def _modules_named_in(file: Path) -> Iterator[str]:
    """Also in a function's body. In `from rules import check`, `rules.check` may be a module."""
    with suppress(OSError):
        source = re.sub(r"(?m)(^|\s)#.*", "", file.read_text(encoding="utf-8", errors="replace"))
        for package, names in _IMPORT.findall(source):
            prefix = package if not package or package.endswith(".") else f"{package}."
            yield from (prefix + name for name in re.findall(r"[\w.]+|\*", re.sub(r"\bas +\w+", "", names)))
