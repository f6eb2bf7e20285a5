"""Pairs judged in both orders. A pairwise question's first two options mean `answer_a` and `answer_b`."""

from collections.abc import Iterable

from msgspec.structs import replace

from jevtime.model.question import Answer, Question, from_probabilities

PAIR_FIELDS = ("answer_a", "answer_b")


def align(question: Question, swapped: Answer) -> Answer:
    """An answer to the swapped pair, in the terms of the original order."""
    first, second = question.options[:2]
    label = {first: second, second: first}.get(swapped.label, swapped.label)
    shares = swapped.probabilities
    return replace(swapped, label=label, probabilities=shares and (shares[1], shares[0], *shares[2:]))


def merge(question: Question, original: Answer, aligned: Answer) -> Answer:
    """Both orders' mean. Orders that cancel out give the tie option, if there is one, else the original's label."""
    options = question.options
    one, other = (_shares(answer, options) for answer in (original, aligned))
    mean = tuple((a + b) / 2 for a, b in zip(one, other, strict=True))
    label = from_probabilities(question, mean).label
    if label in options[:2] and abs(mean[0] - mean[1]) < 1e-9:
        label = options[2] if len(options) > 2 else original.label
    return Answer(label, mean)


def verdicts(
    questions: Iterable[Question], answers: tuple[Answer, ...], original: tuple[Answer, ...]
) -> tuple[Answer, ...]:
    """A decision's answers, from its last attempt. Questions asked in one order keep their first answer."""
    if not original:
        return answers
    return tuple(
        merge(question, first, second) if question.both_orders else first
        for question, first, second in zip(questions, original, answers, strict=True)
    )


def _shares(answer: Answer, options: tuple[str, ...]) -> tuple[float, ...]:
    if answer.probabilities:
        return answer.probabilities + (0.0,) * (len(options) - len(answer.probabilities))
    own = 1.0 if answer.confidence is None else max(answer.confidence, 1 / len(options) + 1e-6)
    return tuple(own if option == answer.label else (1 - own) / (len(options) - 1) for option in options)
