"""A user's code that crashes, hangs or does not load, through real processes."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.own_code import MINE, processes_here, reasons, stored_text, timed, write_judge
from tests.support.programs import JEVTIME, wait_for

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
    "return {'label': 'allow', 'counts': {(1, 2): 3}}": "",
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
