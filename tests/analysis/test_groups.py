"""`--by hour`."""

import csv
from pathlib import Path

import pytest

from jevtime import InputError, open_run
from jevtime.analysis.summary import summarise
from jevtime.importing.arm import import_log
from jevtime.model.records import Attempt, Segment
from jevtime.runner.worker import outbox
from tests.support.fixtures import attempt, build_run
from tests.support.simulation import Judge, simulate, timing

HOUR_NS = 3600 * 10**9


def assigned(run, by, **options):
    return {name: group.arms["a"].assigned for name, group in run.summarised(by, **options).groups.items()}


def test_hours_are_in_order_past_midnight_and_a_retry_stays_with_its_decision(tmp_path):
    rows = [attempt("a", case, start_ns=hour * HOUR_NS) for case, hour in enumerate([33, 9, 23, 24])]
    last_second = 24 * HOUR_NS - 10**9
    rows.append(attempt("a", 4, said=None, start_ns=last_second, last=False))
    rows.append(attempt("a", 4, start_ns=last_second + 5 * 10**9, began_ns=last_second, try_number=1))
    run = build_run(tmp_path / "run", rows)
    assert list(assigned(run, "hour").items()) == [
        ("2027-01-02 09:00 UTC", 1),
        ("2027-01-02 23:00 UTC", 2),
        ("2027-01-03 00:00 UTC", 1),
        ("2027-01-03 09:00 UTC", 1),
    ]
    hours = [row["hour"][11:13] for row in csv.DictReader(run.report("csv", by="hour").splitlines())]
    assert hours == ["09", "09", "23", "00", "23", "23"]


def test_a_column_of_the_cases_keeps_its_name(tmp_path):
    run = build_run(tmp_path / "run", [attempt("a", 0), attempt("a", 1)], columns=[{"hour": 7}, {"hour": 12}])
    assert assigned(run, "hour") == {"7": 1, "12": 1}
    assert assigned(run, "clock_hour") == {"2027-01-02 00:00 UTC": 2}


def test_small_hours_are_pooled_in_private(tmp_path):
    hours = [0] * 6 + [1] * 5 + [2]
    run = build_run(tmp_path / "run", [attempt("a", n, start_ns=hour * HOUR_NS) for n, hour in enumerate(hours)])
    assert assigned(run, "hour", aggregate_only=True) == {"(other)": 6, "2027-01-02 00:00 UTC": 6}


def test_an_import_without_dates_has_no_hours():
    Path("log.csv").write_text("ms,at\n10,2027-01-02T05:10:00Z\n")
    import_log(Path("log.csv"), Path("run"), {"latency": "ms"}, "a", None)
    with pytest.raises(InputError, match="no times of day"):
        open_run("run").summary(by="hour")
    import_log(Path("log.csv"), Path("run"), {"latency": "ms", "start": "at"}, "dated", None)
    assert assigned(open_run("run"), "hour") == {"(none)": 1, "2027-01-02 05:00 UTC": 0}


def test_in_a_slow_run_of_a_day_every_arm_meets_every_hour():
    judges = {name: Judge(timing(f"{ms}ms")) for name, ms in (("a", 300), ("b", 600), ("c", 900))}
    day = simulate(judges, cases=60, rate=0.025, duration="8h")
    day.records[0] = Segment(sitting=0, host="simulated", started="", stamps="kernel", origin_unix_ns=0)
    hours = list(summarise(day.arms, by="hour").groups.values())[:24]
    assert len(hours) == 24
    for hour in hours:
        assert [arm.assigned for arm in hour.arms.values()] == pytest.approx([30] * 3, abs=4)
        assert [arm.latency_ms["compliant"].median for arm in hour.arms.values()] == pytest.approx([300, 600, 900])


def test_a_worker_notes_that_its_machine_slept(monkeypatch):
    class Loop:
        def call_later(self, *_):
            pass

    monkeypatch.setattr(outbox, "now_ns", lambda: 0)
    monkeypatch.setattr(outbox, "time_ns", iter([0, 2 * HOUR_NS]).__next__)
    box = outbox.Outbox(Loop(), stream=None)
    box.set_origin(0)
    later = Attempt("compliant", arm="a")
    box.add(later)
    assert later.clock_shift_s == 7200
