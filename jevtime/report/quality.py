"""Whether an arm's verdicts are right, and whether it knows."""

import numpy as np
from msgspec import Struct

from jevtime.model.question import Question
from jevtime.model.table import Array
from jevtime.report.verdicts import FirstDecisions, Marks
from jevtime.stats import classification, confidence
from jevtime.stats.basics import Interval, mean, ratio, wilson
from jevtime.stats.bootstrap import Resamples
from jevtime.stats.confidence import Band, Spread, auroc

_BANDS = (0, 0.5, 0.8, 0.95, 1)
_FEW_CLUSTERS = 40
_FEWEST_FOR_TEMPERATURE = 20


class Ranking(Struct, frozen=True):
    auroc: float | None
    ci: Interval | None
    within_cluster: float | None
    within_cluster_ci: Interval | None
    leave_one_out: Interval | None
    jackknife_ci: Interval | None


class Temperature(Struct, frozen=True):
    """Fitted on half of the clusters. Each pair is before and after, on the other half."""

    value: float
    fitted_on: int
    checked_on: int
    log_loss: tuple[float, float]
    ece: tuple[float | None, float | None]


class Orders(Struct, frozen=True):
    n: int
    flips: int
    same_verdict: float | None
    accuracy_original: float | None
    accuracy_swapped: float | None
    accuracy_both: float | None


class Quality(Struct, kw_only=True):
    options: tuple[str, ...]
    answers: dict[str, int]
    n: int  # assigned cases that have a gold label
    correct: int
    accuracy: float | None
    accuracy_ci: Interval | None
    valid_only_accuracy: float | None
    balanced_accuracy: float | None
    baseline_accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    kappa: float | None
    confusion: list[list[int]]  # gold rows; the last column is no valid answer
    by_option: dict[str, dict[str, float | None]]
    mean_normalised_score: float | None = None
    mean_absolute_error: float | None = None
    within_one: float | None = None
    pass_rate: float | None = None
    win_rate: float | None = None
    consistency: float | None = None
    brier: float | None = None
    brier_top_label: float | None = None
    ece: float | None = None
    confidence_auroc: float | None = None
    auroc: float | None = None  # of p(yes) against the label
    reliability: list[Band] = []
    bands: list[Band] = []
    rankings: dict[str, Ranking] = {}
    spread: Spread | None = None
    temperature: Temperature | None = None
    orders: Orders | None = None


def quality(decisions: FirstDecisions, number: int, resamples: Resamples, bins: int) -> Quality:
    question = list(decisions.index.questions.values())[number]
    marks = decisions.marks[number]
    found = _classify(question, marks)
    valid = marks.where(marks.said >= 0)
    source = decisions.index.run.manifest.scenario.cases
    if question.type == "noul":
        passes = np.where(np.isnan(valid.probabilities[:, 1]), valid.said, valid.probabilities[:, 1])
        found.pass_rate = mean(passes >= question.pass_at)
    elif question.type == "score":
        graded, normalised = valid.labelled(), valid.score / (len(question.options) - 1)
        found.mean_normalised_score, found.pass_rate = mean(normalised), mean(normalised >= question.pass_at)
        found.mean_absolute_error = mean(np.abs(graded.score - graded.gold))
        found.within_one = ratio(int((np.abs(graded.said - graded.gold) <= 1).sum()), found.n)
    elif source.pair or source.chosen or question.both_orders:
        found.win_rate = mean(np.select([valid.said == 0, valid.said == 1], [1.0, 0.0], 0.5))
    if question.both_orders:
        found.orders = _orders(*decisions.orders(number))
    found.consistency = _consistency(marks, decisions.repeats(number))
    _add_confidence(found, valid, resamples, bins)
    return found


def _classify(question: Question, marks: Marks) -> Quality:
    options, graded = question.names, marks.labelled()
    table = classification.cross_table(graded.gold, graded.said, len(options))
    count, correct = len(graded.gold), int(graded.right.sum())
    by_option = {option: classification.precision_recall_f1(table, index) for index, option in enumerate(options)}
    precision, recall, f1 = by_option["yes"] if question.type == "noul" else classification.macro(table)
    said = np.bincount(marks.said[marks.said >= 0], minlength=len(options))
    return Quality(
        options=options,
        answers=dict(zip(options, said.tolist(), strict=True)),
        n=count,
        correct=correct,
        accuracy=ratio(correct, count),
        accuracy_ci=wilson(correct, count),
        valid_only_accuracy=ratio(correct, int((graded.said >= 0).sum())),
        balanced_accuracy=classification.balanced_accuracy(table),
        baseline_accuracy=ratio(int(table.sum(axis=1).max()), count),
        precision=precision,
        recall=recall,
        f1=f1,
        kappa=classification.kappa(table),
        confusion=table[:-1].tolist(),
        by_option={key: dict(zip(("precision", "recall", "f1"), got, strict=True)) for key, got in by_option.items()},
    )


