"""A file's columns, and the fields within them, each with its values."""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jevtime.cases.gold import ratings
from jevtime.model.paths import fold, words_of
from jevtime.model.question import label_text
from jevtime.tables.json_rows import is_conversation
from jevtime.tables.rows import is_blank

MOST_OPTIONS = 50
_SAMPLE_ROWS = 1000
_LONG_TEXT = 60
_ENOUGH_TO_REPEAT = 10  # In fewer rows, even a tag may not come twice.
_SEVERAL_WORDS = re.compile(r"[^\W\d]\S*\s+\S+\s+\S*[^\W\d]|[^\W\d]\S*\s.*[.?!]$|[\u0e00-\u0eff\u3000-\u9fff]{5}")


@dataclass(frozen=True, eq=False)
class Column:
    path: str
    name: str  # the path's last step
    values: dict[int, Any]  # by the number of the row, for each row in which it is not blank

    @property
    def words(self) -> tuple[str, ...]:
        return words_of(self.name)

    @cached_property
    def sample(self) -> dict[int, Any]:
        """Values from all over the file, which may be sorted by its label."""
        if len(self.values) <= _SAMPLE_ROWS:
            return self.values
        return {row: self.values[row] for row in random.Random(0).sample(list(self.values), _SAMPLE_ROWS)}

    @cached_property
    def each_value(self) -> list[Any]:
        """Each different value of the whole file, since a sample may miss a rare label."""
        return list({repr(value): value for value in self.values.values()}.values())

    @cached_property
    def texts(self) -> dict[int, str]:
        """The sample, in a form that compares."""
        return {row: label_text(value).casefold() for row, value in self.sample.items()}

    @cached_property
    def distinct(self) -> int:
        return len(set(self.texts.values()))

    @property
    def is_container(self) -> bool:
        return any(isinstance(value, list | dict) for value in self.sample.values())

    @property
    def is_numeric(self) -> bool:
        numbers = [value for value in self.sample.values() if not isinstance(value, list | dict) and ratings(value)]
        return 2 * len(numbers) > len(self.sample)

    @property
    def is_object(self) -> bool:
        return bool(self.values) and all(isinstance(value, dict) for value in self.values.values())

    @property
    def has_sentences(self) -> bool:
        return 4 * sum(map(_has_sentence, self.sample.values())) > len(self.sample)

    @property
    def is_text(self) -> bool:
        """Whether it has sentences, or words that seldom repeat, as short answers and commands do."""
        if self.has_sentences:
            return True
        words = {value for value in self.sample.values() if isinstance(value, str) and _is_wording(value)}
        return 2 * len(words) > len(self.sample) >= _ENOUGH_TO_REPEAT

    @property
    def is_tag(self) -> bool:
        """Whether it has a few short values that come again and again, as a label or a model's name does."""
        return self.distinct <= min(MOST_OPTIONS, len(self.sample) / 2) and not self.has_sentences

    @cached_property
    def fields(self) -> list["Column"]:
        """Those of an object. A list of objects, or of one item each, has its first item as its field."""
        if self.is_object:
            return columns_of(self.values, f"{self.path}.")
        lists = self.values.values()
        if not all(isinstance(value, list) and not is_conversation(value) for value in lists):
            return []
        if not all(len(value) <= 1 or isinstance(value[0], dict) for value in lists):
            return []
        return columns_of({row: {"0": value[0]} for row, value in self.values.items() if value}, f"{self.path}.")

    def walk(self) -> Iterator["Column"]:
        """This column, and the fields within it at any depth."""
        yield self
        for field in self.fields:
            yield from field.walk()


def columns_of(rows: dict[int, dict[str, Any]], prefix: str = "") -> list[Column]:
    """Names that differ only in letter case or spacing are one column, as they are when the cases are loaded."""
    columns: dict[str, Column] = {}
    for number, row in rows.items():
        for name, value in row.items():
            if (folded := fold(name)) not in columns:
                columns[folded] = Column(prefix + name, name, {})
            if not is_blank(value):
                columns[folded].values[number] = value
    columns.pop("", None)
    return list(columns.values())


def first_named(columns: Sequence[Column], names: Sequence[str]) -> Column | None:
    by_name = {fold(column.name): column for column in columns if column.values}
    return next((by_name[name] for name in names if name in by_name), None)


def _is_wording(text: str) -> bool:
    """An id is one word with digits in it, and a date has more digits than letters."""
    digits = sum(map(str.isdigit, text))
    return sum(map(str.isalpha, text)) > digits and (" " in text or not digits)


def _has_sentence(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_has_sentence, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and (len(value) > _LONG_TEXT or bool(_SEVERAL_WORDS.search(value)))
