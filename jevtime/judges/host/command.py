"""Running a user's command for one case: the state on standard input, and the answer on standard output."""

from __future__ import annotations

import json
import os
import re
import select
import selectors
import signal
import subprocess
import sys
from contextlib import suppress

from .calls import Call, Reply, failure

_MOST_OUTPUT_BYTES = 2**23
_KEPT_ERROR_BYTES = 2**16
_EXIT_POLL_S = 0.02


class Command:
    def __init__(self, words: list[str]) -> None:
        self._words = words

    def __call__(self, call: Call) -> Reply:
        given = call.state if isinstance(call.state, str) else json.dumps(call.state, ensure_ascii=False)
        pipe = subprocess.PIPE
        try:
            process = subprocess.Popen(self._words, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        except OSError as error:
            return failure(f"the command could not be started: {error.strerror}")
        call.cancel = lambda: _kill(process)
        with process:
            output, errors = _converse(process, given.encode())
        complaints = errors.decode(errors="replace")
        if len(output) > _MOST_OUTPUT_BYTES:
            return failure(f"the command wrote more than {_MOST_OUTPUT_BYTES // 2**20} MiB")
        if process.returncode < 0:
            return failure(f"the command was killed by signal {-process.returncode}\n{complaints}")
        if process.returncode:
            return failure(f"the command exited with code {process.returncode}\n{complaints}")
        sys.stderr.write(complaints)
        return Reply(200, output)


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)


def _converse(process: subprocess.Popen[bytes], given: bytes) -> tuple[bytes, bytes]:
    """Unlike `communicate`, it bounds the output, and does not wait for a child that the command left running."""
    assert process.stdin and process.stdout and process.stderr
    output, errors = bytearray(), bytearray()
    unwritten = memoryview(given)
    with selectors.PollSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        selector.register(process.stdout, selectors.EVENT_READ, output)
        selector.register(process.stderr, selectors.EVENT_READ, errors)
        while selector.get_map():
            has_exited = process.poll() is not None
            events = selector.select(0 if has_exited else _EXIT_POLL_S)
            if has_exited and not events:
                break
            for key, _ in events:
                if key.fileobj is process.stdin:
                    unwritten = _write_some(key.fd, unwritten)
                    if not unwritten:
                        selector.unregister(process.stdin)
                        process.stdin.close()
                elif piece := os.read(key.fd, 2**16):
                    key.data.extend(piece)
                else:
                    selector.unregister(key.fileobj)
            del errors[: -2 * _KEPT_ERROR_BYTES]
            if len(output) > _MOST_OUTPUT_BYTES:
                _kill(process)
                break
    return bytes(output), _last_words(bytes(errors))


def _last_words(errors: bytes) -> bytes:
    """The cut falls between words, since no mask knows the end of a key."""
    return errors if len(errors) <= _KEPT_ERROR_BYTES else re.sub(rb"^\S*", b"", errors[-_KEPT_ERROR_BYTES:])


def _write_some(descriptor: int, unwritten: memoryview) -> memoryview:
    try:
        return unwritten[os.write(descriptor, unwritten[: select.PIPE_BUF]) :]
    except BrokenPipeError:  # it need not read the state
        return unwritten[:0]
