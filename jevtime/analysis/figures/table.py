"""Every figure that can be shown, limited, compared or chosen by. A new figure is an estimator and an entry here."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from jevtime.analysis.figures import quality, resources, timing
from jevtime.analysis.figures.figure import Estimator, Figure, Unit
from jevtime.model.vocabulary import POPULATIONS, Population
from jevtime.stats.error_model import EQUAL_COST, EQUAL_COVERAGE, EQUAL_SHARE, EQUAL_TIME

_LEVELS = {"median": 0.5, "p95": 0.95, "p99": 0.99, "mean": None}
_SHARE_MARGIN = 0.4  # A margin of 25% is then 10 points.
OF_LABELS: dict[str, quality.OfLabel] = {
    "recall": quality.recall,
    "precision": quality.precision,
    "fpr": quality.false_positive_rate,
    "f1": quality.f1,
}


def _figure(name: str, unit: Unit, estimator: Estimator, **fields: Any) -> Figure:
    """Unless it says otherwise, a share or a rate is better higher, and anything else lower."""
    usual: dict[str, Any] = {
        "title": name.replace("_", " "),
        "is_better": "higher" if unit in ("share", "rate") else "lower",
        "equal_within": {"share": EQUAL_SHARE, "dollars": EQUAL_COST}.get(unit, EQUAL_TIME),
        "margin_factor": _SHARE_MARGIN if unit == "share" else 1,
        "limits_respects": ("speed", "load") if unit in ("ms", "rate") else (),
    }
    return Figure(name=name, unit=unit, estimator=estimator, **(usual | fields))


def _latencies(population: Population, prefix: str) -> Iterator[Figure]:
    """In a tail, a missing verdict is infinitely late. The others are compared on the cases that both answered."""
    for name, level in _LEVELS.items():
        is_tail = name in ("p95", "p99")
        estimator = partial(timing.latency, population=population, level=level)
        yield _figure(
            prefix + name, "ms", estimator, level=level, margin_factor=1 + is_tail, on_answered_cases=not is_tail
        )


_of_question = partial(_figure, is_of_a_question=True)
_of_correctness = partial(_of_question, unit="share", limits_respects=("accuracy", "in_time"))
_in_time = partial(_figure, unit="share", needs_deadline=True)

_ALL = [
    *_latencies("to_verdict", prefix=""),
    *(figure for population in POPULATIONS for figure in _latencies(population, prefix=f"{population}.")),
    _figure(
        "coverage",
        "share",
        timing.coverage,
        title="answered",
        equal_within=EQUAL_COVERAGE,
        margin_factor=_SHARE_MARGIN / 2,
        limits_respects=("coverage",),
    ),
    _figure("first_try", "share", timing.first_try, title="needed no retry", margin_factor=_SHARE_MARGIN / 2),
    _in_time("on_time", estimator=timing.on_time, limits_respects=("coverage", "speed")),
    _in_time(
        "right_on_time",
        estimator=partial(timing.on_time, must_be_right=True),
        title="right and on time",
        limits_respects=("coverage", "in_time"),
    ),
    _figure("throughput", "rate", partial(timing.rate, counts_verdicts=True), title="verdicts a second"),
    _figure("requests_per_s", "rate", partial(timing.rate, counts_verdicts=False)),
    _figure("achieved_rate", "rate", timing.achieved_rate),
    _figure("slo_rate", "rate", timing.slo_rate, title="load held"),
    _figure("assigned", "number", timing.assigned, is_better="higher"),
    _figure("cost_per_1000", "dollars", timing.cost_per_1000, title="cost per 1,000 cases", limits_respects=("cost",)),
    _figure("cpu_ms_per_case", "cpu_ms", resources.cpu_ms_per_case, title="CPU for each case"),
    _figure("peak_memory_mb", "mb", resources.peak_memory_mb, title="peak memory"),
    _figure(
        "overall_accuracy", "share", quality.overall_accuracy, title="accuracy", limits_respects=("accuracy", "in_time")
    ),
    _in_time("overall_right_on_time", estimator=quality.overall_right_on_time, title="right and on time"),
    _figure("constant_accuracy", "share", quality.constant_accuracy),
    _of_correctness("accuracy", estimator=quality.accuracy),
    _of_correctness("balanced_accuracy", estimator=partial(quality.accuracy, is_balanced=True)),
    _of_correctness("valid_only_accuracy", estimator=quality.valid_only_accuracy),
    _of_correctness("f1", estimator=partial(quality.over_labels, estimator=quality.f1)),
    _of_correctness("kappa", estimator=quality.kappa),
    _of_correctness("within_one", estimator=quality.within_one),
    _of_question("precision", "share", partial(quality.over_labels, estimator=quality.precision)),
    _of_question("recall", "share", partial(quality.over_labels, estimator=quality.recall)),
    _of_question("pass_rate", "share", quality.pass_rate),
    _of_question("win_rate", "share", quality.win_rate),
    _of_question("consistency", "share", quality.consistency),
    _of_question("mean_absolute_error", "number", quality.mean_absolute_error),
    _of_question("brier", "number", quality.brier),
    _of_question("brier_top_label", "number", quality.brier_top_label),
    _of_question("ece", "share", quality.calibration_error, is_better="lower"),
    _of_question("auroc", "share", partial(quality.auroc, kind="label"), on_answered_cases=True),
    _of_question("confidence_auroc", "share", partial(quality.auroc, kind="confidence"), on_answered_cases=True),
]
FIGURES = {figure.name: figure for figure in _ALL}

# The columns of a report's first table, and the figures of each arm in the summary's `figures`.
SHOWN = ("coverage", "compliant.median", "compliant.p95", "throughput", "overall_accuracy", "cost_per_1000")

# What `compare` shows, and what `check` holds to a baseline.
WATCHED = ("median", "p95", "mean", "coverage", "first_try", "throughput", "accuracy")


@cache
def label_figure(label: str, name: str) -> Figure:
    """One of `OF_LABELS`, from that label's own cases."""
    estimator = partial(quality.of_label, estimator=OF_LABELS[name], label=label)
    return _of_question(f"{label}.{name}", "share", estimator, is_better="lower" if name == "fpr" else "higher")
