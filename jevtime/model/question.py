"""What is asked of each case, and what a judge answers."""

from typing import Any, Literal

from msgspec import Struct

NO_YES = ("no", "yes")
_SPELLINGS = dict.fromkeys(("true", "y", "1"), "yes") | dict.fromkeys(("false", "n", "0"), "no")


class Question(Struct, frozen=True, omit_defaults=True):
    type: Literal["noul", "choice", "score"]
    instructions: str | dict[str, Any] | list[Any] | None = None
    criteria: dict[str, Any] | list[Any] | None = None
    label: str | None = None
    label_map: dict[str, str | int | bool] = {}
    both_orders: bool = False
    pass_at: float = 0.5

    @property
    def options(self) -> tuple[str, ...]:
        """The possible labels. Probabilities are stored in this order."""
        if self.type == "noul":
            return NO_YES
        if self.type == "score":
            return tuple(map(str, range(len(self.criteria or ()))))
        return tuple(map(str, self.criteria or ()))

    @property
    def names(self) -> tuple[str, ...]:
        """The options as people and chat models see them: levels that are called 1 to 5 are not shown as 0 to 4."""
        levels = tuple(map(str, self.descriptions))
        return levels if self.type == "score" and all(level.isdecimal() for level in levels) else self.options

    @property
    def by_name(self) -> dict[str, str | int | bool]:
        return {} if self.names == self.options else dict(zip(self.names, self.options, strict=True))

    @property
    def descriptions(self) -> tuple[Any, ...]:
        """What each option means, or None."""
        if isinstance(self.criteria, dict):
            return tuple(map(self.criteria.get, ("false", "true") if self.type == "noul" else self.criteria))
        return tuple(self.criteria or ()) if self.type == "score" else (None,) * len(self.options)


class Answer(Struct, frozen=True, omit_defaults=True, gc=False):
    label: str
    probabilities: tuple[float, ...] | None = None
    confidence: float | None = None  # as the judge stated it
    score: float | None = None  # the expected level of a score question
    label_probability: float | None = None  # set where a model sampled a label that was not its likeliest

    @property
    def certainty(self) -> float | None:
        """The label's probability. Servers define `confidence` differently, so it only stands in."""
        if self.label_probability is not None:
            return self.label_probability
        return max(self.probabilities) if self.probabilities else self.confidence


def label_text(value: Any) -> str:
    """A label as text, so that 1, 1.0 and "1" are one label."""
    if isinstance(value, bool):
        return "true" if value else "false"
    text = str(value).strip()
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text


class Labels:
    """Finds the option that a person or a judge meant, whatever its letter case or JSON type."""

    def __init__(self, question: Question, renamed: dict[str, str | int | bool] | None = None) -> None:
        self.options = question.options
        self._exact = {option: option for option in self.options}
        self._loose: dict[str, str] = {}
        if question.type == "score":
            names = [str(name).casefold() for name in question.descriptions]
            self._loose = dict(zip(names, self.options, strict=True))
        if {option.casefold() for option in self.options} == set(NO_YES):
            spelled = {option.casefold(): option for option in self.options}
            self._loose = {word: spelled[meaning] for word, meaning in _SPELLINGS.items()}
        self._loose |= {label_text(option).casefold(): option for option in self.options}
        # Resolved before any is added, since a map may exchange two options.
        targets = {source: self.find(target) for source, target in (renamed or {}).items()}
        if renamed and renamed == question.by_name:  # then a position is not a name
            self._exact, self._loose = {}, {}
        self._add(targets)

    def rename(self, renamed: dict[str, str | int | bool]) -> None:
        """Adds labels, each for one that is known already. Those that lead to no option are left out."""
        self._add({source: self.find(target) for source, target in renamed.items()})

    def _add(self, targets: dict[str, str | None]) -> None:
        for source, target in targets.items():
            if target is not None:
                self._exact[source] = self._loose[label_text(source).casefold()] = target

    @property
    def spellings(self) -> dict[str, str]:
        """Each known label, in lower case, and its option."""
        return dict(self._loose)

    def find(self, value: Any) -> str | None:
        if type(value) is str and value in self._exact:
            return self._exact[value]
        return self._loose.get(label_text(value).casefold())


def from_probabilities(question: Question, probabilities: tuple[float, ...]) -> Answer:
    """The answer that a distribution implies. An even yes/no is a yes; other ties go to the earlier option."""
    top = int(probabilities[1] >= 0.5) if question.type == "noul" else probabilities.index(max(probabilities))
    score = sum(level * share for level, share in enumerate(probabilities)) if question.type == "score" else None
    return Answer(question.options[top], probabilities, score=score)
