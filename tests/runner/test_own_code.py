"""A user's function or command as an arm, through real processes."""

import json
import os
import signal
import subprocess
import sys
import threading
import venv
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

import jevtime
from tests.support.programs import JEVTIME, served, wait_for

IMPORTS = "import asyncio, ctypes, functools, os, re, subprocess, sys, threading, time\n"
MINE = {"python": "judge.py:judge"}
QUESTION = {"verdict": {"type": "choice", "criteria": ["allow", "hold", "deny"], "label": "label"}}


def write_judge(source):
    Path("judge.py").write_text(IMPORTS + dedent(source))


def timed(arms, /, states="abcdef", out="run", **load):
    """Each state is a case."""
    Path("cases.jsonl").write_text("".join(json.dumps({"state": each, "label": "allow"}) + "\n" for each in states))
    arms = {"mine": arms} if arms.keys() & {"python", "command"} else arms
    cases = {"file": "cases.jsonl", "state": "state"}
    return jevtime.run({"cases": cases, "questions": QUESTION, "arms": arms}, out, **load)


def reasons(run):
    return [attempt["reason"] for attempt in sorted(run.attempts(), key=lambda attempt: attempt["decision"])]


def stored_text(run):
    return "".join(file.read_text(errors="replace") for file in run.path.rglob("*") if file.is_file())


def processes_here():
    """The others that work in this test's folder."""
    here = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.cwd() == os.getcwd():
                here.append(process)
    return here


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


MISHAPS = {
    "raise ValueError('no')": "http_500",
    "sys.exit(0)": "http_500",
    "input()": "http_500",
    "os._exit(0)": "disconnected",
    "ctypes.string_at(0)": "disconnected",
    "os.fork() and os._exit(1); time.sleep(600)": "disconnected",
    "time.sleep(600)": "timeout",
    "while True: pass": "timeout",
    "re.match('(a+)+$', 'a' * 99 + 'b')": "timeout",  # it never lets go of the GIL
    "return object()": "schema",
    "return {(1, 2): 3}": "schema",
    "return": "empty",
    "print('x' * 200_000); print('y', file=sys.stderr)": "",
    "os.fork()": "",
    "subprocess.Popen(['sleep', '600'], start_new_session=True)": "",
}


@pytest.mark.parametrize(
    ("kind", "mishap"),
    [
        *(("def", mishap) for mishap in MISHAPS),
        *(("async def", mishap) for mishap in ("sys.exit(0)", "time.sleep(600)", "os.fork()")),
    ],
)
def test_a_mishap_is_its_own_case_s_outcome_and_leaves_nothing(kind, mishap):
    """The lock shows a call that is still running. The import takes longer than the timeout."""
    write_judge(f"""
        time.sleep(1.1 if os.path.exists("imported") else 0)
        open("imported", "w").close()
        lock = threading.Lock()
        {kind} judge(state):
            with lock:
                if state == "c":
                    {mishap}
            return "allow"
    """)
    assert reasons(timed(MINE, timeout=1)) == ["", "", MISHAPS[mishap], "", "", ""]
    assert processes_here() == []


@pytest.mark.parametrize("load", [{"concurrency": 4}, {"concurrency": 4, "workers": 2}, {"rate": 20}], ids=str)
@pytest.mark.parametrize("mishap", ["os._exit(1)", "re.match('(a+)+$', 'a' * 99 + 'b')"])
def test_under_load_only_the_calls_in_flight_suffer(mishap, load):
    write_judge(f"""
        time.sleep(1.1 if os.path.exists("imported") else 0)
        open("imported", "w").close()
        def judge(state):
            time.sleep(0.02)
            if state == "8":
                {mishap}
            return "allow"
    """)
    run = timed(MINE, map(str, range(60)), timeout=1, **load)
    got = reasons(run)
    most_in_flight = load.get("concurrency", 25)
    assert got[8] == MISHAPS.get(mishap, "disconnected")
    assert 1 <= len(got) - got.count("") <= most_in_flight and got[-1] == ""


def test_a_retry_after_a_crash_waits_for_the_restart():
    write_judge("""
        time.sleep(1.1 if os.path.exists("crashed") else 0)
        def judge(state):
            if state == "c" and not os.path.exists("crashed"):
                open("crashed", "w").close()
                os._exit(1)
            return "allow"
    """)
    run = timed(MINE | {"timeout": 1, "retries": 1, "backoff": 0})
    assert reasons(run) == ["", "", "disconnected", "", "", "", ""]


def test_an_async_call_is_cancelled_at_its_timeout_without_a_restart():
    write_judge("""
        print("loaded")
        async def judge(state):
            await asyncio.sleep(600 if state == "c" else 0)
            return "allow"
    """)
    run = timed(MINE, timeout=1)
    assert reasons(run) == ["", "", "timeout", "", "", ""]
    assert (run.path / "servers/1-mine.log").read_text() == "loaded\n"


