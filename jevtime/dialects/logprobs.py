"""Probabilities of the options, from the logprobs of the tokens that spell the verdict.

Each of those tokens has rivals. A rival's probability goes to the one option that it spells or begins. The token that
was sampled hands its probability on to the next, until it can mean only one option: 1 may still become 10.
"""

import math
import re
from collections.abc import Sequence
from typing import Any

from jevtime.dialects.answers import AnswerRules

_MOST_UNPLACED = 0.01  # the share of probability that may be left out because it could mean several options
_DECORATION = b' \t\r\n"*`'
_ENDING = re.compile(rb'[\s"*`,.;:}\])<]')


def label_probabilities(
    tokens: Sequence[Any], text: str, offset: int, label: str, rules: AnswerRules
) -> tuple[float, ...] | None:
    """Normalised over the options. `label` is spelt at `offset` in `text`. None where the tokens cannot tell."""
    located = _locate(tokens, text, offset)
    if located is None:
        return None
    first, lead = located
    spellings = {spelling.encode(): option for spelling, option in rules.labels.spellings.items()}
    weights = dict.fromkeys(rules.options, 0.0)
    written, reached, unplaced = b"", 1.0, 0.0  # so far, and with what probability
    for token in tokens[first:]:
        rivals = _rivals(token, written, lead)
        if rivals is None:
            return None
        written = _continued(written, lead, _bytes_of(token)) or b""
        whole_words = {start for start, _ in rivals} | {written}
        for start, probability in rivals:
            meant = _options_meant(start, spellings, whole_words)
            if len(meant) == 1:
                weights[meant.pop()] += reached * probability
            elif meant:
                unplaced += reached * probability
        reached *= _probability(token)
        lead = b""
        meant = _options_meant(written, spellings, whole_words)
        if label not in meant:
            return None
        if len(meant) == 1:
            break
    weights[label] += reached
    total = sum(weights.values())
    if not total or unplaced > _MOST_UNPLACED * total:
        return None
    return tuple(weight / total for weight in weights.values())


def _bytes_of(token: Any) -> bytes:
    """A token may be part of a character, which only `bytes` can show."""
    listed = token.get("bytes")
    return bytes(listed) if type(listed) is list else str(token["token"]).encode(errors="replace")


def _probability(token: Any) -> float:
    return math.exp(min(token["logprob"], 0))


def _locate(tokens: Sequence[Any], text: str, offset: int) -> tuple[int, bytes] | None:
    """The token in which the verdict begins, and what that token holds before it."""
    pieces = [_bytes_of(token) for token in tokens]
    position = b"".join(pieces).rfind(text.encode())  # the tokens may hold reasoning too
    if position < 0:
        return None
    position += len(text[:offset].encode())
    for index, piece in enumerate(pieces):
        if position < len(piece):
            return index, piece[:position].strip(_DECORATION)
        position -= len(piece)
    return None


def _continued(written: bytes, lead: bytes, piece: bytes) -> bytes | None:
    """The verdict so far with one more token, in lower case. None for a token that leads somewhere else."""
    if not written:
        piece = piece.lstrip(_DECORATION)
        if not piece.startswith(lead):
            return None
        piece = piece.removeprefix(lead).lstrip(_DECORATION)
    return (written + piece).decode(errors="surrogateescape").casefold().encode(errors="surrogateescape")


def _rivals(token: Any, written: bytes, lead: bytes) -> list[tuple[bytes, float]] | None:
    """What the verdict would have been with each other token, and how likely that was. None if none are listed."""
    if not token.get("top_logprobs"):
        return None
    sampled = _bytes_of(token)
    rivals = []
    for rival in token["top_logprobs"]:
        piece = _bytes_of(rival)
        if piece != sampled and (start := _continued(written, lead, piece)):
            rivals.append((start, _probability(rival)))
    return rivals


def _options_meant(start: bytes, spellings: dict[bytes, str], whole_words: set[bytes]) -> set[str]:
    """`whole_words` are the other tokens here. If 10 is one token, the token 1 is not its beginning."""
    if start in spellings:
        longer = [each for each in spellings if each.startswith(start) and each not in whole_words]
        return {spellings[start], *map(spellings.__getitem__, longer)}
    if begun := {option for spelling, option in spellings.items() if spelling.startswith(start)}:
        return begun
    ended = [each for each in spellings if start.startswith(each) and _ENDING.match(start, len(each))]
    return {spellings[max(ended, key=len)]} if ended else set()
