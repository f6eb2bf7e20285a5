"""The run folder: its manifest, its copy of the cases, and the lock that keeps two writers apart."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import msgspec
from msgspec.structs import replace

from jevtime.dialects import ARM_TYPES
from jevtime.model.arms import Arm
from jevtime.model.case import Case, batches
from jevtime.model.errors import InputError
from jevtime.model.records import FORMAT_VERSION, Manifest

MANIFEST, CASES, LOG, SUMMARY, LOCK = "manifest.json", "cases.jsonl", "log", "summary.json", ".lock"


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def new_folder(label: str) -> Path:
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{label}"
    for number in count(1):
        folder = Path("results", stem if number == 1 else f"{stem}-{number}")
        folder.parent.mkdir(exist_ok=True)
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds a run's folder, or an empty one, for writing."""
    from filelock import FileLock, Timeout

    if folder.is_file():
        raise InputError(f"{folder} is a file; a run needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    names = {entry.name for entry in folder.iterdir()}
    if names and not names & {MANIFEST, LOCK}:
        raise InputError(f"{folder} holds other files; a run needs a new or empty folder")
    try:
        lock = FileLock(folder / LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"another jevtime is writing to {folder}") from None
    with lock:
        yield


def is_measurement(path: Path) -> bool:
    """Whether this is, or would be taken for, a file that a run cannot be rebuilt without."""
    path = path.resolve()
    folder = path.parent.parent if path.parent.name == LOG else path.parent
    return (folder / MANIFEST).exists() and (path.name in (MANIFEST, CASES) or path.parent.name == LOG)


def replace_file(path: Path, pieces: Iterable[bytes]) -> None:
    """All of it or none of it, also on a full disk."""
    part = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with part.open("wb") as file:
            file.writelines(pieces)
        part.replace(path)
    except OSError as error:
        part.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


def _lines(cases: Sequence[Case]) -> Iterator[bytes]:
    return map(msgspec.json.Encoder().encode_lines, batches(cases))


def hash_cases(cases: Sequence[Case]) -> str:
    """The SHA-256 of the run's copy."""
    digest = hashlib.sha256()
    for lines in _lines(cases):
        digest.update(lines)
    return digest.hexdigest()


def write_run(folder: Path, manifest: Manifest, cases: Sequence[Case]) -> None:
    """The manifest goes last: a folder without one holds no measurement."""
    (folder / LOG).mkdir(exist_ok=True)
    replace_file(folder / CASES, _lines(cases))
    replace_file(folder / MANIFEST, [msgspec.json.format(msgspec.json.encode(manifest)), b"\n"])


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        raise InputError(f"{folder} is not a run: it has no {MANIFEST}")
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict)
        if fields.get("format") != FORMAT_VERSION:
            raise InputError(f"{folder} has run format {fields.get('format')}; this jevtime reads {FORMAT_VERSION}")
        manifest = msgspec.convert(fields, Manifest)
        arms = {
            name: msgspec.convert(fields["scenario"]["arms"][name], ARM_TYPES.get(arm.dialect, Arm))
            for name, arm in manifest.scenario.arms.items()
        }
        return replace(manifest, scenario=replace(manifest.scenario, arms=arms))
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def read_cases(folder: Path) -> list[Case]:
    try:
        return msgspec.json.Decoder(Case).decode_lines((folder / CASES).read_bytes())
    except msgspec.DecodeError as error:
        raise InputError(f"{folder / CASES} is damaged: {error}") from None
