"""Server-sent events. Any split of the bytes gives the same events."""

_DATA = (b"data:", b"\xef\xbb\xbfdata:")  # a byte order mark may come first
_LINE_ENDS = b"\r\n"
_RETURN = _LINE_ENDS[0]
END_OF_BODY = b"\r\r"  # feed this last: a final event counts even with no blank line after it


class EventParser:
    def __init__(self) -> None:
        self._partial_line: list[bytes] = []
        self._data: list[bytes] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this chunk completes."""
        if self._after_return and chunk:
            self._after_return = False
            chunk = chunk.removeprefix(b"\n")
        if not chunk:
            return []
        self._after_return = chunk[-1] == _RETURN
        lines = chunk.splitlines()
        if self._partial_line or chunk[-1] not in _LINE_ENDS:
            self._mend_split_lines(lines, last_is_whole=chunk[-1] in _LINE_ENDS)
        events = []
        for line in lines:
            if line.startswith(_DATA):
                self._data.append(line.partition(b":")[2].removeprefix(b" "))
            elif not line and self._data:
                events.append(b"\n".join(self._data))
                self._data.clear()
        return events

    def _mend_split_lines(self, lines: list[bytes], last_is_whole: bool) -> None:
        unfinished = [] if last_is_whole else [lines.pop()]
        if lines:
            lines[0] = b"".join([*self._partial_line, lines[0]])
            self._partial_line.clear()
        self._partial_line += unfinished
