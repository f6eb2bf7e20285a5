"""One file that works offline: which one, how sure, and why."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from jevtime.analysis.decide.compare import Comparison
from jevtime.analysis.explain.notable import notable_attempts, records_of
from jevtime.report.charts import charts
from jevtime.report.charts.changes import comparison_charts
from jevtime.report.charts.names import Names
from jevtime.report.formats import View
from jevtime.report.page import fill
from jevtime.report.page.cases import case_list
from jevtime.report.text.blocks import Block, Heading
from jevtime.report.text.outline import how_sure, which_one, why
from jevtime.report.text.what_changed.comparison import changes, opening
from jevtime.report.text.which_one.leads import leads
from jevtime.report.text.why.quality import quality
from jevtime.report.text.why.timing import environment


def render(view: View) -> Iterator[str]:
    summary = view.summary
    notable = [] if view.aggregate_only else notable_attempts(view.arms, summary.sorted_arms)
    answer, answer_tables = _split_at_first_heading(which_one(summary))
    causes, timing_tables = _split_at_first_heading(why(summary, detail=True))
    sureness = list(how_sure(summary, detail=False))
    yield fill(
        "report.html",
        title=", ".join(summary.sorted_arms),
        charts=charts(view.arms, summary, notable, view.aggregate_only),
        blocks={
            "answer": answer,
            "answer_tables": answer_tables,
            "how_sure": sureness,
            "how_sure_tables": [block for block in how_sure(summary, detail=True) if block not in sureness],
            "why": causes,
            "why_tables": timing_tables,
            "quality": quality(summary),
            "environment": environment(summary),
        },
        cases=case_list(view.arms.run, summary, notable, records_of(notable, view.attempts())),
        leads=leads(summary),
        has_few_arms=Names(summary.arms).are_few,
        is_sweep=summary.is_sweep(),
        created=summary.run.created,
    )


def _split_at_first_heading(blocks: Iterable[Block]) -> tuple[list[Block], list[Block]]:
    """A part's charts go between its sentences and its titled tables."""
    listed = list(blocks)
    sentences = list(takewhile(lambda block: not isinstance(block, Heading), listed))
    return sentences, listed[len(sentences) :]


def render_comparison(compared: Comparison, a: str, b: str) -> str:
    """`a` and `b` name the runs."""
    drawn = list(comparison_charts(compared))
    blocks = {"opening": opening(compared), "figures": changes(compared)}
    return fill("comparison.html", title=f"{a} → {b}", charts=drawn, blocks=blocks, a=a, b=b)
