import gc
import json
import os
import subprocess
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

import jevtime
from tests.support.fake import FakeJudge
from tests.support.programs import JEVTIME

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own folder, and no proxy or key of the machine's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in [name for name in os.environ if name.lower().endswith(("_proxy", "_api_key"))]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def short_collections():
    """Fake judges are threads of this process, and a collection of all that it holds would pause them for long."""
    gc.freeze()


@pytest.fixture
def judge():
    started = []

    def start(*arguments, **options):
        started.append(FakeJudge(*arguments, **options))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def run():
    """Times arms, given as fake judges or as tables, on the built-in cases."""
    numbers = count()

    def start(arms, limit=5, out=None, tables=None, **load):
        arms = arms if isinstance(arms, dict) and "url" not in arms else {"a": arms}
        arms = {name: arm if isinstance(arm, dict) else {"url": arm.url} for name, arm in arms.items()}
        return jevtime.run({"arms": arms} | (tables or {}), out or f"run-{next(numbers)}", limit=limit, **load)

    return start


@pytest.fixture
def cli():
    def call(*arguments, code=0, **options):
        command = [*JEVTIME, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stdout + done.stderr
        return done

    return call


@pytest.fixture
def scenario():
    """Writes s.toml with one arm, `a`."""

    def write(url, before="", **keys):
        lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
        Path("s.toml").write_text(f'{before}\n[arms.a]\nurl = "{url}"\n{lines}')
        return "s.toml"

    return write


@pytest.fixture
def data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return folder
