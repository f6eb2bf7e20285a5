"""80 columns. Warnings are not here: they go to standard error."""

from collections.abc import Iterator

from jevtime.report.drawing import draw as draw
from jevtime.report.formats import View
from jevtime.report.text.outline import how_sure, which_one, why
from jevtime.report.text.quality import quality
from jevtime.report.text.timing import environment


def render(view: View) -> Iterator[str]:
    blocks = [*which_one(view.summary), *how_sure(view.summary, with_warnings=False), *why(view.summary, view.detail)]
    blocks += quality(view.summary) if view.quality else ()
    blocks += environment(view.summary) if view.detail else ()
    yield draw(blocks, view.colour)
