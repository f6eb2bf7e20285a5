"""What `check` writes for CI, and what commands do where their text cannot go."""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.fixtures import steady_run
from tests.support.programs import JEVTIME

STORED = Path(__file__).parents[1] / "stored"
HOLDS = "check run --require median<1s"
FAILS = "check run --require median<1ms"


def test_junit_tells_unsure_from_failed_and_passes_neither(cli):
    steady_run(Path("run"), arm='<a>&"\x1b\uffff]]>', model="simulated-x")
    limits = ["median<1s", "median<1ms", "coverage>=99.9%", "median<1s"]
    done = cli("check", "run", *(f"--require={limit}" for limit in limits), "--output", "out/gate.xml", code=1)
    [suite] = ElementTree.parse("out/gate.xml").getroot()
    assert [suite.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["4", "1", "1", "0"]
    assert [result.tag for [result] in suite] == ["system-out", "failure", "error", "system-out"]
    assert len({case.get("name") for case in suite}) == 4 and suite[0].get("name").startswith('<a>&"')
    unsure = suite[2][0]
    assert unsure.text == unsure.get("message") and all(word in unsure.text for word in ("simulated", "To settle"))
    assert not done.stdout and "1 failed, 1 unsure" in done.stderr and "Simulated" in done.stderr


def test_a_test_keeps_its_name_when_it_begins_to_fail(cli):
    steady_run(Path("old"))
    steady_run(Path("slower"), scale=3)
    names = []
    for run, code in (("old", 0), ("slower", 1)):
        written = cli("check", run, "--baseline", "old", "--format", "junit", code=code).stdout
        names.append([case.get("name") for case in ElementTree.fromstring(written).iter("testcase")])
    assert names[0] == names[1] and "a.1: median against the baseline" in names[0]


def test_the_ending_of_the_file_names_the_format(cli):
    steady_run(Path("run"))
    cli(*FAILS.split(), "--output", "gate.json", code=1)
    [line] = json.loads(Path("gate.json").read_text())
    assert (line["passed"], line["verdict"], line["simulated"]) == (False, "fails", False)
    cli(*HOLDS.split(), "--output", "gate.md")
    assert "| ok | a.1 |" in Path("gate.md").read_text()
    assert "part of a run" in cli(*HOLDS.split(), "--output", "run/manifest.json", code=2).stderr


def test_a_check_of_nothing_does_not_pass(cli):
    assert "nothing to check" in cli("check", STORED / "sweep", "--baseline", STORED / "sweep", code=2).stderr


def redirected(command, redirection):
    """`>&0` is a pipe that nobody reads."""
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        words = ["sh", "-c", f'exec "$@" {redirection}', "sh", *JEVTIME, *command.split()]
        done = subprocess.run(words, stdin=pipe, capture_output=True, text=True, timeout=120)
    assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr
    return done


@pytest.mark.parametrize(
    ("command", "redirection", "code"),
    [
        (HOLDS, ">&-", 0),
        (FAILS, ">&- 2>&-", 1),
        (HOLDS, ">&0", 0),
        ("report run --format csv", ">&0", 0),
        ("--help", ">&0", 0),
        ("check --no-such-option", "2>&0", 2),
        ("check --no-such-option", "2>&-", 2),
    ],
)
def test_with_nobody_to_read_it_the_exit_code_stays(command, redirection, code):
    steady_run(Path("run"))
    done = redirected(command, redirection)
    assert (done.returncode, done.stdout, done.stderr) == (code, "", "")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize(
    ("command", "redirection", "named"),
    [("--version", ">/dev/full", "standard output"), (f"{HOLDS} --output /dev/full", "", "/dev/full")],
)
def test_a_result_that_finds_no_room_is_an_error(command, redirection, named):
    steady_run(Path("run"))
    done = redirected(command, redirection)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and f"{named}: No space left" in done.stderr


@pytest.mark.parametrize("redirection", ["<&- >&- 2>&-", ">&0 2>&0"])
def test_a_run_needs_no_reader(judge, redirection):
    assert redirected(f"time {judge().url} --limit 3 --out run", redirection).returncode == 0
    assert not json.loads(Path("run/summary.json").read_text())["partial"]


def test_a_line_names_its_judge_once_and_breaks_no_word(cli):
    steady_run(Path("run"), arm="a-judge-whose-name-takes-up-much-room")
    limit = "--require=a-judge-whose-name-takes-up-much-room.compliant.median<=100000ms"
    done = cli("check", "run", limit, "--output", "gate.xml")
    [case] = ElementTree.parse("gate.xml").iter("testcase")
    assert case.get("name") == "a-judge-whose-name-takes-up-much-room: compliant.median<=100000ms"
    assert all(word in done.stderr for word in ("compliant", "median", "<=100000ms"))
