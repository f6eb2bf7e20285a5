"""What would settle a conclusion that is unsure."""

import math
from collections.abc import Iterable

from jevtime.analysis.changes import HOPELESS_TIMES, Remedy
from jevtime.report import words

_WITHOUT_AN_AMOUNT = {
    "turns": "time both as arms of one run that take turns, on enough cases for many turns",
    "time": "run for some minutes, in case the servers' speeds wander apart",
    "same_load": "time the baseline at this run's load, which differs from its own",
    "known_costs": "allow a longer timeout, so that every reply says what it cost",
    "cache_price": "give price.cache_write",
}


def in_words(what: Remedy) -> str:
    match what.needs:
        case "samples" if what.amount is None:
            return "time more cases"
        case "samples" if what.amount and what.amount < HOPELESS_TIMES:
            return f"time about {float(f'{math.ceil(what.amount):.2g}'):g} times as many cases"
        case "samples":
            return "leave more room, since the figure sits at the limit"
        case "duration":
            return f"run with a --duration of {what.amount:g}s or more"
        case "sweep":
            return f"sweep with --rate {what.amount:g}, and a longer --duration if that was tried"
    return _WITHOUT_AN_AMOUNT[what.needs]


def to_settle(topic: str, remedies: Iterable[Remedy | None]) -> list[str]:
    """One sentence, if any is needed. Of each kind of remedy, it gives the one that asks the most."""
    ordered = sorted(filter(None, remedies), key=lambda each: each.amount or 0)
    advice = {each.needs: in_words(each) for each in ordered}
    return [f"To settle {topic}, {'; and '.join(advice.values())}."] if advice else []


def to_settle_each(remedies: Iterable[tuple[str, Remedy | None]]) -> list[str]:
    """From each figure's name and remedy: a sentence for each kind of remedy, which names its figures."""
    by_kind: dict[str, list[tuple[str, Remedy]]] = {}
    for figure, each in remedies:
        if each:
            by_kind.setdefault(each.needs, []).append((figure, each))
    sentences = []
    for alike in by_kind.values():
        figures = words.listed(list(dict(alike)))
        sentences += to_settle(figures, [each for _, each in alike])
    return sentences
