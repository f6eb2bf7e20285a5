"""What a user's code is given, who may call it, and what is stored of it."""

import os
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import psutil

import jevtime
from tests.support.own_code import MINE, processes_here, stored_text, timed, write_judge
from tests.support.programs import JEVTIME, wait_for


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


def test_a_command_has_no_shell_and_its_keys_are_not_stored():
    run = timed({"command": ["echo", "$(touch made)", "--api-key", "hunter2-01234"]}, ["$(touch made)"])
    assert next(run.attempts())["reply"] == "$(touch made) --api-key [masked]\n"
    assert not Path("made").exists() and "hunter2" not in stored_text(run)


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
