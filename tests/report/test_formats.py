import csv
import html
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from hdrh.histogram import HdrHistogram
from hdrh.log import HistogramLogReader
from markdown_it import MarkdownIt

from jevtime import InputError
from jevtime.report import words
from tests.support.fixtures import attempt, build_run

HOSTILE = "=1+1 </script><img src=x onerror=alert(1)> [a](http://b.test) *c*|d \x1b[2J [red]"


def mixed(folder, compliant, arm="a", text="reply-text"):
    rows = [
        attempt(arm, case, 10 + case**1.5, probabilities=(0.6, 0.3, 0.1), model=text[:50]) for case in range(compliant)
    ]
    rows += [attempt(arm, compliant + n, 900 + n, None, reply=text) for n in range(2)]
    rows += [attempt(arm, compliant + 2, 60_000, None, outcome="failed", reason="timeout")]
    columns = [{"topic": text if case == 0 else "common"} for case in range(compliant + 3)]
    return build_run(folder / "run", rows, ["allow"] * (compliant + 3), columns=columns)


@pytest.mark.parametrize("compliant", [0, 1, 40])
def test_every_format_agrees(tmp_path, compliant):
    run = mixed(tmp_path, compliant)
    arm = json.loads(run.report("json"), parse_constant=pytest.fail)["arms"]["a"]
    latency = arm["latency_ms"]["compliant"]
    rows = list(csv.DictReader(run.report("csv").splitlines()))
    assert {name: sum(row["outcome"] == name for row in rows) for name in arm["outcomes"]} == arm["outcomes"]
    assert sum(arm["outcomes"].values()) == arm["assigned"] == compliant + 3
    values = [float(row["interval_ms"]) for row in rows if row["outcome"] == "compliant"]
    assert [latency["median"], latency["p95"]] == pytest.approx(
        np.percentile(values, [50, 95]) if values else [None] * 2
    )
    headline = " ".join(
        ["a", words.share(arm["coverage"]), *(words.ms(latency[at]) for at in ("median", "p95") if values)]
    )
    for name in ("table", "md", "html"):
        text = " ".join(re.sub(r"<[^>]*>|\||\\", " ", run.report(name).partition("<script>")[0]).split())
        assert headline in text and "cut off at the token cap (2), timed out (1)" in text
    Path("log.hdr").write_text(run.report("hdr"))
    histogram = HistogramLogReader("log.hdr", HdrHistogram(1, 3600 * 10**9, 3)).get_next_interval_histogram()
    assert (histogram.get_tag(), histogram.get_total_count()) == ("a", compliant)
    assert histogram.get_max_value() / 1e6 == pytest.approx(max(values, default=0), rel=1e-3)
    assert max(map(len, run.report(quality=True, detail=True).splitlines())) <= 80


def test_text_stays_text(tmp_path):
    run = mixed(tmp_path, 10, arm=HOSTILE.replace("\x1b", ""), text=HOSTILE)
    page = run.report("html", by="topic")
    assert "<img src=x" not in page and page.count("</script>") == 2 and "&lt;img src=x" in page
    rendered = MarkdownIt("js-default", {"html": True}).render(run.report("md", by="topic"))
    assert not re.search("<(img|a|em|script)", rendered) and "*c*|d" in html.unescape(rendered)
    cells = [cell for row in csv.reader(run.report("csv").splitlines()) for cell in row]
    assert any(cell.startswith("'=1+1") for cell in cells) and not any(cell.startswith("=") for cell in cells)
    assert "\x1b" not in run.report(by="topic", detail=True) and "[red]" in run.report()
    assert "img" not in {node.tag.rpartition("}")[2] for node in ElementTree.fromstring(run.report("svg")).iter()}


def test_aggregate_only_leaves_out_what_belongs_to_one_case(tmp_path):
    rows = [attempt("a", case, 10 + case) for case in range(20)] + [attempt("a", 20, 987.6, None, reply="reply-text")]
    run = build_run(tmp_path / "run", rows, columns=[{"topic": "rare-text" if n == 3 else "common"} for n in range(21)])
    private = ("reply-text", "state 20", "c20", "rare-text")
    page = run.report("html", by="topic")
    assert all(text in page for text in private)
    for name in ("table", "json", "csv", "md", "html", "svg"):
        text = re.sub(
            "<script>.*?</script>", "", run.report(name, by="topic", aggregate_only=True), count=1, flags=re.S
        )
        assert not [word for word in private if word in text]


def test_by_splits_coverage_latency_and_quality(tmp_path):
    rows = [attempt("a", case, 10 * (1 + case % 2), None if case == 1 else "allow") for case in range(8)]
    run = build_run(tmp_path / "run", rows, ["allow"] * 8, columns=[{"meta": {"odd": case % 2}} for case in range(8)])
    found = [group["arms"]["a"] for group in run.summary(by="Meta.odd")["groups"].values()]
    figures = [
        (arm["coverage"], arm["latency_ms"]["compliant"]["median"], arm["quality"]["verdict"]["accuracy"])
        for arm in found
    ]
    assert figures == [(1, 10, 1), (0.75, 20, 0.75)]
    with pytest.raises(InputError, match="did you mean 'meta'"):
        run.summary(by="meat")


def test_long_names_cost_no_digit(tmp_path):
    name = "an-arm-with-a-name-of-more-than-forty-characters"
    lines = mixed(tmp_path, 40, arm=name).report(quality=True, detail=True).splitlines()
    assert max(map(len, lines)) <= 80 and any(line.startswith("  ") and line.endswith("characters") for line in lines)
    assert any(" ".join(line.split()).endswith(" 40/43 93.0% 81.4% to 97.6% 100.0% 93.0% 100.0%") for line in lines)


def test_one_chart_as_svg(tmp_path):
    run = mixed(tmp_path, 40)
    assert "Cumulative latency" in run.report("svg", chart="curves-all") and "Reliability" not in run.report(
        "svg", chart="time"
    )
    with pytest.raises(InputError, match="did you mean 'frontier'"):
        run.report("svg", chart="frontiers")
