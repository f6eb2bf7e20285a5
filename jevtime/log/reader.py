"""Reading the log. A last line without its newline was torn by a kill, and is ignored."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from jevtime.log.folder import read_cases, read_manifest
from jevtime.log.writer import segment_files
from jevtime.model.errors import InputError
from jevtime.model.records import Attempt, Event, Record, Segment, Span
from jevtime.model.table import Kept, RunData, TableBuilder

_BLOCK_BYTES = 2**19
_EXAMPLES = 5
_DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Record)


def _blocks(path: Path, offset: int = 0) -> Iterator[tuple[list[Record], int]]:
    """Records, a block at a time, each block with the offset after it."""
    with path.open("rb") as file:
        file.seek(offset)
        while block := file.read(_BLOCK_BYTES) + file.readline():
            whole = block.rfind(b"\n") + 1
            try:
                records = _DECODER.decode_lines(memoryview(block)[:whole])
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise InputError(f"{path} is damaged after byte {offset}: {error}") from None
            offset += whole
            yield records, offset
            if whole < len(block):
                return


def read_attempts(folder: Path) -> Iterator[Attempt]:
    for path in segment_files(folder):
        for records, _ in _blocks(path):
            yield from (record for record in records if type(record) is Attempt)


class RunReader:
    """Each `read` gives what the log has gained since the one before."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._manifest, self._cases = read_manifest(folder), read_cases(folder)
        self._positions: dict[Path, tuple[int, int]] = {}  # segment number and offset
        self._segments: list[Segment] = []

    def read(self) -> RunData:
        builder, examples = TableBuilder(), Counter[tuple[str, str]]()
        run = RunData(self._manifest, self._cases, self._segments, TableBuilder().build(), {}, [], [], [])
        for path in segment_files(self._folder):
            segment, offset = self._positions.get(path, (len(self._segments), 0))
            spans: dict[tuple[str, str, int], Span] = {}
            latest_ns = 0
            for records, offset in _blocks(path, offset):  # noqa: B020
                attempts = [record for record in records if type(record) is Attempt]
                self._keep(run, attempts, builder.length, examples)
                builder.add(attempts, segment)
                for record in records if len(attempts) < len(records) else ():
                    if type(record) is Span:
                        spans[record.kind, record.arm, record.start_ns] = record
                        latest_ns = max(latest_ns, record.end_ns or record.start_ns)
                    elif type(record) is Event:
                        run.events.append((segment, record))
                    elif type(record) is Segment:
                        self._segments.append(record)
                latest_ns = max([latest_ns, *((a.start_ns or 0) + (a.interval_ns or 0) for a in attempts[-256:])])
                if segment < len(self._segments):
                    self._positions[path] = segment, offset
            for span in spans.values():
                if span.end_ns is None:
                    span.end_ns, span.cut = latest_ns, True
                run.spans.append((segment, span))
        return msgspec.structs.replace(run, attempts=builder.build())

    def _keep(self, run: RunData, attempts: list[Attempt], first_row: int, examples: Counter[tuple[str, str]]) -> None:
        cases = len(self._cases)
        for row, attempt in enumerate(attempts, first_row):
            if 0 <= attempt.decision < cases:
                run.kept[row] = Kept(attempt.answers, attempt.original, attempt.marker)
            if attempt.reason and attempt.phase == "scored" and examples[attempt.arm, attempt.reason] < _EXAMPLES:
                examples[attempt.arm, attempt.reason] += 1
                run.examples.append(attempt)


def read_run(folder: Path) -> RunData:
    return RunReader(folder).read()
