"""What an arm's address implies: a preset's keys, the dialect of a path, the route after a base URL.

The facts are in each dialect's own file.
"""

import os
import re
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from msgspec.structs import replace

from jevtime.dialects import CASCADE, DIALECTS
from jevtime.dialects.code import CODE
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.template import with_extras
from jevtime.model.errors import InputError, hint

PRESETS = {name: preset for dialect in DIALECTS.values() for name, preset in dialect.presets.items()}
_PRESET_DIALECTS = {preset: name for name, dialect in DIALECTS.items() for preset in dialect.presets}


def preset_of(target: str) -> str | None:
    name, _, model = target.partition(":")
    return name.lower() if name.lower() in PRESETS and not re.match(r"\d+(/|$)|//", model) else None


def _path_of(url: str) -> str:
    return urlsplit(url).path.rstrip("/")


def with_path(url: str, path: str) -> str:
    return urlunsplit(urlsplit(url)._replace(path=path))


def is_base(url: str) -> bool:
    """A bare host, or a path that ends in a version: it could serve any dialect."""
    return re.fullmatch(r"|.*/v\d+\w*", _path_of(url)) is not None


def _base_path(url: str, dialect: type[Dialect]) -> str | None:
    """What goes before the dialect's route. None if the URL is not one of its bases."""
    path = _path_of(url)
    if is_base(url):
        return path or dialect.version
    for ending, version in dialect.special_bases.items():
        if re.search(ending + "$", path):
            return path + version
    return None


def beside_route(url: str, dialect: type[Dialect], other_route: str) -> str | None:
    """The URL of another route on the same server. None if this one does not end in the dialect's route."""
    path = _path_of(url)
    if not dialect.route or not path.endswith(dialect.route):
        return None
    return with_path(url, path.removesuffix(dialect.route) + other_route)


def _dialect_at(url: str) -> str:
    """Empty where the path does not tell."""
    path = _path_of(url)
    special = [name for name, dialect in DIALECTS.items() if path.endswith(dialect.special_paths)]
    routed = [name for name, dialect in DIALECTS.items() if dialect.route and path.endswith(dialect.route)]
    based = [name for name, dialect in DIALECTS.items() if not is_base(url) and _base_path(url, dialect)]
    return next(iter(special + routed + based), "")


def full_url(target: str) -> str:
    """`host:port` is plain HTTP; a bare domain name is HTTPS."""
    if "://" in target or not target:
        return target
    host = target.partition("/")[0]
    if re.search(r":\d+$|^localhost$|^[\d.]+$|^\[.*\]$", host):
        return f"http://{target}"
    if "." not in (name := host.partition(":")[0]):
        raise InputError(f"{name!r} is neither a URL nor a preset; {hint(name, PRESETS)}")
    return f"https://{target}"


def complete_arm(table: dict[str, Any]) -> dict[str, Any]:
    """An arm's table, with what a preset, a path or a dialect implies. What the arm says itself wins."""
    if table.keys() & {"first", "fallback"} or table.get("dialect") == CASCADE:
        return {"dialect": CASCADE, **table}
    if table.keys() & {"python", "command"}:
        return table | {"dialect": table.get("dialect") or CODE}
    if preset := preset_of(table.get("url", "")):
        table = _from_preset(preset, table)
    url = full_url(table.get("url", "").strip())
    try:
        name = table.get("dialect", "").lower() or _dialect_at(url)
        dialect = DIALECTS.get(name)
        if dialect and dialect.route and (base := _base_path(url, dialect)):
            url = with_path(url, base + dialect.route)
    except ValueError:
        return table  # the rules report it
    return table | {"url": url, "dialect": name}


def _from_preset(name: str, table: dict[str, Any]) -> dict[str, Any]:
    preset = PRESETS[name]
    model = table["url"].partition(":")[2] or table.get("model") or preset.model
    if model is None and preset.needs_model:
        raise InputError(f"the preset {name!r} needs a model, as in {name}:MODEL")
    url = re.sub(r"\$\{(\w+)\}", lambda variable: _path_part(name, variable[1]), preset.url)
    preset = replace(preset, url=url, model=model)
    if preset.adapt:
        preset = preset.adapt(preset)
    implied = {"dialect": _PRESET_DIALECTS[name], "key_env": preset.key_env, **preset.keys}
    given = {key: value for key, value in table.items() if value not in (None, "")}
    body = with_extras(preset.keys.get("body", {}), table.get("body", {}))
    return table | implied | given | {"url": preset.url, "model": preset.model, "body": body}


def _path_part(preset: str, variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value.isalnum():
        raise InputError(f"the preset {preset!r} needs the environment variable {variable}")
    return value
