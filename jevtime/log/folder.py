"""The run folder: its manifest, its cases, the checksums of its log, and the lock that keeps two writers apart."""

import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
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
CHECKSUMS = "checksums.json"
_BLOCK_BYTES = 2**18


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
    """Holds a run's folder, or an empty one, for writing. Segments that were written meanwhile then get checksums."""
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
        earlier_segments = segment_files(folder)
        yield
        if segment_files(folder) != earlier_segments:
            with suppress(OSError):  # On a full disk, the run is read as a killed one is.
                write_checksums(folder)


def segment_files(folder: Path) -> list[Path]:
    return sorted((folder / LOG).glob("[0-9]*.jsonl"))


def checksum(path: Path) -> int:
    """The CRC-32 of a segment. The carriage returns that Git adds on Windows make no difference."""
    value = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            value = zlib.crc32(block.replace(b"\r", b""), value)
    return value


def read_checksums(folder: Path) -> dict[str, int]:
    path = folder / CHECKSUMS
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, int]) if path.exists() else {}
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def write_checksums(folder: Path) -> None:
    """A segment that has a checksum keeps it, so that a later sitting cannot make its damage pass."""
    checksums = read_checksums(folder)
    checksums |= {path.name: checksum(path) for path in segment_files(folder) if path.name not in checksums}
    replace_file(folder / CHECKSUMS, [msgspec.json.encode(checksums), b"\n"])


def is_measurement(path: Path) -> bool:
    """Whether this is, or would be taken for, a file that a run cannot be rebuilt without."""
    path = path.resolve()
    folder = path.parent.parent if path.parent.name == LOG else path.parent
    return (folder / MANIFEST).exists() and (path.name in (MANIFEST, CASES, CHECKSUMS) or path.parent.name == LOG)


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
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def read_cases(folder: Path) -> list[Case]:
    """The log knows a case only by its line, so the file must be exactly the one that the manifest describes."""
    path = folder / CASES
    if not path.is_file():
        raise InputError(f"{path} is missing; restore it")
    lines = path.read_bytes().replace(b"\r", b"")
    if hashlib.sha256(lines).hexdigest() != read_manifest(folder).cases_sha256:
        raise InputError(f"{path} was reordered, cut or changed, as its checksum in {MANIFEST} shows; restore it")
    return msgspec.json.Decoder(Case).decode_lines(lines)
