"""Whether an arm's verdicts are right, and whether it knows."""

import numpy as np
from msgspec import Struct

from jevtime.analysis.explain.rankings import Ranking, ranking
from jevtime.analysis.figures.table import FIGURES, OF_LABELS
from jevtime.analysis.samples.answers import GradedAnswers
from jevtime.analysis.samples.sample import Sample
from jevtime.model.table import known
from jevtime.stats import classification, confidence
from jevtime.stats.basics import Interval, mean, ratio
from jevtime.stats.confidence import Band, Spread
from jevtime.stats.estimators import interval_of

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


class Quality(Struct, frozen=True, kw_only=True):
    options: tuple[str, ...]
    answers: dict[str, int]
    n: int  # The assigned cases that have a gold label.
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
    confusion: list[list[int]]  # The rows are the gold, and the last column is no valid answer.
    by_option: dict[str, dict[str, float | Interval | None]]  # Each figure of a label, and its `_ci`.
    mean_normalised_score: float | None
    mean_absolute_error: float | None
    within_one: float | None
    pass_rate: float | None
    win_rate: float | None
    consistency: float | None
    brier: float | None
    brier_top_label: float | None
    ece: float | None
    confidence_auroc: float | None
    auroc: float | None  # Of p(yes) against the label.
    reliability: list[Band]
    bands: list[Band]
    rankings: dict[str, Ranking]
    spread: Spread | None
    temperature: Temperature | None
    orders: Orders | None


def quality(arm: Sample, name: str, bins: int) -> Quality:
    question, number = arm.index.questions[name], list(arm.index.questions).index(name)
    answers = arm.first_decisions.graded[number]
    labelled, valid, sure = answers.labelled(), answers.valid(), answers.with_certainty()
    table = classification.cross_table(labelled.gold, labelled.said, len(question.names))
    figures = {key: FIGURES[key].of_question(name).value(arm) for key in Quality.__struct_fields__ if key in FIGURES}
    figures["ece"] = mean(confidence.calibration_errors(sure.certainty, sure.right, bins))
    return Quality(
        **figures,
        options=question.names,
        answers=dict(zip(question.names, np.bincount(valid.said, minlength=len(question.names)).tolist(), strict=True)),
        n=len(labelled.gold),
        correct=int(labelled.right.sum()),
        accuracy_ci=interval_of(FIGURES["accuracy"].of_question(name).estimate(arm)),
        baseline_accuracy=ratio(int(table.sum(axis=1).max()), len(labelled.gold)),
        confusion=table[:-1].tolist(),
        by_option={label: _of_label(labelled, option) for option, label in enumerate(question.names)},
        mean_normalised_score=mean(known(valid.score) / max(1, len(question.names) - 1)),
        reliability=confidence.bands(sure.certainty, sure.right, confidence.equal_edges(bins))
        if len(sure.gold)
        else [],
        bands=confidence.bands(sure.certainty, sure.right, _BANDS) if len(sure.gold) else [],
        rankings={kind: ranking(ranked) for kind, ranked in answers.rankings().items()},
        spread=_spread(valid),
        temperature=_temperature(labelled.where(labelled.has_probabilities), bins),
        orders=_orders(*arm.first_decisions.orders(number)) if question.both_orders else None,
    )


def _of_label(labelled: GradedAnswers, option: int) -> dict[str, float | Interval | None]:
    figures: dict[str, float | Interval | None] = {}
    for name, estimator in OF_LABELS.items():
        estimate = estimator(labelled, option)
        figures |= {name: estimate.value if estimate else None, f"{name}_ci": interval_of(estimate)}
    return figures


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


def _spread(valid: GradedAnswers) -> Spread | None:
    """Of p(yes) where there is one, else of confidence."""
    has_two_options = valid.probabilities.shape[1] == 2
    if has_two_options and len(yes := known(valid.probabilities[:, 1])):
        return confidence.spread(yes)
    return confidence.spread(known(valid.certainty))


def _temperature(answers: GradedAnswers, bins: int) -> Temperature | None:
    chosen = confidence.split_clusters(answers.clusters, 0.5, 0, answers.gold, *answers.probabilities.T)
    fitted = answers.where(chosen)
    checked = answers.where(~chosen)
    if min(len(fitted.gold), len(checked.gold)) < _FEWEST_FOR_TEMPERATURE:
        return None
    value = confidence.fit_temperature(fitted.probabilities, fitted.gold)

    def loss(temperature: float) -> float:
        return confidence.log_loss(checked.probabilities, checked.gold, temperature)

    def error(temperature: float) -> float | None:
        top = confidence.tempered(checked.probabilities, temperature).max(axis=1)
        return mean(confidence.calibration_errors(top, checked.right, bins))

    return Temperature(
        value=value,
        fitted_on=len(fitted.gold),
        checked_on=len(checked.gold),
        log_loss=(loss(1), loss(value)),
        ece=(error(1), error(value)),
    )
