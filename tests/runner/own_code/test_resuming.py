import json
from pathlib import Path

import pytest

from jevtime import InputError
from jevtime.analysis.decide.compare import compare
from jevtime.dialects.code import CodeArm
from jevtime.runner.coordinator.code_files import code_checksums
from tests.support.own_code import MINE, stored_text, timed, write_judge


def test_an_edited_file_is_refused_unless_the_run_is_too_old_to_tell():
    write_judge("judge = lambda state: 'allow'")
    assert str(Path.cwd()) not in stored_text(timed(MINE))
    write_judge("judge = lambda state: 'deny'")
    with pytest.raises(InputError, match=r"the file 'judge.py' of the arm 'mine' has changed"):
        timed(MINE, resume=True)
    manifest = json.loads(Path("run/manifest.json").read_text())
    del manifest["code_sha256"]
    Path("run/manifest.json").write_text(json.dumps(manifest))
    assert timed(MINE, resume=True).summary()["arms"]["mine"]["assigned"] == 6


@pytest.mark.parametrize(
    ("keys", "files"),
    [
        ({"python": "own/judge.py:judge"}, ["judge.py", "own/__init__.py"]),
        ({"python": "own.judge:judge"}, ["judge.py", "own/__init__.py"]),
        ({"python": "own:judge"}, ["__init__.py"]),
        ({"python": "installed:judge"}, []),
        ({"python": "<live>"}, []),
        ({"command": ["own/program", "--log", "own/calls.log"]}, ["program"]),
        ({"command": ["sh", "own/judge.py", "x" * 5000 + ".py"]}, ["sh", "judge.py", "own/__init__.py"]),
    ],
)
def test_the_files_of_the_code_are_found_and_no_others(keys, files):
    Path("own").mkdir()
    for name in ("judge.py", "__init__.py", "program", "calls.log"):
        Path("own", name).touch(mode=0o755)
    assert list(code_checksums(CodeArm(**keys), Path())) == files


def test_an_edit_to_an_imported_file_is_refused_and_one_to_a_neighbour_is_not():
    write_judge("from rules import judge")
    Path("rules.py").write_text("judge = lambda state: 'allow'")
    Path("notes.py").write_text("first = 1")
    timed(MINE)
    Path("notes.py").write_text("second = 2")
    assert timed(MINE, resume=True).summary()["arms"]["mine"]["assigned"] == 6
    Path("rules.py").write_text("judge = lambda state: 'deny'")
    with pytest.raises(InputError, match=r"the file 'rules.py' of the arm 'mine' has changed"):
        timed(MINE, resume=True)


@pytest.mark.parametrize(
    ("source", "imported"),
    [
        ("import json, plain as unused  # import unused", ["plain.py"]),
        ("def judge(state):\n    import chain", ["chain.py", "plain.py"]),
        (
            "from pack import (\n    other,  # (a comment)\n    inner,\n)",
            ["pack/__init__.py", "pack/inner.py", "pack/near.py"],
        ),
        ("from pack.near import *", ["pack/__init__.py", "pack/near.py"]),
        ("import loose.part", ["loose/part.py"]),
        ("importlib.import_module('plain')", ["plain.py"]),
        ("type Later[T] = T\nimport plain", ["plain.py"]),
    ],
)
@pytest.mark.parametrize("keys", [{"python": "own/judge.py:judge"}, {"command": ["absent", "own/judge.py"]}], ids=str)
def test_imports_are_followed_through_the_code_s_own_folder(keys, source, imported):
    files = dict.fromkeys(["plain.py", "unused.py", "pack/__init__.py", "pack/near.py", "loose/part.py"], "")
    files |= {"judge.py": source, "chain.py": "import plain, chain, judge", "pack/inner.py": "from . import near"}
    for name, text in files.items():
        Path("own", name).parent.mkdir(parents=True, exist_ok=True)
        Path("own", name).write_text(text)
    assert list(code_checksums(CodeArm(**keys), Path())) == ["judge.py", *imported]


def test_a_comparison_lists_an_edited_file():
    write_judge("judge = lambda state: 'allow'")
    before = timed(MINE, out="before").arms
    write_judge("judge = lambda state: 'deny'")
    after = timed(MINE, out="after").arms
    assert compare(before, after).differences == ["mine: the code in judge.py changed"]
    assert compare(after, after).differences == []


def test_a_damaged_run_is_refused_each_time_before_its_code_is_called():
    write_judge("open('ran', 'w').close(); judge = lambda state: 'allow'")
    timed(MINE)
    Path("ran").unlink()
    log = max(Path("run/log").glob("*.jsonl"))
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:-4]))
    for _ in range(2):
        with pytest.raises(InputError, match=log.name):
            timed(MINE, resume=True)
    assert not Path("ran").exists()
