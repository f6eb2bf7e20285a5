"""Finding an arm's secrets, and masking them in anything that is stored or shown.

What is certainly a secret is stored as `[masked]`, so a key may change between sittings. What only might be one is
stored as `[masked:1a2b]`, with a checksum that shows a changed setting and is far too short to give a key away.
"""

import json
import re
from base64 import b64encode
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cache
from hashlib import sha256
from typing import Any
from urllib.parse import unquote, unquote_plus

from msgspec.structs import replace

from jevtime.model.arms import ServerArm
from jevtime.model.scenario import Scenario
from jevtime.model.settings_text import Trust, is_plain, is_secret_name, rewrite_json, rewrite_settings

MASK = "[masked]"
VARIABLE = re.compile(r"\$\{(\w+)\}")
_MASKED = r"\[masked(?::[0-9a-f]{4})?\]"
# What stands in for a value: a mask, ${VARIABLE}, $VARIABLE, or a case's {{field}}.
_STAND_IN = re.compile(_MASKED + r"|\$\{\w+\}|^\$[A-Z_][A-Z_\d]*$|\{\{.*?\}\}")
_SCHEME = re.compile(r"(?:(?:bearer|basic|token) +)?", re.IGNORECASE)
_WORD = re.compile(r"""[^\s"',;{}\[\]]+""")
_OPTION = re.compile(r"""(?<![\w-])(?=(?:(-[\w-]+) +|([\w-]+)=)['"]?([^\s'";-][^\s'";]*))""")  # also in a shell's line
_HEADER_IN_TEXT = re.compile(r"""(?i)(?:\bbearer|authorization: *\w+|-(?:key|token):) +([^\s'"]+)""")
_LOGIN_IN_URL = re.compile(r"""://([^\s/'"]+)@""")
_LONG_WORD = re.compile(r"[\w-]{11,}", re.ASCII)
_LONG_WORD_IN_TEXT = re.compile(r"(?<!\\)[\w-]{11,}", re.ASCII)  # The letter of an escape is no part of it.
# A key begins with sk-, or has 20 letters and digits in a row, or is a UUID.
_KEY_SHAPE = re.compile(r"^sk-|(?<![^_-])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{20}|(-[\da-f]{4}){3}-[\da-f]{12}")
_VARIABLE_NAME = re.compile(r"[A-Z]{1,14}\d{0,2}(_([A-Z]{1,14}\d{0,2}[A-Z]?|\d{1,2}))*")
_KEY_WORD = re.compile(r"(^|_)(API_?)?(KEY|TOKEN)(_|\d*$)|_(SECRET|PASSWORD|AUTH|PAT)$")
_PLAIN_RUN = re.compile(r"[A-Za-z0-9]+")  # of a secret: what no spelling changes
_SWITCH = re.compile(r"true|false|none|null", re.IGNORECASE)  # as in USE_AUTH=true
_SHORTEST_POSSIBLE_KEY = 16
_SHORTEST = 4  # masking a placeholder key such as "x" would shred every reply


def variables(arm: ServerArm) -> list[str]:
    """The environment variables whose values this arm sends."""
    in_headers = VARIABLE.findall(" ".join(arm.headers.values()))
    return [arm.key_env, *in_headers] if arm.key_env else in_headers


def reads_as_variable(name: str) -> bool:
    """Words in capitals, such as TENANT_ID."""
    return _VARIABLE_NAME.fullmatch(name) is not None


def reads_as_key_variable(name: str) -> bool:
    """Such as JUDGE_API_KEY. Anything else in key_env may be the key itself, pasted by mistake."""
    return reads_as_variable(name) and _KEY_WORD.search(name) is not None


