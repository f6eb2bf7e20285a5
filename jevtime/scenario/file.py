"""A scenario file into a Scenario. Errors name the key, and the nearest known one."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
import orjson
from msgspec import Struct

from jevtime.cases import builtin
from jevtime.dialects import ARM_TYPES, CASCADE, arm_type
from jevtime.model.arms import GRID_FIELDS, Arm, CascadeArm, ServerArm
from jevtime.model.errors import InputError, hint
from jevtime.model.question import Question, label_text
from jevtime.model.scenario import Scenario
from jevtime.model.units import NUMBER, parse_seconds
from jevtime.scenario import grids
from jevtime.scenario.defaults import AnyArm, own_server, refuse_untaken, with_defaults
from jevtime.scenario.misplaced import advice_on_unknown, place_of
from jevtime.scenario.presets import complete_arm
from jevtime.scenario.rules import check_scenario
from jevtime.scenario.spreading import ArmTable, refuse_spreading
from jevtime.tables.text import open_text

MAX_SCENARIO_BYTES = 2**20
_DURATIONS = ("duration", "deadline", "timeout", "backoff", "cooldown", "start_timeout")


def read_scenario(path: Path) -> dict[str, Any]:
    with open_text(path, MAX_SCENARIO_BYTES) as text:
        source = text.read()
    try:
        table = tomllib.loads(source)
        orjson.dumps(table)  # what cannot be JSON could be neither sent nor stored
    except tomllib.TOMLDecodeError as error:
        advice = ""
        if source.lstrip().startswith("```"):
            advice = "; remove the ``` lines around it"
        elif re.search("[“”‘’\xa0]", source):
            advice = "; it holds typographic quotes or no-break spaces, and TOML needs plain ones"
        elif re.search("backslash|hex value|Unescaped", str(error)):
            advice = "; put text with backslashes, such as a Windows path, in 'single quotes'"
        raise InputError(f"{path}: not valid TOML: {error}{advice}") from None
    except (RecursionError, TypeError, ValueError):
        raise InputError(f"{path}: nested too deeply, or holds a number that is too large") from None
    return table


def build_scenario(table: dict[str, Any]) -> Scenario:
    if not isinstance(arm_tables := table.get("arms", {}), dict):
        raise InputError("arms must be named tables, as in [arms.name]")
    if "questions" not in table and isinstance(cases := table.get("cases", {}), dict) and "file" not in cases:
        table |= {"questions": msgspec.to_builtins(builtin.QUESTIONS), "cases": {"id": "id", **cases}}
    sections = {key: value for key, value in table.items() if key != "defaults"}
    scenario: Scenario = convert(sections | {"arms": {}}, Scenario, "")
    arms = _build_arms(arm_tables, table.get("defaults", {}))
    questions = {name: _tidy(question) for name, question in scenario.questions.items()}
    scenario = msgspec.structs.replace(scenario, arms=arms, questions=questions)
    check_scenario(scenario)
    return scenario


def _build_arms(tables: dict[str, Any], defaults: Any) -> dict[str, Arm]:
    _check_named_tables(tables, "arms")
    convert(defaults, AnyArm, "defaults")
    varying = {name: table["vary"] for name, table in tables.items() if "vary" in table}
    factors = {name: grids.read_factors(vary, f"arms.{name}.vary") for name, vary in varying.items()}
    grids.refuse_too_many(factors)
    arms: dict[str, Arm] = {}
    for name, table in tables.items():
        if name not in factors:
            arms[name] = _build_with_defaults(table, defaults, f"arms.{name}")
            continue
        for arm_name, arm in _build_grid(name, table, factors[name], defaults):
            if arm_name in arms or arm_name in tables:
                raise InputError(f"arms.{name}.vary: two arms would be called {arm_name!r}")
            arms[arm_name] = arm
    if arms and defaults:
        refuse_untaken(defaults, arms.values())
        refuse_spreading("defaults", [(defaults, arm) for arm in [*arms.values(), *own_server(defaults)]])
    return arms


def _build_grid(name: str, table: ArmTable, factors: list[grids.Factor], defaults: ArmTable) -> list[tuple[str, Arm]]:
    where = f"arms.{name}"
    convert({key: value for key, value in table.items() if key != "vary"}, AnyArm, where)
    for factor in factors:
        for value in factor.values:
            convert(factor.setting(value), AnyArm, f"{where}.vary")
    tables = list(grids.varied_tables(table, factors))
    arms = [_build_with_defaults(each, defaults, where) for each in tables]
    refuse_spreading(where, zip(tables, arms, strict=True))
    return grids.named_arms(name, factors, arms)


def _build_with_defaults(table: ArmTable, defaults: ArmTable, where: str) -> Arm:
    _check_addressing(table, where)
    return build_arm(with_defaults(table, defaults), where)


def _check_addressing(table: ArmTable, where: str) -> None:
    """These keys are read before the arm's kind is known."""
    convert({key: table[key] for key in ("url", "dialect", "model", "body") if key in table}, ServerArm, where)


