"""Limits such as `jev.p95<300ms`, for `check`, `--slo` and a cascade's goal. A missing figure never meets one."""

import operator
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from msgspec import Struct

from jevtime.model.errors import InputError, hint
from jevtime.model.units import NUMBER, SECONDS_PER
from jevtime.model.vocabulary import POPULATIONS, Population

Kind = Literal["ms", "share", "rate", "number"]
Statistic = Literal["median", "p95", "p99", "mean"]
QUANTILES: dict[Statistic, float] = {"median": 0.5, "p95": 0.95, "p99": 0.99}

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FORM = re.compile(rf"\s*([^<>=]+?)\s*(<=|>=|<|>)\s*([+-]?)\$?({NUMBER})\s*([a-zµ%/]*)\s*", re.IGNORECASE)
_STATISTICS: tuple[Statistic, ...] = ("median", "p95", "p99", "mean")
_ALIASES = {"p50": "median", "cost": "cost_per_1000", "compliant_per_s": "throughput"}

LATENCY_FIGURES: dict[str, tuple[Population, Statistic]] = {
    **{statistic: ("to_verdict", statistic) for statistic in _STATISTICS},
    **{f"{name}.{statistic}": (name, statistic) for name in POPULATIONS for statistic in _STATISTICS},
}
QUALITY_FIGURES: dict[str, Kind] = {
    "accuracy": "share",
    "valid_only_accuracy": "share",
    "balanced_accuracy": "share",
    "precision": "share",
    "recall": "share",
    "f1": "share",
    "kappa": "share",
    "ece": "share",
    "confidence_auroc": "share",
    "auroc": "share",
    "consistency": "share",
    "pass_rate": "share",
    "win_rate": "share",
    "within_one": "share",
    "brier": "number",
    "brier_top_label": "number",
    "mean_absolute_error": "number",
}
DEADLINE_FIGURES = {"on_time": False, "right_on_time": True}  # whether the verdict must be right
_SLO_FIGURES: dict[str, Kind] = {
    **dict.fromkeys(LATENCY_FIGURES, "ms"),
    "coverage": "share",
    **dict.fromkeys(DEADLINE_FIGURES, "share"),
}
_FIGURES: dict[str, Kind] = {
    **_SLO_FIGURES,
    **QUALITY_FIGURES,
    "throughput": "rate",
    "requests_per_s": "rate",
    "achieved_rate": "rate",
    "slo_rate": "rate",
    "cost_per_1000": "number",
    "assigned": "number",
}


class Limit(Struct, frozen=True):
    text: str
    arm: str | None  # as typed
    arms: tuple[str, ...]  # those that it names
    question: str | None
    figure: str
    kind: Kind
    comparison: str
    value: float
    relative: bool  # the value is a multiple of the baseline's figure

    @property
    def is_upper(self) -> bool:
        return self.comparison.startswith("<")

    def applies_to(self, arm: str) -> bool:
        return self.arm is None or arm in self.arms

    def met_by(self, figure: float | None) -> bool:
        return figure is not None and bool(_OPERATORS[self.comparison](round(figure, 9), round(self.value, 9)))


def parse_limit(
    text: str, arms: Collection[str] = (), questions: Collection[str] = (), kinds: Mapping[str, Kind] = _FIGURES
) -> Limit:
    if not (match := _FORM.fullmatch(text)):
        raise InputError(f"{text!r} is not a limit; write it in quotes, as in 'p95<300ms' or 'coverage>=99%'")
    name, comparison, sign, number, unit = match.groups()
    arms_by_name = _arms_by_name(arms, questions)
    arm, name = _strip_prefix(name, arms_by_name, kinds)
    question, name = _strip_prefix(name, questions, kinds)
    figure = _figure_named(name, kinds)
    if figure is None:
        head, _, tail = name.rpartition(".")
        if arms and tail in kinds and not arm and head not in POPULATIONS:
            raise InputError(f"{text!r}: no arm {head!r}; {hint(head, arms)}")
        raise InputError(f"{text!r}: no figure {name!r}; {hint(name, sorted(kinds, key=len))}")
    unit = unit.lower()
    relative = unit == "x" or (bool(sign) and unit == "%")
    if relative:
        value = float(number) if unit == "x" else 1 + float(sign + number) / 100
    elif sign:
        raise InputError(f"{text!r}: a sign goes with a change from the baseline, as in 'p95<=+10%'")
    else:
        value = _in_usual_unit(text, float(number), unit, kinds[figure])
    return Limit(
        text=text.strip(),
        arm=arm,
        arms=tuple(arms_by_name[arm]) if arm else (),
        question=question,
        figure=figure,
        kind=kinds[figure],
        comparison=comparison,
        value=value,
        relative=relative,
    )


def _arms_by_name(arms: Collection[str], questions: Collection[str]) -> dict[str, list[str]]:
    """An arm's first words name all that begin so, as a grid's arms do. A whole name, or a question's, comes first."""
    by_first_words: dict[str, list[str]] = {}
    for arm in arms:
        for space in re.finditer(" ", arm):
            if (first_words := arm[: space.start()]) not in questions:
                by_first_words.setdefault(first_words, []).append(arm)
    return by_first_words | {arm: [arm] for arm in arms}


def _figure_named(name: str, figures: Collection[str]) -> str | None:
    population, dot, last = name.lower().rpartition(".")
    spellings = (name.lower(), population + dot + _ALIASES.get(last, last))
    return next((spelling for spelling in spellings if spelling in figures), None)


def _in_usual_unit(text: str, number: float, unit: str, kind: Kind) -> float:
    if kind == "ms":
        if unit not in SECONDS_PER:
            raise InputError(f"{text!r}: a time needs its unit, as in 300ms or 2s")
        return number * SECONDS_PER[unit] * 1000
    if kind == "share":
        share = number / 100 if unit == "%" else number
        if unit not in ("%", "") or share > 1:
            raise InputError(f"{text!r}: write a share as 99% or 0.99")
        return share
    if unit and (kind, unit) != ("rate", "/s"):
        raise InputError(f"{text!r}: that figure takes no unit {unit!r}")
    return number


def _strip_prefix(name: str, prefixes: Collection[str], figures: Collection[str]) -> tuple[str | None, str]:
    for prefix in sorted(prefixes, key=len, reverse=True):
        if name.startswith(f"{prefix}.") and _figure_named(name, figures) is None:
            return prefix, name.removeprefix(f"{prefix}.")
    return None, name


def parse_slo(text: str) -> list[Limit]:
    """One or more limits on latency, coverage or being on time, separated by commas."""
    limits = [parse_limit(part, kinds=_SLO_FIGURES) for part in text.split(",")]
    if any(limit.relative or limit.is_upper != (limit.kind == "ms") for limit in limits):
        raise InputError(f"{text!r}: a latency limit is an upper one and a limit on a share a lower one")
    return limits


def check_deadline(limits: list[Limit], deadline_ms: float | None) -> None:
    for limit in limits:
        if limit.figure in DEADLINE_FIGURES and deadline_ms is None:
            raise InputError(f"{limit.text!r} needs a deadline, as in --deadline 300ms")


def parse_requirements(
    texts: Iterable[str], arms: Collection[str], questions: Collection[str], deadline_ms: float | None
) -> list[Limit]:
    """The limits of a report, which has no baseline."""
    limits = [parse_limit(text, arms, questions) for text in texts]
    check_deadline(limits, deadline_ms)
    for limit in limits:
        if limit.relative:
            raise InputError(f"{limit.text!r} is relative, so it needs `jevtime check` with --baseline")
    return limits
