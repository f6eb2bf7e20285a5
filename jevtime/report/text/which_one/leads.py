"""The fastest, the most accurate and the cheapest."""

import re
from collections.abc import Iterator

from jevtime.analysis.decide.choice import Lead
from jevtime.analysis.decide.pairs import Gap
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.figures import amount

# What one arm does, and what several do, where they are worse than a rival in this figure.
_WORSE = {
    "median": ("is slower", "are slower"),
    "mean": ("is slower on average", "are slower on average"),
    "slo_rate": ("holds less load", "hold less load"),
    "overall_accuracy": ("is less accurate", "are less accurate"),
    "overall_right_on_time": ("is less often right and on time", "are less often right and on time"),
    "coverage": ("answers fewer cases", "answer fewer cases"),
    "cost_per_1000": ("costs more", "cost more"),
}


def leads(summary: Summary) -> list[str]:
    choice = summary.choice
    titled = {
        "Fastest": choice.fastest,
        "Holds the most load": choice.most_load,
        "Most accurate": choice.most_accurate,
        "Cheapest": choice.cheapest,
    }
    return [f"{title}: {_who(summary, lead)}." for title, lead in titled.items() if lead] or list(
        _without_rival(summary)
    )


def _who(summary: Summary, lead: Lead) -> str:
    unit = FIGURES[lead.gaps[0].figure].unit
    named = [f"{name} ({amount(unit, value)})" for name, value in lead.values.items()]
    who = f"all {len(named)} judges" if len(named) == len(summary.arms) > 3 else words.some(named)
    if len(named) > 1:
        is_a_tie = all(gap.standing == "same" for gap in lead.gaps if gap.arm in lead.arms)
        who = f"{'a tie' if is_a_tie else 'unsure'} between {who}"
    if left_out := lead.left_out:
        who += f", leaving out {words.some(left_out)}, which {failing_words(summary, left_out)}"
    return who


def failing_words(summary: Summary, names: list[str]) -> str:
    arms = [summary.arms[name] for name in names]
    if all(arm.stopped for arm in arms):
        return "stopped early"
    if len(arms) == 1:
        return f"answered only {words.share(arms[0].figures['coverage'])} of cases"
    return "stopped early or answered too few cases"


def falls_short(gaps: list[Gap], names_rival: bool) -> str:
    """What the arms of some gaps in one figure do, as in "is slower than b (3.00 ms against 1.00 ms)"."""
    figure, rivals = FIGURES[gaps[0].figure], list(dict.fromkeys(gap.rival for gap in gaps))
    text = words.verb(gaps, *_WORSE.get(figure.name, (f"is worse in {figure.title}", f"are worse in {figure.title}")))
    if any(gap.standing != "worse" for gap in gaps):
        text = re.sub(r"^(is |are )?", r"\1probably ", text)
    if names_rival:
        text += f" than {words.some(rivals)}"
    own, rivals_own = gaps[0].values
    if len(gaps) == 1 and (own is not None or figure.unit == "ms"):
        text += f" ({amount(figure.unit, own)} against {amount(figure.unit, rivals_own)})"
    return text


def only_one_timed(summary: Summary) -> str | None:
    timed = [name for name, arm in summary.arms.items() if arm.latency_ms["compliant"].n and not arm.levels]
    return timed[0] if len(timed) == 1 else None


def _without_rival(summary: Summary) -> Iterator[str]:
    if name := only_one_timed(summary):
        arm = summary.arms[name]
        facts = [f"typically gives a verdict in {amount('ms', arm.latency_ms['to_verdict'].median)}"]
        if arm.latency_ms["to_verdict"].median is None:
            facts = []
        if (arm.coverage or 0) < 1:
            facts.append(f"answers {words.share(arm.coverage)} of cases")
        if (accuracy := arm.figures["overall_accuracy"]) is not None:
            facts.append(f"gets {words.share(accuracy)} right")
        if arm.cost_per_1000 is not None:
            facts.append(f"costs {words.dollars(arm.cost_per_1000, arm.cost_is_lower_bound)} per 1,000 cases")
        yield f"{name} {words.listed(facts)}."
