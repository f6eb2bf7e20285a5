"""The installed command on Windows Python. `make test-windows` runs this file, which `make test` does not collect.

Wine finds wrong calls, paths and encodings. Its timing means nothing, so no test here says how long anything took.
"""

import csv
import io
import json
import os
import socket
import subprocess
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from prometheus_client.parser import text_string_to_metric_families

from jevtime.report.formats import FORMATS
from tests.support.fake import CHUNKED, chunk
from tests.support.programs import free_port
from tests.support.replies import delta, events

ARM = "Prüfer 审"
DEMO_ARMS = {"hosted", "local", "generative"}


def windows(*arguments, program="from jevtime.cli import main; main()", code=0, cwd=None):
    """What the command prints."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Wine runs only in a private network namespace"
    command = ["wine", os.environ["WINDOWS_PYTHON"], "-c", program, *map(str, arguments)]
    done = subprocess.run(command, input=b"", capture_output=True, cwd=cwd, timeout=300)
    complaints = done.stderr.decode(errors="replace")
    assert done.returncode == code and "Traceback" not in complaints, complaints
    return done.stdout


def summary(run):
    return json.loads(windows("report", run, "--format", "json"))


def scored(run):
    records = [json.loads(line) for path in Path(run).glob("log/*.jsonl") for line in path.read_bytes().splitlines()]
    return [each for each in records if each["record"] == "attempt" and each.get("phase", "scored") == "scored"]


def simulated(latency):
    """A scenario whose one judge is started by the Windows program."""
    port = str(free_port())
    start = ["jevtime", "serve", "sim", "--port", port, "--latency", latency]
    lines = [f'[arms."{ARM}"]', f'url = "http://127.0.0.1:{port}/v1/chat/completions"', f"start = {start}"]
    Path("s.toml").write_text("\r\n".join(lines), encoding="utf-8")
    return "s.toml"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Übung 演示")
    windows("demo", "--out", "demo", cwd=folder)
    return folder / "demo"


def test_the_demo_times_its_three_judges(demo):
    assert json.loads((demo / "manifest.json").read_bytes())["machine"]["system"].startswith("Windows")
    arms = summary(demo)["arms"]
    assert {name: arm["assigned"] for name, arm in arms.items()} == dict.fromkeys(DEMO_ARMS, 100)
    assert arms["hosted"]["coverage"] == arms["local"]["coverage"] == 1
    assert set(arms["generative"]["reasons"]) <= {"truncated"}


def test_sixteen_streams_all_give_a_verdict_and_a_first_token(judge, scenario):
    all_have_begun = threading.Barrier(16, timeout=60)

    def stream_in_step(request):
        """So the worker finds many streams ready when none awaits its first token."""
        first, *rest = events(
            delta(content='{"verdict": '), *[delta(content=" ")] * 50, delta("stop", content='"allow"}')
        )
        request.socket.sendall(CHUNKED + chunk(first))
        all_have_begun.wait()
        time.sleep(0.2)
        for event in rest:
            request.socket.sendall(chunk(event))
        return chunk(b"")

    url = f"http://127.0.0.1:{judge(stream_in_step).port}/v1/chat/completions"
    file = scenario(url, before="load.warmup = 0", model="m", stream=True)
    windows("run", file, "--concurrency", 16, "--limit", 64, "--out", "run")
    arm = summary("run")["arms"]["a"]
    assert (arm["assigned"], arm["coverage"]) == (64, 1)
    assert all(0 < each["first_token_ns"] <= each["interval_ns"] for each in scored("run"))


def test_at_a_rate_no_request_leaves_before_it_is_due():
    windows("run", simulated("9ms"), "--rate", 50, "--limit", 200, "--out", "run")
    arm = summary("run")["arms"][ARM]
    assert (arm["assigned"], arm["coverage"]) == (200, 1)
    assert min(each["start_ns"] - each["scheduled_ns"] for each in scored("run")) >= 0


def test_a_killed_run_resumes_and_has_each_case_once():
    scenario = simulated("100ms")
    killed_after_five_cases = (
        "import os, pathlib, threading, time\n"
        "from jevtime.cli import main\n"
        "def kill():\n"
        "    while sum(log.read_bytes().count(b'\"case\":') for log in pathlib.Path('run').glob('log/*.jsonl')) < 5:\n"
        "        time.sleep(0.05)\n"
        "    os.kill(os.getpid(), 9)\n"
        "threading.Thread(target=kill, daemon=True).start()\n"
        "main()"
    )
    windows("run", scenario, "--limit", 60, "--out", "run", program=killed_after_five_cases, code=9)
    assert 0 < len(scored("run")) < 60
    windows("run", scenario, "--limit", 60, "--out", "run", "--resume")
    assert sorted(each["case"] for each in scored("run")) == list(range(60))
    assert summary("run")["arms"][ARM]["outcomes"]["compliant"] == 60


def test_a_gate_exits_with_its_result(demo):
    windows("check", demo, "--require", "coverage>=50%")
    windows("check", demo, "--require", "median<1ms", code=1)


IS_WHOLE = {
    "table": lambda text: all(name in text for name in DEMO_ARMS),
    "md": lambda text: all(f"| {name}" in text for name in DEMO_ARMS),
    "json": lambda text: set(json.loads(text)["arms"]) == DEMO_ARMS,
    "csv": lambda text: {row["arm"] for row in csv.DictReader(io.StringIO(text, newline=""))} == DEMO_ARMS,
    "html": lambda text: "vegaEmbed" in text and text.rstrip().endswith("</html>"),
    "svg": lambda text: ElementTree.fromstring(text).tag.endswith("svg"),
    "hdr": lambda text: all(f"Tag={name}" in text for name in DEMO_ARMS),
    "prometheus": lambda text: any(family.samples for family in text_string_to_metric_families(text)),
}


@pytest.mark.parametrize("form", FORMATS)
def test_each_format_is_whole_in_a_file_and_in_a_pipe(demo, form):
    windows("report", demo, "--format", form, "--output", "report")
    for report in (Path("report").read_bytes(), windows("report", demo, "--format", form)):
        assert b"\r\r" not in report
        assert IS_WHOLE[form](report.decode("utf-8-sig"))
