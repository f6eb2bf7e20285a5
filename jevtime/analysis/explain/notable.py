"""The attempts worth a look: the slowest, timeouts included, and the first for each reason to give no verdict."""

from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.sample import RunSamples, Sample
from jevtime.model.records import Attempt
from jevtime.model.table import Array, Attempts
from jevtime.model.vocabulary import Reason
from jevtime.stats.basics import finite, median

MOST_NOTABLE = 240
_MOST_OF_A_KIND = 10
_EXAMPLES = 5  # of slow verdicts, and of each reason


class Notable(Struct, frozen=True, kw_only=True):
    arm: str
    case: int
    level: int
    decision: int
    reason: Reason  # empty where it was compliant
    ms: float | None  # with the decision's earlier steps
    seconds: float | None  # when it was sent, from the start of the run
    state_bytes: int
    usual_state_bytes: float  # the median case's


def notable_attempts(whole: RunSamples, arms: Sequence[str]) -> list[Notable]:
    """By arm, and slowest first. With many arms or reasons, each gets fewer."""
    kinds = {name: _kinds(whole.arms[name]) for name in arms}
    count = sum(map(len, kinds.values()))
    each = max(1, min(_MOST_OF_A_KIND, MOST_NOTABLE // max(1, count)))
    usual_state_bytes = median(np.array([len(case.state) for case in whole.run.cases])) or 0
    notable = []
    for name in arms:
        attempts = whole.arms[name].scored.first_pass
        chosen = [row for kind in kinds[name] for row in kind[:each]]
        rows = attempts.where(np.isin(attempts.row_numbers, chosen))
        own = _described(whole.arms[name], rows, usual_state_bytes)
        notable += sorted(own, key=lambda attempt: -(attempt.ms or 0))[: max(1, MOST_NOTABLE // len(arms))]
    return notable[:MOST_NOTABLE]


def _kinds(arm: Sample) -> list[Array]:
    """The row numbers of each kind, most telling first. Verdicts are a kind, or timeouts would hide the slow ones."""
    attempts = arm.scored.first_pass
    sent = attempts.where(~attempts.outcome.among("cancelled"))
    kinds = [_slowest(arm.scored.headline)[:_EXAMPLES], _slowest(sent.where(~sent.outcome.among("compliant")))]
    kinds += [sent.reason.only(reason).row_numbers[:_EXAMPLES] for reason in sent.reason.counts()]
    return [kind[:_MOST_OF_A_KIND] for kind in kinds if len(kind)]


def _slowest(rows: Attempts) -> Array:
    timed = rows.where(rows.decision_ns > 0)
    return np.asarray(timed.row_numbers[np.argsort(-timed.decision_ns, kind="stable")])


def _described(arm: Sample, rows: Attempts, usual_state_bytes: float) -> list[Notable]:
    seconds = arm.run.seconds_into(rows) + (rows.start_ns - rows.due_ns) / 1e9
    ms = rows.decision_ns / 1e6
    return [
        Notable(
            arm=arm.name,
            case=case,
            level=int(rows.level[index]),
            decision=int(rows.decision[index]),
            reason=rows.reason.at(index),
            ms=finite(ms[index]),
            seconds=finite(seconds[index]),
            state_bytes=len(arm.run.cases[case].state),
            usual_state_bytes=usual_state_bytes,
        )
        for index, case in enumerate(rows.case.tolist())
    ]


def records_of(notable: Sequence[Notable], attempts: Iterable[Attempt]) -> list[Attempt]:
    """The whole record of each, since the table holds no replies. Not by row number, as a log may still be growing."""
    wanted = [(each.arm, each.level, each.decision, each.reason, each.ms) for each in notable]
    decisions = {each.decision for each in notable}
    missing = set(wanted)
    records = {}
    for attempt in attempts:
        if not missing:
            break
        if attempt.decision in decisions and attempt.phase == "scored" and not attempt.pass_number:
            ms = None if attempt.interval_ns is None else (attempt.interval_ns + attempt.earlier_ns) / 1e6
            key = attempt.arm, attempt.level, attempt.decision, attempt.reason, ms
            records[key] = attempt
            missing.discard(key)
    return [records[key] for key in wanted]
