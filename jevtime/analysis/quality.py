"""Whether an arm's verdicts are right, and whether it knows."""

import numpy as np
from msgspec import Struct

from jevtime.analysis.arms import ArmData
from jevtime.analysis.graded import GradedAnswers
from jevtime.analysis.rankings import Ranking, ranking, ranking_inputs
from jevtime.model.question import Question
from jevtime.model.table import known
from jevtime.stats import classification, confidence
from jevtime.stats.basics import Interval, mean, ratio
from jevtime.stats.bootstrap import Resamples
from jevtime.stats.confidence import Band, Spread
from jevtime.stats.dependence import share_over_clusters
from jevtime.stats.estimates import MISS

DEFAULT_BINS = 10
_BANDS = (0, 0.5, 0.8, 0.95, 1)
_FEWEST_FOR_TEMPERATURE = 20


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


class OptionFigures(Struct, frozen=True):
    precision: float | None
    recall: float | None
    f1: float | None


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
    by_option: dict[str, OptionFigures]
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


def quality(arm: ArmData, question: int, resamples: Resamples, bins: int) -> Quality:
    decisions = arm.first_decisions
    answers = decisions.graded[question]
    figures = plain_quality(arm, question, answers, bins)
    if list(arm.index.questions.values())[question].both_orders:
        original, swapped = decisions.orders(question)
        figures.orders = _orders(original, swapped)
    figures.spread = _spread(answers.valid())
    figures.rankings = {name: ranking(ranked, resamples) for name, ranked in ranking_inputs(answers.valid()).items()}
    labelled = answers.labelled()
    figures.temperature = _temperature(labelled.where(labelled.has_probabilities), bins)
    return figures


def plain_quality(arm: ArmData, question: int, answers: GradedAnswers, bins: int) -> Quality:
    """The figures that a limit can be set on, for any part of an arm's answers."""
    asked = list(arm.index.questions.values())[question]
    source = arm.run.manifest.scenario.cases
    figures = _classify(asked, answers)
    valid = answers.valid()
    if asked.type == "noul":
        yes = valid.probabilities[:, 1]
        figures.pass_rate = mean(np.where(np.isnan(yes), valid.said, yes) >= asked.pass_at)
    elif asked.type == "score":
        _add_scores(figures, asked, valid)
    elif source.pair or source.chosen or asked.both_orders:
        figures.win_rate = mean(np.select([valid.said == 0, valid.said == 1], [1.0, 0.0], 0.5))
    figures.consistency = _consistency(answers, arm.first_decisions.repeats(question))
    _add_confidence(figures, valid, bins)
    return figures


def _classify(question: Question, answers: GradedAnswers) -> Quality:
    options = question.names
    labelled = answers.labelled()
    table = classification.cross_table(labelled.gold, labelled.said, len(options))
    count = len(labelled.gold)
    correct = int(labelled.right.sum())
    by_option = {option: classification.precision_recall_f1(table, index) for index, option in enumerate(options)}
    precision, recall, f1 = by_option["yes"] if question.type == "noul" else classification.macro(table)
    times_said = np.bincount(answers.valid().said, minlength=len(options))
    return Quality(
        options=options,
        answers=dict(zip(options, times_said.tolist(), strict=True)),
        n=count,
        correct=correct,
        accuracy=ratio(correct, count),
        accuracy_ci=share_over_clusters(labelled.right, labelled.clusters, MISS),
        valid_only_accuracy=ratio(correct, int((labelled.said >= 0).sum())),
        balanced_accuracy=classification.balanced_accuracy(table),
        baseline_accuracy=ratio(int(table.sum(axis=1).max()), count),
        precision=precision,
        recall=recall,
        f1=f1,
        kappa=classification.kappa(table),
        confusion=table[:-1].tolist(),
        by_option={option: OptionFigures(*figures) for option, figures in by_option.items()},
    )


def _add_scores(figures: Quality, question: Question, valid: GradedAnswers) -> None:
    labelled = valid.labelled()
    normalised = valid.score / (len(question.options) - 1)
    figures.mean_normalised_score = mean(normalised)
    figures.pass_rate = mean(normalised >= question.pass_at)
    figures.mean_absolute_error = mean(np.abs(labelled.score - labelled.gold_score))
    figures.within_one = ratio(int((np.abs(labelled.said - labelled.gold_score) <= 1).sum()), figures.n)


def _orders(original: GradedAnswers, swapped: GradedAnswers) -> Orders:
    has_gold = original.gold >= 0
    same = (original.said == swapped.said)[original.said >= 0]
    return Orders(
        n=len(same),
        flips=int((~same).sum()),
        same_verdict=mean(same),
        accuracy_original=mean(original.right[has_gold]),
        accuracy_swapped=mean(swapped.right[has_gold]),
        accuracy_both=mean((original.right & swapped.right)[has_gold]),
    )


def _consistency(first: GradedAnswers, later: GradedAnswers) -> float | None:
    """The share of repeated cases that got the same valid verdict in every pass."""
    repeated = first.where(np.isin(first.cases, later.cases))
    said = dict(zip(repeated.cases.tolist(), repeated.said.tolist(), strict=True))
    said_later = zip(later.cases.tolist(), later.said.tolist(), strict=True)
    unsteady = {case for case, label in said_later if case in said and (label < 0 or label != said[case])}
    return ratio(len(said) - len(unsteady), len(said))


def _add_confidence(figures: Quality, valid: GradedAnswers, bins: int) -> None:
    inputs = ranking_inputs(valid)
    if by_label := inputs.get("label"):
        figures.auroc = confidence.auroc(by_label.scores, by_label.positive)
    if by_confidence := inputs.get("confidence"):
        certainty = by_confidence.scores
        right = by_confidence.positive
        figures.confidence_auroc = confidence.auroc(certainty, right)
        figures.brier_top_label = mean((certainty - right) ** 2)
        figures.reliability = confidence.bands(certainty, right, confidence.equal_edges(bins))
        figures.ece = confidence.calibration_error(figures.reliability)
        figures.bands = confidence.bands(certainty, right, _BANDS)
        full = valid.where((valid.gold >= 0) & valid.has_probabilities)
        figures.brier = confidence.brier(full.probabilities, full.gold)


def _spread(valid: GradedAnswers) -> Spread | None:
    """Of p(yes) where there is one, else of confidence."""
    has_two_options = valid.probabilities.shape[1] == 2
    if has_two_options and len(yes := known(valid.probabilities[:, 1])):
        return confidence.spread(yes)
    return confidence.spread(known(valid.certainty))


def _temperature(answers: GradedAnswers, bins: int) -> Temperature | None:
    chosen = confidence.split_clusters(answers.clusters, 0.5, seed=0)
    fitted = answers.where(chosen)
    checked = answers.where(~chosen)
    if min(len(fitted.gold), len(checked.gold)) < _FEWEST_FOR_TEMPERATURE:
        return None
    value = confidence.fit_temperature(fitted.probabilities, fitted.gold)

    def loss(temperature: float) -> float:
        return confidence.log_loss(checked.probabilities, checked.gold, temperature)

    def error(temperature: float) -> float | None:
        top = confidence.tempered(checked.probabilities, temperature).max(axis=1)
        return confidence.calibration_error(confidence.bands(top, checked.right, confidence.equal_edges(bins)))

    return Temperature(
        value=value,
        fitted_on=len(fitted.gold),
        checked_on=len(checked.gold),
        log_loss=(loss(1), loss(value)),
        ece=(error(1), error(value)),
    )
