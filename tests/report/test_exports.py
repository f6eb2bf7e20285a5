import csv
import io
import time
from datetime import datetime
from pathlib import Path

import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from jevtime import open_run
from jevtime.importing.arm import import_log
from jevtime.log.writer import LogWriter
from jevtime.model.records import Segment
from tests.support.fixtures import attempt, build_run

STORED = Path(__file__).parents[1] / "stored"
AWKWARD = 'a "b", \\n {c}=é'


def rows_of(run, **options):
    return list(csv.DictReader(io.StringIO(run.report("csv", **options)), strict=True))


def unix_s(text):
    return datetime.fromisoformat(text).timestamp()


def test_the_csv_says_when_each_request_was_sent(judge, run):
    server = judge()
    rows = rows_of(run(server, limit=4, workers=2, concurrency=2))
    to_wall_s = time.time() - time.monotonic()
    arrivals = sorted(request.at + to_wall_s for request in server.requests)[-4:]
    starts = sorted(unix_s(row["start_utc"]) for row in rows)
    ends = sorted(unix_s(row["start_utc"]) + float(row["interval_ms"]) / 1000 for row in rows)  # one may overtake
    for start_s, arrived_s, end_s in zip(starts, arrivals, ends, strict=True):
        assert start_s - 0.05 <= arrived_s <= end_s + 0.05


def test_each_sitting_and_host_has_its_own_origin_and_sleep_counts(tmp_path):
    run = build_run(tmp_path / "run", [attempt("a", 3)])
    log = LogWriter(run.path)
    origin_ns = round(unix_s("2027-03-01T23:59:59.250Z") * 1000) * 10**6
    resumed = Segment(sitting=1, host="one", started="", stamps="kernel", origin_unix_ns=origin_ns)
    log.write(0, resumed, attempt("a", 1), attempt("a", 2, clock_shift_s=7200))
    log.write(1, replace(resumed, host="two", origin_unix_ns=origin_ns + 500 * 10**6), attempt("a", 0))
    assert [(row["client_host"], row["start_utc"]) for row in rows_of(run, by="client_host")] == [
        ("fixture", "2027-01-02T00:00:03.000Z"),  # as 0.1.0 stored it, with no origin
        ("one", "2027-03-02T00:00:00.250Z"),
        ("one", "2027-03-02T02:00:01.250Z"),
        ("two", "2027-03-01T23:59:59.750Z"),
    ]


@pytest.mark.parametrize(
    ("starts", "times"),
    [
        (["2027-01-02T01:30:00.123+02:00", ""], ["2027-01-01T23:30:00.123Z", ""]),
        (["1798848000001", "1798848000003"], ["2027-01-02T00:00:00.001Z", "2027-01-02T00:00:00.003Z"]),
        (["5", "9000"], ["", ""]),
        (["", ""], ["", ""]),
    ],
)
def test_an_import_has_the_times_that_its_log_had_and_no_others(starts, times):
    Path("log.csv").write_text("ms,at\n" + "".join(f"10,{start}\n" for start in starts))
    import_log(Path("log.csv"), Path("run"), {"latency": "ms", "start": "at"}, None, None)
    assert [row["start_utc"] for row in rows_of(open_run("run"))] == times
    in_api = [each["start_unix_s"] for each in open_run("run").attempts()]
    assert in_api == [unix_s(text) if text else None for text in times]


def test_cells_survive_quotes_and_a_group_takes_no_other_columns_name(tmp_path):
    rows = [attempt(AWKWARD, 0, 0.000001, model="two\nlines"), attempt(AWKWARD, 1, 60_000.123456, cost=1e-7)]
    first, second = rows_of(build_run(tmp_path / "run", rows, columns=[{"model": "x"}, {}]), by="model")
    assert (first["arm"], first["model"], first["cost_usd"]) == (AWKWARD, "two\nlines", "")
    assert (first["by_model"], second["by_model"]) == ("x", "(none)")
    assert [float(first["interval_ms"]), float(second["interval_ms"])] == [0.000001, 60_000.123456]


def test_the_csv_of_a_partial_run_says_so(cli):
    assert "partial" in cli("report", STORED / "killed", "--format", "csv").stderr


class Metrics:
    def __init__(self, run, **options):
        families = list(text_string_to_metric_families(run.report("prometheus", **options)))
        self.samples = [sample for family in families for sample in family.samples]
        assert len({family.name for family in families}) == len(families)
        assert all(family.documentation and family.type in ("gauge", "summary") for family in families)
        assert len({(each.name, frozenset(each.labels.items())) for each in self.samples}) == len(self.samples)

    def values(self, name, **labels):
        named = [sample for sample in self.samples if sample.name == f"jevtime_{name}"]
        return [sample.value for sample in named if labels.items() <= sample.labels.items()]


def test_prometheus_has_base_units_and_leaves_out_what_is_null(tmp_path):
    rows = [attempt(AWKWARD, case, 100 + 100 * (case % 2), cost=0.002, model="simulated-x") for case in range(10)]
    rows += [attempt("mute", case, said=None) for case in range(10)]
    run = build_run(tmp_path / "run", rows, ["allow"] * 10, columns=[{"k": f"v\n{n % 2}"} for n in range(10)])
    metrics = Metrics(run, by="k", deadline="150ms")
    verdicts = {"population": "to_verdict"}
    assert metrics.values("latency_seconds", arm=AWKWARD, simulated="true", **verdicts) == [0.15, 0.2, 0.2]
    assert metrics.values("latency_seconds_sum", **verdicts) == [1.5]
    assert metrics.values("latency_seconds", arm="mute", **verdicts) == []
    assert metrics.values("coverage_ratio", arm="mute", simulated="false") == [0]
    assert metrics.values("decision_cost_dollars") == [0.002] and metrics.values("verdicts_per_second") == []
    assert metrics.values("right_on_time_ratio") == [0.5, 0] and metrics.values("deadline_seconds") == [0.15] * 2
    assert metrics.values("group_latency_seconds", by="k", group="v\n1", quantile="0.5", **verdicts) == [0.2]
    assert sum(metrics.values("decisions")) == sum(metrics.values("group_decisions")) == 20


def test_prometheus_gives_a_sweep_level_by_level():
    run = open_run(STORED / "sweep")
    metrics = Metrics(run)
    for name, arm in run.summary()["arms"].items():
        medians_s = metrics.values("latency_seconds", arm=name, population="compliant", quantile="0.5")
        assert medians_s == pytest.approx([each["latency_ms"]["compliant"]["median"] / 1000 for each in arm["levels"]])
        assert sum(metrics.values("decisions", arm=name)) == arm["assigned"]


def test_prometheus_does_not_hide_that_a_first_token_is_only_a_bound(tmp_path):
    stream = {"first_token_ns": 50 * 10**6, "token_slack_ns": 20 * 10**6, "token_gap_ns": 10**7}
    metrics = Metrics(build_run(tmp_path / "run", [attempt("a", case, 100, **stream) for case in range(5)]))
    assert metrics.values("latency_seconds", population="first_token", quantile="0.5") == [0.05]
    assert metrics.values("latency_at_least_seconds", population="first_token", statistic="median") == [0.03]
    assert metrics.values("stream_tokens_per_second") == [100]
