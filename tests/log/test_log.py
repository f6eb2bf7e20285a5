import json
from pathlib import Path

import pytest

from jevtime import InputError, open_run
from jevtime.log.importing import import_log
from jevtime.model.records import Span
from tests.support.fixtures import attempt, build_run

LOG = (
    "Case,Time (ms),began,gold,said,p_a,p_b\n1,120.5,2027-01-02T10:00:00Z,a,A,0.8,0.2\n2,80,2027-01-02T10:00:01Z,b,,,\n"
)
MAPPING = {
    "case": "case",
    "latency": "Time (ms)",
    "start": "began",
    "label": "gold",
    "decision": "said",
    "probabilities": "p_*",
}


def imported(content, name="log.csv", mapping=MAPPING, arm="x", unit=None):
    Path(name).write_text(content)
    import_log(Path(name), Path("run"), mapping, arm, unit)
    return open_run("run").summary()


def test_a_torn_last_line_is_ignored_and_a_cut_span_ends_at_its_last_record(tmp_path):
    rows = [attempt("a", case, 500) for case in range(3)]
    run = build_run(tmp_path / "run", rows, others=[Span("turn", "a", 0)], finished=False)
    with (run.path / "log/0000-000.jsonl").open("a") as file:
        file.write('{"record":"attempt","outc')
    summary = run.summary()
    assert summary["partial"] and (summary["arms"]["a"]["assigned"], summary["arms"]["a"]["scopes_s"]["loop"]) == (
        3,
        2.5,
    )


def test_damage_and_a_later_format_are_named(tmp_path):
    folder = build_run(tmp_path / "run", [attempt("a", 0)]).path
    with (folder / "log/0000-000.jsonl").open("a") as file:
        file.write("nonsense\n")
    with pytest.raises(InputError, match="0000-000.jsonl is damaged"):
        open_run(folder).summary()
    (folder / "manifest.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="run format 2"):
        open_run(folder)


@pytest.mark.parametrize("content", [LOG, LOG.replace(",", ";").replace(".", ",")], ids=["commas", "semicolons"])
def test_an_import_gives_what_the_log_tells_and_null_for_the_rest(content):
    arm = imported(content)["arms"]["x"]
    assert (arm["coverage"], arm["reasons"], arm["latency_ms"]["compliant"]["median"]) == (0.5, {"empty": 1}, 120.5)
    assert (arm["scopes_s"]["loop"], arm["quality"]["verdict"]["brier"]) == pytest.approx((1.08, 0.04))
    assert (
        arm["scopes_s"]["session"] is arm["cost_per_1000"] is arm["connected_share"] is arm["phases_ms"]["wait"] is None
    )


def test_a_second_import_adds_an_arm_with_new_cases_and_options():
    imported(LOG)
    rows = [{"id": n, "s": 0.5, "gold": gold, "p": {"c": 0.7, "a": 0.3}} for n, gold in ((1, "a"), (3, "c"))]
    mapping = {"case": "id", "latency": "s", "label": "gold", "probabilities": "p"}
    summary = imported(json.dumps(rows), "log.json", mapping, "y")
    assert summary["run"]["cases"] == 3 and summary["pairs"][0]["median_ratio"] == pytest.approx(500 / 120.5)
    assert [arm["quality"]["verdict"]["correct"] for arm in summary["arms"].values()] == [1, 1]
    for content, arm, message in (
        (LOG, "x", "already has an arm"),
        (LOG.replace("Z,a,", "Z,b,"), "z", "another gold label"),
    ):
        with pytest.raises(InputError, match=message):
            imported(content, arm=arm)
    assert open_run("run").summary() == summary


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("120.5", '"1,205"', "line 2: latency '1,205' is ambiguous"),
        ("120.5", "-1", "not between"),
        ("120.5", "slow", "not a plain number"),
        ("120.5", "", "line 2: .*no latency"),
        ("said", "says", "no column 'said'"),
        (",,,\n", ",,,\nTotal,200.5\n", "line 4: the row 'Total' looks like a note or a total"),
        (",80,", ',"80,5",', "both decimal points and decimal commas"),
        ("2027-01-02T10:00:0", "46389.4166", "count of days"),
        ("0.8", "80", "not between 0 and 1"),
    ],
)
def test_a_bad_log_is_refused_and_writes_nothing(old, new, message):
    with pytest.raises(InputError, match=message):
        imported(LOG.replace(old, new).replace("Z,", ","))
    assert not Path("run/manifest.json").exists()


def test_a_unit_is_never_guessed():
    with pytest.raises(InputError, match="--unit"):
        imported("latency\n5\n", mapping={"latency": "latency"})
    with pytest.raises(InputError, match="contradicts"):
        imported("lat_s\n5\n", mapping={"latency": "lat_s"}, unit="ms")
    arm = imported("latency,y\n5,a\n", mapping={"latency": "latency", "label": "y"}, unit="s")["arms"]["x"]
    assert (arm["scopes_s"]["summed"], arm["quality"]["verdict"]["accuracy"]) == (5, None)


def test_each_column_may_have_its_own_unit_and_grouped_digits():
    mapping = {"latency": "latencyMs", "start": "start_s"}
    scopes = imported('latencyMs,start_s\n"1,400.25",0\n2 000.25,3\n', mapping=mapping)["arms"]["x"]["scopes_s"]
    assert (scopes["summed"], scopes["loop"]) == pytest.approx((3.4005, 5.00025))


def test_a_measured_run_takes_no_import(tmp_path):
    build_run(tmp_path / "run", [attempt("a", 0)])
    with pytest.raises(InputError, match="measured run"):
        imported(LOG)