class Secrets:
    """What some arms and their environment hold. `doubtful` values have the look or the place of a key."""

    def __init__(self, arms: Collection[ServerArm], environment: Mapping[str, str]) -> None:
        self.certain: set[str] = set()
        self.doubtful: set[str] = set()
        for name, value in environment.items():
            if name.lower().endswith("_proxy"):
                self._add_login(_login_of(value))
        for arm in arms:
            self.certain.update(environment.get(name, "").strip() for name in variables(arm))
            self._add_login(_login_of(arm.proxy or ""))
            for key in arm.command_keys:
                self._add_options(" ".join(getattr(arm, key)))
            if arm.is_code:  # it can read any key, and put it into a traceback
                self.doubtful.update(value.strip() for name, value in environment.items() if _KEY_WORD.search(name))
            rewrite_settings(arm, self._add)
        models = " ".join(arm.model or "" for arm in arms)  # a gateway may want the model's name in a header too
        self.certain = _with_url_decoding(self.certain)
        self.doubtful = _with_url_decoding(word for word in self.doubtful if not is_plain(word) and word not in models)

    @classmethod
    def among_variables(cls, variables: Iterable[tuple[str, str]]) -> set[str]:
        """Each variable is judged by its name and value, as a field of a request's body is."""
        found = cls([], {})
        for name, value in variables:
            if not _SWITCH.fullmatch(value):
                rewrite_json([line.strip() for line in value.splitlines()], found._add, name)
                found._add_options(value)
        return _with_url_decoding(found.certain | {word for word in found.doubtful if not is_plain(word)})

    def _add(self, text: str, trust: Trust) -> str:
        fields = _json_fields(text)
        for value, trust_in_value in fields:
            self._add(value, trust_in_value)
        if trust == "secret" and not _STAND_IN.search(text):
            self.certain.add(_split_scheme(text)[1])
        elif trust != "open" and not fields:
            self.doubtful.update(_WORD.findall(_STAND_IN.sub(" ", text)))
        self.certain.update(word for word in _HEADER_IN_TEXT.findall(text) if _is_literal(word) and not is_plain(word))
        self.doubtful.update(filter(_KEY_SHAPE.search, _LONG_WORD.findall(text)))
        for login in _LOGIN_IN_URL.findall(text):
            self._add_login(login)
        return text

    def _add_options(self, command: str) -> None:
        for flag, variable, value in _OPTION.findall(command):
            if is_secret_name(flag or variable) and _is_literal(value):
                self.certain.add(value)

    def _add_login(self, login: str) -> None:
        if not login or login == MASK:
            return
        user, _, password = login.partition(":")
        header_value = b64encode(f"{unquote(user)}:{unquote(password)}".encode(errors="replace")).decode()
        self.certain.update((header_value, password))
        self.doubtful.add(user)  # some proxies take the key there


def find_secrets(arms: Collection[ServerArm], environment: Mapping[str, str]) -> list[str]:
    """All that must stay out of replies, logs and messages."""
    secrets = Secrets(arms, environment)
    return sorted(secrets.certain | secrets.doubtful)


def without_possible_keys(text: str, public: str) -> str:
    """Masks each login in a URL, and each long word of letters and digits that `public` does not hold."""

    def masked(found: re.Match[str]) -> str:
        word = found[0]
        is_mixed = any(map(str.isdigit, word)) and sum(map(str.isalpha, word)) > 1  # A number may have an exponent.
        could_be_key = word.startswith("sk-") or (len(word) >= _SHORTEST_POSSIBLE_KEY and is_mixed)
        return MASK if could_be_key and word not in public else word

    return _LONG_WORD_IN_TEXT.sub(masked, _LOGIN_IN_URL.sub(f"://{MASK}@", text))


def _login_of(proxy: str) -> str:
    return re.sub(r"^\w+://", "", proxy).rpartition("@")[0]


def _is_literal(value: str) -> bool:
    return not value.startswith("$") and not _STAND_IN.search(value)


def _split_scheme(text: str) -> tuple[str, str]:
    rest = _SCHEME.sub("", text, count=1)
    return text.removesuffix(rest), rest


def _json_fields(text: str) -> list[tuple[str, Trust]]:
    """The texts in any JSON objects that a header, a command or a prompt holds."""
    fields: list[tuple[str, Trust]] = []

    def note(value: str, trust: Trust) -> str:
        fields.append((value, trust))
        return value

    end = 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                document, end = json.JSONDecoder().raw_decode(text, opening.start())
                rewrite_json(document, note)
    return fields


def _with_url_decoding(values: Iterable[str]) -> set[str]:
    return {form for value in values for form in (value, unquote(value), unquote_plus(value)) if form}


