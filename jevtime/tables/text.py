"""Opening a user's text file, plain or gzipped."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from jevtime.model.errors import InputError

_BLOCK_BYTES = 2**18


def check_size(path: Path, limit_bytes: int) -> None:
    if not path.is_file():
        raise InputError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    if path.stat().st_size > limit_bytes:
        raise InputError(f"{path}: the file is over the limit of {limit_bytes // 2**20} MiB")


def check_unpacked_size(path: Path, size_bytes: int, limit_bytes: int) -> None:
    if size_bytes > limit_bytes:
        raise InputError(f"{path}: unpacked, the file is over the limit of {limit_bytes // 2**20} MiB")


def _check_gzip(path: Path, limit_bytes: int) -> None:
    """Counts before any row is kept. The size that gzip records is only that of its last part, modulo 4 GiB."""
    with gzip.open(path) as file:
        while file.read(_BLOCK_BYTES):
            check_unpacked_size(path, file.tell(), limit_bytes)


@contextmanager
def open_text(path: Path, limit_bytes: int) -> Iterator[TextIO]:
    """UTF-8, or what a byte-order mark says. Every kind of line end reads as a newline."""
    check_size(path, limit_bytes)
    is_packed = path.suffix.lower() == ".gz"
    open_file = gzip.open if is_packed else open
    try:
        if is_packed:
            _check_gzip(path, limit_bytes)
        with open_file(path, "rb") as raw:
            encoding = json.detect_encoding(raw.read(4))
        with open_file(path, "rt", encoding=encoding) as text:
            yield text
    except UnicodeError:
        raise InputError(f"{path}: the text is not UTF-8; save the file with the encoding UTF-8") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: not a whole gzip file: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
