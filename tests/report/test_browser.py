"""The page in Chromium: what is drawn, where it is drawn, and what is printed."""

import io
import json
import re
from pathlib import Path

import pytest
from pypdf import PdfReader
from pytest import approx

from jevtime.model.scenario import Level
from jevtime.report import words
from tests.support.browser import chromium, plotted, texts, wait_for_charts
from tests.support.fake import completion
from tests.support.fixtures import attempt, build_run
from tests.support.programs import find
from tests.support.runs import LONG_NAMES, priced_run, stored, troubled_run
from tests.support.simulation import Judge, errors, simulate, timing

pytestmark = pytest.mark.skipif(not find("chromium"), reason="Chromium is not installed")
CAPTURES = Path(__file__).parents[1] / "captures" / "llama-server"
# Text that lies outside the screen, or that its own box hides.
OUT_OF_SIGHT = """() => [...document.querySelectorAll("th, td, svg text")]
    .filter(element => element.checkVisibility() && element.textContent && element.getAttribute("opacity") !== "0")
    .filter(element => {
        const {left, right} = element.getBoundingClientRect();
        return left < 0 || right > document.documentElement.clientWidth;
    })
    .map(element => element.textContent)"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page. It may raise no error, and ask for nothing but itself."""
    page = browser.new_page()
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))

    def open_page(source, width=1200, theme="light"):
        (tmp_path / "page.html").write_text(source, encoding="utf-8")
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=theme)
        page.goto((tmp_path / "page.html").as_uri())
        return page

    yield open_page
    page.close()
    assert problems == []


def choose(page, *values):
    for value in values:
        page.locator(f"label:has([value={value}])").click()


def shown_in_explorer(page):
    return [figure.get_attribute("data-chart") for figure in page.locator("#explorer figure:visible").all()]


def by_arm(marks, *places):
    return {mark["datum"]["arm"]: approx([mark[place] for place in places], rel=1e-4, abs=1e-9) for mark in marks}


def point_at(page, element):
    """Charts have layers that cannot be seen, so the pointer goes to a place and not to an element."""
    element.scroll_into_view_if_needed()
    box = element.bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*place)
    return place


def test_the_explorer_plots_the_figures_of_the_json_and_hides_no_arm(show, tmp_path):
    run = troubled_run(tmp_path / "run")
    arms = run.summary()["arms"]
    page = show(run.report("html"))
    timed = {name: arms[name] for name in ("hangs", "sound", "rambles")}
    latencies = {name: arm["latency_ms"]["compliant"] for name, arm in timed.items()}
    reaches = by_arm(plotted(page, "latency-compliant", "rule")[:3], "x2", "x")
    assert reaches == {name: [latency["median"], latency["p95"]] for name, latency in latencies.items()}
    intervals = by_arm(plotted(page, "latency-compliant", "rect")[:3], "x", "x2")
    assert intervals == {name: arm["median_ms_ci"] for name, arm in timed.items()}
    assert {"broken", "none: HTTP 500"} <= set(texts(page, "latency-compliant"))
    accuracies = {name: [arm["quality"]["verdict"]["accuracy"]] for name, arm in arms.items()}
    assert by_arm(plotted(page, "accuracy", "symbol"), "x") == accuracies
    assert by_arm(plotted(page, "cost", "rect"), "x2") == {name: [arm["cost_per_1000"]] for name, arm in timed.items()}

    singles = [mark for mark in plotted(page, "time", "symbol") if mark["datum"]["outcome"] == "timed out"]
    assert [(mark["x"], mark["y"]) for mark in singles] == [approx((second, 1000)) for second in range(10, 18)]
    assert any(text.endswith("seconds into the run") for text in texts(page, "time"))  # and not on a log scale

    choose(page, "invalid")
    assert by_arm(plotted(page, "latency-invalid", "symbol"), "x") == {"rambles": [3001]}
    assert texts(page, "latency-invalid").count("none") == 3
    assert {"hangs: none", "sound: none", "rambles", "broken: none"} <= set(texts(page, "curves-invalid"))

    choose(page, "all", "summed")
    bars = sorted(plotted(page, "summed-all", "rect"), key=lambda mark: mark["x2"])
    assert by_arm(bars, "x2") == {name: [arm["scopes_s"]["summed"]] for name, arm in arms.items()}
    assert arms["hangs"]["scopes_s"]["summed"] > 8
    assert page.locator("#unit").inner_text().startswith("Unit: seconds")


