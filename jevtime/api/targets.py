"""`jevtime time`: a scenario from addresses alone."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from jevtime.dialects import ROUTES
from jevtime.model.errors import InputError
from jevtime.runner.plan import Plan
from jevtime.scenario.file import build_arm
from jevtime.scenario.presets import PRESETS, complete_arm, is_base, preset_of, with_route

ArmTable = dict[str, Any]


def scenario_of(targets: Sequence[str], shared: ArmTable) -> tuple[dict[str, Any], list[str]]:
    """The scenario's arms, and the arms whose dialect is only assumed until their server is asked."""
    arms: dict[str, ArmTable] = {}
    assumed = []
    for target in targets:
        if os.path.isfile(target):
            raise InputError(f"{target} is a file, not a judge: use --cases FILE, or `jevtime run` for a scenario")
        preset = preset_of(target)
        arm = complete_arm(shared | {"url": target} | ({"key_env": None, "dialect": ""} if preset else {}))
        try:
            name = target if preset else urlsplit(arm["url"]).netloc.rpartition("@")[2]
        except ValueError:
            raise InputError(f"{target!r} is not a URL") from None
        names = (name, f"{name} {arm['dialect']}".strip(), f"{name} #{len(arms) + 1}")
        name = next(each for each in names if each not in arms)
        if not arm["dialect"] and is_base(arm["url"]):
            assumed.append(name)
            arm |= {"dialect": "systemone", "url": with_route(arm["url"], ROUTES["systemone"])}
        elif not arm["dialect"]:
            raise InputError(f"the path of {name} does not tell its dialect; add --dialect")
        if not arm.get("stream") or arm["dialect"] == "systemone":
            arm.pop("stream", None)
        arms[name] = arm | {"key_env": arm.get("key_env") or _preset_key(arm["url"])}
    key_env = shared.get("key_env")
    if key_env and len({urlsplit(arm["url"]).netloc for arm in arms.values() if arm["key_env"] == key_env}) > 1:
        raise InputError(
            "--key-env would send one key to several hosts; use presets, or a scenario from `jevtime init`"
        )
    return {"arms": arms}, assumed


def _preset_key(url: str) -> str | None:
    """The usual variable, for a preset's own scheme, host and port only."""
    return next((each["key_env"] for each in PRESETS.values() if urlsplit(each["url"])[:2] == urlsplit(url)[:2]), None)


def ask_servers(plan: Plan, assumed: Sequence[str], stream: bool) -> Plan:
    from jevtime.runner.discovery import discover

    arms = dict(plan.scenario.arms)
    for name, arm in plan.scenario.servers.items():
        if name in assumed:
            served = discover(replace(arm, dialect="", url=arm.url.replace(ROUTES["systemone"], "")))
            streaming = {"stream": True} if stream and served.dialect == "chat" else {}
            arms[name] = build_arm(msgspec.to_builtins(served) | streaming, name)
        elif arm.model is None and arm.dialect != "systemone" and arm.url.endswith(ROUTES.get(arm.dialect, "\0")):
            arms[name] = discover(arm)
    return replace(plan, scenario=replace(plan.scenario, arms=arms))
