import asyncio
import json

import jevtime
from jevtime.model.question import Question
from tests.support.fixtures import attempt, build_run


def test_a_run_from_inside_a_running_loop(judge):
    async def cell():
        return jevtime.run({"arms": {"a": {"url": judge().url}}}, "run", limit=4, concurrency=2)

    made, opened = asyncio.run(cell()), jevtime.open_run("run")
    assert made.summary() == opened.summary() == json.loads((made.path / "summary.json").read_text())
    attempts = sorted(opened.attempts(), key=lambda attempt: attempt["case"])
    assert [attempt["case"] for attempt in attempts] == ["b001", "b002", "b003", "b004"]
    assert attempts[0]["answers"]["verdict"]["label"] == "allow" and json.loads(attempts[0]["reply"])["model"] == "m-1"
    assert sum(attempt["phase"] == "warmup" for attempt in opened.attempts(warmup=True)) >= 3


def test_a_scores_answer_has_the_name_of_its_level(tmp_path):
    questions = {"grade": Question("score", criteria=list(range(1, 11)))}
    [row] = build_run(tmp_path / "run", [attempt("a", 0, said="7")], questions=questions).attempts()
    assert (row["answers"]["grade"]["label"], row["answers"]["grade"]["name"]) == ("7", "8")
