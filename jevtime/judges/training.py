"""Fitting a student, and checking it on clusters that it has not seen."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from urllib.parse import urlsplit

import msgspec
import numpy as np
from msgspec import Struct

from jevtime.dialects import DIALECTS
from jevtime.judges.features import Features, load_features
from jevtime.judges.scorer import Scorer
from jevtime.judges.student import CHECKPOINT_FORMAT, Checkpoint, Learnt, distribution, fingerprint
from jevtime.model.arms import ServerArm
from jevtime.model.case import Case
from jevtime.model.errors import InputError
from jevtime.model.question import Question
from jevtime.model.table import Array
from jevtime.stats.basics import Interval, mean, ratio
from jevtime.stats.confidence import split_clusters
from jevtime.stats.estimate import Origin
from jevtime.stats.estimators import interval_of, share

Targets = dict[int, Array]  # by case: a probability for each option
_LEAST_EPOCHS = 2
_MOST_EPOCHS = 20
_MOST_STEPS = 100_000


class Training(Struct, frozen=True):
    features: str | None = None
    holdout: float = 0.2
    seed: int = 0
    disagreements_first: bool = False


class Fit(Struct, frozen=True):
    trained_on: int
    held_out: int
    accuracy: float | None  # against gold
    accuracy_ci: Interval | None
    baseline: float | None  # of always giving the commonest gold label
    agreement: float | None  # with the targets


def is_hosted_jev(name: str, arm: ServerArm, served: Iterable[str]) -> bool:
    """Local servers echo Jev's names, so a name counts only on a public host or with a gateway's signs."""
    url = urlsplit(arm.url)
    host = url.hostname or ""
    if re.search("typesafe", f"{host} {url.path} {arm.model} {arm.key_env}", re.IGNORECASE):
        return True
    if host and _is_local(host):
        return False
    names = list(served)
    if arm.model:
        names.append(arm.model)
    elif arm.dialect in DIALECTS:
        names.append(DIALECTS[arm.dialect].default_model or "")
    if not host:  # an imported arm, of which little else is known
        names.append(name)
    return any(re.search(r"(?<![a-z])jev(?![a-z])", candidate.lower()) for candidate in names)


def _is_local(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".localhost", ".internal"))


def gold_targets(cases: Sequence[Case], questions: dict[str, Question]) -> dict[str, Targets]:
    targets = {}
    for position, (name, question) in enumerate(questions.items()):
        certainty_of = dict(zip(question.options, np.eye(len(question.options)), strict=True))
        labels = [case.labels[position] for case in cases]
        targets[name] = {case: certainty_of[label] for case, label in enumerate(labels) if label}
    return targets


class _CaseFeatures:
    """Each case's features, computed once and kept without their zeros."""

    def __init__(self, cases: Sequence[Case], function: Features) -> None:
        self._width = 0
        self._nonzero: list[tuple[Array, Array]] = []
        checker = Scorer(outputs=1)
        for case in cases:
            try:
                vector = checker.checked(function(msgspec.json.decode(case.state)))
            except InputError as error:
                raise InputError(f"case {case.id!r}: {error}") from None
            places = np.flatnonzero(vector).astype(np.int32)
            self._nonzero.append((places, vector[places]))
            self._width = len(vector)

    def of(self, case: int) -> Array:
        places, values = self._nonzero[case]
        vector = np.zeros(self._width)
        vector[places] = values
        return vector


def train(
    cases: Sequence[Case], questions: dict[str, Question], targets: dict[str, Targets], how: Training
) -> tuple[Checkpoint, dict[str, Fit]]:
    features_name, function = load_features(how.features)
    features = _CaseFeatures(cases, function)
    is_held_out = split_clusters(_clusters(cases), how.holdout, how.seed)
    held_out = np.flatnonzero(is_held_out).tolist()
    gold = gold_targets(cases, questions)
    learnt = {}
    fits = {}
    learnt_cases: set[int] = set()
    for name, question in questions.items():
        taught = {case: target for case, target in targets[name].items() if not is_held_out[case]}
        if not taught:
            raise InputError(f"no case to learn {name!r} from: give the question a gold `label`, or use --teacher")
        learnt_cases.update(taught)
        epochs = max(_LEAST_EPOCHS, min(_MOST_EPOCHS, _MOST_STEPS // len(taught)))
        scorer = Scorer(outputs=len(question.options))
        scorer.fit(features.of, taught, epochs=epochs, seed=how.seed, disagreements_first=how.disagreements_first)
        learnt[name] = Learnt(type=question.type, options=question.options, scorer=scorer.save())
        said = {case: int(distribution(scorer, features.of(case)).argmax()) for case in held_out}
        fits[name] = _grade(said, gold=gold[name], targets=targets[name], trained_on=len(taught))
    states = sorted({fingerprint(msgspec.json.decode(cases[case].state)) for case in learnt_cases})
    checkpoint = Checkpoint(
        format=CHECKPOINT_FORMAT, features=features_name, questions=learnt, learnt_states=tuple(states)
    )
    return checkpoint, fits


def _clusters(cases: Sequence[Case]) -> Array:
    """Cases with one state are one cluster too, or the check would be on what was learnt."""
    cluster_of_state: dict[bytes, str] = {}
    return np.array([cluster_of_state.setdefault(bytes(case.state), case.cluster or case.id) for case in cases])


def _grade(said: dict[int, int], gold: Targets, targets: Targets, trained_on: int) -> Fit:
    """`said` is the student's option for each held-out case."""
    right = _matches(said, gold)
    agreed = _matches(said, targets)
    labels = np.array([gold[case].argmax() for case in said if case in gold], int)
    return Fit(
        trained_on=trained_on,
        held_out=max(len(right), len(agreed)),
        accuracy=mean(right),
        accuracy_ci=interval_of(share(right, Origin.independent(len(right)))),
        baseline=ratio(np.bincount(labels).max(initial=0), len(labels)),
        agreement=mean(agreed),
    )


def _matches(said: dict[int, int], targets: Targets) -> Array:
    return np.array([option == targets[case].argmax() for case, option in said.items() if case in targets], bool)
