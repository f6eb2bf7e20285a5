"""An arm's headers. Keys come from the environment of the process that sends them."""

import os
from collections.abc import Callable

from jevtime.dialects.dialect import Dialect
from jevtime.model.arms import ServerArm
from jevtime.model.errors import InputError
from jevtime.model.scenario import Scenario
from jevtime.model.secrets import VARIABLE, Masker, find_secrets


def read_key(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        # Someone who pasted the key in place of its variable's name must not see it printed.
        shown = variable if variable.isupper() or len(variable) < 20 else "that key_env names"
        raise InputError(f"the environment variable {shown} is not set")
    return value


def headers_of(
    arm: ServerArm, dialect: Dialect | type[Dialect], key: Callable[[str], str] = read_key
) -> dict[str, str]:
    headers = dict(dialect.headers)
    if arm.key_env:
        name = arm.key_header or dialect.key_header
        headers[name] = ("Bearer " if name.lower() == "authorization" else "") + key(arm.key_env)
    return headers | {name: VARIABLE.sub(lambda found: key(found[1]), value) for name, value in arm.headers.items()}


def masker_of(scenario: Scenario) -> Masker:
    return Masker(find_secrets(scenario.servers.values(), os.environ))
