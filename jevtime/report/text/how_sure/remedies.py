"""What would settle a conclusion that is unsure."""

from collections.abc import Iterable

from jevtime.analysis.figures.comparison import ENOUGH_BASELINES, Remedy
from jevtime.report import words

_WORDS = {
    "samples": "time about {:g} times as many cases",
    "turns": 'time both as arms of one run, with order = "interleaved" and {:g} times as many cases',
    "baselines": f"give `check` {ENOUGH_BASELINES} baselines, to show how runs drift, with {{:g}} times as many cases",
    "room": "leave more room, since it is too close to tell with any likely number of cases",
    "duration": "run with a --duration of {:g}s or more",
    "volume": "give your volume, as in --need 100000/day",
    "sweep": "sweep with --rate {:g}, and a longer --duration if that was tried",
    "known_costs": "allow a longer timeout, so that every reply says what it cost",
    "cache_price": "give price.cache_write",
    "same_load": "time both at one load",
    "whole_runs": "finish the partial run with --resume",
    "quiet_machine": "time both on a quiet machine, or as arms of one run",
    "measured_rate": "time both with jevtime",
}


def in_words(remedy: Remedy) -> str:
    return _WORDS[remedy.needs].format(remedy.amount)


def to_settle(remedies: Iterable[tuple[str, Remedy | None]]) -> list[str]:
    """From each topic and its remedy: a sentence for each kind of remedy, which asks the most that any of them does."""
    by_kind: dict[str, dict[str, Remedy]] = {}
    for topic, remedy in sorted(remedies, key=lambda pair: (pair[1] and pair[1].amount) or 0):
        if remedy:
            by_kind.setdefault(remedy.needs, {})[topic] = remedy
    return [
        f"To settle {words.listed(sorted(alike))}, {in_words(max(alike.values(), key=lambda each: each.amount or 0))}."
        for alike in by_kind.values()
    ]
