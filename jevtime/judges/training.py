"""Fitting a student, and checking it on clusters that it has not seen."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec
import numpy as np
from msgspec import Struct

from jevtime.judges.features import load_features
from jevtime.judges.scorer import Scorer
from jevtime.judges.student import CHECKPOINT_FORMAT, Checkpoint, Learnt, distribution
from jevtime.model.arms import ServerArm
from jevtime.model.case import Case
from jevtime.model.errors import InputError
from jevtime.model.question import Question
from jevtime.model.table import Array
from jevtime.stats.basics import Interval, mean, ratio, wilson
from jevtime.stats.confidence import split_clusters

Targets = dict[int, Array]  # by case: a probability for each option
_MOST_EPOCHS, _MOST_STEPS = 20, 100_000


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
    local = bool(host) and ("." not in host or host.endswith((".local", ".localhost", ".internal")))
    with suppress(ValueError):
        local = not ipaddress.ip_address(host).is_global
    names = [*served, arm.model or ("jev-latest" if arm.dialect == "systemone" else ""), "" if host else name]
    return not local and any(re.search(r"(?<![a-z])jev(?![a-z])", each.lower()) for each in names)


def gold_targets(cases: Sequence[Case], questions: dict[str, Question]) -> dict[str, Targets]:
    found = {}
    for number, (name, question) in enumerate(questions.items()):
        certain = dict(zip(question.options, np.eye(len(question.options)), strict=True))
        found[name] = {at: certain[label] for at, case in enumerate(cases) if (label := case.labels[number])}
    return found


def train(
    cases: Sequence[Case], questions: dict[str, Question], targets: dict[str, Targets], how: Training
) -> tuple[Checkpoint, dict[str, Fit]]:
    kind, function = load_features(how.features)
    first, sparse = Scorer(1), []
    for case in cases:
        try:
            vector = first.checked(function(msgspec.json.decode(case.state)))
        except InputError as error:
            raise InputError(f"case {case.id!r}: {error}") from None
        places = np.flatnonzero(vector).astype(np.int32)
        sparse.append((places, vector[places]))

    def features(case: int) -> Array:
        dense = np.zeros(len(vector))
        dense[sparse[case][0]] = sparse[case][1]
        return dense

    # Cases with one state are one cluster too, or the check would be on what was learnt.
    twin: dict[bytes, str] = {}
    clusters = np.array([twin.setdefault(bytes(case.state), case.cluster or case.id) for case in cases])
    held_out, gold = split_clusters(clusters, how.holdout, how.seed), gold_targets(cases, questions)
    learnt, fits = {}, {}
    for name, question in questions.items():
        taught, scorer = [case for case in targets[name] if not held_out[case]], Scorer(len(question.options))
        if not taught:
            raise InputError(f"no case to learn {name!r} from: give the question a gold `label`, or use --teacher")
        wanted, epochs = (
            {case: targets[name][case] for case in taught},
            max(2, min(_MOST_EPOCHS, _MOST_STEPS // len(taught))),
        )
        scorer.fit(features, wanted, epochs, how.seed, how.disagreements_first)
        learnt[name] = Learnt(question.type, question.options, scorer.save())
        said = {case: distribution(scorer, features(case)).argmax() for case in np.flatnonzero(held_out).tolist()}
        labels = np.array([gold[name][case].argmax() for case in said if case in gold[name]], int)
        right, agreed = _matches(said, gold[name]), _matches(said, targets[name])
        interval, baseline = (
            wilson(int(right.sum()), len(right)),
            ratio(np.bincount(labels).max(initial=0), len(labels)),
        )
        fits[name] = Fit(len(taught), max(len(right), len(agreed)), mean(right), interval, baseline, mean(agreed))
    return Checkpoint(CHECKPOINT_FORMAT, kind, learnt), fits


def _matches(said: dict[int, np.intp], targets: Targets) -> Array:
    return np.array([option == targets[case].argmax() for case, option in said.items() if case in targets], bool)
