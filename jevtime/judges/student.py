"""The student verifier: a scorer for each question, its checkpoint, and its System One route."""

from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from aiohttp import web
from msgspec import Struct

from jevtime.judges.features import PYTHON_PREFIX, TEXT, Features, load_features
from jevtime.judges.scorer import Scorer, Weights
from jevtime.judges.serving import Handler, Rejected, json_response, questions_of, system_one_answer
from jevtime.model.errors import InputError
from jevtime.model.marker import unmarked
from jevtime.model.question import Question
from jevtime.model.records import STUDENT_ON_A_LEARNT_CASE
from jevtime.model.table import Array
from jevtime.tables.text import open_text

MODEL = "jevtime-student"
CHECKPOINT_FORMAT = 1
_MAX_CHECKPOINT_BYTES = 2**29


class Learnt(Struct, frozen=True):
    type: str
    options: tuple[str, ...]
    scorer: Weights


class Checkpoint(Struct, frozen=True):
    format: int
    features: str  # a name only: a checkpoint never says what code to run
    questions: dict[str, Learnt]
    learnt_states: tuple[str, ...] = ()  # their fingerprints


def fingerprint(state: Any) -> str:
    return blake2b(msgspec.json.encode(state, order="sorted"), digest_size=8).hexdigest()


def distribution(scorer: Scorer, features: Any) -> Array:
    """One output for each option, scaled to add up to 1."""
    outputs = scorer.predict(features) + 1e-12
    return np.asarray(outputs / outputs.sum())


class Student:
    def __init__(self, checkpoint: Checkpoint, features: Features) -> None:
        self.routes: dict[str, Handler] = {"/v1/systemone": self._system_one}
        self._learnt = checkpoint.questions
        self._learnt_states = frozenset(checkpoint.learnt_states)
        self._features = features
        self._scorers = {name: Scorer(len(learnt.options), learnt.scorer) for name, learnt in self._learnt.items()}

    def answer(self, state: Any, questions: dict[str, Question]) -> dict[str, Any]:
        features = self._features(unmarked(state))
        answers = {}
        for name, question in questions.items():
            options = self._learnt_options(name, question)
            shares = dict(zip(options, distribution(self._scorers[name], features).tolist(), strict=True))
            answers[name] = system_one_answer(question, tuple(shares[option] for option in question.options))
        return answers

    def _learnt_options(self, name: str, question: Question) -> tuple[str, ...]:
        """In the scorer's order, which need not be the question's."""
        learnt = self._learnt.get(name)
        if learnt and learnt.type == question.type and set(learnt.options) == set(question.options):
            return learnt.options
        known = "; ".join(f"{key} ({other.type}: {', '.join(other.options)})" for key, other in self._learnt.items())
        raise InputError(f"this student was not trained on the question {name!r} as asked; it knows {known}")

    async def _system_one(self, _: web.BaseRequest, body: dict[str, Any]) -> web.Response:
        questions = questions_of(body)
        try:
            answers = self.answer(body["state"], questions)
        except InputError as error:
            raise Rejected(422, str(error)) from None
        model = STUDENT_ON_A_LEARNT_CASE if fingerprint(unmarked(body["state"])) in self._learnt_states else MODEL
        return json_response({"model": model, "answers": answers, "usage": {"input_tokens": 0, "output_tokens": 0}})


def load_student(path: Path, features: str | None) -> Student:
    with open_text(path, _MAX_CHECKPOINT_BYTES) as text:
        content = text.read()
    features_name, function = load_features(features)
    try:
        fields = msgspec.json.decode(content, type=dict)
        if fields.get("format", CHECKPOINT_FORMAT) != CHECKPOINT_FORMAT:
            raise InputError(f"{path} has checkpoint format {fields['format']}; this jevtime reads {CHECKPOINT_FORMAT}")
        checkpoint = msgspec.convert(fields, Checkpoint)
        student = Student(checkpoint, function)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a student checkpoint: {error}") from None
    if checkpoint.features != features_name:
        function_name = checkpoint.features.removeprefix(PYTHON_PREFIX)
        needed = "no --features" if checkpoint.features == TEXT else f"--features FILE.py:{function_name}"
        raise InputError(f"{path} was fitted with other features; serve it with {needed}")
    return student
