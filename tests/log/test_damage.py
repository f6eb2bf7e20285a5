"""A damaged run is refused with the cause, or is partial, or gives the very figures that it gave before."""

import shutil
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import jevtime
from jevtime import InputError, open_run
from jevtime.importing.arm import import_log
from tests.support.fake import FakeJudge
from tests.support.programs import free_port

STORED = Path(__file__).parents[1] / "stored"
RELEASED = [STORED / name for name in ("sweep", "killed", "imported", "0.2.0/own-code", "0.2.0/grid", "0.2.0/search")]


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    """A timed run of two arms and two workers, and an import of two logs."""
    folder = tmp_path_factory.mktemp("fresh")
    server = FakeJudge()
    try:
        arms = {"arms": {"a": {"url": server.url}, "b": {"url": server.url}}}
        jevtime.run(arms, folder / "measured", limit=10, concurrency=2, workers=2, duration="50ms")
    finally:
        server.close()
    (folder / "log.csv").write_text("ms,said\n10,a\n20,b\n30,a\n")
    for arm in "xy":
        import_log(folder / "log.csv", folder / "imported", {"latency": "ms", "decision": "said"}, arm, None)
    return [folder / "measured", folder / "imported"]


def lines_of(path):
    return path.read_bytes().splitlines(keepends=True)


def cut_at_a_line(path, draw):
    lines = lines_of(path)
    path.write_bytes(b"".join(lines[: draw(st.integers(0, len(lines) - 1))]))


def cut_between_turns(path, draw):
    """The hardest cut to notice, since it leaves no span open."""
    lines = lines_of(path)
    ends = [number for number, line in enumerate(lines[:-1], 1) if b'"end_ns"' in line]
    path.write_bytes(b"".join(lines[: draw(st.sampled_from([1, *ends]))]))


def cut_at_a_byte(path, draw):
    content = path.read_bytes()
    path.write_bytes(content[: draw(st.integers(0, len(content) - 1))])


def cut_the_beginning(path, draw):
    lines = lines_of(path)
    path.write_bytes(b"".join(lines[draw(st.integers(1, len(lines))) :]))


def delete(path, draw):
    path.unlink()


def copy(path, draw):
    name = draw(st.sampled_from([f"{path.stem} (1)", f"{path.stem} - Copy", "0000-002", "0000-003", "0001-000"]))
    if name != path.stem:
        shutil.copy(path, path.with_stem(name))


def swap_lines(path, draw):
    lines = lines_of(path)
    first, second = (draw(st.integers(0, len(lines) - 1)) for _ in range(2))
    lines[first], lines[second] = lines[second], lines[first]
    path.write_bytes(b"".join(lines))


def drop_or_repeat_a_line(path, draw):
    lines = lines_of(path)
    number = draw(st.integers(0, len(lines) - 1))
    lines[number] *= draw(st.sampled_from([0, 2]))
    path.write_bytes(b"".join(lines))


def change_a_byte(path, draw):
    content = bytearray(path.read_bytes())
    content[draw(st.integers(0, len(content) - 1))] = draw(st.sampled_from(b"\x00\xff7a"))
    path.write_bytes(content)


LOSSES = [cut_at_a_line, cut_between_turns, cut_at_a_byte, cut_the_beginning, delete, copy]
EDITS = [swap_lines, drop_or_repeat_a_line, change_a_byte]


@cache
def summary_of(folder):
    return open_run(folder).summary()


def copied(original):
    shutil.rmtree("run", ignore_errors=True)
    return Path(shutil.copytree(original, "run"))


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_damaged_run_never_gives_other_figures(fresh, data):
    original = data.draw(st.sampled_from([*RELEASED, *fresh]))
    folder = copied(original)
    path = data.draw(st.sampled_from([folder / "cases.jsonl", *sorted(folder.glob("log/*.jsonl"))]))
    has_checksum = original in fresh or path.name == "cases.jsonl"
    data.draw(st.sampled_from(LOSSES + EDITS if has_checksum else LOSSES))(path, data.draw)
    if data.draw(st.booleans()):
        (folder / "summary.json").unlink(missing_ok=True)
    try:
        summary = open_run(folder).summary()
    except InputError as error:
        assert ("cases.jsonl" if path.name == "cases.jsonl" else str(folder / "log")) in str(error)
    else:
        assert summary == summary_of(original) or (summary["partial"] and not has_checksum)


def test_a_released_run_of_a_fixed_length_is_held_to_its_summary():
    folder = copied(STORED / "0.2.0/grid")
    segment = folder / "log/0000-001.jsonl"
    lines = lines_of(segment)
    last_turn = max(n for n, line in enumerate(lines) if b'"kind":"turn"' in line and b'"end_ns"' not in line)
    segment.write_bytes(b"".join(lines[:last_turn]))
    manifest = folder / "manifest.json"
    manifest.write_text(
        manifest.read_text().replace('"load": {', '"load": {"duration": 1,', 1).replace('"duration": null,', "")
    )
    with pytest.raises(InputError, match="where the run made at least 24"):
        open_run(folder).summary()


def test_line_ends_that_git_changed_are_no_damage(fresh):
    for original in (fresh[0], STORED / "sweep"):
        for path in copied(original).rglob("*.json*"):
            path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        assert open_run("run").summary() == summary_of(original)


@pytest.mark.parametrize("command", [["check", "--require", "coverage>=1%"], ["report", "--format", "csv"]])
def test_commands_refuse_a_cut_run_before_they_print(cli, command):
    segment = copied(STORED / "0.2.0/own-code") / "log/0000-001.jsonl"
    segment.write_bytes(b"".join(lines_of(segment)[:20]))
    done = cli(command[0], "run", *command[1:], code=2)
    assert done.stdout == "" and "0000-001.jsonl was cut short" in done.stderr


def test_a_damaged_run_is_not_resumed(cli):
    cases = copied(STORED / "killed") / "cases.jsonl"
    cases.write_bytes(b"".join(reversed(lines_of(cases))))
    port = str(free_port())
    Path("s.toml").write_text((STORED / "scenario.toml").read_text().replace("9411", port))
    assert "cases.jsonl was reordered" in cli("run", "s.toml", "--out", "run", "--resume", code=2).stderr


def test_an_import_adds_nothing_to_a_damaged_run(fresh):
    (copied(fresh[1]) / "log/0001-000.jsonl").unlink()
    with pytest.raises(InputError, match="0001-000.jsonl is missing"):
        import_log(fresh[1].parent / "log.csv", Path("run"), {"latency": "ms"}, "z", None)
