"""Logs in the shapes that other tools write. All are made up."""

import json
import random
import re
import shlex
from pathlib import Path

import pytest

from jevtime import InputError, open_run
from jevtime.importing.arm import import_log
from jevtime.scenario.arrivals import read_arrivals
from tests.support.cases import INPUTS


def imported(file, pairs, unit=None, **options):
    """The count of requests, the coverage and the median in ms."""
    mapping = dict(pair.split("=") for pair in shlex.split(pairs))
    import_log(Path(file), Path("run"), mapping, "x", unit, **options)
    arm = open_run("run").summary()["arms"]["x"]
    return arm["assigned"], arm["coverage"], arm["latency_ms"]["compliant"]["median"]


def saved(rows):
    Path("log.json").write_text(json.dumps(rows))
    return "log.json"


LONG_FORMAT = "latency=metric_value status=status start=timestamp"
SPAN_TIMES = "start=startTimeUnixNano end=endTimeUnixNano"


@pytest.mark.parametrize(
    ("name", "pairs", "options", "right"),
    [
        ("long-format.csv", LONG_FORMAT, {"unit": "ms", "where": ["metric_name=http_req_duration"]}, (80, 1, 420)),
        ("cached-rows.json", "latency=latencyMs", {"where": ["response.cached=false"]}, (2, 1, 1000)),
        ("unset-status.csv", "latency=latency_ms status=status_code", {}, (4, 0.75, 200)),
        ("nested-rows.json", "latency=latencyMs", {"ignored": ["response.cached"]}, (5, 1, 4)),
        ("nested-rows.json#$.results.results[?@.response.cached == false]", "latency=latencyMs", {}, (2, 1, 1000)),
        ("split-by-outcome.json", "latency=requests.successful.request_latency", {"unit": "s"}, (4, 0.75, 600)),
        ("split-by-outcome.json", "latency=request_latency", {"unit": "s"}, (4, 0.75, 600)),
        ("split-by-outcome.json#$..requests.*[*]", "latency=request_latency", {"unit": "s"}, (4, 0.75, 600)),
        ("spans.json", SPAN_TIMES, {}, (3, 1, 200)),
        ("start-end.csv", "start=start_time end=end_time", {}, (3, 1, 200)),
        ("nanoseconds.jsonl", "latency=latency start=timestamp status=code", {"unit": "ns"}, (5, 0.8, 250)),
        ("columns-and-totals.json", "latency=ttfts error=errors", {"unit": "s"}, (4, 0.75, 100)),
    ],
)
def test_each_log_gives_its_right_figures(name, pairs, options, right):
    assert imported(INPUTS / f"log-{name}", pairs, **options) == right


@pytest.mark.parametrize(
    ("name", "pairs", "message"),
    [
        ("long-format.csv", LONG_FORMAT, r"--where metric_name=http_req_duration +\(80 rows, median 420 ms"),
        ("cached-rows.json", "latency=latencyMs", r"--where response.cached=false +\(2 rows, median 1,000 ms"),
        ("nested-rows.json", "latency=latencyMs", r"--where response.cached=true +\(3 rows"),
        ("summary-table.csv", "'latency=Median Response Time'", "a summary of many requests"),
        ("summary-table.csv", "latency=95%", "a summary of many requests"),
        ("summary-table.csv", "'latency=Request Count'", "'Aggregated' looks like a note or a total"),
    ],
)
def test_rows_that_are_not_all_requests_stop_the_import(name, pairs, message):
    with pytest.raises(InputError, match=message):
        imported(INPUTS / f"log-{name}", pairs, unit="ms")
    assert not Path("run/manifest.json").exists()


def test_each_option_that_the_stop_shows_settles_it(cli):
    command = ["import", INPUTS / "log-long-format.csv", "--unit", "ms", "--map", *LONG_FORMAT.split()]
    said = cli(*command, "--out", "run", code=2).stderr
    for option, counts in (("--where", [80]), ("--map", [80] * 5), ("--ignore", [400])):
        offered = re.findall(rf"{option}[ =]\S+", said)[0]
        cli(*command, "--out", option.strip("-"), *offered.split())
        assert [arm["assigned"] for arm in open_run(option.strip("-")).summary()["arms"].values()] == counts


def test_a_flag_that_only_the_quick_rows_have_splits_them_however_long_its_object():
    rows = [{"ms": 900, "reply": {"text": "x" * 500}}] * 5 + [{"ms": 2, "reply": {"text": "x" * 500, "hit": 1}}] * 9
    with pytest.raises(InputError, match="'reply.hit' splits"):
        imported(saved(rows), "latency=ms")
    assert imported("log.json", "latency=ms", where=["reply.hit="]) == (5, 1, 900)


