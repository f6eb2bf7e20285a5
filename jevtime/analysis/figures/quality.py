"""The estimators of how good an arm's answers to a question are. No valid answer counts as a wrong one."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from jevtime.analysis.figures.timing import by_deadline
from jevtime.analysis.samples.answers import CaseIndex, GradedAnswers
from jevtime.analysis.samples.view import View
from jevtime.stats import confidence, estimators
from jevtime.stats.error_model import LOPSIDED
from jevtime.stats.estimate import Estimate, average, combine
from jevtime.stats.estimators import exact, share

DEFAULT_BINS = 10
OfLabel = Callable[[GradedAnswers, int], Estimate | None]  # It takes labelled answers, and an option's number.


def recall(answers: GradedAnswers, option: int) -> Estimate | None:
    own = answers.where(answers.gold == option)
    return share(own.right, own.origin)


def precision(answers: GradedAnswers, option: int) -> Estimate | None:
    own = answers.where(answers.said == option)
    return share(own.right, own.origin)


def false_positive_rate(answers: GradedAnswers, option: int) -> Estimate | None:
    others = answers.where(answers.gold != option)
    return share(others.said == option, others.origin)


def f1(answers: GradedAnswers, option: int) -> Estimate | None:
    own = answers.where((answers.gold == option) | (answers.said == option))
    return share(2 * own.right, own.origin, wholes=1 + own.right)


def of_label(view: View, estimator: OfLabel, label: str) -> Estimate | None:
    names = view.question.names
    return estimator(view.answers.labelled(), names.index(label)) if label in names else None


def over_labels(view: View, estimator: OfLabel) -> Estimate | None:
    """Of yes, for a noul. Or else the mean over the options that occur, where one that is undefined counts as 0."""
    answers = view.answers.labelled()
    if view.question.type == "noul":
        return estimator(answers, 1)
    options = np.union1d(answers.gold, answers.valid().said).tolist()
    return average([estimator(answers, option) or exact(0) for option in options]) if options else None


def _accuracy(answers: GradedAnswers, is_balanced: bool = False) -> Estimate | None:
    if not is_balanced:
        return share(answers.right, answers.origin)
    recalls = [each for option in np.unique(answers.gold).tolist() if (each := recall(answers, option))]
    return average(recalls) if recalls else None


def accuracy(view: View, is_balanced: bool = False) -> Estimate | None:
    return _accuracy(view.answers.labelled(), is_balanced)


def valid_only_accuracy(view: View) -> Estimate | None:
    return _accuracy(view.answers.labelled().valid())


def is_lopsided(index: CaseIndex, question: int) -> bool:
    """Whether one of several gold labels is so common that plain accuracy would reward always giving it."""
    counts = index.gold_counts[question]
    return bool(LOPSIDED * counts.sum() < counts.max(initial=0) < counts.sum())


def _graded_views(view: View) -> list[View]:
    views = (replace(view, question_number=number) for number in range(len(view.sample.index.questions)))
    return [each for each in views if (each.answers.gold >= 0).any()]


def overall_accuracy(view: View, deadline_ms: float = np.inf) -> Estimate | None:
    """The mean over the graded questions, each balanced where its gold is lopsided. A late answer counts as wrong."""
    parts = []
    for each in _graded_views(view):
        answers = each.answers.labelled()
        in_time = replace(answers, said=np.where(answers.wait_ms > deadline_ms, -1, answers.said))
        parts.append(_accuracy(in_time, is_lopsided(view.sample.index, each.question_number)) or exact(0))
    return average(parts) if parts else None


def overall_right_on_time(view: View) -> Estimate | None:
    return by_deadline(view, lambda deadline_ms: overall_accuracy(view, deadline_ms))


def constant_accuracy(view: View) -> Estimate | None:
    """The overall accuracy of the best constant answers. None where no question's gold has several labels."""
    scores = []
    for each in _graded_views(view):
        counts = np.unique(each.answers.labelled().gold, return_counts=True)[1]
        scores.append(
            1 / len(counts) if is_lopsided(view.sample.index, each.question_number) else counts.max() / counts.sum()
        )
    return exact(float(np.mean(scores))) if min(scores, default=1) < 1 else None


def kappa(view: View) -> Estimate | None:
    """With Cohen's own interval, which takes the agreement by chance as known."""
    answers = view.answers.labelled()
    if (right := _accuracy(answers)) is None:
        return None
    chance = sum(
        (answers.gold == option).mean() * (answers.said == option).mean() for option in np.unique(answers.gold)
    )
    return combine([right, exact(chance)], [1 / (1 - chance), -1 / (1 - chance)]) if chance < 1 else None


def pass_rate(view: View) -> Estimate | None:
    question, valid = view.question, view.answers.valid()
    if question.type == "score":
        return share(valid.score / (len(question.options) - 1) >= question.pass_at, valid.origin)
    if question.type != "noul":
        return None
    yes = valid.probabilities[:, 1]
    return share(np.where(np.isnan(yes), valid.said, yes) >= question.pass_at, valid.origin)


def win_rate(view: View) -> Estimate | None:
    source, valid = view.sample.scenario.cases, view.answers.valid()
    if view.question.type != "choice" or not (source.pair or source.chosen or view.question.both_orders):
        return None
    return share(np.select([valid.said == 0, valid.said == 1], [1.0, 0.0], 0.5), valid.origin)


def within_one(view: View) -> Estimate | None:
    answers = view.answers.labelled()
    is_near = (answers.said >= 0) & (np.abs(answers.said - answers.gold_score) <= 1)
    return share(is_near, answers.origin) if view.question.type == "score" else None


def mean_absolute_error(view: View) -> Estimate | None:
    answers = view.answers.labelled()
    scored = answers.where(~np.isnan(answers.score))
    return estimators.mean(np.abs(scored.score - scored.gold_score), scored.origin)


def consistency(view: View) -> Estimate | None:
    """The share of repeated cases that got the same valid verdict in every pass."""
    first, later = view.answers, view.paired(view.sample.first_decisions.repeats(view.question_number))
    repeated = first.where(np.isin(first.cases, later.cases))
    said_first = np.full(len(view.pairing.clusters), -1)
    said_first[first.cases] = first.said
    unsteady = later.cases[(later.said < 0) | (later.said != said_first[later.cases])]
    return share(~np.isin(repeated.cases, unsteady), repeated.origin)


def brier(view: View) -> Estimate | None:
    answers = view.answers.with_certainty()
    full = answers.where(answers.has_probabilities)
    return estimators.mean(confidence.squared_errors(full.probabilities, full.gold), full.origin)


def brier_top_label(view: View) -> Estimate | None:
    answers = view.answers.with_certainty()
    return estimators.mean((answers.certainty - answers.right) ** 2, answers.origin)


def calibration_error(view: View, bins: int = DEFAULT_BINS) -> Estimate | None:
    answers = view.answers.with_certainty()
    return share(confidence.calibration_errors(answers.certainty, answers.right, bins), answers.origin)


def auroc(view: View, kind: str) -> Estimate | None:
    ranked = view.answers.rankings().get(kind)
    return estimators.auroc(ranked.scores, ranked.positive, ranked.origin) if ranked else None
