"""The manual's examples, run against the simulator."""

import os
import re
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

import pytest

from jevtime.analysis.explain.warnings import ADVICE
from jevtime.api.measure import make_plan
from jevtime.dialects import ARM_TYPES
from jevtime.model.scenario import CaseSource, Load
from jevtime.scenario.presets import PRESETS
from tests.support.programs import served

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def kind_of(line):
    """Neighbours of one kind do not depend on each other, and mostly wait, so they run at the same time."""
    if re.match("jevtime (time|run|sweep) ", line) and "--resume" not in line:
        return "measures"
    return "reads" if re.match("jevtime (report|compare|check|cascade) ", line) else object()


def run_line(line):
    assert "typesafe" not in line or "--dry-run" in line
    done = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=120)
    saw_noise = "--baseline" in line and done.returncode == 1 and "median<=10x" in done.stdout
    assert done.returncode == 0 or saw_noise, f"{line}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "(?:sh|python)")], ids=lambda page: page.name)
def test_commands_and_programs_run(page, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    with served("sim", "--latency", "lognormal:5ms:0.3", "--capacity", 4, "--fault", "truncated=0.01") as url:

        def local(text):
            return text.replace("127.0.0.1:8008", url.removeprefix("http://"))

        for program in blocks(page, "python"):
            exec(local(program), {})
        for _, lines in groupby("".join(blocks(page, "sh")).splitlines(), key=kind_of):
            with ThreadPoolExecutor(4) as threads:
                list(threads.map(run_line, map(local, lines)))
            for file in Path().glob("*.toml"):
                file.write_text(local(file.read_text()))


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "toml")], ids=lambda text: text[:20])
def test_scenarios_load(text):
    Path("cases.jsonl").write_text('{"id": 1, "state": "x", "label": "hold"}')
    Path("pairs.csv").write_text("input,output_1,output_2,label\nq,a,b,2")
    assert make_plan({"arms": {"a": {"url": "kev"}}} | tomllib.loads(text)).cases


def test_every_key_preset_and_warning_is_documented():
    manual = " ".join(page.read_text(encoding="utf-8") for page in PAGES)
    names = [
        *(key for kind in ARM_TYPES.values() for key in kind.__struct_fields__),
        *Load.__struct_fields__,
        *CaseSource.__struct_fields__,
        *PRESETS,
        *ADVICE,
    ]
    assert [name for name in names if not re.search(rf"`{name}[` .]|\n{name} =", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_showcase_can_be_run_again():
    assert len(make_plan(ROOT / "results" / "showcase" / "scenario.toml").arms) == 6
