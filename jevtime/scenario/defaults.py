"""`[defaults]`: keys for every arm that can take them. An arm's own win, and tables such as `body` merge."""

from collections.abc import Collection
from typing import Any

import msgspec

from jevtime.dialects import ARM_TYPES
from jevtime.dialects.template import with_extras
from jevtime.model.arms import Arm, ServerArm
from jevtime.model.errors import InputError
from jevtime.scenario.presets import complete_arm
from jevtime.scenario.spreading import ArmTable

ARM_KEY_TYPES: dict[str, Any] = {
    field.name: field.type for kind in ARM_TYPES.values() for field in msgspec.structs.fields(kind)
}
# An arm that has every kind's keys and needs none, to check their names and values against.
AnyArm = msgspec.defstruct(
    "AnyArm", [(key, annotation, None) for key, annotation in ARM_KEY_TYPES.items()], bases=(Arm,), frozen=True
)


def with_defaults(own: ArmTable, defaults: ArmTable) -> ArmTable:
    if not defaults:
        return own
    dialect = _dialect_for(own, defaults)
    taken = {key: value for key, value in defaults.items() if _takes(ARM_TYPES.get(dialect, ServerArm), key)}
    if "command" in own:
        taken = {key: value for key, value in taken.items() if key not in ("python", "interpreter")}
    if "price" not in own and "price" not in taken:
        taken.pop("max_cost", None)
    return laid_over(taken, own) | {"dialect": dialect}


def _takes(kind: type[Arm], key: str) -> bool:
    if issubclass(kind, ServerArm) and key in kind.unused_keys:
        return False
    return key in kind.__struct_fields__


def _dialect_for(own: ArmTable, defaults: ArmTable) -> str:
    """What the arm says or implies itself comes first."""
    for keys in (["model"], ["model", "dialect"], ["model", "url"], ["python", "command"]):
        borrowed = {key: defaults[key] for key in keys if key in defaults}
        if dialect := complete_arm(borrowed | own).get("dialect"):
            return str(dialect)
    return ""


def laid_over(below: ArmTable, above: ArmTable) -> ArmTable:
    """Table by table, except that a schema is one value, and that the letter case of a header's name is no matter."""
    below = {key: value for key, value in below.items() if key != "schema" or key not in above}
    if below.get("headers") and isinstance(above.get("headers"), dict):
        replaced = {name.lower() for name in above["headers"]}
        below["headers"] = {name: value for name, value in below["headers"].items() if name.lower() not in replaced}
    return with_extras(below, above)


def own_server(defaults: ArmTable) -> list[ServerArm]:
    """The one that the defaults name, if any. Their key is meant for it, even where no arm goes there."""
    if "url" not in defaults:
        return []
    table = complete_arm({"model": "any"} | defaults)
    return [ServerArm(**{key: value for key, value in table.items() if key in ServerArm.__struct_fields__})]


def refuse_untaken(defaults: ArmTable, arms: Collection[Arm]) -> None:
    """A setting that changed nothing would pass for one that made no difference."""
    for key in defaults:
        if not any(_takes(type(arm), key) for arm in arms):
            owners = [name for name, kind in ARM_TYPES.items() if _takes(kind, key)]
            raise InputError(f"defaults.{key}: no arm can take it; it is for the dialect {' or '.join(owners)}")
    if "max_cost" in defaults and not any(isinstance(arm, ServerArm) and arm.price for arm in arms):
        raise InputError("defaults.max_cost: no arm can take it; it needs a price")