def test_a_slow_mark_leads_to_its_case_and_back_keeps_buttons_and_charts_together(show, tmp_path):
    page = show(troubled_run(tmp_path / "run").report("html"))
    wait_for_charts(page)
    crosses = page.locator('[data-chart=time] .mark-symbol path[stroke="#d9534f"]')
    page.mouse.click(*point_at(page, crosses.nth(10)))  # after three invalid replies, the last timeout
    opened = " ".join(page.locator(".case[open]").inner_text().split())
    assert opened.startswith("1,000.0 ms timed out c17 state 17 at 17.00 s 10 bytes")
    assert opened.endswith("The case state 17")

    choose(page, "invalid", "summed")
    Path("other.html").write_text("elsewhere")
    page.goto(Path("other.html").resolve().as_uri())
    page.go_back()
    population, scope = (each.get_attribute("value") for each in page.locator("input:checked").all())
    assert (population, scope, shown_in_explorer(page)) == ("invalid", "summed", ["summed-invalid"])
    assert "rambles" in texts(page, "summed-invalid")


def test_captured_replies_are_shown_in_the_judges_own_words(show, judge, run):
    def said(name):
        documents = [json.loads(text) for text in re.findall(r"\{.*\}", (CAPTURES / name).read_text())]
        choices = [choice for document in documents for choice in document["choices"]]
        return "".join(choice.get("delta", choice.get("message")).get("content") or "" for choice in choices)

    def replaying(name):
        return judge(lambda request: (CAPTURES / name).read_bytes() if request.scored else completion())

    captures = ["chat-no-schema-prose.http", "chat-stream-truncated.http", "chat-stream.http", "chat-truncated.http"]
    arms = {name: {"url": f"{replaying(name).base}/v1/chat/completions", "model": "m"} for name in captures}
    measured = run(arms, limit=1)
    page = show(measured.report("html"))
    for name in captures:
        case = page.locator(".arm", has_text=name).locator(".case")
        case.locator("summary").first.click()
        words_shown, case_shown = case.locator("pre:visible").all_text_contents()
        assert words_shown == said(name) != ""
        assert case_shown == json.loads(bytes(measured.data.cases[0].state))


def test_any_name_is_drawn_as_text(show, tmp_path):
    names = ["constructor", "__proto__", "a.b[0]", 'it\'s "q" \\', "<img src=x onerror=alert(1)>", "datum.x"]
    page = show(priced_run(tmp_path / "run", names).report("html"))
    assert [mark["datum"]["arm"] for mark in plotted(page, "cost", "rect")] == names
    for chart in ("latency-compliant", "ratios", "curves-compliant", "time", "phases"):
        assert set(names) <= set(texts(page, chart))
    point_at(page, page.locator("[data-chart=cost] text", has_text="<img"))
    assert page.locator("#vg-tooltip-element h2").inner_text() == names[4] and not page.locator("img").count()


