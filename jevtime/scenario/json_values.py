"""The values of a JSON Lines file or of one JSON array, read a block at a time, however they are laid out."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from jevtime.model.errors import InputError

MAX_NESTING = 64
_BLOCK = 2**16
_NEXT = re.compile(r"[^\s,\ufeff\x1a]")
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)  # Python writes a missing value as NaN


def read_values(path: Path, file: TextIO) -> Iterator[tuple[int, Any]]:
    """Each with the line on which it begins."""
    text, position, line, state = "", 0, 1, "start"
    while True:
        if not (found := _NEXT.search(text, position)):
            line += text.count("\n", position)
            text, position = file.read(_BLOCK), 0
            if not text:
                break
            continue
        line, position = line + text.count("\n", position, found.start()), found.start()
        if state == "closed":
            raise InputError(f"{path}, line {line}: not valid JSON: more follows the array; a row must be an object")
        if (state, found[0]) in (("start", "["), ("array", "]")):
            state, position = "array" if state == "start" else "closed", position + 1
            continue
        try:
            value, end = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            if more := file.read(max(_BLOCK, len(text) - position)):  # the value may go on in the next block
                text, position = text[position:] + more, 0
                continue
            shown = text[error.pos : error.pos + 20].partition("\n")[0]
            where = f"at {shown!r}" if shown else "where the text ends"
            raise InputError(f"{path}, line {line}: not valid JSON: {error.msg.removesuffix(' at')} {where}") from None
        except (RecursionError, ValueError):
            raise InputError(f"{path}, line {line}: nested over {MAX_NESTING} levels, or a number too long") from None
        yield line, value
        line, position, state = line + text.count("\n", position, end), end, "lines" if state == "start" else state
    if state == "array":
        raise InputError(f"{path}: not valid JSON: the file must end with the ] of its array")
