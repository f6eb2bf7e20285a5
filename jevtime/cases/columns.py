"""What a sample of rows tells about each column: whether it reads as content, or as a tag, a number or an id."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jevtime.model.paths import fold, lookup, words_of
from jevtime.model.question import label_text
from jevtime.tables.json_rows import is_conversation
from jevtime.tables.rows import is_blank

MOST_OPTIONS = 50
JUDGED = ("answer", "response", "output", "text", "input", "question", "prompt", "query", "claim", "context")

_LONG_TEXT = 60
_MOST_FIELDS = 100  # an object with more is a dictionary, and its keys are data
_DEEPEST = 4
_SEVERAL_WORDS = re.compile(r"\S\s+\S|[\u0e00-\u0eff\u3000-\u9fff]{3}")  # some scripts have no spaces
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d+([-/.])\d+\2\d+|\d+ {_MONTH},? \d+|{_MONTH} \d+,? \d+),?( [\d:.+-]+z?)*( [a-z]{{2,4}})?", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Column:
    path: str
    name: str  # the path's last step
    position: int  # among the columns of the file; a field of an object has the object's
    values: list[Any]  # one for each sampled row; None where the row has none

    @property
    def last_word(self) -> str:
        words = words_of(self.name)
        return words[-1] if words else ""

    @cached_property
    def filled(self) -> list[Any]:
        return [value for value in self.values if not is_empty(value)]

    @cached_property
    def texts(self) -> list[str]:
        """Each row's value in a form that compares; empty where it has none."""
        return ["" if is_empty(value) else label_text(value).casefold() for value in self.values]

    @cached_property
    def distinct(self) -> int:
        return len(set(self.texts) - {""})

    @cached_property
    def is_container(self) -> bool:
        return any(isinstance(value, list | dict) for value in self.filled)

    @property
    def is_object(self) -> bool:
        return bool(self.filled) and all(isinstance(value, dict) for value in self.filled)

    @property
    def is_conversation(self) -> bool:
        return bool(self.filled) and all(map(is_conversation, self.filled))

    @property
    def is_constant(self) -> bool:
        return len(self.filled) == len(self.values) > 1 and self.distinct == 1

    @property
    def has_judged_name(self) -> bool:
        return fold(self.name) in JUDGED

    @property
    def has_sentences(self) -> bool:
        sentences = [value for value in self.filled if isinstance(value, str) and _is_sentence(value)]
        return len(sentences) * 2 > len(self.filled)

    @cached_property
    def is_prose(self) -> bool:
        texts = [value for value in self.values if isinstance(value, str)]
        wordy = list(filter(_is_wordy, texts))
        return len(texts) * 2 > len(self.values) and len(wordy) * 4 > len(texts)

    @property
    def is_tag(self) -> bool:
        """A few short values that come again and again, such as a source or a model's name."""
        return not self.is_container and _are_tags([label_text(value) for value in self.filled])

    @cached_property
    def is_content(self) -> bool:
        if self.has_judged_name:
            return True
        if not self.filled or self.last_word == "id":
            return False
        if self.is_container:
            is_usual = sum(value is not None for value in self.values) * 2 > len(self.values)
            return is_usual and not self._is_list_of_tags_or_numbers()
        return self.last_word in JUDGED or (self.is_prose and not self.is_tag)

    def _is_list_of_tags_or_numbers(self) -> bool:
        if not all(isinstance(value, list) for value in self.filled):
            return False
        items = [item for value in self.filled for item in value if item is not None]
        if all(isinstance(item, int | float) for item in items):
            return True
        return all(isinstance(item, str) for item in items) and _are_tags(items)

    @cached_property
    def fields(self) -> list["Column"]:
        """Those of an object."""
        names = _names(self.filled) if self.is_object else []
        return [self._inner(name) for name in names] if len(names) <= _MOST_FIELDS else []

    def leaves(self, depth: int = _DEEPEST) -> Iterator["Column"]:
        """The plain values inside, through objects and the first item of each list of objects."""
        if not self.is_container:
            yield self
        elif depth and not self.is_conversation:
            is_list_of_objects = all(isinstance(value, list) and isinstance(value[0], dict) for value in self.filled)
            parts = [self._inner("0")] if is_list_of_objects else self.fields
            for inner in parts:
                yield from inner.leaves(depth - 1)

    def _inner(self, name: str) -> "Column":
        return Column(f"{self.path}.{name}", name, self.position, _values(self.values, name))


def columns_of(rows: Sequence[dict[str, Any]]) -> list[Column]:
    return [Column(name, name, position, _values(rows, name)) for position, name in enumerate(_names(rows))]


def is_empty(value: Any) -> bool:
    return is_blank(value) or value == [] or value == {}


def _names(objects: Sequence[dict[str, Any]]) -> list[str]:
    spellings: dict[str, str] = {}
    for each in objects:
        for name in each:
            spellings.setdefault(fold(name), name)
    spellings.pop("", None)
    return list(spellings.values())


def _values(objects: Sequence[Any], path: str) -> list[Any]:
    values = []
    for each in objects:
        try:
            values.append(lookup(each, path))
        except LookupError:
            values.append(None)
    return values


def column_at(rows: Sequence[dict[str, Any]], path: str, position: int) -> Column:
    return Column(path, path.rpartition(".")[2], position, _values(rows, path))


def _is_wordy(text: str) -> bool:
    return len(text) > _LONG_TEXT or bool(_SEVERAL_WORDS.search(text) and not _DATE.fullmatch(text))


def _is_sentence(text: str) -> bool:
    return len(text) > _LONG_TEXT or len(text.split()) > 4 or text.rstrip().endswith((".", "?", "!", "。", "？"))


def _are_tags(texts: list[str]) -> bool:
    distinct = set(texts)
    return len(distinct) <= min(MOST_OPTIONS, len(texts) / 2) and not any(map(_is_sentence, distinct))
