"""Wire formats: a state to request bytes, and a complete response to a reading. Nothing here does I/O."""

from collections.abc import Callable

from jevtime.dialects.chat import Chat
from jevtime.dialects.decisions import Decisions
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.http import Http
from jevtime.dialects.messages import Messages
from jevtime.dialects.responses import Responses
from jevtime.dialects.systemone import SystemOne
from jevtime.model.errors import InputError, hint
from jevtime.model.question import Question
from jevtime.model.scenario import Arm

DIALECTS: dict[str, Callable[[Arm, dict[str, Question]], Dialect]] = {
    "systemone": SystemOne,
    "chat": Chat,
    "responses": Responses,
    "decisions": Decisions,
    "messages": Messages,
    "http": Http,
}


def dialect_of(arm: Arm, questions: dict[str, Question]) -> Dialect:
    if arm.dialect not in DIALECTS:
        raise InputError(f"unknown dialect {arm.dialect!r}; {hint(arm.dialect, DIALECTS)}")
    return DIALECTS[arm.dialect](arm, questions)
