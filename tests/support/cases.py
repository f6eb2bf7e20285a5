"""Loading case files, as written out or as guessed."""

import json
from pathlib import Path

from jevtime.api.measure import make_plan

INPUTS = Path(__file__).parents[1] / "inputs"
CHOICE = {"type": "choice", "criteria": ["allow", "hold", "deny"], "label": "label"}
ARMS = {"arms": {"a": {"url": "127.0.0.1:1/v1/systemone"}}}


def load(name, content=None, question=CHOICE, **source):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return make_plan(ARMS | {"cases": {"file": name, **source}, "questions": {"verdict": question}}).cases


def shown(cases):
    return [(case.id, json.loads(bytes(case.state)), *case.labels) for case in cases]