def test_twelve_long_names_on_a_phone_and_on_paper_from_dark_mode(show, tmp_path):
    run = priced_run(tmp_path / "run", LONG_NAMES)
    arms = run.summary()["arms"]
    page = show(run.report("html"), width=390, theme="dark")
    for chart in ("latency-compliant", "curves-compliant", "time"):
        assert len({text for text in texts(page, chart) if text.startswith("llama")}) == 12
    assert page.evaluate(OUT_OF_SIGHT) == []
    point_at(page, page.locator("[data-chart=latency-compliant] .mark-symbol path").first)
    median = words.ms(arms[LONG_NAMES[0]]["latency_ms"]["compliant"]["median"])
    assert re.match(
        rf"{LONG_NAMES[0]}\s.*{median} ms.*\sn\s+24", page.locator("#vg-tooltip-element").inner_text(), re.S
    )

    sheets = PdfReader(io.BytesIO(page.pdf(format="A4"))).pages
    printed = " ".join(" ".join(sheet.extract_text() for sheet in sheets).split())
    for name, arm in arms.items():
        row = rf"{name} 100.0% [\d. ]+ {words.share(arm['quality']['verdict']['accuracy'])} \$"
        assert re.search(row + words.dollars(arm["cost_per_1000"])[1:], printed.replace("ﬂ", "fl"))
    assert "Phases of a request" in printed and "of the mean usable reply" in printed  # folded on the screen
    headings = set(page.locator("h2, h3").all_text_contents())
    assert [line for sheet in sheets if (line := sheet.extract_text().splitlines()[-1]) in headings] == []
    page.emulate_media(media="print")
    for selector, colour in (("td", "color"), (".role-mark text", "fill")):
        found = page.locator(selector).first.evaluate(f"element => getComputedStyle(element).{colour}")
        assert found == "rgb(28, 33, 40)"


def test_a_sweep_shows_its_limit_its_verdicts_and_its_cost(show, tmp_path):
    judges = {
        "local": Judge(timing(slots=1), keys={"price": {"hour": 1.2}}),
        "flaky": Judge(timing(), status=errors(0.3)),
    }
    levels = [Level(rate=rate) for rate in (15, 60)]
    run = stored(tmp_path / "run", simulate(judges, cases=30, levels=levels, slo="p95<300ms", duration="5s"))
    local = run.summary()["arms"]["local"]["levels"]
    page = show(run.report("html"))
    assert [mark["y"] for mark in plotted(page, "sweep-latency", "rule")] == approx([300, 300])
    assert {"p95<300ms", "holds", "misses"} <= set(texts(page, "sweep-latency"))
    judged = [mark for mark in plotted(page, "sweep-latency", "symbol") if mark["datum"]["limit"]]
    waits = [level["latency_ms"]["to_verdict"]["p95"] for level in local]
    assert [mark["y"] for mark in judged[:2]] == approx(waits, rel=1e-4)
    assert [mark["datum"]["found"] for mark in judged[2:]] == ["never", "never"]
    costs = [(mark["x"], mark["y"]) for mark in plotted(page, "sweep-cost", "symbol")]
    assert costs == [approx((level["rate"], level["cost_per_1000"]), rel=1e-4) for level in local]


def test_a_run_with_no_verdict_says_so_in_every_view(show, tmp_path):
    rows = [attempt("a", case, 1000, None, outcome="failed", reason="timeout") for case in range(3)]
    page = show(build_run(tmp_path / "run", rows).report("html"))
    assert "none: timed out" in texts(page, "latency-compliant")
    choose(page, "summed")
    assert "none" in texts(page, "summed-compliant")
    choose(page, "all")
    assert "3.00 s" in texts(page, "summed-all")


def test_a_comparison_plots_its_changes(show, tmp_path, cli):
    runs = [priced_run(tmp_path / name, ["a", "constructor"], scale).path for name, scale in (("old", 1), ("new", 3))]
    changes = json.loads(cli("compare", *runs, "--format", "json").stdout)["arms"]
    cli("compare", *runs, "--output", "changes.html")
    page = show(Path("changes.html").read_text(encoding="utf-8"), width=390)
    medians = {name: own["median"] for name, own in changes.items()}
    assert by_arm(plotted(page, "median", "symbol"), "x") == {name: [own["change"]] for name, own in medians.items()}
    assert by_arm(plotted(page, "median", "rect")[:2], "x", "x2") == {name: own["ci"] for name, own in medians.items()}
    assert "Worse in B: " in page.inner_text("body") and page.evaluate(OUT_OF_SIGHT) == []
