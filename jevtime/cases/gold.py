"""A file's gold values as a question's options. A score's gold may lie between levels, as a mean of raters does."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from statistics import fmean
from typing import Any, NamedTuple

from jevtime.model.errors import InputError
from jevtime.model.paths import words_of
from jevtime.model.question import Labels, Question, label_text
from jevtime.tables.rows import is_placeholder

_NUMBER = re.compile(r"[+-]?\d{1,15}(?:[.,]\d+)?(?:[eE][+-]?\d{1,2})?")
_ENOUGH_TO_TELL_COUNTING = 20


class Gold(NamedTuple):
    label: str | None
    between_levels: float | None = None  # the exact level, where it is not whole


NO_GOLD = Gold(None)


def tidied(value: Any) -> str:
    """Without the slips of typing labels by hand: a final full stop, full-width letters."""
    return unicodedata.normalize("NFKC", label_text(value)).removesuffix(".")


def distinct_labels(texts: Iterable[str]) -> list[str]:
    """Each label once, as first spelled. An untidy spelling gives way to a tidy one."""
    spellings: dict[str, str] = {}
    for text in dict.fromkeys(texts):
        spellings.setdefault(text.casefold(), text)
    return [text for text in spellings.values() if tidied(text) == text or tidied(text).casefold() not in spellings]


def find_gold(labels: Labels, value: Any) -> str | None:
    label = labels.find(value)
    return labels.find(tidied(value)) if label is None else label


def is_tie(text: str) -> bool:
    return text.casefold().partition(" ")[0] in ("tie", "a=b", "draw", "1.5", "1,5")


def ratings(value: Any) -> list[float]:
    """A number, or one from each rater, as in `[4, 5, 4]`. Empty for anything else."""
    if isinstance(value, list):
        texts = [label_text(item) for item in value if item is not None]
    elif (text := tidied(value)).startswith("[") and text.endswith("]"):
        texts = text[1:-1].replace(",", " ").split()
    else:
        texts = [text]
    if not all(map(_NUMBER.fullmatch, texts)):
        return []
    return [float(text.replace(",", ".")) for text in texts]


def are_spans(value: Any) -> bool:
    """Whether this is a list of marked passages, each with its start and end. An empty list marks none."""
    if not isinstance(value, list):
        return False
    return all(isinstance(item, dict) and {"start", "end"} <= set(words_of(" ".join(item))) for item in value)


class GoldReader:
    def __init__(self, name: str, question: Question) -> None:
        self.question = question
        self._name = name
        self._labels = Labels(question, question.label_map or question.by_name)
        self._gold_of = {option: Gold(option) for option in question.options}
        is_score = question.type == "score"
        self._scale = self._numbered_levels() if is_score else []
        self._by_position = is_score and not question.label_map and question.names != question.descriptions
        self._positions = Counter[int]()  # of levels that were given by a number that could count from 1
        self._has_spans = False
        self._has_options = False

    def knows(self, value: Any) -> bool:
        return find_gold(self._labels, value) is not None or bool(self._scale and ratings(value))

    def read(self, value: Any) -> Gold:
        if value is None:
            return NO_GOLD
        if self.question.type == "noul" and are_spans(value):
            self._has_spans = True
            return self._gold_of["yes" if value else "no"]
        label = find_gold(self._labels, value)
        if label is not None:
            self._has_options = True
            if self._by_position and label == label_text(value):
                self._positions[int(label)] += 1
            return self._gold_of[label]
        if value == [] or is_placeholder(label_text(value)):
            return NO_GOLD
        levels = [self._level(number) for number in ratings(value)]
        if not levels or None in levels:
            raise InputError(
                f"the gold label {label_text(value)[:60]!r} is not an option of the question {self._name!r} "
                f"({', '.join(self.question.names[:20])}). {self._advice()}"
            )
        return self._mean([level for level in levels if level is not None])

    def check_whole_column(self) -> None:
        if self._has_spans and self._has_options:
            raise InputError(f"the gold of {self._name!r} mixes labels and lists, so [] may mean no or no gold")
        positions = self._positions
        if positions.total() >= _ENOUGH_TO_TELL_COUNTING and len(positions) > 2 and 0 not in positions:
            raise InputError(f"no gold label of {self._name!r} is 0, and levels count from 0. {self._advice()}")

    def _advice(self) -> str:
        if not self._by_position:
            return "Correct it, or give the question a label_map"
        return "Say how the file counts, as in label_map = { 1 = 0, 2 = 1, ... }"

    def _numbered_levels(self) -> list[tuple[float, int]]:
        """The numbers by which the file calls the levels, in order, each with its level."""
        scale = []
        for name in self.question.label_map or self.question.names:
            level = self._labels.find(name)
            if level is not None:
                scale += [(number, int(level)) for number in ratings(name)]
        return sorted(scale)

    def _level(self, number: float) -> float | None:
        for (low, low_level), (high, high_level) in pairwise(self._scale):
            if low <= number <= high and low < high:
                return low_level + (high_level - low_level) * (number - low) / (high - low)
        return None

    def _mean(self, levels: list[float]) -> Gold:
        if self._by_position:
            self._positions[math.floor(min(levels))] += 1
        exact = round(fmean(levels), 12)
        nearest = math.floor(exact + 0.5)
        return Gold(str(nearest), None if exact == nearest else exact)
