"""Server-sent events. Any split of the bytes gives the same events, each stamped by the read that ended it."""

from collections.abc import Iterator, Sequence


def parse_events(chunks: Sequence[tuple[int, int | None, bytes]]) -> Iterator[tuple[int, int | None, bytes]]:
    """Each event's data. A last event with no blank line after it counts, since the body is complete."""
    partial: list[bytes] = []
    data: list[bytes] = []
    after_return, first = False, True
    if not chunks:
        return
    last_stamp, last_slack, _ = chunks[-1]
    for stamp, slack, chunk in (*chunks, (last_stamp, last_slack, b"\r\r")):
        if after_return and chunk.startswith(b"\n"):
            chunk, after_return = chunk[1:], False
        for piece in chunk.splitlines(keepends=True):
            after_return = piece.endswith(b"\r")
            partial.append(piece)
            if not piece.endswith((b"\n", b"\r")):
                continue
            line, partial = b"".join(partial).rstrip(b"\r\n"), []
            if first:
                line, first = line.removeprefix(b"\xef\xbb\xbf"), False
            if line.startswith(b"data:"):
                data.append(line[5:].removeprefix(b" "))
            elif not line and data:
                yield stamp, slack, b"\n".join(data)
                data = []
