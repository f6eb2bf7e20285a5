"""The texts that an arm's settings hold, and how far each can be trusted to hold no key.

A key can be typed under any name, so a value is open only where its name or its shape shows it to be harmless.
"""

import re
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from jevtime.model.arms import ServerArm

# secret: its name says so. private: nothing says that it is harmless. open: harmless, but for a key somewhere inside.
Trust = Literal["secret", "private", "open"]
Rewrite = Callable[[str, Trust], str]
AnyServerArm = TypeVar("AnyServerArm", bound=ServerArm)

_SECRET_NAME = re.compile(
    r"(authorization|auth|key|token|secrets?|passwords?|passwd|pwd|passphrase|cookie|credentials?|sig|signature|jwt"
    r"|api[-_]?keys|(?<![a-z])pass)$",
    re.IGNORECASE,
)
_SUSPECT_NAME = re.compile(r"(keys|tokens|headers)$", re.IGNORECASE)
_HARMLESS_HEADER_OR_PARAMETER = re.compile(
    r"accept.*|content-type|user-agent|host|origin|cache-control|connection|v|alt|stream"
    r"|(.*[-_])?(version|beta|model|deployment|region|title|referer|format)",
    re.IGNORECASE,
)
_HARMLESS_FIELD = re.compile(
    r"(.*_)?(model|role|content|text|prompt|system|instruction|description|title|name|type|format|effort|version"
    r"|stop|sequence|grammar|pattern|regex|label|option|choice|enum|required|order|only|ignore|language)s?",
    re.IGNORECASE,
)
_PLAIN = re.compile(r".{0,5}|[A-Z]?[a-z_]{1,15}|[A-Z_]{1,10}|-?\d{0,5}\.\d+")  # short, one word, or a fraction
_SHORTEST_SECRET_NUMBER = 100_000


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def is_plain(word: str) -> bool:
    return _PLAIN.fullmatch(word) is not None


def rewrite_settings(arm: AnyServerArm, rewrite: Rewrite) -> AnyServerArm:
    """The arm with each text of its URL, headers, body and command passed through `rewrite`."""
    return replace(
        arm,
        url=_rewrite_url(arm.url, rewrite),
        headers={name: rewrite(value, _trust_in_header(name)) for name, value in arm.headers.items()},
        body=rewrite_json(arm.body, rewrite),
        **{key: [rewrite(word, "open") for word in getattr(arm, key)] for key in arm.command_keys},
    )


def _trust_in_header(name: str) -> Trust:
    """Also for a parameter of the URL."""
    if is_secret_name(name):
        return "secret"
    return "open" if _HARMLESS_HEADER_OR_PARAMETER.fullmatch(name) else "private"


def _rewrite_url(url: str, rewrite: Rewrite) -> str:
    address, question_mark, query = url.partition("?")
    address = re.sub(r"(?<=[^/:])/.*", lambda path: rewrite(path[0], "open"), address)
    return address + question_mark + "&".join(_rewrite_parameter(each, rewrite) for each in query.split("&"))


def _rewrite_parameter(parameter: str, rewrite: Rewrite) -> str:
    name, _, value = parameter.partition("=")
    if not value.strip("="):  # a key can stand alone, and end in base64's padding
        return parameter if is_plain(name) else rewrite(parameter, "private")
    trust: Trust = "secret" if name.lower() == "code" else _trust_in_header(name)  # as Azure Functions call their key
    return f"{name}={rewrite(value, trust)}"


def rewrite_json(value: Any, rewrite: Rewrite, name: str = "", suspect: bool = False) -> Any:
    """A list's items go by the list's name. `suspect` is set below a name such as `auth` or `keys`."""
    suspect = suspect or is_secret_name(name) or _SUSPECT_NAME.search(name) is not None
    if isinstance(value, dict):
        return {field: rewrite_json(item, rewrite, str(field), suspect) for field, item in value.items()}
    if isinstance(value, list):
        return [rewrite_json(item, rewrite, name, suspect) for item in value]
    if isinstance(value, str):
        return rewrite(value, _trust_in_field(name, value, suspect))
    if isinstance(value, int) and value >= _SHORTEST_SECRET_NUMBER and is_secret_name(name):
        rewritten = rewrite(str(value), "private")
        return value if rewritten == str(value) else rewritten
    return value


def _trust_in_field(name: str, value: str, suspect: bool) -> Trust:
    if is_secret_name(name):
        return "secret"
    if suspect:
        return "private"
    is_prose = re.search(r"\s|\{\{", value) is not None
    return "open" if is_prose or is_plain(value) or _HARMLESS_FIELD.fullmatch(name) else "private"
