"""What a report says to someone who has never used jevtime."""

import itertools
import json
import re
from pathlib import Path

import pytest

from jevtime.analysis.decide.compare import compare
from jevtime.analysis.summary import summarise
from jevtime.model.records import Event, Span
from jevtime.model.scenario import Level
from jevtime.report import words
from jevtime.report.drawing import draw
from jevtime.report.text.names import with_short_names
from jevtime.report.text.outline import outline
from tests.analysis.test_choice import judge_of, swept, trade_off
from tests.support.fake import completion
from tests.support.fixtures import attempt, build_run
from tests.support.simulation import Judge, simulate, timing

STEM = "llama-3.3-70b-instruct-turbo-"


def page_of(run, *requirements):
    summary = summarise(run.arms, requirements=requirements)
    return draw(with_short_names(outline(summary, detail=False, with_warnings=True), summary.arms))


def flat(text):
    return " ".join(text.split())


def said(run, *requirements):
    return flat(page_of(run, *requirements))


def test_it_opens_with_the_judge_to_take_and_the_leaders():
    text = said(trade_off())
    assert text.startswith("Take careful (over 99% sure). cheap and quick are less accurate.")
    assert re.search(
        r"Fastest: quick \(\S+ ms\). Most accurate: careful \(100.0%\). Cheapest: cheap \(\$0.010\).", text
    )
    assert text.index("How sure") < text.index("Why") and not re.search(r"\b(arms?|coverage)\b", text)


@pytest.mark.parametrize(
    ("requirements", "opening"),
    [
        (["p95<300ms"], r"Take cheap \(over 99% sure\). quick is less accurate \(\S+ against \S+\). The limit: 95%"),
        (
            ["accuracy>=60%"],
            r"Take cheap .* careful and quick cost more. In return, cheap is less accurate than careful",
        ),
        (["accuracy>=95%"], r"Take careful \(over 99% sure\). No other judge met the limit. The limit: at least 95%"),
        (["accuracy>=95%", "cost<0.2"], "No judge meets the limits. The limits: at least 95% of cases get the right"),
        (["accuracy>=91%", "cost<0.2"], r"No judge is shown to meet the limits. The best that may is cheap. To settle"),
    ],
)
def test_with_limits_it_opens_with_which_to_take(requirements, opening):
    assert re.match(opening, said(trade_off(), *requirements))


def test_a_choice_that_is_not_sure_names_the_other_and_what_would_settle_it():
    judges = {
        "dear": judge_of(30, lambda case, _: case % 10 > 0, request=1e-3),
        "cheap": judge_of(30, lambda case, _: case % 6 != 1, request=1e-4),
    }
    expected = r"Take dear \(\d\d% sure\). cheap is probably less .* It could also be cheap \(\d\d%\). To settle the"
    assert re.match(expected, said(simulate(judges, cases=60)))


def test_sixteen_long_names_make_a_short_report_that_says_each_thing_once():
    names = [f"{STEM}{kind}-us-east-{zone}" for kind in ("fp8", "fp16", "int4", "awq") for zone in "abcd"]
    page = page_of(simulate({name: judge_of(200 - 10 * n, request=1e-4) for n, name in enumerate(names)}, cases=30))
    rows = [line.split()[0] for line in page.splitlines() if re.fullmatch(r"…\S+ +100.0% .* \$0.100", line)]
    assert rows == [name.replace(STEM, "…") for name in reversed(names)]
    assert page.count(STEM) == flat(page).count("too few to trust") == 1 and "all 16 judges: the p95" in flat(page)
    assert len(page.splitlines()) < 55 and max(map(len, page.splitlines())) <= 80


def test_figures_that_a_run_lacks_get_no_line_and_no_column(tmp_path):
    rows = [attempt(arm, case, ms + case / 50) for arm, ms in (("a", 10), ("b", 40)) for case in range(60)]
    text = said(build_run(tmp_path / "run", rows))
    assert text.startswith("Take a (over 99% sure). b is slower") and not re.search("accura|cost|Cheapest", text)


def test_one_judge_gets_a_sentence_and_its_intervals():
    text = said(simulate({"mine": judge_of(30)}))
    assert text.startswith("mine typically gives a verdict in") and "The 95% intervals of mine:" in text


def test_a_sweep_gives_its_limit_in_words_and_the_cost():
    text = said(swept([12, 30]))
    assert text.startswith("A judge holds a load if 95% of cases get a verdict within 300 ms (p95<300ms)")
    assert "At 12/s, 1,000 cases cost $0.028." in text and "Holds the most load: hosted (30.0/s)." in text


