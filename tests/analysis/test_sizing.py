"""A cascade whose first judge takes 50 a second. Its fallback gets 40% of the cases, and takes 3 a second."""

import pytest

from jevtime.analysis.samples.sample import sort_by_arm
from jevtime.analysis.summary import summarise
from jevtime.model.records import Span, Usage
from jevtime.model.scenario import Level
from tests.analysis.test_conclusions import said
from tests.support.simulation import Judge, simulate, timing

LEVELS = [Level(rate=rate) for rate in (3, 6, 20)]


def cascade(first="20ms", fallback="330ms", **options):
    judges = {
        "small": Judge(timing(f"lognormal:{first}:0.2", slots=1), unsure_share=0.4, keys={"price": {"hour": 1}}),
        "big": Judge(timing(f"lognormal:{fallback}:0.2", slots=1), keys={"price": {"hour": 4}}),
    }
    return simulate(judges, cascade={"first": "small", "fallback": "big", "threshold": 0.5}, **options)


def replicas(sizing):
    return {judge: stage.replicas for judge, stage in sizing.stages.items()}


def test_a_cascade_is_sized_stage_by_stage_and_its_bottleneck_is_named():
    run = cascade(levels=LEVELS, slo="p95<2s", need=20, duration=30)
    sentence = "needs 1 replica of small and at most 4 replicas of big, $12,410 a month. The bottleneck is big."
    assert sentence in said(run)  # That is 730 hours of 1 + 4 x 4 dollars.
    overloaded = run.summary.arms["cascade"].levels[-1].throughput
    assert (overloaded.backlog, overloaded.compliant_per_s) == ("growing", pytest.approx(0.6 * 20 + 3, rel=0.06))


def test_the_first_judge_can_be_the_bottleneck_and_then_shields_the_fallback():
    sizing = cascade("125ms", "10ms", levels=LEVELS, slo="p95<2s", need=20, duration=30).summary.arms["cascade"].sizing
    assert (sizing.bottleneck, replicas(sizing)) == ("small", {"small": 4, "big": 3})
    assert sizing.stages["big"].could_be_fewer


def test_a_search_sizes_each_stage():
    sizing = cascade(slo="p95<2s", need=20, arrivals="poisson").summary.arms["cascade"].sizing
    assert (sizing.bottleneck, replicas(sizing)) == ("big", {"small": 1, "big": 4})


def test_one_run_that_backs_up_is_sized_by_what_each_stage_kept_up_with():
    sizing = summarise(sort_by_arm(cascade(rate=20, duration=20).arms.run, need=20)).arms["cascade"].sizing
    assert (sizing.bottleneck, replicas(sizing)) == ("big", {"small": 1, "big": 3})


def test_sizing_says_cores_and_memory():
    """The fallback takes 120 ms of CPU for each case of the cascade, and 2,000 MB for each of its four replicas."""
    run = cascade(levels=LEVELS, slo="p95<2s", need=20, duration=30)
    for judge, cpu_ms, megabytes in (("small", 10, 100), ("big", 120, 2000)):
        usage = Usage((judge,), 180, 180 * cpu_ms * 10**6, megabytes * 10**6)
        run.records.append(Span("warmup", "cascade", 0, 0, level=1, usage=usage))
    sizing = run.summary.arms["cascade"].sizing
    assert (sizing.cores, sizing.memory_mb) == pytest.approx((2.6, 8100))
    assert "at most 4 replicas of big (2.40 busy cores and 8,000 MB in all)" in said(run)
