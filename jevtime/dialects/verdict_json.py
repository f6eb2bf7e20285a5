"""Finding the verdict in a model's text, as a JSON object.

The verdict is the last object that stands by itself. If that one is broken, or other words give another answer,
there is no verdict: a draft, a quoted format or a nested object never takes its place.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import orjson
from msgspec import Struct

from jevtime.dialects.answers import AnswerRules, Invalid
from jevtime.dialects.expressions import at_word_start

_MOST_OBJECTS = 200  # bounds the search in prose
_THINKING_END = "</think>"
_STRING_VALUE_OR_THINKING_END = re.compile(r'"\s*:\s*"(?:[^"\\\n]|\\.)*+"|</think>')
# Bedrock's gpt-oss puts these tags around each piece of its reasoning.
_LEADING_REASONING = re.compile(r"(?:\s*+<reasoning>.*?(?:</reasoning>|\Z))++", re.DOTALL)
_OBJECT_START = re.compile(r"""\{\s*(?:["'“]|\w+\s*:)""")  # and not a brace of prose, code or mathematics
_STRING_OR_BRACE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}]', re.DOTALL)
_STRING_CONTENT = re.compile(r'(?:[^"\\]|\\.)++', re.DOTALL)
_BARE_VALUE = re.compile(r"[\w.+-]+")
_BRACE = re.compile(r"[{}]")
_AFTER_KEY = re.compile(r'\s*:\s*"?')
_ENDS_IN_KEY = re.compile(r"""["']\s*:\s*\[?\s*\Z""")
_QUOTES = "\"'“”"
_STATED_VALUE = re.compile(
    rf"""[\s*_`{_QUOTES}]*+(?P<phrase>[^\n,;{{}}*`|{_QUOTES}]{{0,200}}+)[*`{_QUOTES}]*+(?P<others>\s*(?:\||or\b))?"""
)


class VerdictObject(Struct, frozen=True):
    fields: dict[str, Any]
    start: int  # in the text


class _Span(Struct, frozen=True):
    start: int
    end: int
    pairs: list[tuple[str, Any]] | None  # None where the object is broken


def after_thinking(text: str) -> str:
    """Returns the text that follows `<think>` or `<reasoning>` blocks.

    `<think>` may be missing, where the chat template supplied it; so may the closing tag.
    """
    if reasoning := _LEADING_REASONING.match(text):
        text = text[reasoning.end() :]
    if "think>" not in text:
        return text
    end = 0
    for match in _STRING_VALUE_OR_THINKING_END.finditer(text):
        if match[0] == _THINKING_END:
            end = match.end()
    return "" if text[end:].lstrip().startswith("<think>") else text[end:]


def verdict_object(text: str, rules: dict[str, AnswerRules]) -> VerdictObject:
    """The object that has a key for each of the rules."""
    try:
        whole = orjson.loads(text)
    except orjson.JSONDecodeError:
        return _in_prose(text, rules)
    if type(whole) is not dict or not whole.keys() >= rules.keys():
        raise Invalid("schema")
    for name in rules:
        if text.count(f'"{name}"') > 1:  # a key may be given twice
            return _in_prose(text, rules)
    return VerdictObject(whole, start=0)


def value_offset(text: str, verdict: VerdictObject, name: str) -> int | None:
    """Where the value of the object's own key begins, after any quote."""
    depth = 0
    for match in _STRING_OR_BRACE.finditer(text, verdict.start):
        depth += {"{": 1, "}": -1}.get(match[0], 0)
        if depth == 1 and match[0][1:-1] == name and (colon := _AFTER_KEY.match(text, match.end())):
            return colon.end()
    return None


def value_end(text: str, offset: int) -> int:
    """From where a value begins to its closing quote, or to whatever follows a number or a boolean."""
    value = (_STRING_CONTENT if text[offset - 1] == '"' else _BARE_VALUE).match(text, offset)
    return value.end() if value else offset


def _in_prose(text: str, rules: dict[str, AnswerRules]) -> VerdictObject:
    spans = list(_outer_objects(text))
    if not spans or (last := spans[-1]).pairs is None:
        raise Invalid("malformed")
    fields = dict(last.pairs)
    if not fields.keys() >= rules.keys():
        raise Invalid("schema")
    if _ENDS_IN_KEY.search(text, max(0, last.start - 50), last.start):  # nested in one whose start is lost
        raise Invalid("malformed")
    for name, question_rules in rules.items():
        option = question_rules.labels.find(fields[name])
        repeated = any(key == name and value != fields[name] for key, value in last.pairs)
        before = _contradicts(text[: last.start], name, question_rules, option, is_later=False)
        after = _contradicts(text[last.end :], name, question_rules, option, is_later=True)
        if repeated or before or after:
            raise Invalid("malformed")  # two verdicts are none
    return VerdictObject(fields, start=last.start)


def _outer_objects(text: str) -> Iterator[_Span]:
    """The objects in code fences or prose that lie inside no other, whole or broken."""
    closed: list[list[tuple[str, Any]]] = []  # an outer object closes after those inside it

    def remember(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        closed.append(pairs)
        return dict(pairs)

    decoder = json.JSONDecoder(object_pairs_hook=remember, strict=False)  # models leave line breaks in strings
    end = 0
    for _ in range(_MOST_OBJECTS):
        if not (opening := _OBJECT_START.search(text, end)):
            return
        try:
            end = decoder.raw_decode(text, opening.start())[1]
        except json.JSONDecodeError as error:
            end = max(_closing_brace(text, opening.start()), error.pos)
            yield _Span(opening.start(), end, pairs=None)
        else:
            yield _Span(opening.start(), end, pairs=closed[-1])
    raise Invalid("malformed")


def _closing_brace(text: str, start: int) -> int:
    """Where a broken object ends. One that never closes takes the rest of the text."""
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return len(text)


def _contradicts(text: str, name: str, rules: AnswerRules, option: str | None, is_later: bool) -> bool:
    """Whether words outside the verdict's object give its key another answer, as in `Verdict: deny`."""
    for mention in _mention_of(name).finditer(text):
        stated = _STATED_VALUE.match(text, mention.end())
        assert stated  # all of its parts are optional
        phrase = stated["phrase"].rstrip(" .!_")
        named = rules.labels.find(phrase)
        if named is None:
            named = rules.labels.find(phrase.partition(" ")[0].rstrip("."))
        is_format = bool(stated["others"]) or not phrase[:1].isalnum()  # as in "a" | "b", or "<option>"
        if (named is not None and named == option) or (is_format and not is_later):
            continue
        if named is not None or mention["quote"] or (is_later and not mention[0].endswith("is")):
            return True
    return False


@cache
def _mention_of(name: str) -> re.Pattern[str]:
    key = at_word_start(name, letters=r"[^\W_]")
    return re.compile(rf"{key}(?P<quote>[{_QUOTES}])?[*_`]*\s*(?:[:=]|is\b)", re.IGNORECASE)
