"""`vary`: one arm's table into an arm for each combination of values.

A factor is a list of values, or a table of named ones. Names of arms are stored and shown everywhere, so a value
appears in one only if it is short and would be stored as typed. Any other goes by its place in the list.
"""

import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from jevtime.model.arms import Arm
from jevtime.model.errors import InputError
from jevtime.model.scenario import Scenario
from jevtime.model.secrets import Masker, Secrets, masked_scenario
from jevtime.scenario.defaults import ARM_KEY_TYPES, laid_over
from jevtime.scenario.spreading import ArmTable

MAX_GRID_ARMS = 64  # in all of a scenario's grids; a report compares each arm with every other
_DEEPEST_KEY = 16
_SHOWN_VALUE = re.compile(r"[\w.:/@+-]{1,40}")
_VALUE_NAME = re.compile(r"[\w .:@+-]{1,40}")
_EXAMPLE = "as in vary = { max_tokens = [32, 256] }"


class Factor(Struct, frozen=True):
    path: tuple[str, ...]
    values: list[Any]
    names: list[str] | None  # of the values, where the scenario gives them

    @property
    def key(self) -> str:
        return ".".join(self.path)

    def setting(self, value: Any) -> ArmTable:
        for step in reversed(self.path[1:]):
            value = {step: value}
        return {self.path[0]: value}


def read_factors(vary: Any, where: str) -> list[Factor]:
    if not isinstance(vary, dict) or not vary:
        raise InputError(f"{where} must be a table of keys and their values, {_EXAMPLE}")
    factors = list(_factors(vary, (), where))
    reached = Counter(factor.path[: depth + 1] for factor in factors for depth in range(len(factor.path)))
    for factor in factors:
        if reached[factor.path] > 1:
            raise InputError(f"{where}.{factor.key} is varied twice")
    return factors


def _factors(table: dict[str, Any], above: tuple[str, ...], where: str) -> Iterator[Factor]:
    for key, values in table.items():
        path = (*above, *key.split("."))
        if not all(path) or len(path) > _DEEPEST_KEY:
            raise InputError(f"{where}: a key has from 1 to {_DEEPEST_KEY} names, with a dot between them")
        place = ".".join((where, *path))
        if isinstance(values, dict) and "." not in key and _holds_a_table(path[0]) and _leads_on(values, place):
            yield from _factors(values, path, where)
        elif not isinstance(values, list | dict) or len(values) < 2:
            raise InputError(f"{place} needs two values or more, {_EXAMPLE}; a single one goes in the arm itself")
        elif isinstance(values, list):
            yield Factor(path=path, values=values, names=None)
        elif all(map(_VALUE_NAME.fullmatch, values)):
            yield Factor(path=path, values=list(values.values()), names=list(values))
        else:
            raise InputError(f"{place}: a value's name has up to 40 letters, digits, spaces and . : @ + - _")


def _holds_a_table(key: str) -> bool:
    annotation = ARM_KEY_TYPES.get(key)
    parts = [get_origin(part) or part for part in (annotation, *get_args(annotation))]
    return any(isinstance(part, type) and issubclass(part, dict | Struct) for part in parts)


def _leads_on(table: dict[str, Any], place: str) -> bool:
    """Whether it is the rest of a dotted key, which TOML reads just as it reads a table of named values."""
    if len(table) == 1 or any(isinstance(item, list) for item in table.values()):
        return True
    if not table or not all(isinstance(item, dict) for item in table.values()):
        return False
    if all(isinstance(inner, list) for item in table.values() for inner in item.values()):
        return True
    raise InputError(
        f"{place} could be named tables or several keys; give tables as a list, "
        'or put each whole key in quotes, as in "body.top_p" = { low = 0.1, high = 0.9 }'
    )


def refuse_too_many(grids: dict[str, list[Factor]]) -> None:
    count = sum(math.prod(len(factor.values) for factor in factors) for factors in grids.values())
    if count > MAX_GRID_ARMS:
        shown = f"{count:,}" if count < 10**9 else "over a billion"
        raise InputError(f"vary makes {shown} arms, and the limit is {MAX_GRID_ARMS}; vary fewer keys in one run")


def _combinations(factors: Sequence[Factor]) -> Iterator[tuple[int, ...]]:
    """For each arm, the place of its value in each factor."""
    return product(*(range(len(factor.values)) for factor in factors))


def varied_tables(table: ArmTable, factors: Sequence[Factor]) -> Iterator[ArmTable]:
    for places in _combinations(factors):
        varied = {key: value for key, value in table.items() if key != "vary"}
        for factor, place in zip(factors, places, strict=True):
            varied = laid_over(varied, factor.setting(factor.values[place]))
        yield varied


def named_arms(grid: str, factors: Sequence[Factor], arms: Sequence[Arm]) -> list[tuple[str, Arm]]:
    """Of the arms that were built from `varied_tables`. Each notes its grid and its values."""
    combinations = list(_combinations(factors))
    _refuse_twins(grid, factors, arms)
    stored = _as_stored(arms)
    short_keys = _short_keys(factors)
    labels = []
    for number, factor in enumerate(factors):
        masked = {
            places[number]
            for places, arm, stored_arm in zip(combinations, arms, stored, strict=True)
            if _value_at(factor.path, arm) != _value_at(factor.path, stored_arm)
        }
        labels.append(factor.names or _labels(factor.values, masked))
    named = []
    for places, arm in zip(combinations, arms, strict=True):
        varied = {key: own[place] for key, own, place in zip(short_keys, labels, places, strict=True)}
        name = " ".join([grid, *(f"{key}:{label}" for key, label in varied.items())])
        named.append((name, replace(arm, grid=grid, varied=varied)))
    return named


def _refuse_twins(grid: str, factors: Sequence[Factor], arms: Sequence[Arm]) -> None:
    """Values that come to the same would pass for ones that make no difference."""
    seen: dict[bytes, tuple[int, ...]] = {}
    for places, arm in zip(_combinations(factors), arms, strict=True):
        twin = seen.setdefault(msgspec.json.encode(arm), places)
        for factor, earlier, place in zip(factors, twin, places, strict=True):
            if earlier != place:
                raise InputError(
                    f"arms.{grid}.vary.{factor.key}: values {earlier + 1} and {place + 1} give the same arm"
                )


def _as_stored(arms: Sequence[Arm]) -> list[Arm]:
    scenario = Scenario(arms={str(number): arm for number, arm in enumerate(arms)})
    mask = Masker(Secrets(scenario.servers.values(), os.environ).certain)
    return list(masked_scenario(scenario, mask).arms.values())


def _value_at(path: tuple[str, ...], arm: Arm) -> Any:
    value = msgspec.to_builtins(arm)
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _short_keys(factors: Sequence[Factor]) -> list[str]:
    """`temperature` for `body.temperature`, unless another factor ends the same way."""
    endings = Counter(factor.path[-1] for factor in factors)
    return [factor.path[-1] if endings[factor.path[-1]] == 1 else factor.key for factor in factors]


def _labels(values: list[Any], masked: set[int]) -> list[str]:
    texts = list(map(_text_of, values))
    return [
        text if place not in masked and _SHOWN_VALUE.fullmatch(text) and texts.count(text) == 1 else f"#{place + 1}"
        for place, text in enumerate(texts)
    ]


def _text_of(value: Any) -> str:
    """Of a URL, its host and port."""
    if not isinstance(value, str):
        return msgspec.json.encode(value).decode()
    return value.split("/")[2] if value.startswith(("http://", "https://")) else value