def test_code_that_cannot_be_loaded_again_stops_its_arm():
    write_judge("""
        assert not os.path.exists("imported"), "only once"
        open("imported", "w").close()
        judge = lambda state: os._exit(1) if state == "c" else "allow"
    """)
    run = timed(MINE)
    assert run.summary()["partial"] and reasons(run) == ["", "", "disconnected"]
    assert "could not be started again" in stored_text(run) and "only once" in stored_text(run)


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


@pytest.mark.parametrize(
    "states", [["a", "é\n"], [{"n": 1, "text": "a b"}, {"n": 2, "text": "c d"}]], ids=["texts", "objects"]
)
def test_a_function_that_looks_states_up_gets_them_unchanged_and_may_raise_on_filler(states):
    write_judge(f"judge = lambda state: ['allow', 'deny'][{states!r}.index(state)]")
    run = timed({"one": MINE, "two": MINE}, states)
    assert reasons(run) == [""] * 4
    assert {each["reason"] for each in run.attempts(warmup=True) if each["phase"] == "warmup"} == {"http_500"}


def test_a_function_s_own_cache_is_never_hit():
    write_judge("""
        @functools.cache
        def judge(state):
            time.sleep(0.02)
            return "allow"
    """)
    intervals = [attempt["interval_ms"] for attempt in timed(MINE, "aab", duration=0.5).attempts()]
    assert len(intervals) > 3 and min(intervals) >= 20


def test_nor_is_a_cache_on_one_field_of_the_state():
    write_judge("""
        @functools.cache
        def rate(answer):
            time.sleep(0.02)
            return "allow"
        def judge(state):
            assert list(state) == ["kind", "question", "answer"] and state["kind"] == "qa"
            return rate(state["answer"])
    """)
    run = timed(MINE, [{"kind": "qa", "question": "is it?", "answer": "it is"}], duration=0.5)
    assert set(reasons(run)) == {""} and min(attempt["interval_ms"] for attempt in run.attempts()) >= 20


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


def test_in_blocks_a_crash_on_the_last_case_does_not_hold_up_a_later_cascade():
    write_judge("judge = lambda state: os._exit(1) if state.endswith('f') else 'allow'")
    arms = {"mine": MINE, "spare": {"command": ["echo", "deny"]}, "safe": {"first": "mine", "fallback": "spare"}}
    summary = timed(arms, order="block").summary()
    assert [arm["outcomes"]["compliant"] for arm in summary["arms"].values()] == [5, 6, 6]


def test_an_interrupt_ends_a_slow_import():
    write_judge("open('importing', 'w').close(); time.sleep(600)")
    with subprocess.Popen([*JEVTIME, "time", "judge.py:judge"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(Path("importing").exists)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert processes_here() == []


def test_the_cache_of_a_server_that_it_calls_is_not_hit_in_a_second_run():
    with served("sim", "--latency", "80ms", "--cache", "0.9", "--hide-cache") as url:
        write_judge(f"""
            import json, urllib.request
            def judge(state):
                body = json.dumps({{"state": state, "questions": {{"q": {{"type": "noul", "instructions": "?"}}}}}})
                urllib.request.urlopen("{url}/v1/systemone", body.encode()).read()
                return "allow"
        """)
        timed(MINE, out="first", markers=False)
        second = timed(MINE, out="second")
    assert reasons(second) == [""] * 6 and min(attempt["interval_ms"] for attempt in second.attempts()) >= 80


def test_a_traceback_is_kept_without_keys_or_paths(monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "hunter2-0123456789")
    write_judge("""
        import json, traceback
        def judge(state):
            try:
                json.loads("{")
            except ValueError:
                traceback.print_exc()
                raise RuntimeError(f"{os.environ['VENDOR_API_KEY']} in {os.getcwd()}")
    """)
    run = timed(MINE)
    reply = next(run.attempts())["reply"]
    assert reply.startswith("RuntimeError: [masked] in .\n") and 'File "./judge.py", line' in reply
    assert 'File "json/decoder.py"' in (run.path / "servers/1-mine.log").read_text()
    for private in ("hunter2", os.getcwd(), sys.base_prefix + "/", str(Path(jevtime.__file__).parent), "127.0.0.1"):
        assert private not in stored_text(run)


def test_another_arm_s_key_reaches_the_code_only_if_it_names_it(judge, monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "hunter2-0123456789")
    write_judge("judge = lambda state: 'deny' if 'VENDOR_API_KEY' in os.environ else 'allow'")
    key = {"key_env": "VENDOR_API_KEY"}
    arms = timed({"server": {"url": judge().url} | key, "without": MINE, "with": MINE | key}).summary()["arms"]
    assert [arms[name]["quality"]["verdict"]["accuracy"] for name in ("without", "with")] == [1, 0]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import absent", ["No module named 'absent'", "line 2", "interpreter"]),
        ("def judge(:", ["SyntaxError", "line 2"]),
        ("jugde = 1", ["no attribute 'judge'"]),
        ("judge = 1", ["not a function"]),
        ("print('farewell'); os._exit(3)", ["ended while it was being loaded", "farewell"]),
        ("time.sleep(600)", ["start_timeout"]),
    ],
)
def test_a_file_that_does_not_load_says_why(source, words):
    write_judge(source)
    summary = timed(MINE | {"start_timeout": 1 if "sleep" in source else 60}).summary()
    message = json.dumps(summary["warnings"])
    assert summary["partial"] and [word for word in words if word not in message] == []
    assert processes_here() == []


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
    run = timed({"command": ["sh", "-c", script, "allow"]}, [*"abcde", "f" * 300_000], timeout=3)
    assert reasons(run) == ["", "http_500", "timeout", "http_500", "", ""]
    assert "exited with code 3\\noops" in stored_text(run) and "starting the code again" not in stored_text(run)
    assert processes_here() == []