@cache
def _pattern_of(secret: str) -> str:
    return "".join(map(_spellings, secret))


def _spellings(character: str) -> str:
    """As itself, or escaped for JSON (even twice), a URL or HTML."""
    if character.isascii() and character.isalnum():
        return character
    code = ord(character)
    return rf"(?:\\{{0,7}}{re.escape(character)}|(?i:\\{{1,4}}u{code:04x}|%{code:02x}|&#x{code:x};|&#{code};))"


class Masker:
    def __init__(self, secrets: Iterable[str], doubtful: Iterable[str] = ()) -> None:
        self.certain = set(secrets)
        long_enough = [secret for secret in self.certain.union(doubtful) if len(secret) >= _SHORTEST]
        self._secrets = sorted(long_enough, key=len, reverse=True)
        self.active = bool(self._secrets)
        self._parts = [max(_PLAIN_RUN.findall(secret), key=len, default="") for secret in self._secrets]
        self._pieces = {each[end - _SHORTEST : end] for each in long_enough for end in range(_SHORTEST, len(each))}

    def __call__(self, text: str) -> str:
        for part in self._parts:  # searching a long stream for a plain part is far quicker than for the pattern
            if part in text:
                text = self._without_whole_secrets(text)
                break
        return self._without_cut_secret(text) if text[-_SHORTEST:] in self._pieces else text

    def _without_whole_secrets(self, text: str) -> str:
        present = [secret for secret, part in zip(self._secrets, self._parts, strict=True) if part in text]
        return re.sub("|".join(map(_pattern_of, present)), MASK, text) if present else text

    def _without_cut_secret(self, text: str) -> str:
        """A text that broke off, or was cut short, may end in the beginning of a secret."""
        for length in range(min(len(text), len(self._secrets[0])), _SHORTEST - 1, -1):
            if any(secret.startswith(text[-length:]) for secret in self._secrets):
                return text[:-length] + MASK
        return text

    def within(self, value: Any) -> Any:
        """Masks each text of a setting, and leaves the masks that it already has whole."""
        if isinstance(value, dict):
            return {name: self.within(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(self.within, value))
        if not isinstance(value, str):
            return value
        parts = re.split(f"({_MASKED})", value)
        parts[::2] = map(self._without_whole_secrets, parts[::2])
        return "".join(parts)


def masked_scenario(scenario: Scenario, mask: Masker) -> Scenario:
    """The scenario as it may be stored. One that is already masked, by this version or an earlier, gives the same."""
    certain = Masker(mask.certain | Secrets(scenario.servers.values(), environment={}).certain)
    arms = {name: _masked_arm(arm, certain) for name, arm in scenario.servers.items()}
    return replace(scenario, arms=scenario.arms | arms)


def _masked_arm(arm: ServerArm, mask: Masker) -> ServerArm:
    if arm.proxy and (login := _login_of(arm.proxy)):
        arm = replace(arm, proxy=arm.proxy.replace(f"{login}@", f"{MASK}@", 1))
    if arm.key_env and not reads_as_key_variable(arm.key_env):
        arm = replace(arm, key_env=MASK)
    exposed = ("url", "headers", "body", "proxy", *arm.command_keys)
    arm = replace(arm, **{key: mask.within(getattr(arm, key)) for key in exposed})
    return rewrite_settings(arm, _stored)


def _stored(text: str, trust: Trust) -> str:
    if trust == "open":
        for value, trust_in_value in _json_fields(text):
            text = text.replace(f'"{value}"', f'"{_stored(value, trust_in_value)}"')
        text = _LOGIN_IN_URL.sub(f"://{MASK}@", text)
        return _LONG_WORD.sub(lambda word: _checksum(word[0]) if _KEY_SHAPE.search(word[0]) else word[0], text)
    scheme, value = _split_scheme(text)
    if not _STAND_IN.sub("", value):
        return text
    if trust == "secret" and not _STAND_IN.search(value.replace(MASK, "")):
        return scheme + MASK
    return scheme + _checksum(value)


def _checksum(text: str) -> str:
    return f"[masked:{sha256(text.encode(errors='replace')).hexdigest()[:4]}]"
