"""Each figure against scikit-learn, SciPy or NumPy, with ties, one class only and nothing valid."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import optimize, stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from jevtime.analysis.explain.quality import quality
from jevtime.analysis.samples.sample import sort_by_arm
from jevtime.stats import basics, bootstrap, classification, confidence, estimators
from jevtime.stats.estimate import Origin
from tests.support.fixtures import LABELS, attempt, run_in_memory

pytestmark = pytest.mark.filterwarnings("ignore")
GRID = st.integers(0, 20).map(lambda step: step / 20)
SCORED = st.lists(st.tuples(GRID, st.booleans(), st.integers(0, 3)), min_size=1, max_size=40)


def same(ours, theirs):
    return ours is None if math.isnan(theirs) else ours == pytest.approx(theirs, abs=1e-9)


def columns(rows):
    return map(np.array, zip(*rows, strict=True))


@given(st.lists(st.integers(0, 10**12), min_size=1))
def test_percentiles(values):
    shares = (0, 0.5, 0.95, 0.99, 1)
    assert basics.quantiles(np.array(values, float), shares) == pytest.approx(np.quantile(values, shares).tolist())


def test_percentiles_of_nothing_or_reaching_infinity_are_none():
    assert basics.quantiles(np.array([]), [0.5]) == [None]
    assert basics.quantiles(np.array([*range(20), math.inf]), [0.95, 0.96, 1]) == [19, None, None]


@given(st.integers(0, 300), st.integers(0, 300))
@example(0, 1)
@example(4000, 4200)
def test_mcnemar(one, other):
    test = stats.binomtest(one, one + other + 1)
    assert classification.mcnemar(one, other + 1) == pytest.approx(test.pvalue)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(-1, 2)), min_size=1, max_size=30))
@example([(0, -1), (1, -1)])
@example([(1, 1), (1, 1)])
def test_classification(rows):
    gold, said = columns(rows)
    table, present = classification.cross_table(gold, said, 3), sorted({*gold, *said} - {-1})
    assert (table == metrics.confusion_matrix(gold, said, labels=[0, 1, 2, -1])).all()
    assert same(classification.kappa(table), metrics.cohen_kappa_score(gold, said))
    attempts = [attempt("a", case, said=LABELS[option] if option >= 0 else None) for case, option in enumerate(said)]
    found = quality(sort_by_arm(run_in_memory(attempts, [LABELS[option] for option in gold])).arms["a"], "verdict", 10)
    assert same(found.balanced_accuracy, metrics.balanced_accuracy_score(gold, said))
    assert same(found.kappa, metrics.cohen_kappa_score(gold, said))
    macro = metrics.precision_recall_fscore_support(gold, said, labels=present, average="macro", zero_division=0)
    assert (found.precision, found.recall, found.f1) == pytest.approx(macro[:3])
    one = metrics.precision_recall_fscore_support(gold, said, labels=[1], zero_division=np.nan)
    assert all(map(same, map(found.by_option["hold"].get, ("precision", "recall", "f1")), (part[0] for part in one)))
    assert same(found.by_option["hold"]["fpr"], (said[gold != 1] == 1).mean() if (gold != 1).any() else math.nan)


@given(SCORED)
@example([(0.5, True, 0), (0.5, True, 1)])
def test_auroc_pooled_and_within_clusters(rows):
    scores, positive, clusters = columns(rows)
    expected = metrics.roc_auc_score(positive, scores) if 0 < positive.sum() < len(rows) else math.nan
    assert same(confidence.pooled_auroc(scores, positive), expected)
    estimate = estimators.auroc(scores, positive, Origin.independent(len(rows)))
    assert same(estimate and estimate.value, expected)
    sides = [(scores[(clusters == n) & positive], scores[(clusters == n) & ~positive]) for n in range(4)]
    ordered = sum(stats.mannwhitneyu(yes, no).statistic for yes, no in sides if len(yes) and len(no))
    pairs = sum(len(yes) * len(no) for yes, no in sides)
    assert [each.sum() for each in confidence.ranked_pairs(scores, positive, clusters)] == [ordered, pairs]


@given(st.integers(0, 1000), st.integers(2, 4), st.integers(1, 60))
def test_brier_log_loss_and_calibration(seed, options, count):
    rng = np.random.default_rng(seed)
    shares, gold, labels = rng.dirichlet([5] * options, count), rng.integers(options, size=count), list(range(options))
    assert same(confidence.squared_errors(shares, gold).mean(), metrics.brier_score_loss(gold, shares, labels=labels))
    assert same(confidence.log_loss(shares, gold, 1), metrics.log_loss(gold, shares, labels=labels))
    top, right = shares.max(axis=1), shares.argmax(axis=1) == gold
    accuracy, stated = calibration_curve(right, top, pos_label=True, n_bins=10)
    sizes = np.histogram(top, 10, (0, 1))[0]
    expected = np.average(abs(accuracy - stated), weights=sizes[sizes > 0])
    assert same(confidence.calibration_errors(top, right, 10).mean(), expected)


def test_nothing_valid_gives_no_figure():
    nothing = np.array([])
    assert confidence.pooled_auroc(nothing, nothing.astype(bool)) is None and confidence.spread(nothing) is None


def test_the_fitted_temperature_minimises_log_loss():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet([3] * 3, 2000)
    gold, stated = rng.multinomial(1, truth).argmax(axis=1), confidence.tempered(truth, 0.5)
    best = optimize.minimize_scalar(lambda t: confidence.log_loss(stated, gold, t), bounds=(0.05, 20)).x
    assert confidence.fit_temperature(stated, gold) == pytest.approx(best, rel=1e-3) and 1.7 < best < 2.3


def test_the_jackknife_of_a_mean_is_the_t_interval():
    values = np.array([3.0, 1, 4, 1, 5, 9])
    _, interval = bootstrap.jackknife(values.mean(), [np.delete(values, n).mean() for n in range(6)])
    assert interval == pytest.approx(stats.t.interval(0.95, 5, values.mean(), stats.sem(values)), rel=1e-3)
