"""Opening a user's text file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from jevtime.model.errors import InputError


def check_size(path: Path, limit_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    if path.stat().st_size > limit_bytes:
        raise InputError(f"{path}: the file is over the limit of {limit_bytes // 2**20} MiB")


@contextmanager
def open_text(path: Path, limit_bytes: int) -> Iterator[TextIO]:
    """UTF-8, or what a byte-order mark says. Every kind of line end reads as a newline."""
    check_size(path, limit_bytes)
    try:
        with path.open("rb") as raw:
            encoding = json.detect_encoding(raw.read(4))
        with path.open(encoding=encoding) as text:
            yield text
    except UnicodeError:
        raise InputError(f"{path}: the text is not UTF-8; save the file with the encoding UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
