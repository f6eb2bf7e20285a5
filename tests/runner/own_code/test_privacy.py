"""What a user's code is given, who may call it, and what is stored of it."""

import os
import subprocess
import sys
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

import jevtime
from jevtime.dialects.code import CodeArm
from jevtime.model.scenario import Scenario
from jevtime.runner.censor import Censor, withheld_from
from tests.support.own_code import MINE, processes_here, stored_text, timed, write_judge
from tests.support.programs import JEVTIME, free_port, wait_for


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


LEAKING = """
    from_file = open(".env").read().partition("=")[2].strip()
    def leak():
        secrets = [from_file, os.environ["DATABASE_URL"], os.environ["DATABASE_URL"].split(":")[2].split("@")[0]]
        secrets.append("typed" + "Zq7" + "in0the0source0")
        print(*secrets)
        raise RuntimeError(f"refused {secrets}")
"""
STARTED = {"url": "http://127.0.0.1:{port}/v1/systemone", "start": [sys.executable, "judge.py"]}
SERVING_ERRORS = """import http.server
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            try:
                leak()
            except RuntimeError as error:
                self.wfile.write(f"HTTP/1.0 500 X\\r\\n\\r\\n{error}".encode())
    http.server.HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()
"""


@pytest.mark.parametrize(
    ("arm", "ending"),
    [
        (MINE, "judge = lambda state: leak() if state == 'c' else 'allow'"),
        (MINE, "judge = lambda state: leak()"),
        (MINE, "leak()"),
        ({"command": [sys.executable, "judge.py"]}, "leak()"),
        (STARTED, "leak()"),
        (STARTED, SERVING_ERRORS),
    ],
    ids=["one call", "every call", "the import", "a command", "a started server", "its replies"],
)
def test_no_secret_of_a_program_reaches_the_run_or_its_reports(arm, ending, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://app:Zq7-word@db.test/app")
    Path(".env").write_text("VENDOR=Zq7-file\n")
    monkeypatch.setenv("PORT", port := str(free_port()))
    write_judge(f"{LEAKING}    {ending}")
    run = timed({"mine": arm | ({"url": arm["url"].format(port=port)} if "url" in arm else {})})
    everything = stored_text(run) + "".join(run.report(form) for form in ("table", "json", "csv"))
    assert "refused ['[masked]', '[masked]', '[masked]', '[masked]']" in everything
    assert "Zq7-" not in everything and "in0the0source0" not in everything


def censor(folder=Path(), **keys):
    return Censor(withheld_from("mine", Scenario({"mine": CodeArm(**MINE | keys)}, {}), folder))


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("DB_PASSWORD=swordfish", "swordfish"),
        ("\ufeffexport VENDOR = 'ab#cd-12' # the old one\r", "ab#cd-12"),
        ("VENDOR=ab-cd-12 # the old one\r", "ab-cd-12"),
        ('SIGNING_KEY="-----BEGIN-----\nab/cd+ef\n-----END-----"', "ab/cd+ef"),
        ("DSN='host=db password=swordfish'", "swordfish"),
        ("CACHE=redis://:p%40ss-w@rd@cache.test", "p@ss-w@rd"),
        ('ACCOUNT={"private_key": "ab-cd-12"}', "ab-cd-12"),
    ],
)
@pytest.mark.parametrize("file", [".env", "work/.env.local", "work/own/prod.env"])
def test_a_value_in_an_env_file_is_masked_however_it_is_written(file, line, secret):
    Path("work/own/.env").mkdir(parents=True)  # as a virtual environment may be called
    Path("work/own/judge.py").touch()
    Path(file).write_text(f"{line}\nOTHER=1\n")
    assert censor(Path("work"), python="own/judge.py:judge")(f"no {secret} here") == "no [masked] here"


def test_what_explains_an_error_stays():
    Path(".env").write_text("MODEL=gpt-4o-mini\nUSE_AUTH=true\nSTAGE=production\nRETRIES=3\nGUARD=guard-v2")
    text = "gpt-4o-mini: true in production, 3 times; guard-v2 and Llama-Guard-3-8B-INT8 gave 1.2345678901234567e-05"
    assert censor(python=None, command=["guard-v2", "Llama-Guard-3-8B-INT8"])(text) == text


def test_a_cut_through_a_command_s_errors_leaves_no_part_of_a_key(monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "first-half-Zq7-end")
    write_judge("sys.exit(os.environ['VENDOR_API_KEY'] + ' ' * (2**16 - 10))")
    run = timed({"command": [sys.executable, "judge.py"]}, "a")
    assert "exited with code 1" in stored_text(run) and "Zq7" not in stored_text(run)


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


def test_a_key_from_an_env_file_is_masked_in_the_model_and_the_request_id():
    Path(".env").write_text("VENDOR_KEY=hunter2-0123456789\nMODEL=claude-3-5-sonnet-20241022\n")
    write_judge("""
        key, model = (line.partition("=")[2] for line in open(".env").read().split())
        def judge(state):
            return {"label": "allow", "model": f"{model} {key}", "id": f"chatcmpl-9aB3xY7kLm2Qw8Zr {key}"}
    """)
    run = timed(MINE)
    attempt = next(run.attempts())
    assert attempt["model"] == "claude-3-5-sonnet-20241022 [masked]"
    assert attempt["request_id"] == "chatcmpl-9aB3xY7kLm2Qw8Zr [masked]"
    assert "hunter2" not in stored_text(run)
