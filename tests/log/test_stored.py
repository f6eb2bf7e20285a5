"""The stored samples of format 1 open whole. They are never regenerated: a later format must migrate them."""

import json
import shutil
from pathlib import Path

import pytest

from jevtime import open_run
from jevtime.api.measure import make_plan
from jevtime.judges.student import load_student
from jevtime.log.folder import hash_cases
from tests.support.programs import free_port

SAMPLE = Path(__file__).parents[2] / "results" / "sample"
STORED = Path(__file__).parents[1] / "stored"
STORED_RUNS = [SAMPLE / "run", STORED / "sweep", STORED / "killed", STORED / "imported"]
STORED_RUNS += [STORED / "0.2.0" / name for name in ("own-code", "grid", "search")]
# Conclusions, intervals and rates, whose meanings CHANGELOG.md lists as changed. What was measured must be the same.
REDEFINED = {"choice", "grids", "pairs", "by_speed", "sorted_arms", "frontier", "warnings", "holds", "held", "verdict"}
REDEFINED |= {"ci", "median_ms_ci", "temperature", "latency_model", "requests_per_s", "compliant_per_s", "window_s"}
REDEFINED |= {"measured_ms", "accepted_ms", "escalated_ms"}
REDEFINED |= {"missed", "missed_level", "unsure_levels", "cause", "could_be_fewer"}
OF_A_SWEEP = {"quality", "cost_per_1000", "unpriced_attempts"}  # they are now those of one level
OF_AN_HOURLY_PRICE = {"cost_per_1000", "most_cost_per_1000"}


def assert_holds(stored, now):
    """Later versions may add fields. A question may be called `verdict`, too."""
    if isinstance(stored, dict):
        skipped = REDEFINED - {"verdict"} if isinstance(stored.get("verdict"), dict) else set(REDEFINED)
        skipped |= OF_A_SWEEP if stored.get("levels") else OF_AN_HOURLY_PRICE if stored.get("cost_per_hour") else set()
        for key in stored.keys() - skipped:
            assert_holds(stored[key], now[key])
    elif isinstance(stored, list):
        for before, after in zip(stored, now, strict=True):
            assert_holds(before, after)
    else:
        assert now == pytest.approx(stored)


@pytest.mark.parametrize("folder", STORED_RUNS, ids=lambda folder: folder.name)
def test_a_stored_run_gives_the_summary_that_it_stored(folder):
    run, stored = open_run(folder), json.loads((folder / "summary.json").read_text(encoding="utf-8"))
    assert hash_cases(run.data.cases) == stored["run"]["cases_sha256"]
    assert_holds(stored, run.summary())


@pytest.mark.parametrize("folder", STORED_RUNS, ids=lambda folder: folder.name)
def test_a_stored_run_opens_whole(folder):
    lines = [line for path in folder.glob("log/*.jsonl") for line in path.read_text(encoding="utf-8").splitlines()]
    run = open_run(folder)
    assert len(list(run.attempts(warmup=True))) == sum('"record":"attempt"' in line for line in lines) > 0
    assert all(run.report(name) for name in ("table", "csv", "md", "hdr"))


def test_the_sample_runs_blocks_do_not_show_streaming_to_be_slower():
    pairs = {(pair["a"], pair["b"]): pair for pair in open_run(SAMPLE / "run").summary()["pairs"]}
    streaming, servers = pairs["streamed", "llama"], pairs["llm2jev", "llama"]
    assert (round(streaming["median_ratio"], 2), streaming["speed"]) == (1.10, "unsure")
    assert servers["speed"] == "faster"


def test_a_killed_run_of_the_release_can_be_resumed(cli):
    shutil.copytree(STORED / "killed", "run")
    port = str(free_port())
    for source, copy in ((STORED / "scenario.toml", "s.toml"), (Path("run/manifest.json"), "run/manifest.json")):
        Path(copy).write_text(source.read_text().replace("9411", port))
    before = list(open_run("run").attempts())
    cli("run", "s.toml", "--out", "run", "--resume")
    resumed = open_run("run")
    assert list(resumed.attempts())[: len(before)] == before
    assert [arm["assigned"] for arm in resumed.summary()["arms"].values()] == [24, 24]


def test_the_sample_student_gives_the_answers_that_the_run_recorded():
    student, plan = load_student(SAMPLE / "student.json", None), make_plan(SAMPLE / "scenario.toml")
    run = open_run(SAMPLE / "run")
    states = {case.id: json.loads(bytes(case.state)) for case in run.data.cases}
    recorded = [attempt for attempt in run.attempts() if attempt["arm"] == "student"]
    assert len(recorded) == 200
    for attempt in recorded:
        shares = student.answer(states[attempt["case"]], plan.scenario.questions)["verdict"]["probabilities"]
        assert tuple(shares.values()) == pytest.approx(attempt["answers"]["verdict"]["probabilities"], abs=2e-4)
