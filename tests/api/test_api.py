import asyncio
import json

import jevtime


def test_a_run_from_inside_a_running_loop(judge):
    async def cell():
        return jevtime.run({"arms": {"a": {"url": judge().url}}}, "run", limit=4, concurrency=2)

    made, opened = asyncio.run(cell()), jevtime.open_run("run")
    assert made.summary() == opened.summary() == json.loads((made.path / "summary.json").read_text())
    attempts = sorted(opened.attempts(), key=lambda attempt: attempt["case"])
    assert [attempt["case"] for attempt in attempts] == ["b001", "b002", "b003", "b004"]
    assert attempts[0]["answers"]["verdict"]["label"] == "allow" and json.loads(attempts[0]["reply"])["model"] == "m-1"
    assert sum(attempt["phase"] == "warmup" for attempt in opened.attempts(warmup=True)) >= 3
