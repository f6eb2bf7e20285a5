"""Limits such as `jev.p95<300ms`, as people type them for `--require`, `--slo` and a cascade's goal."""

import operator
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

import numpy as np
from msgspec import Struct

from jevtime.analysis.figures.figure import Figure, Unit
from jevtime.analysis.figures.table import FIGURES, OF_LABELS, label_figure
from jevtime.model.errors import InputError, hint
from jevtime.model.scenario import Scenario
from jevtime.model.table import Array
from jevtime.model.units import BYTES_PER, NUMBER, SECONDS_PER
from jevtime.model.vocabulary import POPULATIONS

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FORM = re.compile(rf"\s*([^<>=]+?)\s*(<=|>=|<|>)\s*([+-]?)\$?({NUMBER})\s*([a-zµ%/]*)\s*", re.IGNORECASE)
_ALIASES = {
    "p50": "median",
    "cost": "cost_per_1000",
    "compliant_per_s": "throughput",
    "cpu": "cpu_ms_per_case",
    "memory": "peak_memory_mb",
    "peak_memory": "peak_memory_mb",
}
_TIME = {unit: seconds * 1000 for unit, seconds in SECONDS_PER.items()}, "a time needs its unit, as in 300ms or 2s"
_SIZE = {unit: size / BYTES_PER["mb"] for unit, size in BYTES_PER.items()}, "a size needs its unit, as in 500MB or 2GiB"
_MEASURES = {"ms": _TIME, "cpu_ms": _TIME, "mb": _SIZE}  # Each has the worth of the units that it takes, and a hint.
_UNITS_IN_NAMES = {"cpu_ms_per_case": "ms", "peak_memory_mb": "mb"}
_OF_A_LOAD = {
    name: figure
    for name, figure in FIGURES.items()
    if figure.unit == "ms" or name in ("coverage", "on_time", "right_on_time")
}


class Limit(Struct, frozen=True, kw_only=True):
    text: str
    figure: Figure
    comparison: str
    value: float
    relative: Literal["", "multiple", "points"] = ""  # How the value is counted from the baseline's figure.
    arm: str | None = None  # As it was typed.
    arms: tuple[str, ...] = ()  # Those that it names.

    @property
    def is_upper(self) -> bool:
        return self.comparison.startswith("<")

    def applies_to(self, arm: str) -> bool:
        return self.arm is None or arm in self.arms

    def met_by(self, values: Array | float) -> Array:
        """NaN, which stands for no figure, meets no limit."""
        return np.asarray(_OPERATORS[self.comparison](np.round(values, 9), round(self.value, 9)))


def parse_limit(text: str, scenario: Scenario | None = None, figures: Mapping[str, Figure] = FIGURES) -> Limit:
    """With a scenario, the figure may follow an arm, a question and a label."""
    if not (match := _FORM.fullmatch(text)):
        raise InputError(f"{text!r} is not a limit; write it in quotes, as in 'p95<300ms' or 'coverage>=99%'")
    name, comparison, sign, number, unit = match.groups()
    arms_by_name = _arms_by_name(scenario) if scenario else {}
    arm, name = _strip_prefix(name, arms_by_name, figures)
    figure = parse_figure(name, scenario, figures, context=text)
    value, relative = _amount(text, figure.unit, sign, float(number), unit.lower() or _UNITS_IN_NAMES.get(name, ""))
    return Limit(
        text=text.strip(),
        figure=figure,
        comparison=comparison,
        value=value,
        relative=relative,
        arm=arm,
        arms=tuple(arms_by_name[arm]) if arm else (),
    )


