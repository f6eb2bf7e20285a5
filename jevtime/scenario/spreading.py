"""What is written once for several arms, and may be meant for one server, goes to no other."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from jevtime.model.arms import Arm, ServerArm
from jevtime.model.errors import InputError
from jevtime.model.secrets import find_secrets

ArmTable = dict[str, Any]
Setting = tuple[str, str]  # how a message names it, and its value
_KEYS = ("key_env", "headers", "body", "start")


def refuse_spreading(where: str, arms: Iterable[tuple[ArmTable, Arm]]) -> None:
    """Each arm comes with the shared table that it was offered. What it replaced with its own does not count."""
    origins: defaultdict[Setting, set[str]] = defaultdict(set)
    for shared, arm in arms:
        if isinstance(arm, ServerArm):
            offered = ServerArm(**{key: shared[key] for key in _KEYS if key in shared})
            for setting in _for_one_server(offered) & _for_one_server(arm):
                origins[setting].add("/".join(arm.url.lower().split("/")[:3]))
    for (name, _), reached in sorted(origins.items()):
        if len(reached) > 1:
            raise InputError(f"{where}: {name} would go to several servers; give it in the arms that it is meant for")


def _for_one_server(arm: ServerArm) -> set[Setting]:
    settings = {(f"the header {name}", value) for name, value in arm.headers.items()}
    if arm.body:
        settings |= {("what looks like a key in body", text) for text in find_secrets([ServerArm(body=arm.body)], {})}
    if arm.key_env:
        settings.add(("key_env", arm.key_env))
    if arm.start:
        settings.add(("start", " ".join(arm.start)))
    return settings
