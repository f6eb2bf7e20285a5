"""Evidence, in the data, that a column gives the gold label away.

Unique texts determine everything, and so does any column of a small file. So values count only where they repeat,
and only where they agree with the gold more often than chance would have it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from jevtime.cases.columns import MOST_OPTIONS, Column, is_empty

_NEARLY_ALL = 0.8
_CHANCE = 0.05


class Pair(NamedTuple):
    """A row's two answers, in lower case."""

    better: str
    worse: str


class Evidence:
    def __init__(self, golds: dict[int, str], pairs: dict[int, Pair]) -> None:
        """Both are keyed by the row's place in the sample. Rows that are left out are no evidence."""
        self._golds = golds
        self._pairs = pairs
        self._labels = set(golds.values())

    def has_few_values(self, column: Column) -> bool:
        return column.distinct <= 2 * len(self._labels)

    def has_repeats(self, column: Column) -> bool:
        return len({column.texts[row] for row in self._golds}) < len(self._golds)

    def values_determine(self, column: Column) -> bool:
        if not self._golds:
            return False
        rows_with = Counter(column.texts[row] for row in self._golds)
        repeats = len(self._golds) - len(rows_with)
        same_by_chance = sum((count / len(self._golds)) ** 2 for count in Counter(self._golds.values()).values())
        if repeats * 2 < len(self._golds) or same_by_chance**repeats > _CHANCE:
            return False
        repeated = [row for row in self._golds if rows_with[column.texts[row]] > 1]
        return _predicts([column.texts[row] for row in repeated], [self._golds[row] for row in repeated])

    def matches_one_to_one(self, column: Column) -> bool:
        """As another spelling of the gold would. In a small file this is a suspicion, and no proof."""
        together = {(column.texts[row], gold) for row, gold in self._golds.items()}
        return len(together) == len({text for text, _ in together}) == len(self._labels) > 1

    def is_filled_by_gold(self, column: Column) -> bool:
        """As a list of mistakes is, which only the wrong cases have."""
        rows_with = Counter(self._golds.values())
        repeated = [row for row, gold in self._golds.items() if rows_with[gold] > 1]
        return _predicts([self._golds[row] for row in repeated], [bool(column.texts[row]) for row in repeated])

    def names_the_gold(self, column: Column) -> bool:
        """As a grader's feedback does, which ends in its verdict."""
        if not 1 < len(self._labels) <= MOST_OPTIONS:
            return False
        longest_first = sorted(self._labels, key=len, reverse=True)
        any_label = re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, longest_first))})(?!\w)")
        named = []
        for row, gold in self._golds.items():
            if set(any_label.findall(column.texts[row][-500:])) == {gold}:
                named.append(gold)
        return len(set(named)) > 1 and len(named) >= _NEARLY_ALL * len(self._golds)

    def picks_an_answer(self, column: Column) -> bool:
        """Its text is in the better answer alone, row after row; or in the worse one alone."""
        if not self._pairs:
            return False
        return self._picks(column.texts) or (column.is_conversation and self._picks(_last_messages(column)))

    def _picks(self, texts: list[str]) -> bool:
        places = Counter[tuple[bool, bool]]()
        for row, pair in self._pairs.items():
            if text := texts[row]:
                places[text in pair.better, text in pair.worse] += 1
        return max(places[True, False], places[False, True]) >= max(2, _NEARLY_ALL * len(self._pairs))


def _last_messages(column: Column) -> list[str]:
    texts = []
    for messages in column.values:
        last = "" if is_empty(messages) else messages[-1].get("content") or messages[-1].get("value", "")
        texts.append(str(last).strip().casefold())
    return texts


def quotes(column: Column, other: Column) -> bool:
    rows = sum(bool(quoted) and quoted in text for text, quoted in zip(column.texts, other.texts, strict=True))
    return rows >= _NEARLY_ALL * len(column.texts)


def _predicts(causes: Sequence[Hashable], effects: Sequence[Hashable]) -> bool:
    """Knowing the cause removes nearly all the errors of guessing the commonest effect (Goodman and Kruskal's λ)."""
    effects_of: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    for cause, effect in zip(causes, effects, strict=True):
        effects_of[cause][effect] += 1
    blind_errors = len(effects) - max(Counter(effects).values(), default=0)
    errors = len(effects) - sum(max(counts.values()) for counts in effects_of.values())
    return blind_errors > 1 and 1 - errors / blind_errors >= _NEARLY_ALL
