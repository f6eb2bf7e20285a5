"""Each warning has its cause, and a clean run has none."""

import json

import pytest

from jevtime.analysis.explain.warnings import ADVICE
from jevtime.model.records import STUDENT_ON_A_LEARNT_CASE, Event, Span
from jevtime.model.scenario import Level
from tests.support.fixtures import GOLD, attempt, build_run, steady_run
from tests.support.simulation import Judge, simulate, timing


def steady(**fields):
    return lambda folder: steady_run(folder, **fields).summarised()


def built(fields=lambda _: {}, **options):
    def make(folder):
        rows = [attempt("a", case, **({"said": GOLD[case]} | fields(case))) for case in range(100)]
        return build_run(folder, rows, GOLD, **options).summarised()

    return make


def simulated(server, **load):
    return lambda _: simulate({"a": Judge(timing(**server))}, **load).summary


def raising_on_filler(_):
    keys = {"url": "", "python": "judge.py:judge"}
    return simulate({"a": Judge(timing(), keys=keys, refuses_filler=True)}).summary


SERIAL_100_S = Span("turn", "a", 0, 100 * 10**9, load=Level(concurrency=1))
CAUSES = {
    "arm_stopped": built(others=[Event("arm_stopped", "a", message="no key")], finished=False),
    "worker_lost": built(others=[Event("worker_lost", message="worker 1 of 1 was lost")], finished=False),
    "busy_machine": steady(others=[Event("busy_machine", message="90%")]),
    "partial": built(finished=False),
    "read_stamps": steady(kernel_stamp=False),
    "imprecise": simulated({"latency": "lognormal:30ms:0.3"}, precision=0.001, duration=20),
    "few_samples": simulated({}, cases=58),
    "overloaded": simulated({"slots": 1}, rate=50),
    "drift": built(lambda case: {"ms": 10 + case}),
    "cache_hits": built(lambda case: {"cached": case == 0}),
    "cache_unchecked": raising_on_filler,
    "marker_failed": built(lambda case: {} if case else {"marker": "1", "marker_failure": "http_500"}),
    "learnt_cases": built(lambda case: {"model": STUDENT_ON_A_LEARNT_CASE if case % 2 else "jevtime-student"}),
    "truncated": steady(missing=1),
    "model_alias": built(model="jev-latest"),
    "rate_capped": built(others=[SERIAL_100_S], max_rpm=60),
    "model_changed": built(lambda case: {"model": f"m-{case // 50}"}),
    "input_cut": steady(input_cut=True),
    "rate_limited": built(lambda case: {} if case else {"said": None, "outcome": "error", "reason": "http_429"}),
    "short_window": simulated({}, cases=60, concurrency=50),
    "client_limited": steady(slack_ns=50_000_000),
    "one_answer": built(lambda _: {"said": "allow"}),
    "no_verdict": built(lambda _: {"said": None, "reason": "malformed", "reply": "I think it is fine."}),
}


def test_a_clean_run_has_no_warning(tmp_path):
    assert steady()(tmp_path / "steady").warnings == built()(tmp_path / "built").warnings == []
    assert simulated({})(None).warnings == []


@pytest.mark.parametrize("code", ADVICE)
def test_each_warning_has_its_cause_and_its_advice(tmp_path, code):
    [warning] = CAUSES[code](tmp_path / "run").warnings
    assert warning.code == code and warning.message.endswith(ADVICE[code])


@pytest.mark.parametrize("server", [{"latency": "2s", "slots": 1}, {"rate_limit": 20}])
def test_a_search_does_not_warn_of_the_levels_that_it_chose_to_probe(server):
    summary = simulated(server, cases=60, slo="p95<8s", arrivals="poisson")(None)
    held = summary.arms["a"].level(summary.arms["a"].slo.held_level)
    assert [warning.code for warning in summary.warnings] == ["rate_limited"] * bool(held.reasons)


@pytest.mark.parametrize(
    ("served", "codes"),
    [(["jev-1.13"], []), (["jev-latest"], ["model_alias"]), (["jev-1", "jev-2"], ["model_changed"])],
)
def test_an_alias_is_no_fault_where_the_server_names_one_version(tmp_path, served, codes):
    summary = built(lambda case: {"model": served[case % len(served)]}, model="jev-latest")(tmp_path / "run")
    assert [warning.code for warning in summary.warnings] == codes


def test_a_reply_in_prose_is_quoted_without_its_envelope(tmp_path):
    reply = json.dumps({"id": "x" * 300, "choices": [{"message": {"content": "I think it is fine."}}]})
    [warning] = built(lambda _: {"said": None, "reason": "malformed", "reply": reply})(tmp_path / "run").warnings
    assert warning.quoted == "I think it is fine." and "`pattern`" in warning.seen
