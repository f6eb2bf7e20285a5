"""Finding an arm's secrets, and masking them in anything that is stored or shown."""

import re
from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec.structs import replace

from jevtime.model.arms import ServerArm
from jevtime.model.scenario import Scenario

MASK = "[masked]"
VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_NAME = re.compile(r"(authorization|auth|key|token|secret|password|cookie|credential|sig|signature)$", re.I)
_OPTION = re.compile(r"""(?<![\w-])(?=(?:(-[\w-]+) +|([\w-]+)=)['"]?([^\s'";-][^\s'";]*))""")  # also in a shell's line
_SHORTEST = 4  # masking a placeholder key such as "x" would shred every reply


def variables(arm: ServerArm) -> list[str]:
    """The environment variables whose values this arm sends."""
    return [*filter(None, [arm.key_env]), *VARIABLE.findall(" ".join(arm.headers.values()))]


def _named(pairs: Iterable[tuple[str, Any]]) -> Iterator[str]:
    for name, value in pairs:
        if isinstance(value, dict):
            yield from _named(value.items())
        elif isinstance(value, str) and _SECRET_NAME.search(name) and not re.search(r"^\$|\$\{|\{\{", value):
            yield re.sub(r"(?i)^(bearer|basic|token) +", "", value)


def find_secrets(arms: Collection[ServerArm], environment: Mapping[str, str]) -> list[str]:
    """Keys from the environment, and whatever was typed into a scenario under a key's name."""
    found: list[str] = []
    for arm in arms:
        found += [environment.get(name, "").strip() for name in variables(arm)]
        options = [(flag or name, value) for flag, name, value in _OPTION.findall(" ".join(arm.start))]
        query = urlsplit(arm.url).query
        found += _named([*arm.headers.items(), *arm.body.items(), *options, *parse_qsl(query)])
        found += _named((name, value) for name, _, value in (pair.partition("=") for pair in query.split("&")))
    proxies = [value for name, value in environment.items() if name.lower().endswith("_proxy")]
    for proxy in (*proxies, *(arm.proxy or "" for arm in arms)):
        if login := re.search(r"([^:/]*):([^:/]*)@", proxy):
            found += [login[2], unquote(login[2]), b64encode(unquote(login[0][:-1]).encode()).decode()]
    return found


def _spellings(character: str) -> str:
    """As itself, or escaped for JSON (even twice), a URL or HTML."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    return rf"(?:\\{{0,7}}{re.escape(character)}|(?i:\\{{1,4}}u{code:04x}|%{code:02x}|&#x{code:x};|&#{code};))"


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        longest_first = sorted({secret for secret in secrets if len(secret) >= _SHORTEST}, key=len, reverse=True)
        self.active = bool(longest_first)
        self._pattern = re.compile("|".join("".join(map(_spellings, secret)) for secret in longest_first))

    def __call__(self, text: str) -> str:
        return self._pattern.sub(MASK, text) if self.active else text

    def within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self.within(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.within, value))
        return self(value) if isinstance(value, str) else value


def masked_scenario(scenario: Scenario, mask: Masker) -> Scenario:
    exposed = ("url", "headers", "body", "start", "proxy")
    arms = {
        name: replace(arm, **{key: mask.within(getattr(arm, key)) for key in exposed})
        for name, arm in scenario.servers.items()
    }
    return replace(scenario, arms=scenario.arms | arms)