def test_failures_arms_and_chance_make_no_kinds():
    rng = random.Random(0)
    rows = [
        {"judge": judge, "host": f"{judge}.test", "topic": n % 20, "ms": scale * rng.lognormvariate(0, 2)}
        for judge, scale in (("quick", 10), ("slow", 1000))
        for n in range(60)
    ]
    rows += [{"judge": "slow", "http": 429, "retry": True, "ms": 1}] * 20
    import_log(Path(saved(rows)), Path("run"), {"latency": "ms", "arm": "judge"}, None, None)
    assert [arm["coverage"] for arm in open_run("run").summary()["arms"].values()] == [1, 0.75]


def test_where_takes_any_value_of_a_column_and_all_of_the_columns():
    rows = [{"route": route, "try": number, "ms": 10} for route in "abc" for number in (1, 2)]
    with pytest.raises(InputError, match="no row meets --where; the log has 'route=a', 'route=b', 'route=c'"):
        imported(saved(rows), "latency=ms", where=["route=d"])
    with pytest.raises(InputError, match="no column 'rout'; did you mean 'route'"):
        imported("log.json", "latency=ms", where=["rout=a"])
    assert imported("log.json", "latency=ms", where=["route=A", "route=b", "try=1.0"])[0] == 2


def test_an_end_and_a_latency_give_the_start():
    imported(saved([{"at": 10, "s": 2}, {"at": 11, "s": 0.5}]), "end=at latency=s")
    assert open_run("run").summary()["arms"]["x"]["scopes_s"]["loop"] == 3


def test_a_latency_of_many_seconds_may_be_in_nanoseconds():
    assert imported(saved([{"took_ns": 90 * 10**9}]), "latency=took_ns") == (1, 1, 90_000)


@pytest.mark.parametrize(
    ("row", "pairs", "message"),
    [
        ({"a": 5, "b": 7.5}, "start=a end=b", "has no unit"),
        ({"a_ms": 7, "b_ms": 5}, "start=a_ms end=b_ms", "is before the start"),
        ({"a": 1_780_000_000, "b": 1_780_000_001}, "start=a end=b", "too coarse"),
        ({"b": 1}, "end=b", "end goes with one of start and latency"),
    ],
)
def test_a_start_and_an_end_that_give_no_sure_time_are_refused(row, pairs, message):
    with pytest.raises(InputError, match=message):
        imported(saved([row]), pairs)


def test_a_span_with_the_code_of_an_error_is_not_taken_for_an_answer():
    document = json.loads((INPUTS / "log-spans.json").read_text())
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][2]["status"] = {"code": 2}
    with pytest.raises(InputError, match="--map 'status=status.code'"):
        imported(saved(document), SPAN_TIMES)
    assert imported("log.json", f"{SPAN_TIMES} status=status.code") == (3, 2 / 3, 150)


def test_tables_side_by_side_are_not_pooled():
    with pytest.raises(InputError, match=r"log.json#\$.warmup\[\*\]"):
        imported(saved({"warmup": [{"ms": 900}], "measured": [{"ms": 90}]}), "latency=ms")
    assert imported("log.json", "latency=measured.ms") == (1, 1, 90)


def test_failures_that_are_listed_with_other_columns_are_neither_dropped_nor_counted_unasked():
    with pytest.raises(InputError, match=r"log.json#\$.errors\[\*\]"):
        imported(saved({"errors": [{"why": "boom"}], "results": [{"ms": 90}]}), "latency=ms")
    assert imported("log.json#$['results','errors'][*]", "latency=ms") == (2, 0.5, 90)


def test_failures_that_have_more_columns_do_not_displace_the_answers():
    rows = {"failed": [{"ms": 1, "why": "boom"}], "done": [{"ms": 90}]}
    assert imported(saved(rows), "latency=ms error=why") == (2, 0.5, 90)


def test_a_row_with_a_number_but_no_time_is_no_note():
    assert imported(saved([{"n": 1, "ms": None}, {"n": 2, "ms": 5}]), "latency=ms") == (2, 1, 5)


def test_a_request_with_the_label_mean_is_no_total():
    Path("log.csv").write_text("gold,ms\nmean,10\nkind,20\nmean,30\n")
    assert imported("log.csv", "label=gold latency=ms") == (3, 1, 20)


def test_arrivals_claim_no_unit_that_the_log_does_not_give():
    assert read_arrivals(INPUTS / "arrivals-ms.jsonl", "timestamp").source.tick_s is None
    Path("named.jsonl").write_text((INPUTS / "arrivals-ms.jsonl").read_text().replace("timestamp", "time_ms"))
    assert read_arrivals(Path("named.jsonl"), "time_ms").source.tick_s == 0.001