def test_a_judge_that_only_errs_opens_with_the_cause_and_blames_no_cpu(tmp_path):
    error = {"said": None, "outcome": "error", "reason": "http_500", "status": 500, "reply": "out of memory"}
    busy = Span("turn", "a", 0, 10**9, load=Level(concurrency=8), cpu_ns=10**9)
    run = build_run(tmp_path / "run", [attempt("a", case, **error) for case in range(50)], others=[busy])
    assert said(run).startswith("a gave no verdict: HTTP 500. One reply was: out of memory")
    assert said(run).count("out of memory") == 1 and "out of memory" not in run.report(aggregate_only=True)
    assert [notice.code for notice in run.summarised().warnings] == ["no_verdict"]


def test_a_judge_that_stopped_in_its_warm_up_opens_with_the_cause(tmp_path):
    refused = attempt("a", -1, said=None, outcome="error", reason="http_401", status=401, phase="warmup")
    rows = [refused, attempt("b", 0)]
    run = build_run(tmp_path / "run", rows, others=[Event("arm_stopped", "a", message="no key")], finished=False)
    assert said(run).startswith("Partial run: a stopped early. a could not be timed: HTTP 401.")


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({"outcome": "error", "reason": "http_503", "status": 503}, "HTTP 503"),
        ({"outcome": "failed", "reason": "timeout"}, "timed out"),
    ],
)
def test_a_first_call_that_failed_has_no_time(tmp_path, fields, shown):
    warm_up = [attempt("a", -1, 1.34, None, phase="warmup", **fields), attempt("a", -1, 77, phase="warmup")]
    run = build_run(tmp_path / "run", [*warm_up, attempt("a", 0)])
    arm = run.summary()["arms"]["a"]
    assert (arm["first_call_ms"], arm["first_call_reason"]) == (None, fields["reason"])
    assert f"first call a {shown}" in said(run)


def test_only_the_cases_that_were_sent_are_counted(tmp_path):
    rows = [attempt(arm, case, ms + case) for arm, ms in (("a", 10), ("b", 90)) for case in range(8)]
    run = build_run(tmp_path / "run", rows, ["allow"] * 60)
    assert "8 cases (of 60)." in said(run) and "that both answered" not in said(run)
    assert compare(run.arms, run.arms).paired_cases == 8


def test_turns_too_few_for_the_interval_are_not_called_turns(tmp_path):
    def run_with(name, b_starts_s):
        rows = [attempt("a", case) for case in range(100)]
        rows += [attempt("b", case, start_ns=(case + b_starts_s) * 10**9) for case in range(100)]
        return build_run(tmp_path / name, rows)

    assert "The judges took turns." in said(run_with("close", 10))
    assert "ran one after another" in said(run_with("apart", 80))


def test_many_judges_that_retry_share_a_table():
    judge = Judge(timing(), status=lambda case, rng: 503 if rng.random() < 0.2 else None)
    text = said(simulate(dict.fromkeys("abcde", judge), cases=100, retries=3))
    assert "The wait for a verdict is longer" in text and "with retries, a verdict" not in text


def test_only_a_report_that_shows_agreement_works_it_out(tmp_path):
    run = build_run(tmp_path / "run", [attempt(arm, case) for arm in "ab" for case in range(20)])
    assert "agree" not in run.report() and not run.summarised().pairs[0].agreement
    assert "a 100.0%" in flat(run.report(quality=True).partition("agreement, which")[2])
    assert run.summary(by="cluster")["groups"].popitem()[1]["pairs"][0]["agreement"]["verdict"]["n"] == 20


def test_three_cases_give_no_impossible_interval_and_ask_for_more():
    text = said(simulate({"a": judge_of(30, accuracy=1), "b": judge_of(30, accuracy=0.5)}, cases=3))
    assert not re.search(r"-(10[1-9]|1[1-9]\d)\.\d to|over 99% sure", text) and "times as many cases" in text


def test_judges_that_ran_in_blocks_are_told_how_to_take_turns():
    judges = dict.fromkeys("ab", Judge(timing()))
    assert 'set order = "interleaved"' in said(simulate(judges, cases=40, order="block"))
    assert "interleaved" not in said(simulate(judges, cases=40))


def test_a_marked_judge_with_cached_input_is_explained(tmp_path):
    rows = [attempt("a", case, marker="123456789012", input_tokens=70, cached_tokens=44) for case in range(5)]
    assert "A prefix that the cases share" in said(build_run(tmp_path / "run", rows))


