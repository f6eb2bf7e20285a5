"""A known service. A preset is a whole address, so its key cannot be sent to another host."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct


class Preset(Struct, frozen=True, kw_only=True):
    url: str  # `${NAME}` in its path comes from the environment
    key_env: str | None = None
    model: str | None = None
    needs_model: bool = True  # from the user, where the preset has none
    keys: dict[str, Any] = {}  # other keys of the arm
    adapt: "Callable[[Preset], Preset] | None" = None  # for a service whose address depends on the model
