"""A grid's conclusions, on simulated runs whose truth is known, and on a real socket."""

import json
from pathlib import Path

import pytest

from jevtime.model.records import Attempt
from jevtime.report.text.which_one.factors import grid_lines
from tests.support.fake import after, completion
from tests.support.grids import findings, simulated_grid
from tests.support.simulation import errors


def lines_of(run):
    return list(grid_lines("g", run.summary.grids["g"]))


def grid_of(seed, **options):
    return simulated_grid(seed, **options).summary.grids["g"]


@pytest.mark.parametrize("order", ["interleaved", "block"])
def test_factors_that_do_nothing_are_seldom_said_to_differ(order):
    grids = [grid_of(seed, order=order, cases=60) for seed in range(30)]
    assert sum(bool(findings(grid)) for grid in grids) <= 3


def test_a_small_effect_is_found_and_its_interval_holds_the_truth():
    grids = [grid_of(seed, slower=lambda values: 1.1 if values[0] else 1) for seed in range(20)]
    ratios = [grid.factors["f0"].speed[0].ratio for grid in grids]
    assert sum(ratio.verdict == "slower" for ratio in ratios) >= 18
    assert sum(ratio.ci[0] < 1.1 < ratio.ci[1] for ratio in ratios) >= 18


def test_each_factor_gets_a_line_in_place_of_neighbours():
    run = simulated_grid(
        1,
        levels=(3, 2, 2),
        cases=300,
        slower=lambda values: (2.8, 1, 1)[values[0]],
        accuracy=lambda values: 0.95 if values[1] else 0.7,
    )
    factors = run.summary.grids["g"].factors
    slow, alike = factors["f0"].speed
    assert (slow.value, slow.ratio.change, alike.ratio.verdict) == ("0", pytest.approx(2.8, rel=0.05), "same")
    assert factors["f1"].accuracy[0].difference.change == pytest.approx(-0.25, abs=0.04)
    assert findings(run.summary.grids["g"]) == {("speed", "f0"), ("accuracy", "f1")}
    heading, *lines = lines_of(run)
    assert heading.startswith("The factors of g") and [line[:3] for line in lines[:3]] == ["f0:", "f1:", "f2:"]
    assert "accuracy is -2" in lines[1] and "the same in speed" in lines[2] and "accuracy" not in lines[2]


def test_effects_that_cancel_out_are_not_called_the_same():
    run = simulated_grid(2, slower=lambda values: 1.5 if values[0] == values[1] else 1)
    [dependence] = run.summary.grids["g"].factors["f0"].speed[0].depends_on
    assert dependence.factor == "f1"
    assert list(dependence.ratios.values()) == pytest.approx([1 / 1.5, 1.5], rel=0.08)
    line = lines_of(run)[1]
    assert "depends on f1" in line and "the same" not in line


def test_the_fastest_of_the_most_accurate_beats_the_rest():
    grid = grid_of(
        3,
        levels=(2, 2),
        cases=400,
        slower=lambda values: 2 ** sum(values),
        accuracy=lambda values: 1 if values[0] else 0.6,
    )
    assert grid.standings.unbeaten == ["g f0:1 f1:0"] and len(grid.standings.beaten) == 3


def test_a_slower_arm_is_in_doubt_while_it_may_be_more_accurate():
    standings = grid_of(
        3,
        levels=(2,),
        cases=60,
        slower=lambda values: 1 + values[0],
        accuracy=lambda values: lambda case, _: case % 10 != values[0],
    ).standings
    assert (standings.unbeaten, standings.in_doubt) == (["g f0:0"], ["g f0:1"])


def test_an_even_arm_beats_a_spiky_one_in_the_choice_and_the_grid_alike():
    run = simulated_grid(6, levels=(2,), cases=300, accuracy=lambda _: 1)
    for record in run.records:
        if isinstance(record, Attempt) and record.arm == "g f0:0" and record.case % 10 == 0:
            record.interval_ns *= 20
    assert run.summary.choice.advice.take == run.summary.grids["g"].standings.unbeaten == ["g f0:1"]


def test_a_value_that_gives_no_verdict_wins_nothing():
    run = simulated_grid(4, levels=(2, 2), status=lambda values: None if values[0] else errors(1, status=400))
    grid = run.summary.grids["g"]
    assert grid.standings.beaten[:2] == ["g f0:0 f1:0", "g f0:0 f1:1"]
    assert grid.factors["f0"].coverage[0].difference.change == -1
    assert "too few cases in common" in lines_of(run)[1]


def test_a_slower_arm_is_not_beaten_if_it_is_cheaper():
    def unbeaten(dollars):
        run = simulated_grid(5, levels=(2,), accuracy=lambda _: 1, slower=lambda values: 1 + values[0])
        for record in run.records:
            if isinstance(record, Attempt):
                record.cost = dollars[record.arm]
        return run.summary.grids["g"].standings.unbeaten

    assert unbeaten({"g f0:0": 0.001, "g f0:1": 0.002}) == ["g f0:0"]
    assert unbeaten({"g f0:0": 0.002, "g f0:1": 0.001}) == ["g f0:1"]


def test_a_grid_beside_another_arm_on_a_real_socket(judge, cli):
    server = judge(lambda request: after(request.json["max_tokens"] / 1000, completion())(request))
    Path("s.toml").write_text(f"""
        [defaults]
        url = "{server.base}/v1/chat/completions"
        body.top_p = 1
        [arms.g]
        vary = {{ max_tokens = [1, 20], body.temperature = [0, 1] }}
        [arms.other]
        max_tokens = 2
    """)
    shown = " ".join(cli("run", "s.toml", "--limit", 40, "--out", "run").stdout.split())
    assert "max_tokens: 20 takes" in shown and "temperature: " in shown
    sent = {(each.json["max_tokens"], each.json.get("temperature"), each.json["top_p"]) for each in server.scored}
    assert sent == {(1, 0, 1), (1, 1, 1), (20, 0, 1), (20, 1, 1), (2, None, 1)}
    summary = json.loads(cli("report", "run", "--format", "json").stdout)
    assert len(summary["grids"]["g"]["arms"]) == 4
