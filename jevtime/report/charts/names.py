"""How charts name and colour arms."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from jevtime.report.words import printable

LONGEST_LABEL = 28
ACCENT = "#2f7fc1"
COLOURS = (ACCENT, "#d9730d", "#1a9e77", "#b863a8", "#b59a00", "#d9534f")
WITHOUT_NUMBER = "slice(datum.value, 5)"  # Vega's expression for the label in a key
_WORD = re.compile(r"([\w.]+)")
_GAP = "…"


def keyed(number: int, label: str) -> str:
    """Vega looks values up in plain objects, where a bare `constructor` is taken. The number also sorts them."""
    return f"{number:04} {label}"


class Names:
    """The arms of a chart, in order. Few get a colour each; many share one, and are told apart by their place."""

    def __init__(self, arms: Iterable[str]) -> None:
        self.arms = list(arms)
        self.are_few = len(self.arms) <= len(COLOURS)
        self.labels = dict(zip(self.arms, short_labels([printable(arm) for arm in self.arms]), strict=True))
        self._numbers = {arm: number for number, arm in enumerate(self.arms)}

    def key(self, arm: str) -> str:
        return keyed(self._numbers[arm], self.labels[arm])

    def colour(self, arm: str) -> str:
        return COLOURS[self._numbers[arm]] if self.are_few else ACCENT

    def fields(self, arm: str) -> dict[str, Any]:
        """What each arm's data begins with."""
        return {"key": self.key(arm), "arm": printable(arm), "colour": self.colour(arm)}


def short_labels(names: list[str]) -> list[str]:
    """Long names lose the words that most of them share, so that what tells them apart stays."""
    shared_by = Counter(word for name in names for word in dict.fromkeys(_WORD.findall(name)))
    shared = [word for word, count in shared_by.items() if count > 1]
    first_words = {word for name in names for word in _WORD.findall(name)[:1]}
    commonest_first = sorted(shared, key=lambda word: (word in first_words, -shared_by[word], -len(word)))
    labels = names
    for word in commonest_first:
        if max(map(len, labels)) <= LONGEST_LABEL:
            break
        shorter = [
            _without(label, word) if len(name) > LONGEST_LABEL else name
            for name, label in zip(names, labels, strict=True)
        ]
        if len(set(shorter)) == len(shorter) and _GAP not in shorter:
            labels = shorter
    labels = [_cut(label) for label in labels]
    times = Counter(labels)
    return [label if times[label] == 1 else f"{label} #{number}" for number, label in enumerate(labels, 1)]


def _without(label: str, word: str) -> str:
    gapped = _WORD.sub(lambda found: _GAP if found[0] == word else found[0], label)
    return re.sub(rf"\W*{_GAP}\W*", _GAP, gapped)


def _cut(label: str) -> str:
    kept = (LONGEST_LABEL - 1) // 2
    return label if len(label) <= LONGEST_LABEL else label[:kept] + _GAP + label[-kept:]
