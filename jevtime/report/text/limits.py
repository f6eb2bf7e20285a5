"""Which judges meet the limits of --deadline and --require, and which of them to take."""

from collections.abc import Iterator

from jevtime.analysis.choice import Checked, Limits
from jevtime.analysis.gaps import Gap
from jevtime.analysis.summary import Summary
from jevtime.model.limits import Limit, parse_limit
from jevtime.model.vocabulary import Verdict
from jevtime.report import words
from jevtime.report.text.blocks import MOST_SENTENCES, Block, Grid, Paragraph, table
from jevtime.report.text.findings import line_of
from jevtime.report.text.leads import comparative, failing_words, in_time_words, shortfall, unpriced

_MEETS: dict[Verdict, str] = {"holds": "yes", "unsure": "unsure", "fails": "no"}
_MARKS: dict[Verdict, str] = {"holds": "{}", "unsure": "unsure: {}", "fails": "no: {}"}
_COMPARISONS = {"<": "under", "<=": "at most", ">": "over", ">=": "at least"}
_WITHIN = {"median": "half", "p95": "95%", "p99": "99%"}


def in_words(text: str, summary: Summary) -> str:
    """The usual limits as a sentence would put them, and the others as they were typed."""
    limit = parse_limit(text, summary.arms, next(iter(summary.arms.values())).quality)
    deadline = next((arm.deadline for arm in summary.arms.values() if arm.deadline), None)
    said = _usual_limit(limit, words.duration(deadline.ms) if deadline else "")
    if said is None or limit.question:
        return limit.text
    return f"for {limit.arm}, {said}" if limit.arm else said


def _usual_limit(limit: Limit, deadline: str) -> str | None:
    comparison = _COMPARISONS[limit.comparison]
    if limit.figure in _WITHIN and limit.is_upper:
        return f"{_WITHIN[limit.figure]} of cases get a verdict within {words.duration(limit.value)}"
    cases = f"{comparison} {limit.value * 100:g}% of cases"
    return {
        "mean": f"the mean wait for a verdict is {comparison} {words.duration(limit.value)}",
        "coverage": f"{cases} get a verdict",
        "accuracy": f"{cases} get the right verdict",
        "on_time": f"{cases} get a verdict within {deadline}",
        "right_on_time": f"{cases} get the right verdict within {deadline}",
        "cost_per_1000": f"1,000 cases cost {comparison} ${limit.value:g}",
        "throughput": f"{comparison} {limit.value:g} verdicts come each second",
        "slo_rate": f"it holds {comparison} {limit.value:g} requests a second",
    }.get(limit.figure)


def against_limits(summary: Summary) -> Iterator[Block]:
    if (limits := summary.choice.limits) is None:
        return
    wanted = [in_words(text, summary) for text in limits.requirements]
    noun = words.verb(wanted, "limit", "limits")
    yield Paragraph(" ".join(_advice(summary, limits, noun)), "strong")
    yield Paragraph(f"The {noun}: {'; '.join(wanted)}.")
    yield _table(summary, limits, noun)


def _having(summary: Summary, limits: Limits, verdict: Verdict) -> list[str]:
    return [name for name in summary.sorted_arms if limits.arms[name].verdict == verdict]


def _advice(summary: Summary, limits: Limits, noun: str) -> Iterator[str]:
    meeting, unsure = _having(summary, limits, "holds"), _having(summary, limits, "unsure")
    if len(summary.arms) == 1:
        [name] = summary.arms
        yield (
            f"Unsure whether {name} meets the {noun}."
            if unsure
            else f"{name} {'meets' if meeting else 'misses'} the {noun}."
        )
        return
    if limits.take:
        yield from _take(summary, limits, noun)
    elif not meeting:
        yield f"No judge {'is shown to meet' if unsure else 'meets'} the {noun}."
    if failing := limits.failing:
        meet = words.verb(failing, "meets", "meet")
        yield f"{words.some(failing)} {meet} the {noun}, but {failing_words(summary, failing)}."
        if not limits.take and not all(summary.arms[name].stopped for name in failing):
            yield "If that will do, add a limit such as 'coverage>=80%'."
    if hoped := limits.take_if_settled:
        if limits.take:
            subject = _any_of(hoped) if len(hoped) <= 2 else words.capitalised(_any_of(hoped))
            yield f"{subject} would be the better choice, if it is shown to meet the {noun}."
        else:
            yield f"The best that may meet {words.verb(limits.requirements, 'it', 'them')} is {_any_of(hoped)}."


