"""When a race dropped each judge, why, and what that saved."""

from collections.abc import Iterator

from jevtime.analysis.decide.race import Race
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, Heading, Paragraph, table
from jevtime.report.text.which_one.leads import falls_short

_NOTE = (
    "Two judges are compared on the cases that both had. A dropped judge had few, so its figures are rough and its "
    "intervals wide. The sureness of the choice allows for that."
)


def race(summary: Summary) -> Iterator[Block]:
    if summary.race is None:
        return
    yield Heading("The race")
    yield Paragraph(" ".join(_course(summary, summary.race)))
    rows = [
        [name, f"{own.after_cases:,}", f"{own.calls_saved:,}", words.dollars(own.cost_saved), _why(summary, name)]
        for name, own in summary.race.dropped.items()
    ]
    if rows:
        yield table(("dropped", "after cases", "calls saved", "cost saved", "because it"), rows, 4)
        yield Paragraph(_NOTE, "quiet")


def _course(summary: Summary, race: Race) -> Iterator[str]:
    if summary.partial:
        yield f"It has reached {race.cases:,} of {summary.run.cases:,} cases, and is not finished."
    elif race.cases < summary.run.cases:
        yield f"It ended after {race.cases:,} of {summary.run.cases:,} cases."
    else:
        yield f"{words.some(list(race.finalists))} had all {words.counted(race.cases, 'case')}."
    savings = [*race.dropped.values(), *race.finalists.values()]
    if not (calls := sum(each.calls_saved for each in savings)):
        return
    saved = [words.counted(calls, "call"), words.rough_time(sum(each.seconds_saved for each in savings))]
    if cost := sum(each.cost_saved or 0 for each in savings):
        saved.append(words.dollars(cost))
    yield f"It made {words.counted(race.calls, 'call')} after the warm-up, and saved about {words.listed(saved)}."


def _why(summary: Summary, name: str) -> str:
    """As the choice now stands. It is empty where other limits than the race's make it the choice."""
    advice = summary.choice.advice
    if gaps := [gap for gap in advice.reasons if gap.arm == name]:
        return falls_short(gaps, names_rival=True)
    if name in advice.no_better_than_constant:
        return "does no better than a constant answer"
    if not summary.arms[name].outcomes["compliant"]:
        return "gave no verdict"
    findings = advice.arms[name].findings
    missed = [each for each in findings if each.verdict == "fails"] or [
        each for each in findings if each.verdict != "holds"
    ]
    return "" if name in advice.take or not missed else f"did not meet {missed[0].requirement}"
