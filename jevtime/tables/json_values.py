"""The values of a JSON Lines file or of one JSON array, read a block at a time, however they are laid out."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from jevtime.model.errors import InputError
from jevtime.tables.limits import MAX_NESTING

_BLOCK = 2**16
_NOT_SEPARATOR = re.compile(r"[^\s,\ufeff\x1a]")
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)  # Python writes a missing value as NaN


def read_values(path: Path, file: TextIO, opens_array: bool) -> Iterator[tuple[int, Any]]:
    """Each value, with the line on which it begins. With `opens_array`, a file that is one array gives its items."""
    scanner = _Scanner(path, file)
    if scanner.peek() != "[" or not opens_array:
        while scanner.peek():
            yield scanner.line, scanner.take_value()
        return
    scanner.take_bracket()
    while (character := scanner.peek()) != "]":
        if not character:
            raise InputError(f"{path}: not valid JSON: the file must end with the ] of its array")
        yield scanner.line, scanner.take_value()
    scanner.take_bracket()
    if scanner.peek():
        raise scanner.problem("not valid JSON: more follows the array; a row must be an object")


class _Scanner:
    def __init__(self, path: Path, file: TextIO) -> None:
        self._path = path
        self._file = file
        self._text = ""
        self._position = 0
        self.line = 1

    def problem(self, message: str) -> InputError:
        return InputError(f"{self._path}, line {self.line}: {message}")

    def _move_to(self, position: int) -> None:
        first_newline = self._text.find("\n", self._position, position)  # much quicker than counting none
        if first_newline >= 0:
            self.line += self._text.count("\n", first_newline, position)
        self._position = position

    def _read_more(self) -> bool:
        unread = self._text[self._position :]
        more = self._file.read(max(_BLOCK, len(unread)))
        if more:
            self._text = unread + more
            self._position = 0
        return bool(more)

    def peek(self) -> str:
        """Skips spaces and commas, and gives the next character. Empty at the end of the file."""
        while not (match := _NOT_SEPARATOR.search(self._text, self._position)):
            self._move_to(len(self._text))
            if not self._read_more():
                return ""
        self._move_to(match.start())
        return match[0]

    def take_bracket(self) -> None:
        self._position += 1

    def take_value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                if self._read_more():  # the value may go on in the next block
                    continue
                shown = self._text[error.pos : error.pos + 20].partition("\n")[0]
                where = f"at {shown!r}" if shown else "where the text ends"
                raise self.problem(f"not valid JSON: {error.msg.removesuffix(' at')} {where}") from None
            except (RecursionError, ValueError):
                raise self.problem(f"nested over {MAX_NESTING} levels, or a number too long") from None
            self._move_to(end)
            return value
