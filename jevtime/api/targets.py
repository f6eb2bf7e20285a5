"""`jevtime time`: a scenario from addresses alone."""

import os
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

import orjson
from msgspec.structs import replace

from jevtime.dialects import CASCADE, DIALECTS, DISCOVERABLE, arm_type
from jevtime.dialects.code import CODE, FUNCTION_NAME, CodeArm
from jevtime.dialects.template import with_extras
from jevtime.model.arms import Arm, ServerArm
from jevtime.model.errors import InputError
from jevtime.model.secrets import find_secrets
from jevtime.runner.checks import check_plan
from jevtime.runner.rules.plan import Plan
from jevtime.scenario.file import build_arm, dialects_with, key_types
from jevtime.scenario.misplaced import check_settable
from jevtime.scenario.presets import PRESETS, complete_arm, is_base, preset_of
from jevtime.scenario.rules import check_scenario

ArmTable = dict[str, Any]
_KEY_SETTINGS = ("key_env", "key_header")


def with_settings(shared: ArmTable, settings: Sequence[str]) -> ArmTable:
    """The options that were given, and each `--set KEY=VALUE`. No message shows a value, which may be a secret."""
    shared = {key: value for key, value in shared.items() if value}
    for setting in settings:
        name, equals, text = setting.partition("=")
        path = [step.strip().strip("\"'") for step in name.split(".")]
        if not equals or not all(path):
            raise InputError("--set takes KEY=VALUE, as in --set max_tokens=64 or --set body.temperature=0")
        if path[0] in ("url", "python", "command") or dialects_with(path[0]) == [CASCADE]:
            raise InputError(f"--set cannot give {path[0]}; use a scenario from `jevtime init`")
        check_settable(path[0])
        if len(path) > 1 and _takes_only_text(path[:1]):
            raise InputError(f"--set {name}: {path[0]} is not a table")
        value = _value_of(text, _takes_only_text(path))
        for step in reversed(path[1:]):
            value = {step: value}
        shared = with_extras(shared, {path[0]: value})
    return shared


def _takes_only_text(path: list[str]) -> bool:
    """So that `pattern=[[5]]` is no list, and `model=7` no number."""
    types = [key_types(dialect.arm_type).get(path[0]) for dialect in DIALECTS.values()]
    if len(path) == 1:
        return any(each in (str, str | None) for each in types)
    return dict[str, str] in types


def _value_of(text: str, only_text: bool) -> Any:
    """As TOML reads it, or else the text itself."""
    with suppress(ValueError, TypeError, RecursionError):
        [value] = tomllib.loads(f"value = {text}").values()
        is_json = orjson.loads(orjson.dumps(value)) == value  # and not a date, say
        if is_json and (isinstance(value, str) or not only_text):
            return value
    return text


def scenario_of(targets: Sequence[str], shared: ArmTable) -> tuple[dict[str, Any], dict[str, ArmTable]]:
    """The scenario's arms, each with the shared keys that it can take.

    Also, with all of those keys, the arms whose dialect is only assumed until their server is asked.
    """
    arms: dict[str, ArmTable] = {}
    assumed: dict[str, ArmTable] = {}
    servers = [target for target in targets if not _is_function(target)]
    only_presets = all(map(preset_of, servers))
    for target in targets:
        arm = _arm_of(target, shared, only_presets) if target in servers else _function_arm(target, shared, servers)
        name = _name_of(target, arm, arms)
        if arm["dialect"]:
            arms[name] = _in_dialect(arm, arm["dialect"])
        elif is_base(arm["url"]):
            assumed[name] = arm
            _candidates(name, arm)  # a bad value is refused before any server is asked
            arms[name] = _in_dialect(arm, DISCOVERABLE[0])
        else:
            raise InputError(f"the path of {name} does not tell its dialect; add --dialect")
    dialects = [arm["dialect"] for arm in arms.values()]
    _refuse_untaken(shared, dialects + DISCOVERABLE if assumed else dialects)
    _refuse_spreading(shared, [arm for arm in arms.values() if arm["dialect"] != CODE])
    return {"arms": arms}, assumed


def _is_function(target: str) -> bool:
    """`openai:gpt4` is a preset's model and not a module's function, also with a slip of typing."""
    named = FUNCTION_NAME.fullmatch(target)
    if named is None or "://" in target or preset_of(target):
        return False
    place = named["place"]
    is_here = place.endswith(".py") or os.path.exists(place) or os.path.exists(f"{place}.py")
    return is_here or not get_close_matches(place.lower(), PRESETS, cutoff=0.8)