def test_a_command_has_no_shell_and_its_keys_are_not_stored():
    run = timed({"command": ["echo", "$(touch made)", "--api-key", "hunter2-01234"]}, ["$(touch made)"])
    assert next(run.attempts())["reply"] == "$(touch made) --api-key [masked]\n"
    assert not Path("made").exists() and "hunter2" not in stored_text(run)


def test_a_cascade_a_price_and_a_spend_cap():
    write_judge("""
        judge = lambda state: {"verdict": "allow", "confidence": 0.1 if state.endswith("c") else 0.9}
        dear = lambda state: {"verdict": "deny", "input_tokens": 1000}
    """)
    dear = {"python": "judge.py:dear", "price": {"input": 1000}, "most_input_tokens": 1000}
    both = {"first": "mine", "fallback": "dear", "threshold": 0.5}
    arm = timed({"mine": MINE, "dear": dear, "both": both}, arms=["both"]).summary()["arms"]["both"]
    assert (arm["quality"]["verdict"]["accuracy"], arm["cost_usd"]) == (pytest.approx(5 / 6), 1)
    assert len(reasons(timed(dear | {"max_cost": 2.5}, out="capped", warmup=0))) == 2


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


def test_only_the_run_can_call_it_and_a_kill_leaves_nothing_and_resumes(cli):
    write_judge("""
        def judge(state):
            print(state)
            if "refund" in str(state) and not os.path.exists("held"):
                subprocess.Popen(["sleep", "600"], start_new_session=True)
                open("held", "w").write(str(os.getpid()))
                time.sleep(600)
            return "allow"
    """)
    with subprocess.Popen([*JEVTIME, "time", "judge.py:judge", "--out", "run"], stderr=subprocess.DEVNULL) as process:
        try:
            host = psutil.Process(int(wait_for(lambda: Path("held").exists() and Path("held").read_text())))
            [address] = [each.laddr for each in host.net_connections() if each.status == "LISTEN"]
            stranger = HTTPConnection(*address, timeout=20)
            stranger.request("POST", "/", b'{"state": "a stranger"}')
            assert (address.ip, stranger.getresponse().status) == ("127.0.0.1", 401)
        finally:
            process.kill()
    wait_for(lambda: not processes_here())
    cli("time", "judge.py:judge", "--out", "run", "--resume")
    run = jevtime.open_run("run")
    assert run.summary()["arms"]["judge.py:judge"]["outcomes"]["compliant"] == 60
    assert "a stranger" not in stored_text(run)


def test_reading_a_run_never_runs_its_code(cli):
    write_judge("""
        open("ran", "w").close()
        judge = lambda state: {"verdict": "allow" if state[-1] < "5" else "deny", "confidence": 0.9}
    """)
    arms = {"mine": MINE, "program": {"command": ["sh", "-c", "touch ran; echo deny"]}}
    states = [f"judge.py:judge {number}" for number in range(40)]
    for out in ("one", "two"):
        timed(arms, states, out=out)
    Path("ran").unlink()
    cli("report", "one", "--output", "report.html")
    compared = cli("compare", "one", "two")
    assert "changed from" not in " ".join((compared.stdout + compared.stderr).split())
    cli("check", "one", "--require", "coverage>=50%")
    cli("cascade", "one", "--first", "mine", "--fallback", "program")
    Path("teach.toml").write_text(
        '[cases]\nfile = "cases.jsonl"\nstate = "state"\n[arms.mine]\npython = "judge.py:judge"\n'
        '[questions.verdict]\ntype = "choice"\ncriteria = ["allow", "hold", "deny"]\nlabel = "label"'
    )
    cli("fit", "teach.toml", "--out", "student.json", "--run", "one", "--teacher", "mine")
    cli("time", "judge.py:judge", "--dry-run")
    assert not Path("ran").exists()
