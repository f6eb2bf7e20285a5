"""`jevtime time`: a scenario from addresses alone."""

import os
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec.structs import replace

from jevtime.model.errors import InputError
from jevtime.model.scenario import Arm
from jevtime.runner.plan import Plan
from jevtime.scenario.presets import PRESETS, ROUTES, complete_arm, is_base, preset_of, with_route


def scenario_of(targets: Sequence[str], shared: Arm) -> tuple[dict[str, Any], list[str]]:
    """The scenario's arms, and the arms whose dialect is only assumed until their server is asked."""
    arms: dict[str, Arm] = {}
    assumed = []
    for target in targets:
        if os.path.isfile(target):
            raise InputError(f"{target} is a file, not a judge: use --cases FILE, or `jevtime run` for a scenario")
        preset = preset_of(target)
        arm = complete_arm(replace(shared, url=target, **({"key_env": None, "dialect": ""} if preset else {})))
        try:
            name = target if preset else urlsplit(arm.url).netloc.rpartition("@")[2]
        except ValueError:
            raise InputError(f"{target!r} is not a URL") from None
        name = next(
            each for each in (name, f"{name} {arm.dialect}".strip(), f"{name} #{len(arms) + 1}") if each not in arms
        )
        if not arm.dialect and is_base(arm.url):
            assumed.append(name)
            arm = replace(arm, dialect="systemone", url=with_route(arm.url, ROUTES["systemone"]))
        elif not arm.dialect:
            raise InputError(f"the path of {name} does not tell its dialect; add --dialect")
        arms[name] = replace(
            arm, key_env=arm.key_env or _preset_key(arm.url), stream=arm.stream and arm.dialect != "systemone"
        )
    hosts = {urlsplit(arm.url).netloc for arm in arms.values() if shared.key_env and arm.key_env == shared.key_env}
    if len(hosts) > 1:
        raise InputError(
            "--key-env would send one key to several hosts; use presets, or a scenario from `jevtime init`"
        )
    return {"arms": msgspec.to_builtins(arms)}, assumed


def _preset_key(url: str) -> str | None:
    """The usual variable, for a preset's own scheme, host and port only."""
    return next((each["key_env"] for each in PRESETS.values() if urlsplit(each["url"])[:2] == urlsplit(url)[:2]), None)


def ask_servers(plan: Plan, assumed: Sequence[str], stream: bool) -> Plan:
    from jevtime.runner.discovery import discover

    arms = dict(plan.scenario.arms)
    for name, arm in arms.items():
        if name in assumed:
            arm = discover(replace(arm, dialect="", url=arm.url.replace(ROUTES["systemone"], "")))
            arms[name] = replace(arm, stream=stream and arm.dialect == "chat")
        elif arm.model is None and arm.dialect != "systemone" and arm.url.endswith(ROUTES.get(arm.dialect, "\0")):
            arms[name] = discover(arm)
    return replace(plan, scenario=replace(plan.scenario, arms=arms))
