"""The fastest, the most accurate and the cheapest, and what each gives up."""

from collections.abc import Iterator

from msgspec import Struct

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.choice import Lead
from jevtime.analysis.gaps import SAME_COST, Aspect, Gap
from jevtime.analysis.summary import Summary
from jevtime.report import words

_MATERIALLY_LONGER = 1.1


class LongerWaits(Struct, frozen=True):
    """The waits for a verdict that are materially longer than the replies' own times."""

    cause: str
    median_ms: float | None
    p95_ms: float | None


def is_materially_longer(wait_ms: float | None, reply_ms: float | None) -> bool:
    return bool(wait_ms and reply_ms and wait_ms > reply_ms * _MATERIALLY_LONGER + 1)


def longer_waits(arm: ArmSummary) -> LongerWaits | None:
    replies, waits = arm.latency_ms.compliant, arm.latency_ms.to_verdict
    median_ms = waits.median if is_materially_longer(waits.median, replies.median) else None
    p95_ms = waits.p95 if is_materially_longer(waits.p95, replies.p95) else None
    was_retried = sum(arm.attempt_reasons.values()) > sum(arm.reasons.values())
    if (median_ms or p95_ms) and (was_retried or arm.client.queued):
        return LongerWaits(cause="retries" if was_retried else "queueing", median_ms=median_ms, p95_ms=p95_ms)
    return None


def in_time_words(summary: Summary) -> str:
    has_gold = any(arm.deadline and arm.deadline.right_on_time is not None for arm in summary.arms.values())
    return "right and on time" if has_gold else "on time"


def leads(summary: Summary) -> list[str]:
    """A line for each leader. One that leads alone in several respects has one line for them all."""
    choice = summary.choice
    by_aspect: dict[Aspect, Lead | None] = {
        "in_time": choice.most_in_time,
        "speed": choice.fastest,
        "load": choice.most_load,
        "accuracy": choice.most_accurate,
        "cost": choice.cheapest,
    }
    lines: dict[str | tuple[str, ...], dict[Aspect, Lead]] = {}
    for aspect, lead in by_aspect.items():
        if lead and (aspect != "in_time" or _is_news(summary, lead)):
            winner = (*lead.arms, *lead.left_out) if len(lead.arms) == 1 else None
            lines.setdefault(winner or aspect, {})[aspect] = lead
    return [" ".join(_line(summary, led)) for led in lines.values()] or list(_without_rival(summary))


def _is_news(summary: Summary, in_time: Lead) -> bool:
    """Whether it sets any arm apart, and says more than the advice on what to take."""
    taken = summary.choice.limits.take if summary.choice.limits else []
    return any(gap.standing == "worse" for gap in in_time.gaps) and not set(taken) & set(in_time.arms)


def _line(summary: Summary, led: dict[Aspect, Lead]) -> Iterator[str]:
    aspect, lead = next(iter(led.items()))
    title = words.capitalised(words.listed([_title(summary, each) for each in led]))
    who = lead.arms[0] if len(lead.arms) == 1 else _tie(summary, aspect, lead)
    figures = ", ".join(_figure(summary, each, lead.arms) for each in led)
    left_out = lead.left_out
    proviso = f", leaving out {words.some(left_out)}, which {failing_words(summary, left_out)}" if left_out else ""
    yield f"{title}: {who} ({figures}){proviso}."
    given_up = {gap.aspect: gap for each in led.values() for gap in each.gives_up if gap.aspect not in led}
    if shortfalls := [shortfall(summary, gap, is_alone=len(lead.arms) == 1) for gap in given_up.values()]:
        subject = "each" if len(lead.arms) > 1 else who if left_out else "it"
        yield f"But {subject} {words.listed(shortfalls)}."
    if "cost" in led and (unknown := unpriced(summary)):
        yield f"No cost is known for {words.some(unknown)}."


def failing_words(summary: Summary, names: list[str]) -> str:
    arms = [summary.arms[name] for name in names]
    if all(arm.stopped for arm in arms):
        return "stopped early"
    if len(arms) == 1:
        return f"answered only {words.share(arms[0].coverage)} of cases"
    return "stopped early or answered too few cases" if any(arm.stopped for arm in arms) else "answered too few cases"


def unpriced(summary: Summary) -> list[str]:
    arms = [(name, arm) for name, arm in summary.in_order() if arm.outcomes["compliant"]]
    return [name for name, arm in arms if (arm.use_cost_per_1000 if arm.levels else arm.cost_per_1000) is None]


def _title(summary: Summary, aspect: Aspect) -> str:
    titles = {"speed": "fastest", "accuracy": "most accurate", "cost": "cheapest", "load": "holds the most load"}
    return titles.get(aspect) or f"most often {in_time_words(summary)}"


