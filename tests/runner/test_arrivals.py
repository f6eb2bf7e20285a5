import json
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xlsxwriter import Workbook

from jevtime.analysis.decide.gate import Gate, check
from jevtime.api.measure import make_plan
from jevtime.model.arrivals import ArrivalLog, ArrivalSource, file_and_column, without_folder
from jevtime.model.errors import InputError
from jevtime.model.records import Attempt
from jevtime.model.scenario import Level
from jevtime.runner.rules.pacing import replayed_offsets_ns
from jevtime.runner.rules.replay import replay_of
from jevtime.scenario.arrivals import read_arrivals
from tests.support.simulation import Judge, simulate, timing
from tests.support.traffic import bursty, ramp, saved


def log_of(cells, name="time"):
    Path("log.csv").write_text(f"id,{name}\n" + "".join(f"{n},{cell}\n" for n, cell in enumerate(cells)))
    return read_arrivals(Path("log.csv"), name)


def replayed_s(log, count, rate=1.0):
    replay = replay_of(log, count=count, seed=0, usual_in_flight=1)
    return np.array(list(replayed_offsets_ns(replay, rate))) / 1e9


def p95_in_queue(times, service_s):
    waits, free = [], 0
    for time in times:
        free = max(free, time) + service_s
        waits.append(free - time)
    return np.quantile(waits, 0.95)


def queue(seed=0):
    return Judge(timing("lognormal:20ms:0.1", slots=1, seed=seed))


def test_every_way_to_write_the_times_gives_the_same_log():
    ms = [round(time * 1000) for time in bursty(seconds=120)]
    expected = log_of([each / 1000 for each in ms], "offset_s")
    unix_ms = [1_700_000_000_000 + each for each in random.Random(0).sample(ms, len(ms))]
    assert log_of(ms, "offset_ms") == log_of(unix_ms) == log_of([each / 1000 for each in unix_ms]) == expected
    assert log_of([datetime.fromtimestamp(each / 1000, UTC).isoformat() for each in unix_ms]) == expected


def test_whole_seconds_make_no_false_bursts_and_keep_the_real_ones():
    rng = random.Random(0)
    steady = sorted(rng.uniform(0, 100) for _ in range(5000))
    for times in (steady, bursty()):
        exact, coarse = log_of(times), log_of(map(int, times), "offset_s")
        assert coarse.source.tick_s == 1
        expected = p95_in_queue(replayed_s(exact, len(times)), 0.4)
        assert p95_in_queue(replayed_s(coarse, len(times)), 0.4) == pytest.approx(expected, rel=0.15)


def test_an_even_log_stays_even():
    assert replayed_s(log_of(range(20)), 50, rate=10) == pytest.approx(np.arange(50) / 10)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (range(5), "at least 10 requests"),
        ([7] * 20, "the same time"),
        ([*range(20), "soon"], "line 22: start 'soon' is not an ISO 8601 time"),
        ([*range(20), ""], "line 22: 'time' holds no time"),
        ([0, *range(1_700_000_000, 1_700_000_020)], "far from all the others"),
        ([f"2026-01-01 10:{minute // 3:02}" for minute in range(30)], "whole minutes"),
        ([46000.5 + n / 86400 for n in range(20)], "count of days"),
    ],
)
def test_a_log_that_cannot_be_replayed_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        log_of(cells)


def test_a_windows_drive_is_not_taken_for_the_column():
    assert file_and_column(r"C:\logs\day.csv:meta.time") == (r"C:\logs\day.csv", "meta.time")
    assert without_folder(r"C:\logs\day.csv:time") == without_folder("/logs/day.csv:time") == "day.csv:time"
    for wrong in (r"C:\logs\day.csv", "day.csv", "day.csv:", "poison"):
        with pytest.raises(InputError, match="FILE:COLUMN"):
            make_plan({"arms": {"a": {"url": "kev"}}}, load={"rate": 1, "arrivals": wrong})


@given(st.lists(st.sampled_from([0.0, 1e-3, 1.0, 500.0]), min_size=10, max_size=40), st.integers(1, 130))
def test_any_level_has_exactly_its_requests_within_its_time(gaps, count):
    log = ArrivalLog(ArrivalSource(requests=len(gaps), sha256=""), np.array(gaps).tobytes())
    times = replayed_s(log, count, rate=10)
    assert len(times) == count and times[0] == 0 and times[-1] <= count / 10 and (np.diff(times) >= 0).all()


