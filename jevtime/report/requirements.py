"""Limits such as `jev.p95<300ms`, for `check`, `--slo` and a cascade's goal. A missing figure never holds."""

import operator
import re
from collections.abc import Collection
from typing import Any

from msgspec import Struct

from jevtime.model.errors import InputError, hint
from jevtime.model.units import NUMBER, SECONDS_PER

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_FORM = re.compile(rf"\s*([^<>=]+?)\s*(<=|>=|<|>)\s*([+-]?)\$?({NUMBER})\s*([a-zµ%/]*)\s*", re.IGNORECASE)
_STATISTICS = {"median": "median", "p50": "median", "p95": "p95", "p99": "p99", "mean": "mean"}
_POPULATIONS = (
    *("compliant", "invalid", "error", "all", "repeat"),
    *("to_verdict", "from_schedule", "first_token", "first_answer"),
)
_QUALITY = (
    *("accuracy", "valid_only_accuracy", "balanced_accuracy", "precision", "recall", "f1", "kappa"),
    *("ece", "confidence_auroc", "auroc", "consistency", "pass_rate", "win_rate", "within_one"),
)
# Each figure's kind, and where it stands in an arm's summary.
FIGURES: dict[str, tuple[str, tuple[str, ...]]] = {
    **{name: ("ms", ("latency_ms", "to_verdict", field)) for name, field in _STATISTICS.items()},
    **{
        f"{population}.{name}": ("ms", ("latency_ms", population, field))
        for population in _POPULATIONS
        for name, field in _STATISTICS.items()
    },
    **{name: ("share", ("quality", name)) for name in _QUALITY},
    **{name: ("number", ("quality", name)) for name in ("brier", "brier_top_label", "mean_absolute_error")},
    **{name: ("rate", ("throughput", name)) for name in ("compliant_per_s", "requests_per_s", "achieved_rate")},
    **dict.fromkeys(("cost", "cost_per_1000"), ("number", ("cost_per_1000",))),
    "throughput": ("rate", ("throughput", "compliant_per_s")),
    "coverage": ("share", ("coverage",)),
    "assigned": ("number", ("assigned",)),
    "slo_rate": ("rate", ("slo", "held")),
}


class Requirement(Struct, frozen=True):
    text: str
    arm: str | None
    question: str | None
    figure: str
    kind: str
    comparison: str
    limit: float
    relative: bool  # the limit is a multiple of the baseline's figure

    def holds(self, value: float | None, baseline: float | None = None) -> bool:
        if value is None or (self.relative and baseline is None):
            return False
        limit = self.limit * (baseline or 0) if self.relative else self.limit
        return bool(_OPERATORS[self.comparison](round(value, 9), round(limit, 9)))

    def value_in(self, figures: Any) -> float | None:
        """For a quality figure with no question named: the worst over the questions that have it."""
        path = FIGURES[self.figure][1]
        if path[0] != "quality":
            for step in path:
                figures = figures.get(step) if isinstance(figures, dict) else getattr(figures, step, None)
            return None if figures is None else float(figures)
        qualities = getattr(figures, "quality", {}).items()
        values = [getattr(found, path[1]) for name, found in qualities if self.question in (None, name)]
        worst = max if self.comparison.startswith("<") else min
        return worst((float(value) for value in values if value is not None), default=None)


def parse_requirement(
    text: str, arms: Collection[str] = (), questions: Collection[str] = (), kinds: dict[str, str] | None = None
) -> Requirement:
    kinds = kinds or {name: kind for name, (kind, _) in FIGURES.items()}
    if not (match := _FORM.fullmatch(text)):
        raise InputError(f"{text!r} is not a limit; write it in quotes, as in 'p95<300ms' or 'coverage>=99%'")
    name, comparison, sign, number, unit = match.groups()
    arm, name = _strip_prefix(name, arms, kinds)
    question, name = _strip_prefix(name, questions, kinds)
    if (figure := name.lower()) not in kinds:
        head, _, tail = name.rpartition(".")
        if arms and tail in kinds and not arm and head not in _POPULATIONS:
            raise InputError(f"{text!r}: no arm {head!r}; {hint(head, arms)}")
        raise InputError(f"{text!r}: no figure {name!r}; {hint(name, sorted(kinds, key=len))}")
    kind, unit, limit = kinds[figure], unit.lower(), float(number)
    relative = unit == "x" or (bool(sign) and unit == "%")
    if relative:
        limit = limit if unit == "x" else 1 + float(sign + number) / 100
    elif sign:
        raise InputError(f"{text!r}: a sign goes with a change from the baseline, as in 'p95<=+10%'")
    elif kind == "ms":
        if unit not in SECONDS_PER:
            raise InputError(f"{text!r}: a time needs its unit, as in 300ms or 2s")
        limit *= SECONDS_PER[unit] * 1000
    elif kind == "share":
        limit /= 100 if unit == "%" else 1
        if unit not in ("%", "") or limit > 1:
            raise InputError(f"{text!r}: write a share as 99% or 0.99")
    elif unit not in ("", "/s" if kind == "rate" else ""):
        raise InputError(f"{text!r}: {figure} takes no unit {unit!r}")
    return Requirement(text.strip(), arm, question, figure, kind, comparison, limit, relative)


def _strip_prefix(name: str, prefixes: Collection[str], figures: Collection[str]) -> tuple[str | None, str]:
    for prefix in sorted(prefixes, key=len, reverse=True):
        if name.startswith(f"{prefix}.") and name not in figures:
            return prefix, name[len(prefix) + 1 :]
    return None, name


def parse_slo(text: str) -> list[Requirement]:
    """One or more limits on latency or coverage, separated by commas."""
    kinds = {name: kind for name, (kind, _) in FIGURES.items() if kind == "ms" or name == "coverage"}
    limits = [parse_requirement(part, kinds=kinds) for part in text.split(",")]
    if any(limit.relative or limit.comparison.startswith("<") != (limit.kind == "ms") for limit in limits):
        raise InputError(f"{text!r}: a latency limit is an upper one and a coverage limit a lower one")
    return limits
