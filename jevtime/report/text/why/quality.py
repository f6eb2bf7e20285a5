"""The quality report."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from jevtime.analysis.arm_summary import GroupSummary
from jevtime.analysis.decide.pairs import Pair
from jevtime.analysis.explain.quality import Quality
from jevtime.analysis.summary import Summary
from jevtime.report import words
from jevtime.report.text.blocks import Block, section
from jevtime.report.words import between, number, share

Columns = dict[str, Callable[[Any], str]]
_MOST_OPTIONS_SHOWN = 8
_RANKED = {"confidence": "right vs wrong", "label": "p(yes) vs label"}

_TABLES: dict[str, tuple[Callable[[Quality], Any], Columns]] = {
    "accuracy over assigned cases": (
        lambda quality: quality.n and quality,
        {
            "correct": lambda quality: f"{quality.correct:,}/{quality.n:,}",
            "accuracy": lambda quality: share(quality.accuracy),
            "95% interval": lambda quality: between(quality.accuracy_ci, share),
            "valid only": lambda quality: share(quality.valid_only_accuracy),
            "balanced": lambda quality: share(quality.balanced_accuracy),
            "constant": lambda quality: share(quality.baseline_accuracy),
        },
    ),
    "against gold, and rates": (
        lambda quality: quality,
        {
            "precision": lambda quality: number(quality.precision),
            "recall": lambda quality: number(quality.recall),
            "F1": lambda quality: number(quality.f1),
            "kappa": lambda quality: number(quality.kappa),
            "pass rate": lambda quality: share(quality.pass_rate),
            "A wins": lambda quality: share(quality.win_rate),
            "consistent": lambda quality: share(quality.consistency),
        },
    ),
    "scores": (
        lambda quality: quality,
        {
            "mean normalised": lambda quality: number(quality.mean_normalised_score),
            "mean absolute error": lambda quality: number(quality.mean_absolute_error),
            "within one": lambda quality: share(quality.within_one),
        },
    ),
    "both orders": (
        lambda quality: quality.orders,
        {
            "flips": lambda orders: f"{orders.flips:,}/{orders.n:,}",
            "same verdict": lambda orders: share(orders.same_verdict),
            "right: original": lambda orders: share(orders.accuracy_original),
            "swapped": lambda orders: share(orders.accuracy_swapped),
            "both": lambda orders: share(orders.accuracy_both),
        },
    ),
    "calibration": (
        lambda quality: quality.reliability and quality,
        {
            "Brier": lambda quality: number(quality.brier),
            "top-label Brier": lambda quality: number(quality.brier_top_label),
            "ECE": lambda quality: number(quality.ece),
        },
    ),
    "temperature, checked on held-out clusters": (
        lambda quality: quality.temperature,
        {
            "temperature": lambda fit: f"{fit.value:.2f}",
            "log loss": lambda fit: " → ".join(map(number, fit.log_loss)),
            "ECE": lambda fit: " → ".join(map(number, fit.ece)),
        },
    ),
    "accuracy by confidence": (
        lambda quality: quality.bands,
        {
            title: lambda bands, at=at: f"{share(bands[at].accuracy)} of {bands[at].n:,}" if bands[at].n else ""  # type: ignore[misc]
            for at, title in enumerate(("below 0.5", "to 0.8", "to 0.95", "from 0.95"))
        },
    ),
    "spread of probabilities": (
        lambda quality: quality.spread,
        {
            "n": lambda spread: f"{spread.n:,}",
            "distinct": lambda spread: f"{spread.distinct:,}",
            "on top three": lambda spread: share(spread.top3_share),
            "0.10 to 0.90": lambda spread: share(spread.middle_share),
            "gate mobility": lambda spread: f"{spread.gate_mobility:.0%}",
        },
    ),
}


def quality(summary: Summary) -> Iterator[Block]:
    yield from _questions("", dict(summary.in_order()), summary.pairs)
    for value, group in summary.groups.items():
        yield from _questions(
            f"{summary.by} = {value[:60]}, ", {name: group.arms[name] for name in summary.sorted_arms}, group.pairs
        )


def _questions(prefix: str, arms: Mapping[str, GroupSummary], pairs: list[Pair]) -> Iterator[Block]:
    for question in next(iter(arms.values())).quality:
        qualities = {name: arm.quality[question] for name, arm in arms.items()}
        title = f"{prefix}{question}"
        for topic, (part_of, columns) in _TABLES.items():
            parts = {name: part for name, each in qualities.items() if (part := part_of(each))}
            rows = ([name, *(cell(part) for cell in columns.values())] for name, part in parts.items())
            yield from section(f"{title}: {topic}", ("judge", *columns), rows)
        yield from _labels(title, qualities)
        yield from _rankings(title, qualities)
        options = next(iter(qualities.values())).options
        if len(options) <= _MOST_OPTIONS_SHOWN:
            tables = {name: each.confusion for name, each in qualities.items() if each.n}
            yield from _crossed(f"{title}: gold against answer", ("judge", "gold"), options, tables)
            tables = {f"{pair.a} / {pair.b}": pair.agreement[question].table for pair in pairs[:6]}
            yield from _crossed(f"{title}: first judge's answer against second's", ("judges", "first"), options, tables)
        yield from _agreement(title, question, pairs)


def _labels(title: str, qualities: dict[str, Quality]) -> Iterator[Block]:
    figures = {"recall": "recall", "precision": "precision", "fpr": "false positives"}

    def cell(own: Mapping[str, Any], key: str) -> str:
        return (
            ""
            if own[key] is None
            else f"{share(own[key])} ({between(own[f'{key}_ci'], lambda end: f'{end * 100:.0f}')})"
        )

    rows = (
        [name, label, *(cell(own, key) for key in figures)]
        for name, each in qualities.items()
        for label, own in each.by_option.items()
        if each.n
    )
    yield from section(f"{title}: each label, with 95% intervals", ("judge", "label", *figures.values()), rows, 1)


def _crossed(
    title: str, headers: tuple[str, str], options: tuple[str, ...], tables: dict[str, list[list[int]]]
) -> Iterator[Block]:
    labels = (*options, "invalid")
    rows = (
        ["" if index else name, labels[index], *(f"{count:,}" for count in counts)]
        for name, table in tables.items()
        for index, counts in enumerate(table)
        if index < len(options) or any(counts)
    )
    yield from section(title, (*headers, *labels), rows, 1)


def _rankings(title: str, qualities: dict[str, Quality]) -> Iterator[Block]:
    ranked = [
        (name, _RANKED[kind], ranking)
        for name, each in qualities.items()
        for kind, ranking in each.rankings.items()
        if ranking.auroc is not None
    ]
    rows = (
        [
            name,
            kind,
            number(ranking.auroc),
            between(ranking.ci),
            number(ranking.within_cluster),
            between(ranking.within_cluster_ci),
        ]
        for name, kind, ranking in ranked
    )
    yield from section(f"{title}: AUROC", ("judge", "of", "pooled", "95%", "in cluster", "95%"), rows, 1)
    rows = (
        [name, kind, between(ranking.leave_one_out), between(ranking.jackknife_ci)] for name, kind, ranking in ranked
    )
    yield from section(f"{title}: AUROC with few clusters", ("judge", "of", "leave one out", "jackknife 95%"), rows, 1)


def _agreement(title: str, question: str, pairs: list[Pair]) -> Iterator[Block]:
    between_arms = {f"{pair.a} / {pair.b}": pair.agreement[question] for pair in pairs}
    rows = (
        [
            names,
            share(agreement.agreement),
            number(agreement.kappa),
            "" if agreement.mcnemar_p is None else f"{agreement.only_a_right:,} / {agreement.only_b_right:,}",
            "<0.001"
            if agreement.mcnemar_p is not None and agreement.mcnemar_p < 0.001
            else number(agreement.mcnemar_p),
        ]
        for names, agreement in between_arms.items()
    )
    headers = ("judges", "agree", "kappa", "alone right", "McNemar p")
    yield from section(f"{title}: agreement, which does not show correctness", headers, rows)
    rows = (
        [names, _RANKED[kind], f"{difference.value:+.3f}", words.between(difference.ci)]
        for names, agreement in between_arms.items()
        for kind, difference in agreement.auroc_difference.items()
    )
    yield from section(
        f"{title}: AUROC, first less second, where both give a confidence",
        ("judges", "of", "difference", "95%"),
        rows,
        1,
    )
