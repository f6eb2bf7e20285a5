"""80 columns. Warnings are not here: they go to standard error."""

from collections.abc import Iterator

from jevtime.report.drawing import draw as draw
from jevtime.report.formats import View
from jevtime.report.text.answer import answer
from jevtime.report.text.quality import quality
from jevtime.report.text.timing import environment, timing


def render(view: View) -> Iterator[str]:
    blocks = [*answer(view.summary), *timing(view.summary, view.detail)]
    blocks += quality(view.summary) if view.quality else ()
    blocks += environment(view.summary) if view.detail else ()
    yield draw(blocks, view.colour)
