"""The CPU time and memory of judges whose burn and size are known. Busy cores do not move a burn of CPU time."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import jevtime
from tests.support.own_code import MINE, timed, write_judge
from tests.support.programs import JEVTIME, free_port, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they are read from Linux's /proc")

PYTHON_MB = 30  # An interpreter takes less than this.
BURN = """
    def burn(ms):
        end = time.thread_time() + ms / 1000
        while time.thread_time() < end:
            pass
"""
SERVER = """
    import http.server, json
    held = b"x" * 100_000_000
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            burn(int(self.path[1:]))
            self.wfile.write(b'HTTP/1.0 200 OK\\r\\n\\r\\n{"said": "allow"}')
    http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
CASES = [f"case {number}" for number in range(20)]


def taken(run, arm="mine"):
    return run.summary()["arms"][arm]["resources"]


def has(resources, cpu_ms=None, held_mb=None, processes=1):
    if cpu_ms is not None:
        assert 0.9 * cpu_ms <= resources["cpu_ms_per_case"] <= 1.1 * cpu_ms + 3
    if held_mb is not None:
        assert held_mb <= resources["peak_memory_mb"] <= held_mb + processes * PYTHON_MB
    return True


def served(port, burn_ms, **keys):
    url = f"http://127.0.0.1:{port}/{burn_ms}"
    return {"dialect": "http", "url": url, "body": {"text": "{{state}}"}, "answers": {"verdict": "said"}} | keys


def test_waiting_and_starting_are_not_cpu_but_the_start_has_its_peak():
    write_judge(f"""{BURN}
    burn(300)
    size = len(b"x" * 150_000_000)
    def judge(state):
        burn(20 if state.startswith("case") else 100)
        time.sleep(0.02)
        return "allow"
    """)
    run = timed(MINE, CASES, passes=2)
    assert has(taken(run), cpu_ms=20, held_mb=150) and taken(run)["stages"] == []
    assert "What a replica takes" in run.report()


def test_a_command_that_has_ended_counts():
    write_judge(f"""{BURN}
    held = b"x" * (100_000_000 if sys.stdin.read() == "case 3" else 1)
    burn(50)
    print(time.process_time(), file=sys.stderr)
    print("allow", flush=True)
    os._exit(0)
    """)
    run = timed({"command": [sys.executable, "-S", "judge.py"]}, CASES[:8], warmup=0)
    own_s = [float(line) for line in (run.path / "servers/1-mine.log").read_text().split()]
    assert has(taken(run), cpu_ms=1000 * sum(own_s) / 8, held_mb=100, processes=2)


def test_a_judge_that_gives_no_verdict_still_has_its_figures():
    write_judge(f"{BURN}\n    def judge(state): burn(20)")
    run = timed(MINE)
    assert run.summary()["arms"]["mine"]["coverage"] == 0 and has(taken(run), cpu_ms=20, held_mb=0)


def test_an_orphan_counts():
    write_judge(f"""{BURN}
    def judge(state):
        done, alive = os.pipe()
        if not (child := os.fork()):
            os.fork() or burn(60)
            os._exit(0)
        os.close(alive)
        os.waitpid(child, 0)
        os.read(done, 1)
        return "allow"
    """)
    assert 57 < taken(timed(MINE, CASES[:10]))["cpu_ms_per_case"] < 80


def test_forked_workers_add_their_own_pages_and_not_the_shared_ones():
    write_judge("""
    shared = b"x" * 200_000_000
    ready, tell = os.pipe()
    for _ in range(3):
        if not os.fork():
            own = b"y" * 50_000_000
            os.write(tell, b".")
            time.sleep(600)
        os.read(ready, 1)
    def judge(state):
        return "allow"
    """)
    assert has(taken(timed(MINE)), held_mb=350)


def test_a_child_that_has_yet_to_exec_is_not_a_second_copy():
    write_judge("""
    held = b"x" * 100_000_000
    def judge(state):
        for _ in range(10):
            subprocess.run(["true"], env={"PATH": "/nowhere:" * 300 + os.environ["PATH"]})
        return "allow"
    """)
    assert has(taken(timed(MINE, CASES)), held_mb=100)


def test_what_a_process_used_before_it_crashed_counts():
    write_judge(f"""{BURN}
    def judge(state):
        if state == "c":
            held = b"x" * 100_000_000
            burn(1200)
            os._exit(1)
        return "allow"
    """)
    resources = taken(timed(MINE))
    assert 200 < resources["cpu_ms_per_case"] < 400 and has(resources, held_mb=100)