@pytest.mark.parametrize(("cost", "shown"), [(0, "$0.00"), (2.33e-6, "$0.0000023"), (0.00415, "$0.00415")])
def test_only_what_is_free_reads_as_free(cost, shown):
    assert words.dollars(cost) == shown


def test_a_sweep_doubts_a_miss_below_a_load_that_did_not_miss():
    calls = itertools.count()
    judge = Judge(timing(), slower=lambda case, rng: 30 if next(calls) < 60 else 1)
    levels = [Level(rate=rate) for rate in (10, 20)]
    text = said(simulate({"a": judge}, levels=levels, slo="p95<300ms", duration=10))
    assert "a misses p95<300ms at 10/s. But it did not miss at 20/s" in text
    assert "did not miss" not in said(swept([12, 30]))


def test_replicas_from_a_sweep_that_found_no_limit_come_with_the_way_to_fewer():
    assert "needs at most 7 replicas" in said(swept([8], need=50))
    assert "needs 3 replicas" in said(swept([17, 30], need=50))  # Two would each get 25, and it is saturated at 20.


def test_a_sweep_says_what_a_wait_is_where_it_shows_one():
    levels = [Level(rate=10)]
    judges = {"a": Judge(timing())}
    assert "A wait runs from" in said(simulate(judges, levels=levels, slo="p99<1s", duration=10))
    assert "A wait runs from" not in said(simulate(judges, levels=levels, slo="p95<1s", duration=10))


def test_a_figure_that_the_run_lacks_is_not_a_missed_limit():
    run = simulate({"priced": judge_of(30, 0.7, request=1e-3), "unpriced": judge_of(10, 1)}, cases=60)
    assert said(run, "cost<2").startswith(
        "Take priced (over 99% sure). No other judge met the limit. The better choice would be unpriced"
    )
    assert said(run, "first_token.median<1s").startswith("No judge is shown to meet the limit.")


def test_advice_says_whose_cost_it_could_not_weigh():
    run = simulate({"priced": judge_of(30, 1, request=1e-3), "unpriced": judge_of(10, 1)}, cases=60)
    assert "ms). This leaves out the cost of unpriced, which is not known." in said(run, "median<1s")
    assert "leaves out" not in said(trade_off(), "median<1s")


def test_a_long_tail_tells_judges_apart_that_tie_in_the_rest():
    spiky = Judge(timing("30ms"), slower=lambda case, _: 50 if case % 8 == 0 else 1)
    text = said(simulate({"spiky": spiky, "even": Judge(timing("30ms"))}), "median<1s")
    assert text.startswith("Take even (over 99% sure). spiky gave the same answers, but is worse in p95")


def test_a_sweep_says_why_a_low_load_is_unsure():
    judges = {"quick": judge_of(10), "slow": judge_of(100)}
    run = simulate(judges, levels=[Level(rate=2), Level(rate=30)], slo="p95<300ms", duration=5)
    text = said(run, "slo_rate>=30")
    assert "at 30/s, the highest load tried. At 2/s, it is not clear whether a backlog grew." in text


def test_causes_that_the_opening_has_no_room_for_come_later(tmp_path):
    statuses = (500, 502, 503, 504)
    rows = [attempt(f"a{n}", 0, said=None, outcome="error", reason=f"http_{n}", status=n) for n in statuses]
    text = said(build_run(tmp_path / "run", rows))
    assert all(f"HTTP {status}" in text for status in statuses)


def test_with_several_questions_it_says_what_accuracy_is(judge, run):
    Path("cases.jsonl").write_text(json.dumps({"state": "case", "gold": "allow"}))
    question = {"type": "choice", "instructions": "Next?", "criteria": {"allow": "go", "deny": "stop"}, "label": "gold"}
    server = judge(lambda _: completion('{"one": "allow", "two": "deny"}'))
    tables = {"cases": {"file": "cases.jsonl"}, "questions": {"one": question, "two": question}}
    made = run({"url": server.base, "dialect": "chat"}, tables=tables, warmup=0)
    assert "gets 50.0% right" in said(made) and "Accuracy is the mean over 2 questions" in said(made)


def test_a_judge_that_no_limit_names_may_be_taken():
    assert said(trade_off(), "careful.p95<100ms", "cheap.p95<100ms").startswith("Take quick")


def test_a_sweep_advises_no_judge_that_held_its_slo_at_no_load():
    assert said(swept([0.5]), "coverage>=10%").startswith("No judge is shown to meet the limit.")