def _tie(summary: Summary, aspect: Aspect, lead: Lead) -> str:
    is_everyone = len(lead.arms) == len(summary.arms) > 2
    names = f"all {len(lead.arms)} judges" if is_everyone else words.some(lead.arms)
    gaps = [gap for gap in lead.gaps if gap.arm in lead.arms]
    if any(gap.standing != "same" for gap in gaps):
        return f"unsure between {names}"
    margin = max(SAME_COST if aspect == "cost" else gap.within or 0 for gap in gaps)
    of_whom = f" of {lead.arms[0]}" if len(gaps) > 1 else ""
    return f"a tie between {names}, within {margin_words(aspect, margin)}{of_whom}"


def margin_words(aspect: Aspect, margin: float) -> str:
    return words.rounded_up(margin, "%" if aspect in ("speed", "cost") else " points")


def _figure(summary: Summary, aspect: Aspect, names: list[str]) -> str:
    """Of one arm, or the range of several, with its unit."""
    arms = sorted((summary.arms[name] for name in names), key=lambda arm: _value(arm, aspect) or 0)
    span = " to ".join(dict.fromkeys(_shown(arm, aspect) for arm in (arms[0], arms[-1])))
    if aspect == "cost":
        sizing = arms[0].sizing
        return f"{span} a month for {sizing.need_per_s:g}/s" if sizing else f"{span} per 1,000 cases"
    units = {"speed": "{} ms", "accuracy": "{} right", "load": "{}", "in_time": "{} of cases"}
    return units[aspect].format(span)


def _value(arm: ArmSummary, aspect: Aspect) -> float | None:
    match aspect:
        case "speed":
            waits = longer_waits(arm)
            return (waits.median_ms if waits else None) or arm.latency_ms.compliant.median
        case "tail":
            return arm.latency_ms.to_verdict.p95
        case "load":
            return (arm.slo.held if arm.slo else None) or 0
        case "accuracy":
            return arm.accuracy()
        case "in_time":
            return arm.in_time()
        case "coverage":
            return arm.coverage
        case "cost":
            return arm.compared_cost()


def _shown(arm: ArmSummary, aspect: Aspect) -> str:
    value = _value(arm, aspect)
    if aspect == "cost":
        at_least = (arm.held_level() or arm).cost_is_lower_bound
        return words.whole_dollars(value or 0, at_least) if arm.sizing else words.dollars(value, at_least)
    if aspect == "load":
        return f"{value:,.4g}/s" if value and value < 1000 else f"{value:,.0f}/s"
    return words.ms(value) if aspect in ("speed", "tail") else words.share(value)


def comparative(summary: Summary, aspect: Aspect) -> tuple[str, str]:
    """What one arm does, and what several do, where they are worse than a rival."""
    often = f"{in_time_words(summary)} less often"
    phrases: dict[Aspect, tuple[str, str]] = {
        "speed": ("is slower", "are slower"),
        "tail": ("has a longer p95", "have a longer p95"),
        "load": ("holds less load", "hold less load"),
        "accuracy": ("is less accurate", "are less accurate"),
        "in_time": (f"is {often}", f"are {often}"),
        "coverage": ("answers fewer cases", "answer fewer cases"),
        "cost": ("costs more", "cost more"),
    }
    return phrases[aspect]


def shortfall(summary: Summary, gap: Gap, is_alone: bool) -> str:
    worse, _ = comparative(summary, gap.aspect)
    if not is_alone:
        return f"{worse} than {gap.rival}"
    if gap.aspect == "speed":
        return f"takes {words.times(gap.change)}x as long as {gap.rival}"
    own, other = (_shown(summary.arms[name], gap.aspect) for name in (gap.arm, gap.rival))
    return f"{worse} than {gap.rival} ({own} against {other}{' ms' if gap.aspect == 'tail' else ''})"


def only_one_timed(summary: Summary) -> str | None:
    timed = [name for name, arm in summary.arms.items() if arm.latency_ms.compliant.n and not arm.levels]
    return timed[0] if len(timed) == 1 else None


def _without_rival(summary: Summary) -> Iterator[str]:
    if name := only_one_timed(summary):
        arm = summary.arms[name]
        facts = [f"typically gives a verdict in {_figure(summary, 'speed', [name])}"]
        if (arm.coverage or 0) < 1:
            facts.append(f"answers {words.share(arm.coverage)} of cases")
        if arm.accuracy() is not None:
            facts.append(f"gets {_figure(summary, 'accuracy', [name])}")
        if arm.cost_per_1000 is not None:
            facts.append(f"costs {_figure(summary, 'cost', [name])}")
        yield f"{name} {words.listed(facts)}."
