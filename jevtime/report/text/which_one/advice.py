"""Which judge to take, how sure that is, and which meet the limits of --deadline and --require."""

import math
from collections.abc import Iterator

from jevtime.analysis.decide.choice import Advice, Checked
from jevtime.analysis.decide.limits import parse_limit
from jevtime.analysis.decide.pairs import Gap
from jevtime.analysis.summary import Summary
from jevtime.model.errors import InputError
from jevtime.model.vocabulary import Verdict
from jevtime.report import words
from jevtime.report.text.blocks import Block, Grid, Paragraph, table
from jevtime.report.text.figures import amount
from jevtime.report.text.how_sure.remedies import to_settle
from jevtime.report.text.which_one.leads import failing_words, falls_short
from jevtime.stats.error_model import SURE

_MEETS: dict[Verdict, str] = {"holds": "yes", "unsure": "unsure", "fails": "no"}
_COMPARISONS = {"<": "under", "<=": "at most", ">": "over", ">=": "at least"}


def limit_in_words(text: str, deadline_ms: float | None) -> str:
    """The usual limits as a sentence would put them, and the others as they were typed."""
    try:
        limit = parse_limit(text)
    except InputError:  # It names an arm, a question or a label.
        return text
    comparison, deadline = _COMPARISONS[limit.comparison], words.duration(deadline_ms or 0)
    cases = f"{comparison} {limit.value * 100:g}% of cases"
    usual = {
        "mean": f"the mean wait for a verdict is {comparison} {words.duration(limit.value)}",
        "coverage": f"{cases} get a verdict",
        "accuracy": f"{cases} get the right verdict",
        "on_time": f"{cases} get a verdict within {deadline}",
        "right_on_time": f"{cases} get the right verdict within {deadline}",
        "cost_per_1000": f"1,000 cases cost {comparison} ${limit.value:g}",
        "throughput": f"{comparison} {limit.value:g} verdicts come each second",
        "slo_rate": f"it holds {comparison} {limit.value:g} requests a second",
    }
    for name, share in {"median": "half", "p95": "95%", "p99": "99%"}.items() if limit.is_upper else ():
        usual[name] = f"{share} of cases get a verdict within {words.duration(limit.value)}"
    return usual.get(limit.figure.name, text)


def what_to_take(summary: Summary) -> Iterator[Block]:
    advice = summary.choice.advice
    limits = advice.requirements
    noun = words.verb(limits, "limit", "limits")
    if len(summary.arms) == 1 and limits:
        [(name, checked)] = advice.arms.items()
        told = {"holds": f"{name} meets", "fails": f"{name} misses", "unsure": f"Unsure whether {name} meets"}
        yield Paragraph(" ".join([f"{told[checked.verdict]} the {noun}.", *_never_taken(summary, advice)]), "strong")
    elif limits or _has_a_choice(summary):
        yield Paragraph(
            " ".join([*_take(summary, advice, noun), *_never_taken(summary, advice), *_doubt(advice)]), "strong"
        )
    if limits:
        yield Paragraph(f"The {noun}: {'; '.join(limit_in_words(each, summary.run.deadline_ms) for each in limits)}.")
        yield _table(summary, advice, noun)


def _has_a_choice(summary: Summary) -> bool:
    """A sweep is about load, and chooses only for a volume."""
    answering = [arm for arm in summary.arms.values() if arm.outcomes["compliant"]]
    return len(answering) > 1 and (not summary.is_sweep() or any(arm.sizing for arm in answering))


def _percent(sureness: float) -> str:
    return "over 99%" if sureness > 0.99 else f"{math.floor(sureness * 100)}%"


def _any_of(names: list[str]) -> str:
    return " or ".join(names) if len(names) <= 2 else f"any of {words.some(names)}"


