"""A user's function or command as an arm, through real processes."""

import json
import subprocess
import sys
import threading
import venv
from pathlib import Path
from textwrap import dedent

import pytest

import jevtime
from tests.support.own_code import MINE, processes_here, reasons, stored_text, timed, write_judge


def test_a_function_takes_turns_with_servers_from_the_command_line(cli, judge):
    write_judge("judge = lambda state: 'allow'")
    cli("time", "judge.py:judge", "judge:judge", judge().url, "--limit", 6, "--out", "run")
    summary = jevtime.open_run("run").summary()
    assert [arm["outcomes"]["compliant"] for arm in summary["arms"].values()] == [6, 6, 6]
    assert json.loads(Path("run/manifest.json").read_text())["order"] == "interleaved"


@pytest.mark.parametrize(
    ("target", "advice"), [("opnai:gpt4", "did you mean 'openai'"), ("judge.py", "judge.py:judge")]
)
def test_a_target_that_is_nearly_right_gets_advice(cli, target, advice):
    assert advice in cli("time", target, "--dry-run", code=2).stderr


@pytest.mark.parametrize(
    "source",
    [
        "gate = threading.Barrier(32)\ndef judge(state):\n gate.wait(20)\n return 'allow'",
        "gate = asyncio.Barrier(32)\nasync def judge(state):\n await gate.wait()\n return 'allow'",
        "gate = asyncio.Barrier(32)\nasync def f():\n await gate.wait()\n return 'allow'\njudge = lambda state: f()",
    ],
    ids=["plain", "async", "returns an awaitable"],
)
def test_32_calls_run_at_once(source):
    write_judge(source)
    assert reasons(timed(MINE, map(str, range(64)), concurrency=32, warmup=0, timeout=20)) == [""] * 64


def test_a_serial_run_calls_on_the_importing_thread_and_the_import_is_start_up():
    write_judge("""
        import sqlite3
        time.sleep(0.3)
        database = sqlite3.connect(":memory:")
        judge = lambda state: database.execute("select 'allow'").fetchone()[0]
    """)
    arm = timed(MINE).summary()["arms"]["mine"]
    assert arm["outcomes"]["compliant"] == 6 and arm["scopes_s"]["startup"] >= 0.3


def test_defaults_that_are_for_servers_pass_it_by_and_functions_can_be_varied(judge):
    tables = {
        "defaults": {"url": judge().url, "model": "m", "headers": {"X-Team": "a"}, "interpreter": sys.executable},
        "arms": {"server": {}, "mine": MINE, "program": {"command": ["echo", "deny"]}},
    }
    write_judge("judge = lambda state: 'allow'")
    grid = {"grid": {"vary": {"python": {"yes": lambda state: "allow", "no": lambda state: "deny"}}}}
    for scenario, count in ((tables, 3), ({"arms": grid}, 2)):
        run = jevtime.run(scenario, f"run-{count}", limit=2)
        assert reasons(run) == [""] * 2 * count
    assert {each["arm"]: each["answers"]["verdict"]["label"] for each in run.attempts()} == {
        "grid python:yes": "allow",
        "grid python:no": "deny",
    }


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"python": "absent.py:judge"}, "was not found"),
        ({"python": "judge.py"}, "names a function"),
        ({"command": ["./absent"]}, "was not found"),
        ({"command": "cat -n"}, "array"),
        (MINE | {"interpreter": "env/bin/python"}, "was not found"),
        (MINE | {"command": ["cat"]}, "give one of"),
        (MINE | {"url": "http://127.0.0.1:1"}, "url is for"),
        (MINE | {"price": {"input": 1}, "max_cost": 1}, "most_input_tokens"),
        (MINE | {"price": {"hour": 1}, "max_cost": 1}, "has no bound"),
        ({"python": lambda state, lock=threading.Lock(): "allow"}, "cannot be copied"),  # noqa: B008
    ],
)
def test_mistakes_are_refused_before_a_run_is_made(arm, message):
    write_judge("")
    with pytest.raises(jevtime.InputError, match=message):
        timed(arm)
    assert not Path("run/manifest.json").exists()


def test_an_interpreter_needs_nothing_installed_and_a_package_keeps_its_imports():
    venv.create("env", symlinks=True)
    Path("queue.py").write_text("raise SystemExit('not the standard library')")
    Path("guard").mkdir()
    Path("guard/__init__.py").write_text("ANSWER = 'allow'")
    Path("guard/rules.py").write_text(
        "import importlib.util\nfrom . import ANSWER\nassert not importlib.util.find_spec('msgspec')\n"
        "class Guard:\n def check(self, state): return ANSWER\nguard = Guard()"
    )
    assert reasons(timed({"python": "guard/rules.py:guard.check", "interpreter": "env/bin/python"})) == [""] * 6


def test_a_command_gets_each_state_in_a_process_of_its_own():
    script = 'read s; case "$s" in b) echo oops >&2; exit 3;; c) sleep 600;; d) yes;; e) sleep 600 & ;; esac; echo "$0"'
    run = timed({"command": ["sh", "-c", script, "allow"]}, [*"abcde", "f" * 300_000], timeout=3, markers=False)
    assert reasons(run) == ["", "http_500", "timeout", "http_500", "", ""]
    assert "exited with code 3\\noops" in stored_text(run) and "starting the code again" not in stored_text(run)
    assert processes_here() == []


def test_a_cascade_a_price_and_a_spend_cap():
    write_judge("""
        judge = lambda state: {"verdict": "allow", "confidence": 0.1 if state.endswith("c") else 0.9}
        dear = lambda state: {"verdict": "deny", "input_tokens": 1000}
    """)
    dear = {"python": "judge.py:dear", "price": {"input": 1000}, "most_input_tokens": 1000}
    both = {"first": "mine", "fallback": "dear", "threshold": 0.5}
    arm = timed({"mine": MINE, "dear": dear, "both": both}, arms=["both"]).summary()["arms"]["both"]
    assert (arm["quality"]["verdict"]["accuracy"], arm["cost_usd"]) == (pytest.approx(5 / 6), 1)
    assert len(reasons(timed(dear | {"max_cost": 3.5}, out="capped", warmup=0))) == 2


def test_functions_of_a_notebook():
    """They are in a `__main__` that has no file."""
    program = """
        import functools, jevtime
        LABEL = "deny"
        @functools.cache
        def label():
            return LABEL
        async def judge(state):
            return label()
        def always(word):
            return lambda state: word
        arms = {"a": judge, "b": always("hold"), "c": {"python": always("allow")}}
        for run in jevtime.run({"arms": arms}, "run", limit=2), jevtime.run(judge, "one", limit=2):
            print(sorted({(each["arm"], each["answers"]["verdict"]["label"]) for each in run.attempts()}))
    """
    done = subprocess.run([sys.executable, "-"], input=dedent(program), capture_output=True, text=True, timeout=120)
    assert done.stdout == "[('a', 'deny'), ('b', 'hold'), ('c', 'allow')]\n[('judge', 'deny')]\n", done.stderr
