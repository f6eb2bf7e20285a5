"""Each kind of warning once, however many judges it is about."""

from collections.abc import Iterator

from jevtime.analysis.explain.warnings import ADVICE, Notice, with_ending
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, Paragraph, first_few


def warnings(summary: Summary) -> Iterator[Block]:
    by_code: dict[str, list[Notice]] = {}
    for notice in summary.warnings:
        by_code.setdefault(notice.code, []).append(notice)
    for code, notices in by_code.items():
        yield Paragraph("".join(map(with_ending, _seen(summary, notices))) + ADVICE[code], "warning")


def _seen(summary: Summary, notices: list[Notice]) -> list[str]:
    """Judges of which the same was seen share a sentence."""
    arms_by_text: dict[str, list[str]] = {}
    for notice in notices:
        arms_by_text.setdefault(notice.seen, []).extend([notice.arm] if notice.arm else [])
    sentences = []
    for text, arms in arms_by_text.items():
        names = list(dict.fromkeys(arms))
        subject = f"all {len(names)} judges" if len(names) == len(summary.arms) > 2 else words.some(names)
        sentences.append(f"{subject}: {text}" if names else text)
    return first_few(sentences, "And {} more like that, which --format json lists")
