"""One segment's records. A last line without its newline was torn by a kill, and is ignored."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from jevtime.model.errors import InputError
from jevtime.model.records import Attempt, Record, Span

_BLOCK_BYTES = 2**16  # a block's records fit in the processor's cache
_RECENT_RECORDS = 256  # attempts are logged as they end, so the latest end is among these
_DECODER: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Record)


def read_blocks(path: Path) -> Iterator[list[Record]]:
    offset = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline():
            whole = block.rfind(b"\n") + 1
            try:
                yield _DECODER.decode_lines(memoryview(block)[:whole])
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise InputError(f"{path} is damaged after byte {offset}: {error}") from None
            if whole < len(block):
                return
            offset += whole


class OpenSpans:
    """One segment's spans that have begun and not ended."""

    def __init__(self) -> None:
        self._spans: dict[tuple[str, str, int], Span] = {}
        self._latest_ns = 0
        self._recent = deque[Record](maxlen=_RECENT_RECORDS)

    def follow(self, records: list[Record]) -> None:
        for span in [record for record in records if type(record) is Span]:
            key = span.kind, span.arm, span.start_ns
            if span.end_ns is None:
                self._spans[key] = span
            else:
                self._spans.pop(key, None)
            self._latest_ns = max(self._latest_ns, span.end_ns or span.start_ns)
        self._recent.extend(records)

    def cut(self) -> list[Record]:
        """They end at the segment's last record."""
        ends_ns = [(each.start_ns or 0) + (each.interval_ns or 0) for each in self._recent if type(each) is Attempt]
        end_ns = max([self._latest_ns, *ends_ns])
        return [replace(span, end_ns=end_ns, cut=True) for span in self._spans.values()]
