"""Probabilities of the options, from the logprobs of the token at which the verdict begins."""

import math
import re
from collections.abc import Sequence
from typing import Any

from jevtime.dialects.answers import AnswerRules


def label_probabilities(
    tokens: Sequence[Any], name: str, rules: AnswerRules, pattern: re.Pattern[str] | None
) -> tuple[float, ...] | None:
    """Normalised over the options. None when that token does not tell them apart, or the chosen one is absent."""
    text = "".join(token["token"] for token in tokens)
    matches = list((pattern or re.compile(rf'"{re.escape(name)}"\s*:\s*"?()')).finditer(text))
    if not matches:
        return None
    offset = matches[-1].start(name if name in matches[-1].re.groupindex else 1)
    for token in tokens:
        if offset < len(token["token"]):
            break
        offset -= len(token["token"])
    else:
        return None
    # Logprobs can come from before the grammar, so the chosen token may be missing from its own list.
    rivals = {rival["token"]: rival["logprob"] for rival in (*(token.get("top_logprobs") or ()), token)}
    spellings = [[option.casefold()] for option in rules.question.names]
    if rules.type == "noul":
        spellings = [["no", "false"], ["yes", "true"]]
    lead, weights = token["token"][:offset].strip(), [0.0] * len(spellings)
    for rival, logprob in rivals.items():
        start = rival.strip().removeprefix(lead).strip().rstrip('",}]').casefold()
        meant = [index for index, words in enumerate(spellings) if start in words]
        meant = meant or [i for i, words in enumerate(spellings) if start and any(w.startswith(start) for w in words)]
        if rival == token["token"] and len(meant) != 1:
            return None
        if len(meant) == 1 and rival.strip().startswith(lead):
            weights[meant[0]] += math.exp(min(logprob, 0))
    total = sum(weights)
    return tuple(weight / total for weight in weights) if total else None
