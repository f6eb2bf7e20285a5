"""80 columns. Warnings are not here: they go to standard error."""

from collections.abc import Iterator

from jevtime.report.drawing import draw as draw
from jevtime.report.formats import View
from jevtime.report.text.names import with_short_names
from jevtime.report.text.outline import outline
from jevtime.report.text.why.quality import quality
from jevtime.report.text.why.timing import environment


def render(view: View) -> Iterator[str]:
    blocks = list(outline(view.summary, view.detail, with_warnings=False))
    blocks += quality(view.summary) if view.quality else ()
    blocks += environment(view.summary) if view.detail else ()
    yield draw(with_short_names(blocks, view.summary.arms), view.colour)