def _check_named_tables(tables: dict[str, Any], where: str) -> None:
    for name, table in tables.items():
        if not isinstance(table, dict):
            advice = f"it belongs {place_of(name)}" if place_of(name) else f"write [{where}.{name}]"
            raise InputError(f"{where}.{name} must be a table; {advice}")


def build_arm(table: ArmTable, where: str) -> Arm:
    """The dialect, which the URL may imply, says which keys the arm can have."""
    _check_addressing(table, where)
    table = complete_arm(table)
    try:
        kind = arm_type(table["dialect"]) if table.get("dialect") else ServerArm
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if kind is CascadeArm and not table.keys() >= {"first", "fallback"}:
        raise InputError(f"{where}: a cascade is an arm of its own, and needs first and fallback")
    _refuse_keys_of_other_kinds(table, kind, where)
    arm: Arm = convert(table, kind, where)
    return arm


def _refuse_keys_of_other_kinds(table: ArmTable, kind: type[Arm], where: str) -> None:
    for key in table:
        owners = [name for name in dialects_with(key) if name != CASCADE]
        if key in kind.__struct_fields__ or not owners:
            continue
        if kind is CascadeArm:
            raise InputError(f"{where}: {key} belongs on the arms that the cascade calls")
        if table.get("dialect"):
            raise InputError(f"{where}: {key} is for the dialect {' or '.join(owners)}, not {table['dialect']!r}")
        raise InputError(f"{where}: the url's path does not tell the dialect; set dialect")


def dialects_with(key: str) -> list[str]:
    return [name for name, kind in ARM_TYPES.items() if key in kind.__struct_fields__]


def convert(table: Any, kind: type[Struct], where: str) -> Any:
    """A table into its type, and so each table inside it, so that an error can name the key."""
    if isinstance(table, str) and hasattr(kind, "shorthand"):
        table = {kind.shorthand: table}
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, as in [{where}]")
    types = key_types(kind)
    fields = {}
    for key, value in table.items():
        inner = f"{where}.{key}".lstrip(".")
        if key not in types or key in GRID_FIELDS:
            raise InputError(f"unknown key {inner}; {advice_on_unknown(key, value, kind)}")
        fields[key] = _convert_value(key, value, types[key], inner)
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
        key = path.strip("`$.")
        if "enum" in problem and key in types:
            problem += "; " + hint(str(fields[key]), re.findall(r"'(\w+)'", str(types[key])))
        raise InputError(f"{'.'.join(filter(None, (where, key)))}: {problem}") from None


@cache
def key_types(kind: type[Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in msgspec.structs.fields(kind)}


def _convert_value(key: str, value: Any, annotation: Any, where: str) -> Any:
    if section := _section_in(annotation):
        if get_origin(annotation) is not dict:
            return convert(value, section, where)
        if not isinstance(value, dict):
            raise InputError(f"{where} must be named tables, as in [{where}.name]")
        if section is Question:
            _check_named_tables(value, where)
        return {name: convert(item, section, f"{where}.{name}") for name, item in value.items()}
    if key in _DURATIONS and isinstance(value, str):
        try:
            return parse_seconds(value)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    if key == "precision" and isinstance(value, str) and re.fullmatch(rf"±?{NUMBER} ?%", value):
        return float(value.strip("±% ")) / 100
    return str(value) if isinstance(value, Path) else value


def _section_in(annotation: Any) -> type[Struct] | None:
    """The type of the table that a key holds, alone, optionally or by name."""
    if get_origin(annotation) in (list, tuple):
        return None
    for part in (annotation, *get_args(annotation)):
        if isinstance(part, type) and issubclass(part, Struct):
            return part
    return None


def _tidy(question: Question) -> Question:
    criteria = question.criteria
    if isinstance(criteria, list):
        criteria = [item if isinstance(item, dict | list) else label_text(item) for item in criteria]
    elif criteria and question.type == "noul":
        criteria = {
            {"yes": "true", "no": "false"}.get(key.lower(), key.lower()): text for key, text in criteria.items()
        }
    return msgspec.structs.replace(question, criteria=criteria)
