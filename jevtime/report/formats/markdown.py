"""For pull requests. Text from users and servers cannot become markup, a link or a mention."""

import re
from collections.abc import Iterable, Iterator

from jevtime.report.formats import View
from jevtime.report.text.blocks import Block, Grid, Heading
from jevtime.report.text.names import with_short_names
from jevtime.report.text.outline import outline
from jevtime.report.text.why.quality import quality
from jevtime.report.text.why.timing import environment
from jevtime.report.words import printable

_MARKUP = re.compile(r"[\\`*\[\]|~$#!]|(?<![^\W_])_|_(?![^\W_])|^[-+=](?=\D)|(?<=^\d)[.)](?= )")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;", "://": ":&#8203;//", "www.": "www&#8203;."}


def render(view: View) -> Iterator[str]:
    blocks = list(outline(view.summary, view.detail, with_warnings=True))
    blocks += quality(view.summary) if view.quality else ()
    yield draw(with_short_names([*blocks, *environment(view.summary)], view.summary.arms))


def _escaped(text: str) -> str:
    lines = (_MARKUP.sub(r"\\\g<0>", line.strip()) for line in printable(text).splitlines())
    return "<br>".join(re.sub(r"[&<>@]|://|www\.", lambda found: _ENTITIES[found[0]], line) for line in lines)


def _block(block: Block) -> str:
    if isinstance(block, Grid):
        rules = ["---" if index in block.left else "---:" for index in range(len(block.headers))]
        rows = [map(_escaped, block.headers), rules, *(map(_escaped, row) for row in block.rows)]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if isinstance(block, Heading):
        return f"{'##' if block.is_major else '###'} {_escaped(block.text)}"
    statements = block.text.splitlines()
    if block.tone == "plain" and len(statements) > 1:
        return "\n".join(f"- {_escaped(statement)}" for statement in statements)
    return {"strong": "**{}**", "warning": "> **Warning:** {}"}.get(block.tone, "{}").format(_escaped(block.text))


def draw(blocks: Iterable[Block]) -> str:
    return "\n\n".join(map(_block, blocks)) + "\n"
