"""Wire formats: a state to request bytes, and a complete response to a reading. Nothing here does I/O."""

from jevtime.dialects.chat import Chat
from jevtime.dialects.decisions import Decisions
from jevtime.dialects.dialect import Dialect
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
    "messages": Messages,
    "http": Http,
}
ROUTES = {name: dialect.route for name, dialect in DIALECTS.items() if dialect.route}
ARM_TYPES: dict[str, type[Arm]] = {
    **{name: dialect.arm_type for name, dialect in DIALECTS.items()},
    "cascade": CascadeArm,
}


def arm_type(dialect: str) -> type[Arm]:
    if dialect not in ARM_TYPES:
        raise InputError(f"unknown dialect {dialect!r}; {hint(dialect, DIALECTS)}")
    return ARM_TYPES[dialect]


def dialect_of(arm: ServerArm, questions: dict[str, Question]) -> Dialect:
    return DIALECTS[arm.dialect](arm, questions)


def endpoint_of(arm: ServerArm) -> Endpoint:
    return DIALECTS[arm.dialect].endpoint(arm)
