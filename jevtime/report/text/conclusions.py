"""The intervals behind the answer. Each conclusion is one of three: different, the same within a margin, or unsure.

Every arm is held against the leader, and not against its neighbour in the table.
"""

from collections.abc import Iterator

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.choice import Lead, Limits
from jevtime.analysis.gaps import Gap
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import MOST_SENTENCES, Block, first_few, paragraphs, section
from jevtime.report.text.deadline import in_time
from jevtime.report.text.findings import line_of
from jevtime.report.text.leads import comparative, in_time_words, margin_words, only_one_timed
from jevtime.report.text.remedies import to_settle


def conclusions(summary: Summary, detail: bool) -> Iterator[Block]:
    choice = summary.choice
    if choice.limits:
        yield from paragraphs(_unsure_limits(choice.limits))
    topics = {"speed": choice.fastest, "accuracy": choice.most_accurate}
    topics[f"being {in_time_words(summary)}"] = choice.most_in_time
    leads = {topic: lead for topic, lead in topics.items() if lead}
    yield from paragraphs(*(_against_leader(summary, topic, lead) for topic, lead in leads.items()))
    if name := only_one_timed(summary):
        yield from paragraphs(_own_intervals(name, summary.arms[name]))
    if detail:
        for topic, lead in leads.items():
            yield from _every_gap(topic, lead)
        yield from in_time(summary)


def _unsure_limits(limits: Limits) -> list[str]:
    unsure = [
        finding
        for checked in limits.arms.values()
        for finding in checked.findings
        if checked.verdict == finding.verdict == "unsure" and finding.interval
    ]
    sentences = []
    for line in map(line_of, unsure):
        possible = "anything" if line.interval == "any" else line.interval
        sentences.append(f"Unsure whether {line.subject} meets {line.requirement}: it could be {possible}.")
    return first_few(sentences, "{} more are unsure.") + to_settle("that", [finding.remedy for finding in unsure])


def _against_leader(summary: Summary, topic: str, lead: Lead) -> list[str]:
    if len(lead.gaps) <= MOST_SENTENCES:
        sentences = [_speed(summary, gap) if gap.aspect == "speed" else _share(summary, gap) for gap in lead.gaps]
    else:
        names_its_topic = any(gap.standing == "worse" for gap in lead.gaps)
        opening = "Against" if names_its_topic else f"In {topic}, against"
        sentences = [f"{opening} {lead.arms[0]}: {'; '.join(_summed_up(summary, lead.gaps))}."]
    remedies = [gap.remedy for gap in lead.gaps if gap.arm in lead.arms and gap.change is not None]
    return sentences + to_settle("that" if lead.gaps[0].aspect == "in_time" else topic, remedies)


def _speed(summary: Summary, gap: Gap) -> str:
    if not gap.change:
        return f"{gap.arm} and {gap.rival} answered no case in common, so their speeds cannot be compared."
    cases = ""
    if (gap.common_cases or 0) < max(summary.arms[name].cases for name in (gap.arm, gap.rival)):
        cases = f", on the {words.counted(gap.common_cases or 0, 'case')} that both answered"
    if gap.standing == "same":
        return (
            f"{gap.arm} and {gap.rival} are the same in speed, within {margin_words('speed', gap.within or 0)}{cases}."
        )
    gap = gap.turned() if gap.change < 1 else gap
    spread = f"95% interval {words.between(gap.ci, words.times)}" if gap.ci else "too few cases for an interval"
    if gap.standing == "unsure":
        return f"Unsure whether {gap.arm} is slower than {gap.rival} ({words.times(gap.change)}x; {spread}){cases}."
    return f"{gap.arm} takes {words.times(gap.change)}x as long as {gap.rival} ({spread}){cases}."


def _share(summary: Summary, gap: Gap) -> str:
    often = f"is {in_time_words(summary)}"
    if gap.standing == "same":
        alike = "is as accurate as" if gap.aspect == "accuracy" else f"{often} as often as"
        return f"{gap.arm} {alike} {gap.rival}, within {margin_words(gap.aspect, gap.within or 0)}."
    gap = gap.turned() if (gap.change or 0) < 0 else gap
    claim = f"{gap.arm} {'is more accurate' if gap.aspect == 'accuracy' else f'{often} more often'} than {gap.rival}"
    size = f"by {_points(gap.change)} points; 95% interval {words.between(gap.ci, _points)}"
    return f"Unsure whether {claim} ({size})." if gap.standing == "unsure" else f"{claim} ({size})."


def _points(difference: float | None) -> str:
    return words.NOTHING if difference is None else f"{difference * 100:z.1f}"


def _summed_up(summary: Summary, gaps: list[Gap]) -> Iterator[str]:
    def having(*standings: str) -> list[Gap]:
        return [gap for gap in gaps if gap.standing in standings]

    aspect = gaps[0].aspect
    if worse := having("worse"):
        sizes = sorted(abs(gap.change or 0) for gap in worse)
        shown = words.times if aspect == "speed" else _points
        span = " to ".join(dict.fromkeys(map(shown, (sizes[0], sizes[-1]))))
        by = f"{span}x" if aspect == "speed" else f"by {span} points"
        yield f"{len(worse)} {words.verb(worse, *comparative(summary, aspect))} ({by})"
    if same := having("same"):
        margin = margin_words(aspect, max(gap.within or 0 for gap in same))
        yield f"{len(same)} {words.verb(same, 'is', 'are')} the same, within {margin}"
    if unsure := having("unsure"):
        yield f"unsure about {unsure[0].arm if len(unsure) == 1 else f'{len(unsure)} others'}"
    if better := having("better"):
        yield f"{len(better)} {words.verb(better, 'does', 'do')} better, but failed too often to count"


def _every_gap(topic: str, lead: Lead) -> Iterator[Block]:
    if len(lead.gaps) <= MOST_SENTENCES:
        return
    is_speed = lead.gaps[0].aspect == "speed"
    shown = words.times if is_speed else words.points
    rows = ([gap.arm, shown(gap.change), words.between(gap.ci, shown), gap.standing] for gap in lead.gaps)
    headers = ("judge", "times as long" if is_speed else "difference", "95% interval", "")
    yield from section(f"{words.capitalised(topic)}, against {lead.arms[0]}", headers, rows, 3)


def _own_intervals(name: str, arm: ArmSummary) -> Iterator[str]:
    intervals = []
    if arm.median_ms_ci:
        intervals.append(f"{words.between(arm.median_ms_ci, words.ms)} ms for the median")
    if (graded := arm.graded()) and graded.accuracy_ci:
        intervals.append(f"{words.between(graded.accuracy_ci, words.share)} for accuracy")
    if intervals:
        yield f"The 95% {words.verb(intervals, 'interval', 'intervals')} of {name}: {words.listed(intervals)}."
