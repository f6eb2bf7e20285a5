"""The page and the charts, without a browser."""

import html
import re
import resource
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jevtime.analysis.explain.notable import MOST_NOTABLE, notable_attempts
from jevtime.model.records import LONGEST_REPLY
from jevtime.report.charts.names import LONGEST_LABEL, short_labels
from tests.support.fixtures import attempt, build_run
from tests.support.runs import LONG_NAMES, answered, priced_run, troubled_run


def test_long_names_keep_the_words_that_tell_them_apart():
    assert short_labels(LONG_NAMES)[0] == "llama-3.3-70b…fp8-us-east"
    assert short_labels(["jev", "chat"]) == ["jev", "chat"]
    grid = [f"local[max_tokens={cap},stream={stream}]" for cap in (32, 256) for stream in ("true", "false")]
    assert short_labels(grid)[3] == "local…256,stream=false]"


@given(st.lists(st.text("ab-. …", min_size=1, max_size=60), min_size=1, max_size=8, unique=True))
def test_labels_are_short_and_never_alike(names):
    labels = short_labels(names)
    assert len(set(labels)) == len(names) and max(map(len, labels)) <= LONGEST_LABEL + len(" #8")


def test_timeouts_are_the_slowest_and_hide_no_slow_verdict(tmp_path):
    run = troubled_run(tmp_path / "run")
    notable = notable_attempts(run.arms, ["hangs"])
    assert [(each.reason, each.ms, each.seconds) for each in notable[:8]] == [
        ("timeout", 1000, n) for n in range(10, 18)
    ]
    verdicts = sorted(row["interval_ms"] for row in run.attempts() if row["arm"] == "hangs" and not row["reason"])
    assert [each.ms for each in notable[8:]] == verdicts[::-1][:5]


def test_a_quick_and_rare_reason_is_listed_among_many_slow_ones(tmp_path):
    rows = [attempt(f"arm{arm}", case, 1000 + case, None) for arm in range(30) for case in range(12)]
    rows += [attempt(f"arm{arm}", 12, 1, None, outcome="error", reason="http_429") for arm in range(30)]
    run = build_run(tmp_path / "run", rows)
    notable = notable_attempts(run.arms, list(run.arms.arms))
    assert sum(each.reason == "http_429" for each in notable) == 30 and len(notable) <= MOST_NOTABLE


def test_huge_replies_are_cut_to_keep_the_page_under_2_mb_and_others_stay_whole(tmp_path):
    huge = "start" + "<é" * 50_000 + "end"
    modest = " ".join(f"word{number}" for number in range(80))
    rows = [attempt(name, case, 900, None, reply=huge) for name in LONG_NAMES for case in range(20, 24)]
    rows += [row for name in LONG_NAMES for row in answered(name, 100, cases=20, reply=modest)]
    page = build_run(tmp_path / "run", rows).report("html")
    assert len(page.encode()) < 2_000_000 and f"<pre>{modest}</pre>" in page
    cut = r"start[<é]+\n\[… [\d,]+ characters left out; see the log …\]\n[<é]+end"
    assert len(re.findall(cut, html.unescape(page))) == 48


def test_a_reply_that_the_log_cut_is_not_passed_off_as_whole(tmp_path):
    event = 'data: {"choices": [{"delta": {"content": "word "}}]}\n\n'
    run = build_run(tmp_path / "run", [attempt("a", 0, 900, None, reply=(event * 6000)[:LONGEST_REPLY])])
    assert "What the judge said (the start, which is all that the run kept)</h4><pre>word word" in run.report("html")


def test_an_arm_named_like_a_property_is_drawn_in_svg(tmp_path):
    svg = priced_run(tmp_path / "run", ["constructor", "__proto__"]).report("svg", chart="latency-compliant")
    assert {"constructor", "__proto__"} <= set(ElementTree.fromstring(svg).itertext())


def test_a_comparison_of_simulated_judges_says_so(tmp_path, cli):
    run = build_run(tmp_path / "run", answered("a", 100, model="simulated-1"))
    assert "Simulated: a." in cli("compare", run.path, run.path, "--format", "html").stdout


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits the address space")
def test_a_limit_on_address_space_leaves_a_page_and_a_message(tmp_path, cli, monkeypatch):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (4_000_000 * 1024,) * 2)

    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    run = priced_run(tmp_path / "run", ["a"])
    cli("report", run.path, "--output", "x.html", preexec_fn=limit)
    page = Path("x.html").read_text(encoding="utf-8")
    assert "This page has no charts" in page and "ulimit -v" in page and "<table" in page and "<figure" not in page
    assert "ulimit -v" in cli("report", run.path, "--output", "x.svg", preexec_fn=limit, code=2).stderr
    assert not Path("x.svg").exists()
    whole = cli("report", run.path, "--format", "html").stdout
    assert "<figure" in whole and cli("report", run.path, "--format", "html", preexec_fn=limit).stdout == whole