def _function_arm(target: str, shared: ArmTable, servers: Sequence[str]) -> ArmTable:
    """Beside servers, it leaves their keys to them. Alone, it is refused any that it cannot take."""
    left_out = CodeArm.unused_keys if servers else ()
    return {key: value for key, value in shared.items() if key not in left_out} | {"dialect": CODE, "python": target}


def _arm_of(target: str, shared: ArmTable, only_presets: bool) -> ArmTable:
    """Beside a URL, a preset keeps its own key."""
    if target.endswith(".py") and "://" not in target:
        raise InputError(f"name the function too, as in {target}:judge")
    if os.path.isfile(target):
        raise InputError(f"{target} is a file, not a judge: use --cases FILE, or `jevtime run` for a scenario")
    if str(shared.get("dialect")).lower() == CASCADE:
        raise InputError("a cascade needs a scenario; start from `jevtime init`")
    table = shared | {"url": target}
    if not isinstance(table.get("body", {}), dict):
        raise InputError("--set: body must be a table, as in --set body.temperature=0")
    if preset_of(target):
        left_out = ("dialect",) if only_presets else ("dialect", *_KEY_SETTINGS)
        table = {key: value for key, value in table.items() if key not in left_out}
    arm = complete_arm(table)
    try:
        return arm | {"key_env": arm.get("key_env") or _preset_key(arm["url"])}
    except ValueError:
        raise InputError(f"{target!r} is not a URL") from None


def _name_of(target: str, arm: ArmTable, taken: Mapping[str, ArmTable]) -> str:
    if "python" in arm:
        name = os.path.basename(target)
        return name if name not in taken else f"{name} #{len(taken) + 1}"
    name = target if preset_of(target) else urlsplit(arm["url"]).netloc.rpartition("@")[2]
    names = (name, f"{name} {arm['dialect']}".strip(), f"{name} #{len(taken) + 1}")
    return next(each for each in names if each not in taken)


def _origin(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.scheme, parts.netloc


def _preset_key(url: str) -> str | None:
    """The usual variable, for a preset's own scheme, host and port only."""
    return next((preset.key_env for preset in PRESETS.values() if _origin(preset.url) == _origin(url)), None)


def _in_dialect(arm: ArmTable, dialect: str) -> ArmTable:
    """Without the keys of other dialects. One that no dialect knows stays, to be refused by name."""
    known = arm_type(dialect).__struct_fields__
    kept = {key: value for key, value in arm.items() if key in known or not dialects_with(key)}
    return complete_arm(kept | {"dialect": dialect})


def _candidates(name: str, arm: ArmTable) -> list[ServerArm]:
    built = [build_arm(_in_dialect(arm, dialect), f"arms.{name}") for dialect in DISCOVERABLE]
    return [each for each in built if isinstance(each, ServerArm)]


def _refuse_untaken(keys: Iterable[str], dialects: Sequence[str]) -> None:
    """A setting that changed nothing would pass for one that made no difference. Streaming is only where possible."""
    for key in keys:
        owners = dialects_with(key)
        if owners and key != "stream" and not set(owners) & set(dialects):
            raise InputError(
                f"--set {key} is for the dialect {' or '.join(owners)}, not {dialects[0]!r}; "
                "add --dialect if the server has both"
            )


def _refuse_spreading(shared: ArmTable, arms: Sequence[ArmTable]) -> None:
    """What may be one host's secret goes to no other."""
    advice = "a scenario from `jevtime init`"
    key_env = shared.get("key_env")
    if key_env and len({_origin(arm["url"]) for arm in arms if arm["key_env"] == key_env}) > 1:
        raise InputError(f"--key-env would send one key to several hosts; use presets, or {advice}")
    if len({_origin(arm["url"]) for arm in arms}) <= 1:
        return
    if shared.get("headers"):
        raise InputError(f"--set headers would send one header to several hosts; use {advice}")
    if find_secrets([ServerArm(body=shared.get("body", {}))], {}):
        raise InputError(f"--set body would send what looks like a key to several hosts; use {advice}")


def ask_servers(plan: Plan, assumed: Mapping[str, ArmTable]) -> Plan:
    """The plan with each dialect and model that only a server can tell."""
    from jevtime.runner.discovery import discover

    arms: dict[str, Arm] = dict(plan.scenario.arms)
    for name, arm in plan.scenario.servers.items():
        if name in assumed:
            arms[name] = discover(_candidates(name, assumed[name]))
        elif not arm.is_code and arm.model is None and DIALECTS[arm.dialect].default_model is None:
            arms[name] = discover([arm])
    for table in assumed.values():
        _refuse_untaken(table, [arm.dialect for arm in arms.values()])
    discovered = replace(plan, scenario=replace(plan.scenario, arms=arms))
    if assumed:
        check_scenario(discovered.scenario)
        check_plan(discovered)
    return discovered