def _any_of(names: list[str]) -> str:
    if len(names) <= 2:
        return " or ".join(names)
    return f"any of {words.some(names)}"


def _take(summary: Summary, limits: Limits, noun: str) -> Iterator[str]:
    taken = [name for name in summary.sorted_arms if name in limits.take]
    if len(taken) > 1:
        respects = " in cost or in the load that they hold" if summary.is_sweep() else ""
        yield f"Take {_any_of(taken)}: they meet the {noun}, and this run does not tell them apart{respects}."
    elif limits.reasons or limits.failing:
        yield f"Take {taken[0]}."
    elif not limits.arms[taken[0]].findings:
        yield f"Take {taken[0]}: no limit names it, and no other is shown to meet its own."
    else:
        meets = "is shown to meet" if _having(summary, limits, "unsure") else "meets"
        yield f"Take {taken[0]}: only it {meets} the {noun}."
    reasons = limits.reasons
    if len(reasons) == 1:
        yield f"{reasons[0].arm} also meets the {noun}, but {_why_not(summary, limits, reasons)}."
    elif reasons:
        clauses = []
        for aspect in dict.fromkeys(gap.aspect for gap in reasons):
            gaps = [gap for gap in reasons if gap.aspect == aspect]
            who = words.listed([gap.arm for gap in gaps]) if len(reasons) <= MOST_SENTENCES else len(gaps)
            clauses.append(f"{who} {_why_not(summary, limits, gaps)}")
        yield f"Of the {len(reasons)} others that meet the {noun}, {'; '.join(clauses)}."
    if shortfalls := [shortfall(summary, gap, is_alone=len(taken) == 1) for gap in limits.gives_up]:
        yield f"In return, {taken[0] if len(taken) == 1 else 'each to take'} {words.listed(shortfalls)}."
    yield from _doubts(summary, limits)
    weighed = [*taken, *(gap.arm for gap in reasons)]
    unknown = [name for name in unpriced(summary) if name in weighed]
    if 0 < len(unknown) < len(weighed):
        yield f"This leaves out the cost of {words.some(unknown)}, which is not known."


def _why_not(summary: Summary, limits: Limits, gaps: list[Gap]) -> str:
    """Of arms that dropped out in one respect. They may have lost to one that dropped out later."""
    worse = words.verb(gaps, *comparative(summary, gaps[0].aspect))
    rivals = list(dict.fromkeys(gap.rival for gap in gaps))
    if set(rivals) <= set(limits.take):
        return worse
    return f"{worse} than {rivals[0] if len(rivals) == 1 else 'another'}"


def _doubts(summary: Summary, limits: Limits) -> Iterator[str]:
    better = {"accuracy": "more accurate", "in_time": f"{in_time_words(summary)} more often", "cost": "cheaper"}
    for aspect in dict.fromkeys(gap.aspect for gap in limits.doubts):
        names = [gap.arm for gap in limits.doubts if gap.aspect == aspect]
        yield f"Unsure whether {words.some(names)} {words.verb(names, 'is', 'are')} {better.get(aspect, 'faster')}."


def _table(summary: Summary, limits: Limits, noun: str) -> Grid:
    """Those that meet the limits come first."""
    names = [name for verdict in _MEETS for name in _having(summary, limits, verdict)]
    adds_right = in_time_words(summary) != "on time" and not summary.is_sweep()
    adds_right &= not any("right_on_time" in text for text in limits.requirements)
    rows = [
        [
            name,
            "yes: take" if name in limits.take and len(limits.take) > 1 else _MEETS[limits.arms[name].verdict],
            *(_cell(limits.arms[name], text) for text in limits.requirements),
            words.share(summary.arms[name].in_time()) if adds_right else "",
        ]
        for name in names
    ]
    return table(("judge", f"meets the {noun}", *limits.requirements, "right and on time"), rows)


def _cell(checked: Checked, requirement: str) -> str:
    """Of several questions, the one that fares worst."""
    own = [finding for finding in checked.findings if finding.requirement == requirement]
    if not own:
        return ""
    worst = max(own, key=lambda finding: list(_MEETS).index(finding.verdict))
    marks = _MARKS[worst.verdict] if len(checked.findings) > 1 else "{}"
    return marks.format(words.share(worst.value) if worst.kind == "share" else line_of(worst).found)