def parse_figure(name: str, scenario: Scenario | None, figures: Mapping[str, Figure], context: str) -> Figure:
    questions = scenario.questions if scenario else {}
    question, name = _strip_prefix(name, questions, figures)
    figure = _figure_named(name, figures)
    head, _, tail = name.rpartition(".")
    labels = {label.casefold(): label for each in questions.values() for label in each.names}
    if figure is None and head.casefold() in labels and tail.lower() in OF_LABELS:
        figure = label_figure(labels[head.casefold()], tail.lower())
    if figure is None and scenario and head and head not in POPULATIONS and (tail in figures or tail in OF_LABELS):
        known = [*scenario.arms, *(labels.values() if tail in OF_LABELS else ())]
        raise InputError(f"{context!r}: no arm{' or label' * (tail in OF_LABELS)} {head!r}; {hint(head, known)}")
    if figure is None:
        raise InputError(f"{context!r}: no figure {name!r}; {hint(name, sorted(figures, key=len))}")
    if figure.needs_deadline and scenario and scenario.load.deadline is None:
        raise InputError(f"{context!r} needs a deadline, as in --deadline 300ms")
    return figure.of_question(question)


def _arms_by_name(scenario: Scenario) -> dict[str, list[str]]:
    """An arm's first words name all that begin so, as a grid's arms do. A whole name, or a question's, comes first."""
    by_first_words: dict[str, list[str]] = {}
    for arm in scenario.arms:
        for space in re.finditer(" ", arm):
            if (first_words := arm[: space.start()]) not in scenario.questions:
                by_first_words.setdefault(first_words, []).append(arm)
    return by_first_words | {arm: [arm] for arm in scenario.arms}


def _figure_named(name: str, figures: Mapping[str, Figure]) -> Figure | None:
    population, dot, last = name.lower().rpartition(".")
    return figures.get(name.lower()) or figures.get(population + dot + _ALIASES.get(last, last))


def _strip_prefix(name: str, prefixes: Collection[str], figures: Mapping[str, Figure]) -> tuple[str | None, str]:
    for prefix in sorted(prefixes, key=len, reverse=True):
        if name.startswith(f"{prefix}.") and _figure_named(name, figures) is None:
            return prefix, name.removeprefix(f"{prefix}.")
    return None, name


def _amount(
    text: str, kind: Unit, sign: str, number: float, unit: str
) -> tuple[float, Literal["", "multiple", "points"]]:
    if unit == "x" or (sign and unit == "%"):
        return (number if unit == "x" else 1 + float(f"{sign}{number}") / 100), "multiple"
    if unit == "pt" and kind == "share":
        return float(f"{sign}{number}") / 100, "points"
    if sign:
        raise InputError(f"{text!r}: a sign goes with a change from the baseline, as in 'p95<=+10%'")
    if kind in _MEASURES:
        worth, advice = _MEASURES[kind]
        if unit not in worth:
            raise InputError(f"{text!r}: {advice}")
        return number * worth[unit], ""
    if kind == "share":
        share = number / 100 if unit == "%" else number
        if unit not in ("%", "") or share > 1:
            raise InputError(f"{text!r}: write a share as 99% or 0.99")
        return share, ""
    if unit and (kind, unit) != ("rate", "/s"):
        raise InputError(f"{text!r}: that figure takes no unit {unit!r}")
    return number, ""


def parse_slo(text: str, scenario: Scenario | None = None) -> list[Limit]:
    """One or more limits on latency, coverage or being on time, separated by commas."""
    limits = [parse_limit(part, scenario, _OF_A_LOAD) for part in text.split(",")]
    if any(limit.relative or limit.arm or limit.is_upper != (limit.figure.unit == "ms") for limit in limits):
        raise InputError(f"{text!r}: write an upper limit on latency or a lower one on a share, for all arms")
    return limits


def parse_requirements(texts: Iterable[str], scenario: Scenario) -> list[Limit]:
    """The limits of a report, which has no baseline."""
    limits = [parse_limit(text, scenario) for text in texts]
    for limit in limits:
        if limit.relative:
            raise InputError(f"{limit.text!r} is relative, so it needs `jevtime check` with --baseline")
    return limits
