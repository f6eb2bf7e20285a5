"""A scenario file into a Scenario. Errors name the key, and the nearest known one."""

import re
import tomllib
from pathlib import Path
from typing import Any, get_type_hints

import msgspec
import orjson
from msgspec import Struct

from jevtime.dialects import ARM_TYPES, arm_type
from jevtime.dialects.http import AnswerPaths
from jevtime.model.arms import Arm, CascadeArm, ServerArm
from jevtime.model.errors import InputError, hint
from jevtime.model.price import Price
from jevtime.model.question import Question, label_text
from jevtime.model.scenario import CaseSource, Load, Scenario
from jevtime.model.units import parse_seconds
from jevtime.scenario import builtin
from jevtime.scenario.presets import complete_arm
from jevtime.scenario.rules import check_scenario
from jevtime.scenario.text import open_text

MAX_SCENARIO_BYTES = 2**20
_DURATIONS = ("duration", "timeout", "cooldown", "start_timeout")
_SECTIONS: dict[str, type[Struct]] = {"cases": CaseSource, "load": Load, "price": Price}
_NAMED_SECTIONS: dict[str, type[Struct]] = {"questions": Question, "answers": AnswerPaths}


def read_scenario(path: Path) -> dict[str, Any]:
    with open_text(path, MAX_SCENARIO_BYTES) as text:
        source = text.read()
    try:
        table = tomllib.loads(source)
        orjson.dumps(table)  # what cannot be JSON could be neither sent nor stored
    except tomllib.TOMLDecodeError as error:
        advice = ""
        if re.search("[“”‘’\xa0]", source):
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
    scenario: Scenario = convert(table | {"arms": {}}, Scenario, "")
    arms = {name: build_arm(arm_table, f"arms.{name}") for name, arm_table in arm_tables.items()}
    questions = {name: _tidy(question) for name, question in scenario.questions.items()}
    scenario = msgspec.structs.replace(scenario, arms=arms, questions=questions)
    check_scenario(scenario)
    return scenario


def build_arm(table: Any, where: str) -> Arm:
    """The dialect, which the URL may imply, says which keys the arm can have."""
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, as in [{where}]")
    addressing = {key: table[key] for key in ("url", "dialect", "model", "body") if key in table}
    convert(addressing, ServerArm, where)
    table = complete_arm(table)
    try:
        kind = arm_type(table["dialect"]) if table.get("dialect") else ServerArm
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    if kind is CascadeArm and not table.keys() >= set(CascadeArm.__struct_fields__):
        raise InputError(f"{where}: a cascade needs first, fallback and threshold")
    for key in table.keys() - set(kind.__struct_fields__):
        owners = [name for name, other in ARM_TYPES.items() if key in other.__struct_fields__]
        if owners and kind is CascadeArm:
            raise InputError(f"{where}: {key} belongs on the arms that the cascade calls")
        if owners and table.get("dialect"):
            raise InputError(f"{where}: {key} is for the dialect {' or '.join(owners)}, not {table['dialect']!r}")
        if owners:
            raise InputError(f"{where}: the url's path does not tell the dialect; set dialect")
    arm: Arm = convert(table, kind, where)
    return arm


def convert(table: Any, kind: type[Struct], where: str) -> Any:
    if kind is AnswerPaths and isinstance(table, str):
        table = {"label": table}
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, as in [{where}]")
    fields = {}
    for key, value in table.items():
        inner = f"{where}.{key}".lstrip(".")
        if key not in kind.__struct_fields__:
            advice = hint(key, kind.__struct_fields__)
            if issubclass(kind, Arm) and key.lower() in ("key", "api_key"):
                advice = "put the key in an environment variable, and its name in key_env"
            elif issubclass(kind, Arm | Question) and isinstance(value, dict) and value.keys() & {"url", "type"}:
                advice = 'a name with a dot needs quotes, as in [arms."gpt-5.4"]'
            elif issubclass(kind, Arm) and advice.startswith("known"):
                advice = f"a field of the request goes in body = {{ {key} = ... }}"
            raise InputError(f"unknown key {inner}; {advice}")
        if key in _SECTIONS:
            value = convert(value, _SECTIONS[key], inner)
        elif key in _NAMED_SECTIONS:
            if not isinstance(value, dict):
                raise InputError(f"{inner} must be named tables, as in [{inner}.name]")
            value = {name: convert(item, _NAMED_SECTIONS[key], f"{inner}.{name}") for name, item in value.items()}
        elif key in _DURATIONS and isinstance(value, str):
            try:
                value = parse_seconds(value)
            except InputError as error:
                raise InputError(f"{inner}: {error}") from None
        fields[key] = str(value) if isinstance(value, Path) else value
    try:
        return msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at ")
        key = path.strip("`$.")
        if "enum" in problem and key in kind.__struct_fields__:
            problem += "; " + hint(str(fields[key]), re.findall(r"'(\w+)'", str(get_type_hints(kind)[key])))
        raise InputError(f"{'.'.join(filter(None, (where, key)))}: {problem}") from None


def _tidy(question: Question) -> Question:
    criteria = question.criteria
    if isinstance(criteria, list):
        criteria = [item if isinstance(item, dict | list) else label_text(item) for item in criteria]
    elif criteria and question.type == "noul":
        criteria = {
            {"yes": "true", "no": "false"}.get(key.lower(), key.lower()): text for key, text in criteria.items()
        }
    return msgspec.structs.replace(question, criteria=criteria)
