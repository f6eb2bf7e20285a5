"""Wire formats: a state to request bytes, and a complete response to a reading. Nothing here does I/O.

All that is known about a dialect is in its own file. A new one is that file and a line in DIALECTS.
"""

from jevtime.dialects.chat import Chat
from jevtime.dialects.code import CODE, Code
from jevtime.dialects.decisions import Decisions
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.gemini_decisions import GeminiDecisions
from jevtime.dialects.http import Http
from jevtime.dialects.messages import Messages
from jevtime.dialects.responses import Responses
from jevtime.dialects.systemone import SystemOne
from jevtime.model.arms import Arm, CascadeArm, ServerArm
from jevtime.model.endpoint import Endpoint
from jevtime.model.errors import InputError, hint
from jevtime.model.question import Question

DIALECTS: dict[str, type[Dialect]] = {
    "systemone": SystemOne,
    "chat": Chat,
    "responses": Responses,
    "decisions": Decisions,
    "gemini-decisions": GeminiDecisions,
    "messages": Messages,
    "http": Http,
    CODE: Code,
}
CASCADE = "cascade"  # stands where a dialect would, in an arm that calls other arms
ARM_TYPES: dict[str, type[Arm]] = {name: dialect.arm_type for name, dialect in DIALECTS.items()} | {CASCADE: CascadeArm}
DISCOVERABLE = [name for name, dialect in DIALECTS.items() if dialect.discoverable]  # in the order of trying


def arm_type(dialect: str) -> type[Arm]:
    if dialect not in ARM_TYPES:
        raise InputError(f"unknown dialect {dialect!r}; {hint(dialect, DIALECTS)}")
    return ARM_TYPES[dialect]


def dialect_of(arm: ServerArm, questions: dict[str, Question]) -> Dialect:
    return DIALECTS[arm.dialect](arm, questions)


def endpoint_of(arm: ServerArm) -> Endpoint:
    return DIALECTS[arm.dialect].endpoint(arm)
