"""Keeping this machine's folders out of what a run stores of a user's code: its tracebacks and what it prints."""

import re
from collections.abc import Mapping

_SOURCE_FILE = re.compile(r'(?<=File ")~?/[^"\n]+|(?<![\w./:~-])~?/[^\s"\':()]+\.(?:py|so)\b')
_LIBRARY = re.compile(r".*/(?:(?:site|dist)-packages|lib(?:64)?/python[\d.]+t?)/")


def without_local_paths(text: str, short_names: Mapping[str, str]) -> str:
    """`short_names` has what to write for each folder. A source file elsewhere keeps its place in its library."""
    for folder, short_name in short_names.items():
        if folder != "/":
            text = re.sub(rf"(?<![\w./-]){re.escape(folder)}(?![\w.-])", short_name, text)
    return _SOURCE_FILE.sub(_shortened, text)


def _shortened(path: re.Match[str]) -> str:
    library = _LIBRARY.match(path[0])
    return path[0][library.end() :] if library else path[0].rpartition("/")[2]
