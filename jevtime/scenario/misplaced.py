"""What to say of a key that its table does not have: where it belongs, or what may have been meant."""

from difflib import get_close_matches
from typing import Any

from msgspec import Struct

from jevtime.dialects import ARM_TYPES
from jevtime.model.arms import GRID_FIELDS, Arm, CascadeArm
from jevtime.model.errors import InputError
from jevtime.model.price import Price
from jevtime.model.question import Question
from jevtime.model.scenario import CaseSource, Load, Scenario

_IN_AN_ARM = "in an arm, under [arms.NAME] or [defaults]"
_IN_A_PRICE = "in an arm's price, as in price = { input = 0.1 }"
_CASCADE_KEYS = [key for key in CascadeArm.__struct_fields__ if key not in Arm.__struct_fields__]
_ARM_KEYS = [key for kind in ARM_TYPES.values() for key in kind.__struct_fields__ if key not in GRID_FIELDS]
_TABLES = [*Scenario.__struct_fields__, "defaults"]
_KEYS_BY_PLACE = {
    "under [load]": Load.__struct_fields__,
    "under [cases]": CaseSource.__struct_fields__,
    "in a question, under [questions.NAME]": Question.__struct_fields__,
    _IN_AN_ARM: [key for key in _ARM_KEYS if key not in _CASCADE_KEYS],
    "in an arm, under [arms.NAME]": ["vary"],
    "in a cascade, an arm with first and fallback": _CASCADE_KEYS,
    _IN_A_PRICE: Price.__struct_fields__,
    "at the top level, as a table of its own": _TABLES,
}
# Only these are sent on to `body`. Any other word might be a key of jevtime's, which a server would ignore.
_REQUEST_FIELDS = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "stop",
    "stop_sequences",
    "frequency_penalty",
    "presence_penalty",
    "repeat_penalty",
    "logit_bias",
    "reasoning",
    "reasoning_effort",
    "thinking",
    "verbosity",
    "service_tier",
    "cache_prompt",
    "chat_template_kwargs",
)
_OPTIONS_OF_TIME = (
    "concurrency",
    "rate",
    "duration",
    "precision",
    "limit",
    "state",
    "label",
    "cases",
    "workers",
    "fresh",
)


def place_of(key: str) -> str:
    """Empty for a key that no table has."""
    return ", or ".join(place for place, keys in _KEYS_BY_PLACE.items() if key in keys)


def advice_on_unknown(key: str, value: Any, kind: type[Struct]) -> str:
    if key.lower() in ("key", "api_key"):
        return "put the key in an environment variable, and its name in key_env"
    is_named_table = isinstance(value, dict) and value.keys() & {"url", "type"}
    if issubclass(kind, Arm | Question) and is_named_table and not place_of(key):
        return 'a name with a dot needs quotes, as in [arms."gpt-5.4"]'
    own = _TABLES if kind is Scenario else [name for name in kind.__struct_fields__ if name not in GRID_FIELDS]
    everywhere = [name for keys in (own, _REQUEST_FIELDS, *_KEYS_BY_PLACE.values()) for name in keys]
    near_anywhere = get_close_matches(key.lower(), everywhere, n=1, cutoff=0.8)
    near = near_anywhere or get_close_matches(key.lower(), own, n=1)
    if not near:
        return "known: " + ", ".join(own)
    [meant] = near
    if meant in own:
        return f"did you mean {meant!r}?"
    return f"it {_belongs(meant)}" if meant == key else f"did you mean {meant!r}? That {_belongs(meant)}"


def _belongs(key: str) -> str:
    in_body = f"an arm's body = {{ {key} = ... }}"
    if not place_of(key):
        return f"is a field of the request, and goes in {in_body}"
    if key in _REQUEST_FIELDS:
        return f"belongs {place_of(key)}; the model's own goes in {in_body}"
    return f"belongs {place_of(key)}"


def check_settable(key: str) -> None:
    """`--set` gives the keys of an arm, to a command that has no other tables."""
    if key in _ARM_KEYS or key in _REQUEST_FIELDS or not place_of(key):
        return
    if key in Price.__struct_fields__:
        raise InputError(f"--set {key}: it belongs in the price, as in --set price.{key}=0.1")
    way = f"--{key}" if key in _OPTIONS_OF_TIME else "a scenario from `jevtime init`"
    raise InputError(f"--set is for the keys of one arm, and {key} belongs {place_of(key)}; use {way}")
