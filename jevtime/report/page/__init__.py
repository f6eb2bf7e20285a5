"""The HTML page: its templates, style and script, all put into one file."""

import re
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from jevtime.report.charts.style import CONFIG, Chart
from jevtime.report.engine import EngineFailure, chart_library
from jevtime.report.text.blocks import Block
from jevtime.report.words import printable


def fill(template: str, charts: Sequence[Chart], blocks: Mapping[str, Iterable[Block]], **values: Any) -> str:
    """Where there can be no charts, the page has all the rest, and says why."""
    try:
        library, problem = chart_library(), ""
    except EngineFailure as failure:
        library, problem, charts = "", str(failure), []
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_shown,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return templates.get_template(template).render(
        charts=charts,
        text={name: msgspec.to_builtins(list(own)) for name, own in blocks.items()},
        drawing={"config": CONFIG, "specs": {chart.name: chart.spec for chart in charts}},
        style=_inline(_source("page.css")),
        library=_inline(library),
        script=_inline(_source("page.js")),
        chart_problem=problem,
        **values,
    )


def _shown(value: Any) -> Any:
    """No text can reorder the line that it stands in."""
    return printable(value) if type(value) is str else value


def _source(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _inline(source: str) -> Markup:
    """Nothing in it may end its element early."""
    return Markup(re.sub(r"<(?=/script|!--)", r"\\x3c", source))
