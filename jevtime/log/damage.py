"""A damaged run is refused with its cause, so that it never gives other figures. One that only stopped is partial.

The cases have their checksum in the manifest, and each segment has one from the moment that its sitting ends.
A killed sitting has none, and nor has a run of 0.2.0 or earlier. Those are held to what their own records say.
"""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from jevtime.log.folder import CHECKSUMS, LOG, SUMMARY, checksum, read_checksums, segment_files
from jevtime.log.segments import OpenSpans, read_blocks
from jevtime.model.errors import InputError
from jevtime.model.records import Attempt, Event, Manifest, Segment

_SEGMENT_NAME = re.compile(r"(\d{4,})-(\d{3})\.jsonl")


def check_log(folder: Path, manifest: Manifest, case_count: int) -> None:
    checksums = read_checksums(folder)
    paths = segment_files(folder)
    _check_numbers(paths)
    for name, expected in checksums.items():
        path = folder / LOG / name
        if not path.is_file():
            raise InputError(f"{path} is missing; restore it")
        if checksum(path) != expected:
            raise InputError(f"{path} was cut or changed, as the run's {CHECKSUMS} shows; restore it")
    unlisted = [path for path in paths if path.name not in checksums]
    if unlisted:
        if _numbers(unlisted[0])[0] in {_numbers(Path(name))[0] for name in checksums}:
            raise InputError(f"{unlisted[0]} was added after its sitting ended; remove it")
        _check_copies(paths)
        _check_records(folder, paths, manifest, case_count)


def _numbers(path: Path) -> tuple[int, int]:
    """A segment's sitting and process."""
    if match := _SEGMENT_NAME.fullmatch(path.name):
        return int(match[1]), int(match[2])
    raise InputError(f"{path} is not named as a segment of the log, and may be a copy of one; move it away")


def _check_numbers(paths: list[Path]) -> None:
    """Sittings count from 0 without a gap, and so do the processes of each."""
    present = {_numbers(path): path for path in paths}
    for (sitting, process), path in present.items():
        before = (sitting, process - 1) if process else (sitting - 1, 0)
        if before[0] >= 0 and before not in present:
            raise InputError(f"{path.with_name(f'{before[0]:04}-{before[1]:03}.jsonl')} is missing; restore it")


def _check_copies(paths: list[Path]) -> None:
    """No two processes begin with the same records, since those hold times to the nanosecond."""
    first_with: dict[tuple[bytes, ...], Path] = {}
    for path in paths:
        with path.open("rb") as file:
            opening = tuple(islice(file, 2))
        if len(opening) == 2 and first_with.setdefault(opening, path) != path:
            raise InputError(f"{path} is a copy of {first_with[opening].name}; remove it")


class _Contents:
    """What the segments hold, as far as it shows that something is missing."""

    def __init__(self) -> None:
        self.decisions = defaultdict[tuple[str, int, int], set[int]](set)  # by arm, level and pass
        self.done_levels: list[Event] = []
        self.finished_sittings: set[int] = set()

    def read(self, path: Path) -> bool:
        """Adds a segment. Returns whether it ends as a process leaves it: with its header, and with no span open."""
        sitting, _ = _numbers(path)
        open_spans = OpenSpans()
        has_header = False
        for records in read_blocks(path):
            if records and not has_header and not (type(records[0]) is Segment and records[0].sitting == sitting):
                raise InputError(f"{path} does not begin with its own header; restore it")
            has_header |= bool(records)
            open_spans.follow(records)
            for record in records:
                if type(record) is Attempt and record.phase == "scored":
                    self.decisions[record.arm, record.level, record.pass_number].add(record.decision)
                elif type(record) is Event and record.code == "level_done":
                    self.done_levels.append(record)
                elif type(record) is Event and record.code == "finished":
                    self.finished_sittings.add(sitting)
        return has_header and not open_spans.cut()


def _check_records(folder: Path, paths: list[Path], manifest: Manifest, case_count: int) -> None:
    """A run that says that it finished must hold all of its work."""
    contents = _Contents()
    is_whole = {path: contents.read(path) for path in paths}
    if not contents.finished_sittings:
        return
    for path in paths:
        has_finished = _numbers(path)[0] in contents.finished_sittings
        if (has_finished and not is_whole[path]) or (manifest.imported and not has_finished):
            raise InputError(f"{path} was cut short; restore it")
    for arm, found, expected in _decision_counts(folder, contents, manifest, case_count):
        if found < expected:
            raise InputError(
                f"{folder / LOG} has {found:,} decisions of {arm!r} where the run made at least {expected:,}, "
                "so a segment was cut or deleted; restore it"
            )


def _decision_counts(
    folder: Path, contents: _Contents, manifest: Manifest, case_count: int
) -> list[tuple[str, int, int]]:
    """Each count that can be checked: its arm, the decisions in the log, and the fewest that there must be."""
    in_first_pass = Counter[str]()
    for (arm, _, pass_number), decisions in contents.decisions.items():
        in_first_pass[arm] += 0 if pass_number else len(decisions)
    counts = [(arm, in_first_pass[arm], assigned) for arm, assigned in _assigned_by_summary(folder).items()]
    if manifest.imported:
        counts += [(arm, in_first_pass[arm], 1) for arm in manifest.arms]
    load = manifest.scenario.load
    takes_each_case = manifest.sweep is None and load.duration is None and not load.race
    for done in contents.done_levels:
        for pass_number in range(load.passes if takes_each_case and not load.rate else 1):
            found = len(contents.decisions[done.arm, done.level, pass_number])
            counts.append((done.arm, found, case_count if takes_each_case else 1))
    return counts


def _assigned_by_summary(folder: Path) -> dict[str, int]:
    """The log only grows, so it holds at least what the summary counted. A run needs no summary."""
    with suppress(OSError, msgspec.DecodeError, LookupError, TypeError, AttributeError):
        arms = msgspec.json.decode((folder / SUMMARY).read_bytes())["arms"]
        return {name: int(arm["assigned"]) for name, arm in arms.items()}
    return {}
