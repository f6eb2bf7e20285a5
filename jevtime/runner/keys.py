"""An arm's headers. Keys come from the environment of the process that sends them."""

import os
import re
from collections.abc import Callable

from jevtime.dialects.dialect import Dialect
from jevtime.model.arms import ServerArm
from jevtime.model.errors import InputError
from jevtime.model.scenario import Scenario
from jevtime.model.secrets import VARIABLE, Masker, Secrets, reads_as_key_variable, reads_as_variable


def read_key(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if value:
        return value
    if reads_as_key_variable(variable):
        raise InputError(f"the environment variable {variable} is not set")
    raise InputError("the environment variable that key_env or --key-env names is not set; give its name, not the key")


def headers_of(
    arm: ServerArm, dialect: Dialect | type[Dialect], key: Callable[[str], str] = read_key
) -> dict[str, str]:
    headers = dict(dialect.headers)
    if arm.key_env and arm.is_code:
        key(arm.key_env)  # it must be set, but the code reads it for itself
    elif arm.key_env:
        name = arm.key_header or dialect.key_header
        scheme = "Bearer " if name.lower() == "authorization" else ""
        headers[name] = scheme + key(arm.key_env)
    return headers | {name: _filled_in(name, value, key) for name, value in arm.headers.items()}


def _filled_in(header: str, value: str, key: Callable[[str], str]) -> str:
    def value_of(reference: re.Match[str]) -> str:
        variable = reference[1]
        try:
            return key(variable)
        except InputError:
            shown = variable if reads_as_variable(variable) else f"that the header {header} names"
            raise InputError(f"the environment variable {shown} is not set") from None

    return VARIABLE.sub(value_of, value)


def masker_of(scenario: Scenario) -> Masker:
    secrets = Secrets(scenario.servers.values(), os.environ)
    return Masker(secrets.certain, secrets.doubtful)
