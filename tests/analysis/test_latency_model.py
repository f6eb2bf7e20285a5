import json
import random
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import least_squares

from jevtime.judges.timing import Tokens
from jevtime.model.scenario import Level
from jevtime.report.text.blocks import Paragraph
from jevtime.report.text.why.latency_model import tokens_and_time
from jevtime.stats.estimate import Origin
from jevtime.stats.regression import fit_line
from tests.support.programs import served
from tests.support.simulation import Judge, simulate, timing
from tests.support.token_trials import TRUE_MS, covered, token_judge, varied_tokens


def modelled(judge, **options):
    """The model, and its sentences."""
    summary = simulate({"a": judge}, **options).summary
    said = [block.text for block in tokens_and_time(summary, detail=True) if isinstance(block, Paragraph)]
    return summary.arms["a"].latency_model, "".join(said)


def terms(model):
    return {name: getattr(model, name) for name in TRUE_MS}


def test_without_outliers_the_line_is_near_least_squares_on_logarithms():
    rng = np.random.default_rng(0)
    column = rng.uniform(-1, 1, 2000)
    values = (50 + 40 * column) * rng.lognormal(0, 0.2, 2000)
    expected = least_squares(lambda line: np.log(values / (line[0] + line[1] * column)), [50, 30]).x
    assert fit_line(column[:, None], values, Origin.independent(2000)).coefficients == pytest.approx(expected, rel=0.01)


def test_known_coefficients_are_said_in_a_line():
    model, said = modelled(token_judge(0, noise=0.002))
    assert terms(model) == pytest.approx(TRUE_MS, rel=0.01)
    assert said.startswith("a: a request takes 20 ms, plus 0.050 for each input token and 2.0 for each output token.")


def test_outliers_do_not_move_the_line():
    model, said = modelled(token_judge(0, noise=0.05, outliers=0.07), cases=900)
    assert terms(model) == pytest.approx(TRUE_MS, rel=0.05)
    assert 40 < model.outliers < 90 and model.variance_explained > 0.9
    assert f"without {model.outliers} outliers" in said


@pytest.mark.parametrize(
    "situation", [{"wander": "0.08:3s"}, {"case_noise": 0.1, "run": {"cases": 30, "duration": 30}}], ids=str
)
def test_intervals_allow_for_time_and_for_repeated_cases(situation):
    flags = [flag for seed in range(30) for flag in covered(seed, **situation).values()]
    assert len(flags) > 80 and np.mean(flags) >= 0.88


def test_strong_wander_widens_the_intervals_but_hides_no_term():
    for seed in range(10):
        model, _ = modelled(token_judge(seed, wander="0.2:10s"))
        assert model.left_out == {}


def test_a_constant_count_goes_into_the_fixed_part():
    model, said = modelled(token_judge(0, lambda case, _: Tokens(100 + 7 * case, 22), noise=0.01))
    assert model.left_out == {"output": "constant"} and model.per_output_token_ms is None
    assert model.fixed_ms == pytest.approx(20 + 22 * 2, rel=0.02)
    assert "The 64 ms include about 22 output tokens, whose number hardly varies." in said


def test_a_term_in_the_noise_is_left_out():
    model, said = modelled(token_judge(0, true_ms=TRUE_MS | {"per_input_token_ms": 0}))
    assert model.left_out == {"input": "noise"} and "lost in the noise" in said
    assert model.per_output_token_ms == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("jitter", [0, 1])
def test_counts_that_move_together_get_no_time_of_their_own(jitter):
    def tokens(case, rng):
        size = random.Random(case).randint(10, 100)
        return Tokens(input=40 * size, output=size + rng.randint(0, jitter))

    model, said = modelled(token_judge(0, tokens, noise=0.2))
    assert set(terms(model).values()) == {None} and "cannot be told apart" in said


def test_there_is_no_model_where_tokens_explain_little_or_requests_are_few():
    assert modelled(Judge(timing(), tokens=varied_tokens(0))) == (None, "")
    assert modelled(token_judge(0, noise=1.0)) == (None, "")
    assert modelled(token_judge(0), cases=15) == (None, "")
    assert modelled(token_judge(0), cases=3, duration=30) == (None, "")
    assert modelled(Judge(timing())) == (None, "")


def test_a_fixed_part_below_zero_is_not_reported():
    def tokens(case, _):
        return Tokens(input=1000 + random.Random(case).randrange(1000), output=5)

    judge = Judge(timing("10ms"), slower=lambda case, rng: (tokens(case, rng).input / 1000) ** 2, tokens=tokens)
    model, said = modelled(judge)
    assert model.fixed_ms is None and model.per_input_token_ms == pytest.approx(0.03, rel=0.1)
    assert "input tokens takes 23 ms, plus 0.02" in said and "for each further input token" in said


def test_a_sweep_is_modelled_at_its_lightest_load_and_a_queue_is_named():
    levels = [Level(concurrency=8), Level(concurrency=1)]
    model, said = modelled(token_judge(0, noise=0.01, slots=1), levels=levels, duration=20)
    assert said.startswith("a, serial:") and terms(model) == pytest.approx(TRUE_MS, rel=0.05)
    model, said = modelled(token_judge(0, noise=0.01, slots=1), concurrency=2)
    assert model.fixed_ms > 80 and "a, at 2 in flight:" in said and "any wait in a queue" in said


def test_the_simulator_is_modelled_over_sockets_without_its_cached_tokens_and_order_by_order(run):
    rng = random.Random(0)
    pairs = [
        {"q": "shared " * rng.randrange(600), "x": f"{case} " + "own " * rng.randrange(900), "y": f"other {case}"}
        for case in range(30)
    ]
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    question = {"type": "choice", "criteria": {"A": "x", "B": "y"}, "both_orders": True}
    tables = {"cases": {"file": "pairs.jsonl", "state": ["q"], "pair": ["x", "y"]}, "questions": {"best": question}}
    times = ("--latency", "200ms", "--per-input-token", "0.4ms", "--per-output-token", "4ms")
    with served("sim", *times, "--reasoning-tokens", 100, "--cache", 0) as url:
        done = run({"url": f"{url}/v1/systemone"}, limit=30, tables=tables, concurrency=10)
    arm = done.summary()["arms"]["a"]
    expected = {"per_input_token_ms": 0.4, "per_output_token_ms": 4}
    assert {name: arm["latency_model"][name] for name in expected} == pytest.approx(expected, rel=0.1)
    assert 180 < arm["latency_model"]["fixed_ms"] < 300  # a busy machine's delays are in it
    assert arm["latency_model"]["n"] == 60 and arm["cached_share"] > 0.2
    assert "uncached input token" in " ".join(done.report().split()) and "Mean tokens" in done.report()
