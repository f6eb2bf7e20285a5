"""Finding an arm's secrets, and masking them in anything that is stored or shown."""

import json
import re
from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from msgspec.structs import replace

from jevtime.model.scenario import Arm, Scenario

MASK = "[masked]"
VARIABLE = re.compile(r"\$\{(\w+)\}")
_SECRET_NAME = re.compile(r"(authorization|auth|key|token|secret|password|cookie|credential|sig|signature)$", re.I)
_SHORTEST = 4  # masking a placeholder key such as "x" would shred every reply


def variables(arm: Arm) -> list[str]:
    """The environment variables whose values this arm sends."""
    return [*filter(None, [arm.key_env]), *VARIABLE.findall(" ".join(arm.headers.values()))]


def _named(pairs: Iterable[tuple[str, Any]]) -> Iterator[str]:
    for name, value in pairs:
        if isinstance(value, dict):
            yield from _named(value.items())
        elif isinstance(value, str) and _SECRET_NAME.search(name) and not re.search(r"\$\{|\{\{", value):
            yield re.sub(r"(?i)^(bearer|basic|token) +", "", value)


def find_secrets(arms: Collection[Arm], environment: Mapping[str, str]) -> list[str]:
    """Keys from the environment, and whatever was typed into a scenario under a key's name."""
    found: list[str] = []
    for arm in arms:
        found += [environment.get(name, "").strip() for name in variables(arm)]
        words = [part for word in arm.start for part in word.split("=", 1)]
        query = urlsplit(arm.url).query
        found += _named([*arm.headers.items(), *arm.body.items(), *pairwise(words), *parse_qsl(query)])
        found += _named((name, value) for name, _, value in (pair.partition("=") for pair in query.split("&")))
    proxies = [value for name, value in environment.items() if name.lower().endswith("_proxy")]
    for proxy in (*proxies, *(arm.proxy or "" for arm in arms)):
        if login := re.search(r"([^:/]*):([^:/]*)@", proxy):
            found += [login[2], unquote(login[2]), b64encode(unquote(login[0][:-1]).encode()).decode()]
    return found


class Masker:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {
            form
            for secret in secrets
            if len(secret) >= _SHORTEST
            for escaped in [json.dumps(secret)[1:-1]]
            for form in (secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe=""), quote(secret))
        }
        self.active = bool(forms)
        self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))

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
        for name, arm in scenario.arms.items()
    }
    return replace(scenario, arms=arms)
