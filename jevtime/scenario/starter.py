"""The commented scenario that `jevtime init` writes."""

import json
import re
from typing import Any

_COMMENTS = {
    "file": "relative to this file",
    "state": "what the judge sees: one column, or a list sent as an object",
    "cluster": "cases that share a source; intervals resample these",
    "pair": "sent as answer_a and answer_b",
    "chosen": "sent as answer_a or answer_b, half each; gives the gold label",
    "type": "noul (yes/no), choice or score",
    "instructions": "say what you want judged",
    "label": "the gold column",
    "label_map": "the file's labels to the options",
}
_REST = """
[load]
concurrency = 1  # or an open loop: rate = 20
warmup = 3
timeout = "60s"

[arms.local]
dialect = "systemone"  # or chat, responses, decisions, gemini-decisions, messages, http
url = "http://127.0.0.1:8008/v1/systemone"  # to try it out: jevtime serve sim
# model = "kev-4b"
# start = ["my-server", "--port", "8008"]  # jevtime starts, times and stops it

# [arms.jev]
# dialect = "systemone"
# url = "https://api.typesafe.ai/v1/systemone"
# model = "jev-1.14.0"
# key_env = "TYPESAFE_API_KEY"
# price = { input = 0.042, output = 0 }  # USD per million tokens
# max_cost = 1.00

# [arms.chat]
# dialect = "chat"
# url = "http://127.0.0.1:9300/v1/chat/completions"
# model = "my-model"
# max_tokens = 640
# vary = { stream = [true, false], body.temperature = [0, 1] }  # an arm for each combination
"""


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else _toml(name)


def _lines(table: dict[str, Any]) -> list[str]:
    lines = []
    for key, value in table.items():
        comment = f"  # {_COMMENTS[key]}" if key in _COMMENTS else ""
        lines.append(f"{key} = {_toml(value)}{comment}")
    return lines


def starter_text(tables: dict[str, Any]) -> str:
    cases = tables["cases"]
    question = tables["questions"]["verdict"]
    lines = ["# Check the question, point the arms at your judges, then: jevtime run THIS_FILE --dry-run"]
    lines += ["", "[cases]"]
    if "file" not in cases:
        lines.append('# file = "cases.jsonl"  # without one, built-in cases serve')
    lines += _lines(cases)
    lines += ["", "[questions.verdict]", *_lines(question)]
    if "label" not in question and "chosen" not in cases:
        lines.append('# label = "column"  # the gold column, for accuracy; label_map = { 0 = "A" } renames its values')
    return "\n".join(lines) + "\n" + _REST
