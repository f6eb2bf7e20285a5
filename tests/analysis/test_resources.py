"""CPU time and peak memory as figures: in limits, in a choice and against a baseline."""

from pathlib import Path

import pytest

from jevtime import InputError, open_run
from jevtime.analysis.decide.gate import Gate, check
from jevtime.analysis.decide.limits import parse_limit
from jevtime.model.records import Span, Usage
from jevtime.model.scenario import Level
from tests.support.fixtures import GOLD, attempt, build_run


def run_with(folder, concurrency=1, **arms):
    """Each arm has its CPU ms for each case and its MB. The last tenth of the cases has no reading, as after a kill."""
    rows, spans = [], []
    for arm, (cpu_ms, mb) in arms.items():
        rows += [attempt(arm, case, 100 + case % 7, GOLD[case]) for case in range(100)]
        spans.append(Span("turn", arm, 0, 100 * 10**9, load=Level(concurrency=concurrency)))
        for cases, peak_mb in ((30, mb), (60, mb // 2)):
            spans.append(Span("warmup", arm, 1, 1, usage=Usage((arm,), cases, cases * cpu_ms * 10**6, peak_mb * 10**6)))
    return build_run(Path(folder), rows, GOLD, others=spans)


def lines(run, **options):
    return [(line.verdict, line.note) for line in check(run.arms, Gate(**options))]


@pytest.mark.parametrize(
    ("text", "name", "value"),
    [
        ("peak_memory_mb<2000", "peak_memory_mb", 2000),
        ("peak_memory_mb <= 1.5 GB", "peak_memory_mb", 1500),
        ("memory<512MiB", "peak_memory_mb", 536.870912),
        ("memory<2Gi", "peak_memory_mb", 2147.483648),
        ("cpu_ms_per_case<50", "cpu_ms_per_case", 50),
        ("cpu<0.2s", "cpu_ms_per_case", 200),
    ],
)
def test_a_limit_takes_the_units_that_people_type(text, name, value):
    limit = parse_limit(text)
    assert (limit.figure.name, limit.value) == (name, pytest.approx(value))


@pytest.mark.parametrize("text", ["memory<2", "cpu<2", "cpu<50%", "peak_memory_mb<2s", "cpu_ms_per_case<5MB"])
def test_a_missing_or_wrong_unit_is_refused(text):
    with pytest.raises(InputError, match="needs its unit"):
        parse_limit(text)


def test_a_limit_rules_out_the_judge_that_does_not_fit():
    run = run_with("run", lean=(80, 500), large=(20, 3000))
    assert run.summary()["arms"]["lean"]["resources"] == {"cpu_ms_per_case": 80, "peak_memory_mb": 500, "stages": []}
    assert run.summary(require=["peak_memory_mb<2000"])["choice"]["limits"]["take"] == ["lean"]
    assert run.summary(require=["cpu<50ms"])["choice"]["limits"]["take"] == ["large"]
    limits = ["lean.memory<501MB", "lean.memory<499MB", "lean.cpu<80.1ms"]
    assert [verdict for verdict, _ in lines(run, requirements=limits)] == ["holds", "fails", "unsure"]


@pytest.mark.parametrize(
    ("used", "concurrency", "expected"),
    [
        ((102, 1020), 1, [("holds", ""), ("holds", "")]),
        ((150, 1000), 1, [("fails", ""), ("holds", "")]),
        ((100, 1500), 1, [("holds", ""), ("fails", "")]),
        ((100, 1500), 8, [("unsure", "not comparable")] * 2),
    ],
)
def test_each_is_held_to_a_baseline_at_the_same_load(used, concurrency, expected):
    old, new = run_with("old", a=(100, 1000)), run_with("new", concurrency, a=used)
    assert lines(new, baselines=[old.arms], only=["cpu_ms_per_case", "peak_memory_mb"]) == expected


def test_a_released_run_has_none():
    run = open_run(Path(__file__).parents[1] / "stored" / "0.2.0" / "own-code")
    assert {arm["resources"] for arm in run.summary()["arms"].values()} == {None}
    assert set(lines(run, requirements=["peak_memory_mb<2000"])) == {("fails", "no figure")}
