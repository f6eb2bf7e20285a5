import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jevtime.log.reader import read_records
from jevtime.log.writer import LogWriter
from jevtime.model.records import Attempt, Event, Segment, Span
from jevtime.model.scenario import Level
from jevtime.runner.rules import schedule
from jevtime.runner.rules.caps import budgets
from jevtime.runner.rules.progress import Progress
from tests.support.simulation import Judge, SimulatedRun, errors, plan_for, timing

LOADS = [
    {},
    {"concurrency": 2, "retries": 1, "passes": 2},
    {"rate": 50, "arrivals": "poisson"},
    {"concurrency": 2, "duration": 1},
    {"levels": [Level(rate=20.0), Level(rate=40.0)], "duration": 1},
    {"slo": "median<200ms", "duration": 1},
]


class Watched(SimulatedRun):
    """Notes the live progress, and the step that it leads to, each time that records have come."""

    def _write(self, *records):
        super()._write(*records)
        self.__dict__.setdefault("moments", []).append((len(self.records), state_of(self.progress)))


def state_of(progress):
    backlogs = {key: backlog for key, backlog in sorted(progress.backlogs.items()) if backlog.reached}
    warm_ups = {key: calls for key, calls in sorted(progress.warm_ups.items()) if calls}
    state = [backlogs, warm_ups, progress.loads, sorted(progress.finished_levels), progress.finished]
    return repr([*state, {arm: markers for arm, markers in sorted(progress.first_markers.items()) if markers}])


@pytest.fixture(scope="module")
def runs():
    def made(load):
        judges = {name: Judge(timing(slots=1), status=errors(0.02)) for name in "ab"}
        return Watched(plan_for(judges, cases=60, **load), judges)

    return [made(load) for load in LOADS]


@settings(max_examples=60)
@given(data=st.data())
def test_any_prefix_of_a_log_replays_to_the_live_progress(runs, tmp_path_factory, data):
    run = data.draw(st.sampled_from(runs))
    length, live = data.draw(st.sampled_from(run.moments))
    folder = tmp_path_factory.mktemp("run")
    (folder / "log").mkdir()
    log = LogWriter(folder)
    log.write(0, *run.records[:length])
    torn = msgspec.json.encode(run.records[min(length, len(run.records) - 1)])
    log.append(0, torn[: data.draw(st.integers(0, len(torn)))])
    log.close()
    replayed = Progress(run.plan)
    for segment, records in read_records(folder):
        replayed.add(segment, records)
    assert state_of(replayed) == live


def test_a_search_of_two_arms_goes_on_alike_from_any_point_of_its_log(runs):
    run = runs[-1]
    turns = [(index, record) for index, record in enumerate(run.records) if type(record) is Span]
    assert len({span.arm for _, span in turns}) == 2 and len(turns) > 6
    for index, span in turns:
        progress = Progress(run.plan)
        progress.add(0, run.records[: index - 2])  # the level is cut off before its end
        assert schedule.next_step(run.plan, progress, [span.arm], "").load == span.load


def progress_of(*records, **keys):
    plan = plan_for({"a": Judge(timing(), keys=keys)}, cases=60, concurrency=2)
    progress = Progress(plan)
    progress.add(0, [Segment(0, "", "", "kernel"), *records])
    return plan, progress


def done(decision, **fields):
    return Attempt("compliant", arm="a", decision=decision, interval_ns=10**8, **fields)


def test_what_is_left_to_do_is_what_has_no_last_attempt():
    plan, progress = progress_of(done(0), done(2), done(1, last=False), done(5))
    turn = schedule.next_step(plan, progress, ["a"], "")
    assert list(turn.decisions())[:4] == [1, 3, 4, 6]


def test_what_a_kill_may_have_lost_is_marked_and_paid_for():
    cut = Span("turn", "a", 0, 10**9, load=Level(concurrency=2), cut=True)
    plan, progress = progress_of(done(0, cost=1), cut, price={"request": 1}, max_cost=20)
    assert progress.seen("a") == 1 + 2 + 6  # two in flight, and 0.3 s of records at 20 a second
    assert budgets(plan, progress, "a")["a"].dollars.limit == 12


def test_a_new_sitting_gives_a_stopped_arm_another_chance():
    plan, progress = progress_of(Event("arm_stopped", "a"))
    assert schedule.next_step(plan, progress, ["a"], "") is None
    progress.add(1, [Segment(1, "", "", None)])
    assert schedule.next_step(plan, progress, ["a"], "").arm == "a"
