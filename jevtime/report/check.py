"""Gates for CI. A missing figure fails, and so does a partial run."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from jevtime.model.errors import InputError
from jevtime.report import words
from jevtime.report.compare import UNKNOWN, Change, Comparison
from jevtime.report.requirements import Requirement, parse_requirement
from jevtime.report.summary import Summary


class Finding(Struct, frozen=True):
    passed: bool
    subject: str
    requirement: str
    found: str


def _shown(requirement: Requirement, value: float | None) -> str:
    if value is None:
        return "no figure"
    time = f"{words.ms(value)} ms" + " to verdict" * ("." not in requirement.figure)
    shown = {"ms": time, "share": f"{value:.2%}", "rate": f"{words.rate(value)}/s"}
    return shown.get(requirement.kind, words.dollars(value) if "cost" in requirement.figure else f"{value:,.6g}")


def _parsed(summary: Summary, texts: Sequence[str]) -> list[Requirement]:
    return [parse_requirement(text, summary.arms, next(iter(summary.arms.values())).quality) for text in texts]


def has_relative(summary: Summary, texts: Sequence[str]) -> bool:
    return any(requirement.relative for requirement in _parsed(summary, texts))


def check(summary: Summary, texts: Sequence[str], baseline: Summary | None) -> Iterator[Finding]:
    for name, run in (("run", summary), ("baseline", baseline)):
        if run and run.partial:
            yield Finding(False, name, "is complete", "partial")
    for requirement in _parsed(summary, texts):
        if requirement.relative and baseline is None:
            raise InputError(f"{requirement.text!r} is relative, so it needs --baseline")
        for arm in [requirement.arm] if requirement.arm else summary.arms:
            figures = summary.arms[arm]
            if figures.levels and requirement.kind in ("ms", "rate") and requirement.figure != "slo_rate":
                raise InputError(f"{requirement.text!r}: a sweep mixes loads; sweep with --slo and require slo_rate")
            value = requirement.value_in(figures)
            before = requirement.value_in(baseline.arms.get(arm)) if baseline else None
            found = _shown(requirement, value)
            if value is None and requirement.kind == "ms" and figures.coverage not in (None, 1):
                found += f": coverage is {words.share(figures.coverage)}"
            found += f", was {_shown(requirement, before)}" if requirement.relative else ""
            yield Finding(requirement.holds(value, before), arm, requirement.text, found)


def regressions(comparison: Comparison, tolerance: float) -> Iterator[Finding]:
    """A change for the worse that is both detectable and larger than the tolerance."""
    for arm in comparison.lost_arms:
        yield Finding(False, arm, "is in the run", "missing")
    for arm, changes in comparison.arms.items():
        for name, change in changes.items():
            if change.a is not None and not (change.verdict == UNKNOWN and change.b is not None and name == "p95"):
                found = "no figure" if change.b is None else f"{words.change(change)}, {change.verdict}"
                yield Finding(not _regressed(change, tolerance), arm, f"{name} holds", found)


def _regressed(change: Change, tolerance: float) -> bool:
    if change.a is None or change.b is None or change.verdict == UNKNOWN:
        return True
    return change.verdict in ("slower", "lower") and abs(change.b - change.a) > tolerance * change.a
