"""What the simulated judge says.

It knows the labels of the built-in cases. On other states its verdicts are steady but mean nothing.
"""

from random import Random
from typing import Any

import orjson

from jevtime.cases.builtin import builtin_rows
from jevtime.model.marker import unmarked
from jevtime.model.records import SIMULATED


class Verdicts:
    def __init__(self, name: str, accuracy: float) -> None:
        self.model = SIMULATED + name
        self._accuracy = accuracy
        self._gold = {row["state"]: row["label"] for row in builtin_rows()}

    def probabilities(self, state: Any, question: str, options: tuple[Any, ...]) -> tuple[float, ...]:
        """Calibrated: the top option is the true one as often as its probability says."""
        count = len(options)
        if count == 1:
            return (1.0,)
        text = str(unmarked(state))
        gold = self._gold.get(text)
        truth = options.index(gold) if gold in options else Random(question + text).randrange(count)
        rng = Random(self.model + question + text)
        top = self._top_probability(count, rng)
        said = truth if rng.random() < top else (truth + rng.randrange(1, count)) % count
        return tuple(top if option == said else (1 - top) / (count - 1) for option in range(count))

    def _top_probability(self, option_count: int, rng: Random) -> float:
        """Above chance, and on average the accuracy."""
        most_doubt = 1 - (1 / option_count + 0.02)
        mean_doubt_share = min(1 - self._accuracy, 0.99 * most_doubt) / most_doubt
        if not mean_doubt_share:
            return 1.0
        return 1 - most_doubt * float(rng.random() ** (1 / mean_doubt_share - 1))

    def as_json(self, state: Any, schema: dict[str, Any]) -> str:
        """An object that fits the schema. A number in it is the probability of the answer before it."""
        verdict: dict[str, Any] = {}
        top = 1.0
        for name, field in schema["properties"].items():
            if field.get("enum") or field["type"] == "boolean":
                options = tuple(field.get("enum") or (False, True))
                shares = self.probabilities(state, name, options)
                top = max(shares)
                verdict[name] = options[shares.index(top)]
            elif field["type"] == "number":
                verdict[name] = round(top, 2)
            else:
                verdict[name] = "simulated"
        return orjson.dumps(verdict).decode()