def _orders(original: Marks, swapped: Marks) -> Orders:
    valid, graded = original.said >= 0, original.gold >= 0
    same = (original.said == swapped.said)[valid]
    accuracies = (mean(right[graded]) for right in (original.right, swapped.right, original.right & swapped.right))
    return Orders(len(same), int((~same).sum()), mean(same), *accuracies)


def _consistency(first: Marks, later: Marks) -> float | None:
    """The share of repeated cases that got the same valid verdict in every pass."""
    repeated = first.where(np.isin(first.cases, later.cases))
    said = dict(zip(repeated.cases.tolist(), repeated.said.tolist(), strict=True))
    pairs = zip(later.cases.tolist(), later.said.tolist(), strict=True)
    unsteady = {case for case, label in pairs if case in said and (label < 0 or label != said[case])}
    return ratio(len(said) - len(unsteady), len(said))


def ranking_inputs(marks: Marks) -> dict[str, tuple[Array, Array, Marks]]:
    """What can be ranked: scores, which of them should come first, and their cases."""
    sure = marks.where((marks.gold >= 0) & ~np.isnan(marks.certainty))
    found = {"confidence": (sure.certainty, sure.right, sure)}
    if marks.probabilities.shape[1] == 2:
        scored = sure.where(~np.isnan(sure.probabilities[:, 1]))
        found["label"] = (scored.probabilities[:, 1], scored.gold == 1, scored)
    return {name: inputs for name, inputs in found.items() if len(inputs[0])}


def _add_confidence(found: Quality, valid: Marks, resamples: Resamples, bins: int) -> None:
    values = valid.probabilities[:, 1] if len(found.options) == 2 else valid.certainty
    values = valid.certainty if np.isnan(values).all() else values
    found.spread = confidence.spread(values[~np.isnan(values)])
    for name, (scores, positive, marks) in ranking_inputs(valid).items():
        found.rankings[name] = _ranking(scores, positive, marks.clusters, resamples)
        if name == "label":
            found.auroc = found.rankings[name].auroc
            continue
        found.confidence_auroc = found.rankings[name].auroc
        found.brier_top_label = mean((scores - positive) ** 2)
        found.reliability = confidence.bands(scores, positive, confidence.equal_edges(bins))
        found.ece = confidence.calibration_error(found.reliability)
        found.bands = confidence.bands(scores, positive, _BANDS)
        full = marks.where(~np.isnan(marks.probabilities[:, 0]))
        found.brier = confidence.brier(full.probabilities, full.gold)
        found.temperature = _temperature(full, bins)


def _ranking(scores: Array, positive: Array, clusters: Array, resamples: Resamples) -> Ranking:
    pooled, names = auroc(scores, positive), np.unique(clusters)
    ordered, pairs = confidence.ranked_pairs(scores, positive, clusters)
    few = names if len(names) <= _FEW_CLUSTERS else names[:0]
    extremes, jackknife = confidence.jackknife(
        pooled, [auroc(scores[clusters != n], positive[clusters != n]) for n in few]
    )
    return Ranking(
        pooled,
        resamples.interval(resamples.auroc(scores, positive, clusters)),
        ratio(ordered.sum(), pairs.sum()),
        resamples.interval(resamples.ratio(ordered[pairs > 0], pairs[pairs > 0], names[pairs > 0])),
        extremes,
        jackknife and (max(0.0, jackknife[0]), min(1.0, jackknife[1])),
    )


def _temperature(marks: Marks, bins: int) -> Temperature | None:
    chosen = confidence.split_clusters(marks.clusters, 0.5, seed=0)
    fitted, checked = marks.where(chosen), marks.where(~chosen)
    if min(len(fitted.gold), len(checked.gold)) < _FEWEST_FOR_TEMPERATURE:
        return None
    value = confidence.fit_temperature(fitted.probabilities, fitted.gold)

    def loss(temperature: float) -> float:
        return confidence.log_loss(checked.probabilities, checked.gold, temperature)

    def error(temperature: float) -> float | None:
        top = confidence.tempered(checked.probabilities, temperature).max(axis=1)
        return confidence.calibration_error(confidence.bands(top, checked.right, confidence.equal_edges(bins)))

    return Temperature(value, len(fitted.gold), len(checked.gold), (loss(1), loss(value)), (error(1), error(value)))
