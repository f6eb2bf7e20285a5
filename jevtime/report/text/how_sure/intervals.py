"""The intervals behind the answer. Every arm is held against the leader, and not against its neighbour in the table."""

from collections.abc import Iterator

from jevtime.analysis.decide.choice import Advice
from jevtime.analysis.decide.pairs import Gap
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import MOST_ARMS_IN_FULL, Block, first_few, paragraphs, section
from jevtime.report.text.figures import span
from jevtime.report.text.how_sure.remedies import to_settle
from jevtime.report.text.which_one.leads import only_one_timed
from jevtime.report.text.why.deadline import in_time


def intervals(summary: Summary, detail: bool) -> Iterator[Block]:
    choice = summary.choice
    yield from paragraphs(_unsure_limits(choice.advice))
    leads = [lead for lead in (choice.fastest, choice.most_accurate, choice.most_in_time) if lead]
    for lead in leads if detail or len(summary.arms) <= MOST_ARMS_IN_FULL else ():
        topic = "median wait" if lead is choice.fastest else FIGURES[lead.gaps[0].figure].title
        title = f"{topic.capitalize()}, against {lead.arms[0]}"
        yield from section(title, ("judge", "change", "95% interval", ""), (_row(summary, gap) for gap in lead.gaps), 3)
    if choice.fastest and not (choice.advice.remedy or summary.race):
        yield from paragraphs(
            to_settle(("speed", gap.remedy) for gap in choice.fastest.gaps if gap.arm in choice.fastest.arms)
        )
    if name := only_one_timed(summary):
        arm = summary.arms[name]
        own = {"the median": span("ms", arm.median_ms_ci), "accuracy": span("share", arm.overall_accuracy_ci)}
        if known := [f"{interval} for {figure}" for figure, interval in own.items() if interval]:
            yield from paragraphs(
                [f"The 95% {words.verb(known, 'interval', 'intervals')} of {name}: {words.listed(known)}."]
            )
    if detail:
        yield from in_time(summary)


def _unsure_limits(advice: Advice) -> list[str]:
    unsure = [
        finding
        for checked in advice.arms.values()
        for finding in checked.findings
        if checked.verdict == finding.verdict == "unsure" and finding.remedy
    ]
    sentences = [
        f"Unsure whether {each.subject} meets {each.requirement}: "
        + (f"it could be {span(each.kind, each.interval)}." if each.kind and each.interval else f"it has {each.note}.")
        for each in unsure
    ]
    return first_few(sentences, "{} more are unsure.") + to_settle(("that", each.remedy) for each in unsure)


def _row(summary: Summary, gap: Gap) -> list[str]:
    figure = FIGURES[gap.figure]
    shown = (lambda ratio: f"{words.times(ratio)}x") if figure.is_ratio else words.points
    standing = (
        {"worse": "slower", "better": "faster"}.get(gap.standing, gap.standing) if figure.is_ratio else gap.standing
    )
    if gap.figure == "mean":
        standing += " on average"
    if gap.aspect == "accuracy" and summary.gave_same_answers(gap.arm, gap.rival):
        standing = "the same answers"
    change = words.NOTHING if gap.change is None else shown(gap.change)
    return [gap.arm, change, words.between(gap.ci, shown), standing]
