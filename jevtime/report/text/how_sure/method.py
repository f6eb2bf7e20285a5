"""What the figures rest on, in a few sentences."""

from collections.abc import Iterator

from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, Paragraph


def method(summary: Summary) -> Iterator[Block]:
    if not summary.run.cases_sent:
        return
    sentences = [*_cases_and_load(summary), *_order(summary), *_accuracy(summary)]
    through: dict[str, list[str]] = {}
    for arm, proxy in summary.run.proxies.items():
        through.setdefault(proxy, []).append(arm)
    sentences += [f"{words.some(arms)} went through the proxy {proxy}." for proxy, arms in through.items()]
    yield Paragraph(" ".join(sentences), "quiet")


def _cases_and_load(summary: Summary) -> Iterator[str]:
    about = summary.run
    cases = words.counted(about.cases_sent, "case") + (
        f" (of {about.cases:,})" if about.cases_sent < about.cases else ""
    )
    rates = next((arm.throughput for arm in summary.arms.values() if arm.throughput.load), None)
    if about.imported:
        yield f"{cases}, imported from a log."
    elif rates is None or summary.is_sweep():
        yield f"{cases}."
    elif rates.load == "serial":
        yield f"{cases}, sent one at a time, so verdicts a second is not the most that a judge can do."
    else:
        yield f"{cases}, sent {'at' if rates.requested_rate else 'with'} {rates.load}."
    fewest = min(summary.arms, key=lambda name: summary.arms[name].cases)
    if summary.arms[fewest].cases < about.cases_sent and not summary.race:
        yield f"{fewest} got only {summary.arms[fewest].cases:,} of them."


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
    if not all(took_turns) and summary.run.order == "block" and not summary.is_sweep():
        yield 'To have them all take turns, set order = "interleaved" under [load].'
    if any(took_turns) and summary.run.arrivals != "closed":
        yield "Each had that rate only in its own turns; `sweep` shows whether a quota allows it for long."


def _accuracy(summary: Summary) -> Iterator[str]:
    shows_accuracy = summary.run.graded_questions and not summary.is_sweep()
    if any(arm.assigned > arm.cases for arm in summary.arms.values()):
        yield f"Cases were sent more than once{'; accuracy counts only the first time' if shows_accuracy else ''}."