def test_arms_on_one_server_have_their_own_cpu_and_a_cascade_counts_it_once():
    write_judge(BURN + SERVER)
    port = free_port()
    arms = {
        "light": served(port, 10, start=[sys.executable, "judge.py", str(port)]),
        "heavy": served(port, 40),
        "both": {"first": "light", "fallback": "heavy"},
    }
    run = timed(arms, CASES)
    assert has(taken(run, "light"), 10, 100) and has(taken(run, "heavy"), 40, 100) and has(taken(run, "both"), 10, 100)
    assert [stage["judges"] for stage in taken(run, "both")["stages"]] == [["light", "heavy"]]


def test_a_cascade_has_each_stage_for_each_of_its_own_cases():
    write_judge(f"""{BURN}
    def first(state):
        burn(10)
        return {{"label": "allow", "confidence": 0.5 if state.endswith(("0", "5")) else 1}}
    def second(state):
        burn(100)
        return "allow"
    """)
    arms = {name: {"python": f"judge.py:{name}"} for name in ("first", "second")}
    run = timed(arms | {"both": {"first": "first", "fallback": "second", "threshold": 0.9}}, CASES[:10])
    first, second = taken(run, "both")["stages"]
    assert (first["judges"], second["judges"]) == (["first"], ["second"])
    assert has(first, cpu_ms=10) and has(second, cpu_ms=20) and has(taken(run, "both"), cpu_ms=30)
    metrics = {family.name: family.samples for family in text_string_to_metric_families(run.report("prometheus"))}
    of_stages = {sample.labels["stage"]: sample.value for sample in metrics["jevtime_stage_decision_cpu_seconds"]}
    assert of_stages["second"] == pytest.approx(second["cpu_ms_per_case"] / 1000)
    of_arms = {sample.labels["arm"]: sample.value for sample in metrics["jevtime_peak_memory_bytes"]}
    assert of_arms["both"] == pytest.approx((first["peak_memory_mb"] + second["peak_memory_mb"]) * 1e6)


def test_a_server_outside_the_started_tree_has_no_figures():
    """So it is with `docker run`, whose daemon starts the server."""
    write_judge(BURN + SERVER)
    port = free_port()
    script = f"while [ ! -e asked ]; do sleep 0.05; done; exec {sys.executable} judge.py {port}"
    with subprocess.Popen(["sh", "-c", script]) as daemon:
        try:
            run = timed({"mine": served(port, 1, start=["sh", "-c", "touch asked; sleep 600"])})
        finally:
            daemon.kill()
    assert run.summary()["arms"]["mine"]["coverage"] == 1 and taken(run) is None
    assert "replica" not in run.report() and "memory" not in run.report("prometheus")


def test_each_level_of_a_sweep_has_its_own():
    write_judge("""
    def judge(state):
        held = b"x" * 50_000_000
        time.sleep(0.3)
        return "allow"
    """)
    Path("s.toml").write_text('[arms.mine]\npython = "judge.py:judge"')
    options = ["--concurrency", "4,1", "--duration", "1s", "--out", "run"]
    subprocess.run([*JEVTIME, "sweep", "s.toml", *options], check=True, capture_output=True)
    arm = jevtime.open_run("run").summary()["arms"]["mine"]
    for level in arm["levels"]:
        assert has(level["resources"], held_mb=50 * level["concurrency"])
    assert arm["resources"] == arm["levels"][arm["judged_level"]]["resources"]


def test_a_killed_run_keeps_its_figures_and_a_resume_adds_to_them():
    write_judge(f"""{BURN}
    held = b"x" * (1 if os.path.exists("resumed") else 100_000_000)
    def judge(state):
        burn(10)
        time.sleep(0.1 * (not os.path.exists("resumed")))
        return "allow"
    """)
    Path("cases.jsonl").write_text("".join(json.dumps({"state": f"case {number}"}) + "\n" for number in range(120)))
    Path("s.toml").write_text(
        '[cases]\nfile = "cases.jsonl"\n[questions.verdict]\ntype = "choice"\ncriteria = ["allow", "deny"]\n'
        '[arms.mine]\npython = "judge.py:judge"'
    )
    command = [*JEVTIME, "run", "s.toml", "--out", "run"]
    log = Path("run/log/0000-000.jsonl")
    with subprocess.Popen(command) as process:
        wait_for(lambda: log.exists() and "usage" in log.read_text())
        process.kill()
    killed = jevtime.open_run("run")
    assert killed.summary()["partial"] and has(taken(killed), cpu_ms=10, held_mb=100)
    Path("resumed").touch()
    subprocess.run([*command, "--resume"], check=True, capture_output=True)
    assert has(taken(jevtime.open_run("run")), cpu_ms=10, held_mb=100)