@pytest.mark.parametrize("count", [400, 1500, 20_000])
def test_a_level_of_any_length_meets_bursts_that_come_late_in_the_log(count):
    rng = random.Random(0)
    times = [rng.uniform(-3000, 0) + 3000 for _ in range(4500)] + [3000 + time for time in bursty()]
    log = log_of(times)
    expected = p95_in_queue(replayed_s(log, len(times)), 0.3)
    assert p95_in_queue(replayed_s(log, count), 0.3) == pytest.approx(expected, rel=0.2)


def test_a_search_holds_far_less_under_bursts_than_under_poisson_arrivals():
    poisson, replayed = (
        simulate({"a": queue()}, slo="p95<300ms", arrivals=arrivals).summary.arms["a"].slo.held
        for arrivals in ("poisson", saved(bursty()))
    )
    assert 3 < replayed < 7 and 35 < poisson < 47


@pytest.mark.parametrize("traffic", [bursty, ramp])
@pytest.mark.parametrize("duration", [20, 150])
def test_bursts_alone_are_not_a_growing_backlog(traffic, duration):
    levels = [Level(rate=rate) for rate in (15, 30, 40)]
    run = simulate({"a": queue()}, levels=levels, slo="p95<50s", duration=duration, arrivals=saved(traffic()))
    assert {level.verdict for level in run.summary.arms["a"].levels} <= {"holds", "unsure"}


def test_bursts_are_not_drift_nor_a_regression_against_even_arrivals():
    even, replayed = (
        simulate({"a": queue()}, rate=30, duration=20, arrivals=arrivals) for arrivals in ("constant", saved(bursty()))
    )
    assert replayed.summary.warnings == []
    wanted = Gate(baselines=[even.arms], tolerance=0.05, margin=0.25)
    verdicts = {finding.verdict for finding in check(replayed.arms, wanted)}
    assert "unsure" in verdicts and "fails" not in verdicts


def test_a_workbooks_dates_are_times():
    times = [round(time, 3) for time in bursty(seconds=60)]
    with Workbook("log.xlsx", {"default_date_format": "yyyy-mm-dd hh:mm:ss"}) as book:
        moments = [datetime(2026, 3, 14) + timedelta(seconds=time) for time in times]
        book.add_worksheet().write_column(0, 0, ["time", *moments])
    assert read_arrivals(Path("log.xlsx"), "time") == log_of(times, "offset_s")


def test_arms_that_take_turns_get_the_same_gaps():
    run = simulate({"a": queue(0), "b": queue(1)}, rate=10, duration=60, arrivals=saved(bursty()))
    planned = np.diff(replayed_s(run.plan.arrival_log, 600, rate=10))
    for name, arm in run.arms.arms.items():
        sent = [each for each in run.records if isinstance(each, Attempt) and each.arm == name and each.case >= 0]
        differs = ~np.isclose(np.diff([each.scheduled_ns / 1e9 for each in sent]), planned, atol=1e-6)
        assert differs.sum() < len(arm.turns) and len(arm.turns) > 5


def test_a_scenarios_log_is_beside_it_and_an_options_in_the_working_folder():
    Path("inner").mkdir()
    saved(range(20), "inner/t.csv")
    saved(range(30), "t.csv")
    Path("inner/s.toml").write_text('[load]\nrate = 5\narrivals = "t.csv:time"\n[arms.a]\nurl = "kev"')
    assert make_plan("inner/s.toml").arrival_log.source.requests == 20
    assert make_plan("inner/s.toml", load={"arrivals": "t.csv:time"}).arrival_log.source.requests == 30
    assert make_plan("inner/s.toml", load={"concurrency": 2}).arrival_log is None
    with pytest.raises(InputError, match="needs --rate"):
        make_plan("inner/s.toml", load={"concurrency": 2, "arrivals": "t.csv:time"})


def test_workers_replay_a_log_and_a_resume_notices_a_change(cli, judge, scenario):
    arrivals = saved(bursty(seconds=120), Path("traffic.csv").absolute())
    options = ("--rate", 100, "--duration", "1s", "--workers", 2, "--arrivals", arrivals, "--out", "run")
    command = ("run", scenario(judge().url), *options)
    assert "Arrivals were replayed from a log of 180 requests" in cli(*command).stdout
    assert str(Path.cwd()) not in Path("run/manifest.json").read_text()
    planned = replayed_s(read_arrivals(Path("traffic.csv"), "time"), 100, rate=100)
    for worker in (0, 1):
        records = map(json.loads, Path(f"run/log/0000-00{worker + 1}.jsonl").read_text().splitlines())
        due = sorted(record["scheduled_ns"] / 1e9 for record in records if "scheduled_ns" in record)
        assert np.diff(due) == pytest.approx(np.diff(planned[worker::2]), abs=1e-6)
    cli(*command, "--resume")
    saved(bursty(seed=1, seconds=120))
    assert "arrivals changed" in cli(*command, "--resume", code=2).stderr
