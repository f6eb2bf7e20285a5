"""What a scenario's types cannot say: which keys go together."""

import re
from collections.abc import Iterator
from urllib.parse import urlsplit

from jevtime.dialects import DIALECTS
from jevtime.model.arms import Arm, CascadeArm, ServerArm
from jevtime.model.arrivals import file_and_column, names_a_log
from jevtime.model.errors import InputError, hint
from jevtime.model.question import Labels, Question
from jevtime.model.scenario import CaseSource, Scenario


def check_scenario(scenario: Scenario) -> None:
    for problem in _problems(scenario):
        raise InputError(problem)


def _problems(scenario: Scenario) -> Iterator[str]:
    if not scenario.arms:
        yield "no arms: add a table such as [arms.local] with a url"
    if not scenario.questions:
        yield "no questions: add a table such as [questions.verdict] with a type"
    yield from (f"cases: {problem}" for problem in _source_problems(scenario.cases))
    for name, question in scenario.questions.items():
        yield from (f"questions.{name}: {problem}" for problem in _question_problems(question, scenario.cases))
    for name, arm in scenario.arms.items():
        if not name.strip() or not name.isprintable():
            yield f"arms: {name!r} is not a usable name"
        yield from (f"arms.{name}: {problem}" for problem in _arm_problems(arm, scenario))
    arrivals = scenario.load.arrivals or "constant"
    if names_a_log(arrivals) and not file_and_column(arrivals):
        yield f"load.arrivals: {arrivals!r} is not constant, poisson or FILE:COLUMN, as in traffic.csv:time"
    if scenario.load.rate and scenario.load.concurrency > 1:
        yield "load: give concurrency or rate, not both; max_in_flight caps an open loop"


def _source_problems(source: CaseSource) -> Iterator[str]:
    if bool(source.chosen) != bool(source.rejected):
        yield "chosen and rejected go together"
    if sum(map(bool, (source.pair, source.chosen, source.each))) > 1:
        yield "give only one of pair, chosen with rejected, and each"
    if source.state in ("", []) and not (source.pair or source.chosen or source.each):
        yield "state names no column"


def _criteria_problems(question: Question) -> Iterator[str]:
    criteria, options = question.criteria, question.options
    if question.type == "noul":
        if criteria is not None and not (isinstance(criteria, dict) and criteria.keys() <= {"true", "false"}):
            yield 'the criteria of a noul are { true = "...", false = "..." }'
        if not (criteria or question.instructions):
            yield "a noul needs instructions or criteria"
    elif question.type == "score" and not isinstance(criteria, list):
        yield 'the criteria of a score are a list of levels, lowest first, as in ["poor", "fair", "good"]'
    elif not 2 <= len(options) <= 255:
        yield "criteria must list from 2 to 255 options"
    if len({option.strip().casefold() for option in options}) < len(options):
        yield "two options are the same but for letter case"


def _question_problems(question: Question, source: CaseSource) -> Iterator[str]:
    yield from _criteria_problems(question)
    for target in question.label_map.values():
        if Labels(question).find(target) is None:
            yield f"label_map leads to {target!r}, which is not an option; {hint(str(target), question.options)}"
    if question.both_orders and (question.type != "choice" or not (source.pair or source.chosen)):
        yield "both_orders needs a choice question, and `pair` or `chosen` and `rejected` under [cases]"


def _arm_problems(arm: Arm, scenario: Scenario) -> Iterator[str]:
    if isinstance(arm, CascadeArm):
        yield from _cascade_problems(arm, scenario)
    elif isinstance(arm, ServerArm):
        yield from _server_problems(arm)


def _server_problems(arm: ServerArm) -> Iterator[str]:
    try:
        url = urlsplit(arm.url)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0 and not re.search(r"\s", arm.url)
    except ValueError:
        usable = False
    if not usable and not arm.is_code:
        yield "url must be like http://127.0.0.1:8008/v1/systemone, or name a preset"
    elif usable and "@" in url.netloc:
        yield "url holds a user name or password; use key_env, or headers with ${VARIABLE}"
    if not arm.dialect:
        yield "the url's path does not tell the dialect; set dialect"
    if arm.key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", arm.key_env):
        yield "key_env is the name of an environment variable, not the key itself"
    if arm.max_cost is not None and arm.price is None:
        yield "max_cost needs a price"
    if arm.dialect:
        yield from DIALECTS[arm.dialect].problems(arm)


def _cascade_problems(arm: CascadeArm, scenario: Scenario) -> Iterator[str]:
    judges = scenario.servers
    for name in (arm.first, arm.fallback):
        if name not in judges and (members := scenario.arms_called(name)) and name not in members:
            yield f"{name!r} is a grid; name one of its arms, such as {members[0]!r}"
        elif name not in judges:
            yield f"{name!r} is not an arm that a cascade can call; {hint(name, judges)}"
    if arm.first == arm.fallback:
        yield "first and fallback are the same arm"
    first = judges[arm.first]
    if arm.threshold and first.dialect and (remedy := DIALECTS[first.dialect].why_no_confidence(first)):
        yield f"{arm.first!r} gives no confidence; {remedy}"
