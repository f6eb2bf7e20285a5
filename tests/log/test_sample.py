"""The stored samples of format 1 open whole. They are never regenerated: a later format must migrate them."""

import json
from pathlib import Path

import pytest

from jevtime import open_run
from jevtime.api.measure import make_plan
from jevtime.judges.student import load_student
from jevtime.log.folder import hash_cases

SAMPLE = Path(__file__).parents[2] / "results" / "sample"


def assert_holds(stored, now):
    """Later versions may add fields."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(value, now[key])
    else:
        assert now == pytest.approx(stored)


def test_the_sample_run_gives_the_figures_that_it_stored():
    run, stored = open_run(SAMPLE / "run"), json.loads((SAMPLE / "run/summary.json").read_text(encoding="utf-8"))
    assert hash_cases(run.data.cases) == stored["run"]["cases_sha256"] and len(stored["arms"]) == 5
    for name, arm in run.summary()["arms"].items():
        for key in ("assigned", "outcomes", "latency_ms", "scopes_s", "throughput", "tokens"):
            assert_holds(stored["arms"][name][key], arm[key])
        assert arm["quality"]["verdict"]["confusion"] == stored["arms"][name]["quality"]["verdict"]["confusion"]
    assert all(attempt["reply"] for attempt in run.attempts() if attempt["outcome"] == "compliant")


def test_the_sample_student_gives_the_answers_that_the_run_recorded():
    student, plan = load_student(SAMPLE / "student.json", None), make_plan(SAMPLE / "scenario.toml")
    run = open_run(SAMPLE / "run")
    states = {case.id: json.loads(bytes(case.state)) for case in run.data.cases}
    recorded = [attempt for attempt in run.attempts() if attempt["arm"] == "student"]
    assert len(recorded) == 200
    for attempt in recorded:
        shares = student.answer(states[attempt["case"]], plan.scenario.questions)["verdict"]["probabilities"]
        assert tuple(shares.values()) == pytest.approx(attempt["answers"]["verdict"]["probabilities"], abs=2e-4)
