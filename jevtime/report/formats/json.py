from collections.abc import Iterator

import msgspec

from jevtime.report.formats import View


def render(view: View) -> Iterator[str]:
    yield as_json(view.summary)


def as_json(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode() + "\n"