def _take(summary: Summary, advice: Advice, noun: str) -> Iterator[str]:
    hoped = _any_of(advice.take_if_settled)
    if not advice.take:
        verdicts = {each.verdict for each in advice.arms.values()}
        if "holds" in verdicts:
            yield "There is no judge to take."
        else:
            yield f"No judge {'is shown to meet' if 'unsure' in verdicts else 'meets'} the {noun}."
        yield from [f"The best that may is {hoped}."] if hoped else []
        return
    equals = ", which are equals" if len(advice.take) > 1 else ""
    yield f"Take {_any_of(advice.take)} ({_percent(advice.sureness or 0)} sure){equals}."
    if advice.requirements and not advice.reasons and len(advice.take) < len(advice.arms):
        worthy = " worth taking" if advice.failing or advice.no_better_than_constant else ""
        yield f"No other judge{worthy} met the {noun}."
    yield from _reasons(summary, advice)
    if shortfalls := [falls_short([gap], names_rival=True) for gap in advice.gives_up]:
        yield f"In return, {advice.take[0]} {words.listed(shortfalls)}."
    if hoped:
        yield f"The better choice would be {hoped}, if it were shown to meet the {noun}."
    weighed = [*advice.take, *(gap.arm for gap in advice.reasons if gap.aspect not in ("accuracy", "in_time"))]
    unpriced = [name for name in weighed if summary.arms[name].use_cost_per_1000 is None]
    if 0 < len(unpriced) < len(weighed):
        yield f"This leaves out the cost of {words.some(unpriced)}, which is not known."


def _reasons(summary: Summary, advice: Advice) -> Iterator[str]:
    """Those that lost in one way share a sentence. They may have lost to one that lost later."""
    alike: dict[tuple[str, bool], list[Gap]] = {}
    for gap in advice.reasons:
        is_hourly = gap.aspect == "cost" and gap.values[0] is None
        alike.setdefault(("hourly" if is_hourly else gap.figure, gap.standing == "worse"), []).append(gap)
    for (way, _), gaps in alike.items():
        who = words.some([gap.arm for gap in gaps])
        if way == "hourly":
            yield f"{who} {words.verb(gaps, 'is', 'are')} priced by the hour, so give --need to weigh the cost."
            continue
        same_answers = "gave the same answers, but " * all(
            summary.gave_same_answers(gap.arm, gap.rival) for gap in gaps
        )
        yield f"{who} {same_answers}{falls_short(gaps, any(gap.rival not in advice.take for gap in gaps))}."


def _never_taken(summary: Summary, advice: Advice) -> Iterator[str]:
    if useless := advice.no_better_than_constant:
        yield f"{words.some(useless)} {words.verb(useless, 'does', 'do')} no better than a constant answer."
    if stopped := [name for name in advice.failing if summary.arms[name].stopped]:
        yield f"{words.some(stopped)} {failing_words(summary, stopped)}."


def _doubt(advice: Advice) -> Iterator[str]:
    others = {name: each.sureness for name, each in advice.arms.items() if name not in advice.take}
    likely = sorted((name for name in others if others[name] > 1 - SURE), key=lambda name: -others[name])
    if advice.remedy and advice.take and likely:
        yield f"It could also be {_any_of([f'{name} ({_percent(others[name])})' for name in likely])}."
    yield from to_settle([("the choice", advice.remedy)])


def _table(summary: Summary, advice: Advice, noun: str) -> Grid:
    """Those to take come first, and then the others that meet the limits."""
    names = sorted(
        summary.sorted_arms, key=lambda name: (name not in advice.take, list(_MEETS).index(advice.arms[name].verdict))
    )
    rows = [
        [
            name,
            _MEETS[advice.arms[name].verdict],
            *(_cell(advice.arms[name], text) for text in advice.requirements),
            "take" if name in advice.take and len(names) > 1 else "",
        ]
        for name in names
    ]
    return table(("judge", f"meets the {noun}", *advice.requirements, ""), rows, len(advice.requirements) + 2)


def _cell(checked: Checked, requirement: str) -> str:
    """Of several questions, the one that fares worst."""
    if not (own := [finding for finding in checked.findings if finding.requirement == requirement]):
        return ""
    worst = max(own, key=lambda finding: list(_MEETS).index(finding.verdict))
    mark = f"{_MEETS[worst.verdict]}: " if worst.verdict != "holds" and len(checked.findings) > 1 else ""
    return mark + (worst.note or amount(worst.kind or "number", worst.value))
