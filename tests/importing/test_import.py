import json
import shutil
from pathlib import Path

import pytest

from jevtime import InputError, open_run
from jevtime.importing.arm import import_log
from tests.support.cases import INPUTS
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


def imported(content, name="log.csv", mapping=MAPPING, arm="x", unit=None, **options):
    Path(name).write_text(content)
    import_log(Path(name), Path("run"), mapping, arm, unit, **options)
    return open_run("run").summary()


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


def arm_of(rows, **options):
    """Imports rows whose columns are named after their fields."""
    mapping = {name: name for name in ("label", "decision", "swapped_as_said") if name in rows[0]}
    mapping |= {"latency": "ms"} | options.pop("mapping", {})
    return imported(json.dumps([{"ms": 10} | row for row in rows]), "log.json", mapping, **options)["arms"]["x"]


def given(name, unit=None, **mapping):
    notes = import_log(INPUTS / name, Path("run"), mapping, "x", unit)
    return open_run("run").summary()["arms"]["x"], " ".join(notes)


def median(arm):
    return arm["latency_ms"]["compliant"]["median"]


@pytest.mark.parametrize("mapping", [{}, {"error": "error_code"}, {"status": "error_code"}])
def test_refused_requests_are_not_verdicts(mapping):
    arm, notes = given("log-failed-requests.jsonl", latency="latency_s", **mapping)
    assert (arm["coverage"], median(arm), arm["reasons"]) == (0.4, 2500, {"http_429": 3})
    assert "'error_code': 3 of 5" in notes


@pytest.mark.parametrize("gold", [{"label": "gold"}, {}])
def test_placeholders_are_not_verdicts(gold):
    arm, notes = given("log-placeholders.csv", case="id", latency="ms", decision="said", **gold)
    assert (arm["coverage"], median(arm)) == pytest.approx((2 / 7, 925))
    assert arm["reasons"] == {"empty": 4, "unknown_label": 1} and "'ERROR' (1)" in notes


@pytest.mark.parametrize(("field", "is_right"), [("swapped_as_said", True), ("swapped", False)])
def test_a_swapped_verdict_may_be_in_the_swapped_orders_terms(field, is_right):
    arm, notes = given("log-swapped-as-said.jsonl", label="gold", decision="first", **{field: "second"})
    assert arm["coverage"] == 1
    assert (arm["quality"]["verdict"]["accuracy"] == 1) is is_right
    assert ("swapped_as_said" in notes) is not is_right


def test_a_tie_is_never_one_of_the_swapped_answers():
    said = [("tie", "tie", "tie"), ("B", "B", "A"), ("A", "A", "B")]
    rows = [{"label": gold, "decision": first, "swapped_as_said": second} for gold, first, second in said]
    assert arm_of(rows)["quality"]["verdict"]["accuracy"] == 1


def test_a_verdict_with_no_time_counts_but_is_not_timed():
    arm, _ = given("cases-preference.jsonl", unit="s", latency="time_per_example", decision="preference")
    assert (arm["outcomes"]["compliant"], arm["coverage"]) == (3, 1)
    for population in ("compliant", "to_verdict"):
        assert (arm["latency_ms"][population]["n"], arm["latency_ms"][population]["median"]) == (2, 850)


def test_a_log_of_times_alone_may_lack_some_and_the_import_says_so():
    arm, notes = given("cases-preference.jsonl", unit="s", latency="time_per_example")
    assert (arm["assigned"], arm["latency_ms"]["to_verdict"]["n"], median(arm)) == (3, 2, 850)
    assert "No latency in 1 of 3 rows, first in line 3" in notes


def test_a_log_of_times_alone_with_no_time_is_refused():
    with pytest.raises(InputError, match="no row has a latency"):
        imported('{"id": 1, "judge": "a", "ms": null}', "log.jsonl", {"latency": "ms"})


@pytest.mark.parametrize(
    ("field", "values", "reasons"),
    [
        ("ok", [True, "TRUE", 1, False, "no", None], {"reported": 3}),
        ("status", [200, "200 OK", 201.0, 429, "503", 0], {"http_429": 1, "http_503": 1, "reported": 1}),
        ("status", ["ok", "Success", "completed", "timeout", "OVERLOADED", ""], {"reported": 3}),
        ("error", [None, "", "None", "boom", {"code": 7}, 500], {"reported": 2, "http_500": 1}),
        ("error", [False, 0, [], True, 1, ["boom"]], {"reported": 3}),
    ],
)
def test_a_mapped_column_says_which_requests_failed(field, values, reasons):
    arm = arm_of([{"x": value, "ms": 10 * n} for n, value in enumerate(values)], mapping={field: "x"})
    assert (arm["coverage"], median(arm), arm["reasons"]) == (0.5, 10, reasons)


