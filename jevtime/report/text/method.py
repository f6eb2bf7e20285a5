"""What the figures rest on, in a few sentences."""

from collections.abc import Iterator

from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, Paragraph


def method(summary: Summary) -> Iterator[Block]:
    sentences = [_cases_and_load(summary), *_order(summary), *_costs(summary), *_accuracy(summary)]
    through: dict[str, list[str]] = {}
    for arm, proxy in summary.run.proxies.items():
        through.setdefault(proxy, []).append(arm)
    sentences += [f"{words.some(arms)} went through the proxy {proxy}." for proxy, arms in through.items()]
    yield Paragraph(" ".join(sentences), "quiet")


def _cases_and_load(summary: Summary) -> str:
    about = summary.run
    text = words.counted(about.cases_sent, "case")
    if about.cases_sent < about.cases:
        text += f" (of {about.cases:,})"
    if (fewest := min((arm.cases for arm in summary.arms.values() if arm.cases), default=0)) < about.cases_sent:
        text += f", of which {'one judge' if len(summary.arms) > 1 else 'it'} got only {fewest:,}"
    if about.imported:
        return f"{text}, imported from a log."
    if _reused_cases(summary):
        text += ", sent more than once"
    rates = next((arm.throughput for arm in summary.arms.values() if arm.throughput.load), None)
    if rates is None or summary.is_sweep():
        return f"{text}."
    if rates.load == "serial":
        return f"{text}, one at a time, so the rate is not a judge's capacity."
    return f"{text}, at {rates.load}." if rates.requested_rate else f"{text}, with {rates.load}."


def _reused_cases(summary: Summary) -> bool:
    return any(arm.assigned > arm.cases for arm in summary.arms.values())


def _order(summary: Summary) -> Iterator[str]:
    """As the intervals saw it, which is not always as it was planned."""
    took_turns = [pair.took_turns for pair in summary.pairs if pair.median_ratio]
    if not took_turns or summary.run.imported:
        return
    if all(took_turns):
        yield "The judges took turns."
    elif any(took_turns):
        yield "Only some of the judges took turns; the others' intervals are wider, to allow for drift."
    else:
        yield "The judges ran one after another, so the intervals are wider, to allow for drift."
    if any(took_turns) and summary.run.arrivals != "closed":
        yield "Each had that rate only in its own turns; `sweep` shows whether a quota allows it for long."


def _costs(summary: Summary) -> Iterator[str]:
    if any(arm.cost_per_hour for arm in summary.arms.values()):
        yield f"An hourly price is spread over the cases at {'each' if summary.is_sweep() else 'this'} load."


def _accuracy(summary: Summary) -> Iterator[str]:
    qualities = next(iter(summary.arms.values())).quality
    graded = [name for name in qualities if any(arm.quality[name].n for arm in summary.arms.values())]
    if not graded or summary.is_sweep():
        return
    if len(qualities) > 1:
        yield f"Accuracy is for {graded[0]!r}."
    if _reused_cases(summary):
        yield "Accuracy counts each case's first time only."
