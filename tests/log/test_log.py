import pytest

from jevtime import InputError, open_run
from jevtime.model.records import Span
from tests.support.fixtures import attempt, build_run


def test_a_torn_last_line_is_ignored_and_a_cut_span_ends_at_its_last_record(tmp_path):
    rows = [attempt("a", case, 500) for case in range(3)]
    run = build_run(tmp_path / "run", rows, others=[Span("turn", "a", 0)], finished=False, checksums=False)
    with (run.path / "log/0000-000.jsonl").open("a") as file:
        file.write('{"record":"attempt","outc')
    summary = run.summary()
    assert summary["partial"] and (summary["arms"]["a"]["assigned"], summary["arms"]["a"]["scopes_s"]["loop"]) == (
        3,
        2.5,
    )


def test_damage_and_a_later_format_are_named(tmp_path):
    folder = build_run(tmp_path / "run", [attempt("a", 0)], checksums=False).path
    with (folder / "log/0000-000.jsonl").open("a") as file:
        file.write("nonsense\n")
    with pytest.raises(InputError, match="0000-000.jsonl is damaged"):
        open_run(folder).summary()
    (folder / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="run format 2"):
        open_run(folder)
