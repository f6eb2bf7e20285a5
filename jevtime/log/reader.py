"""Reading a run: its records a block at a time, or all of it into memory."""

from collections.abc import Iterator
from pathlib import Path

from jevtime.log.damage import check_log
from jevtime.log.folder import read_cases, read_manifest, segment_files
from jevtime.log.segments import OpenSpans, read_blocks
from jevtime.model.case import Case
from jevtime.model.records import Attempt, Manifest, Record, Segment
from jevtime.model.run import RunBuilder, RunData


def read_checked(folder: Path) -> tuple[Manifest, list[Case]]:
    """A run's manifest and cases, once neither they nor the log are found to be damaged."""
    manifest = read_manifest(folder)
    cases = read_cases(folder)
    check_log(folder, manifest, len(cases))
    return manifest, cases


def read_records(folder: Path) -> Iterator[tuple[int, list[Record]]]:
    """A block at a time, each with the number of its segment. A span that a kill left open is given its end."""
    segment = -1
    for path in segment_files(folder):
        open_spans = OpenSpans()
        for records in read_blocks(path):
            if records and type(records[0]) is Segment:
                segment += 1
            open_spans.follow(records)
            yield segment, records
        yield segment, open_spans.cut()


def read_attempt_blocks(folder: Path) -> Iterator[tuple[Segment, list[Attempt]]]:
    """A damaged run is refused by this call, before any row of it can be written out."""
    read_checked(folder)
    return _attempt_blocks(folder)


def _attempt_blocks(folder: Path) -> Iterator[tuple[Segment, list[Attempt]]]:
    for path in segment_files(folder):
        segment = None
        for records in read_blocks(path):
            if records and type(records[0]) is Segment:
                segment = records[0]
            if segment:
                yield segment, [record for record in records if type(record) is Attempt]


def read_attempts(folder: Path) -> Iterator[Attempt]:
    """Those of a run that has been read, and so checked, already."""
    for _, attempts in _attempt_blocks(folder):
        yield from attempts


def read_run(folder: Path) -> RunData:
    manifest, cases = read_checked(folder)
    builder = RunBuilder(cases, manifest.scenario.questions)
    for segment, records in read_records(folder):
        builder.add(segment, records)
    return builder.build_run(manifest)