def test_a_failure_takes_away_a_default_verdict_and_keeps_its_status():
    rows = [{"decision": "a", "s": 200, "e": None}, {"decision": "a", "s": 500, "e": "boom"}]
    arm = arm_of(rows, mapping={"status": "s", "error": "e"})
    assert (arm["coverage"], arm["reasons"]) == (0.5, {"http_500": 1})


@pytest.mark.parametrize(
    ("fine", "failed", "advice"),
    [
        ({"error": None}, {"error": "Connection reset"}, "error=error"),
        ({}, {"errorMessage": "boom"}, "error=errorMessage"),
        ({"error_line": 0}, {"error_line": 137}, "error=error_line"),
        ({"success": True}, {"success": False}, "ok=success"),
        ({"reply": {"status": "ok"}}, {"reply": {"status": "timed out"}}, "status=reply.status"),
        ({"finish_reason": "stop"}, {"finish_reason": "error"}, "status=finish_reason"),
    ],
)
def test_a_column_that_may_record_failures_is_asked_about(fine, failed, advice):
    with pytest.raises(InputError, match=f"seems to record failed requests.*--map '{advice}'"):
        arm_of([fine, failed])
    field, column = advice.split("=")
    assert arm_of([fine, failed], mapping={field: column})["coverage"] == 0.5
    shutil.rmtree("run")
    assert arm_of([fine, failed], ignored=[column])["coverage"] == 1


def test_a_column_that_only_explains_missing_verdicts_is_used():
    arm = arm_of([{"decision": "a", "error": ""}, {"decision": "", "error": "boom"}])
    assert arm["reasons"] == {"reported": 1}


def test_columns_that_only_sound_like_failures_are_left_alone():
    row = {"abs_error": 0.25, "exit_code": 0, "status": "reviewed", "max_tokens": 500, "code": "x = 1", "errors": 0}
    assert arm_of([row, row])["coverage"] == 1


@pytest.mark.parametrize(
    ("row", "column"), [({"p": {"success": 0, "failure": 1}}, "p"), ({"p_success": 0, "p_failure": 1}, "p_*")]
)
def test_probabilities_of_labels_that_sound_like_failures_are_left_alone(row, column):
    assert arm_of([row, row], mapping={"probabilities": column})["coverage"] == 1


def test_the_known_labels_are_the_gold_ones_and_the_declared_ones():
    rows = [{"label": gold, "decision": said} for gold, said in (("allow", "allow"), ("deny", "hold"), ("NA", "deny"))]
    assert arm_of(rows)["reasons"] == {"unknown_label": 1}
    shutil.rmtree("run")
    arm = arm_of(rows, labels=["allow", "hold", "deny"])
    assert (arm["coverage"], arm["quality"]["verdict"]["accuracy"]) == (1, 0.5)


def test_a_slip_of_typing_in_the_gold_makes_no_new_label():
    rows = [{"label": gold, "decision": said} for gold, said in (("a.", "a"), ("b", "b"), ("a", "a"))]
    assert arm_of(rows)["quality"]["verdict"]["correct"] == 3


def test_one_gold_label_does_not_close_the_list():
    arm = arm_of([{"label": "safe", "decision": said} for said in ("safe", "unsafe")])
    assert (arm["coverage"], arm["quality"]["verdict"]["accuracy"]) == (1, 0.5)


def test_a_label_that_looks_like_a_missing_value_must_be_declared():
    rows = [{"label": label, "decision": label} for label in ("None", "Mild", "Severe")]
    with pytest.raises(InputError, match="'None' is both gold and decision"):
        arm_of(rows)
    assert arm_of(rows, labels=["None", "Mild", "Severe"])["quality"]["verdict"]["correct"] == 3


def test_the_command_takes_labels_and_ignored_columns_and_says_what_it_did(cli):
    Path("log.csv").write_text("ms,said,success,http\n5,a,0,200\n6,b,1,200\n7,c,1,200\n1,,0,429\n")
    options = ["--labels", "a, b", "--ignore", "success", "--map", "latency=ms,decision=said"]
    said = cli("import", "log.csv", "--out", "run", *options).stderr
    assert open_run("run").summary()["arms"]["log"]["reasons"] == {"unknown_label": 1, "http_429": 1}
    assert "'http': 1 of 4" in said and "'c' (1)" in said
