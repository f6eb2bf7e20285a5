"""A decision's next step: send again, ask the other order, ask the fallback, or finish.

- A stale connection is sent again at once, on a new one, and costs no try.
- A failure, 408, 429 or 5xx is retried while that judge's `retries` last, after the wait that the server asks for or
  a back-off. So is such an error inside a successful reply, and none that the server says not to retry.
- A call that is made only for its verdict has a few tries of its own where the load may have failed it.
- A verdict on one order of a pair leads to the other order.
- A cascade's first judge leads to the fallback, unless it gives a verdict that is sure enough on every question.
"""

import random

from msgspec import Struct
from msgspec.structs import replace

from jevtime.dialects.refusals import Refusal
from jevtime.model.arms import CascadeArm
from jevtime.model.pairwise import align, verdicts
from jevtime.model.question import Answer, Question
from jevtime.model.records import Attempt
from jevtime.model.scenario import Patience, Scenario
from jevtime.model.vocabulary import MAY_HAVE_BEEN_READ
from jevtime.runner.rules.health import depends_on_the_case
from jevtime.runner.rules.unaltered import Verdicts

_LONGEST_WAIT_S = 600
_USUAL_BACKOFF_S = 0.5
_DOUBLES_UP_TO_S = 5.0
RETRIES_FOR_A_VERDICT = 2


class DecisionRules(Struct, frozen=True):
    questions: tuple[Question, ...]
    orders: int
    patience: tuple[Patience, ...]  # with each judge, in the order of asking
    threshold: float | None = None  # a cascade's; 0 where any verdict stands


class Step(Struct, frozen=True):
    """The request that a decision sends next."""

    number: int = 0  # counts the orders of the first judge, then those of the fallback
    tries: int = 0
    resends: int = 0  # the tries that the server may have read
    wait_s: float = 0
    new_connection: bool = False
    began_ns: int | None = None  # the decision's first start
    earlier_ns: int = 0  # the intervals of the earlier steps
    original: tuple[Answer, ...] = ()  # for the swapped order: the answers to the first


FIRST_STEP = Step()


def decision_rules(scenario: Scenario, arm: str) -> DecisionRules:
    settings = scenario.arms[arm]
    return DecisionRules(
        questions=tuple(scenario.questions.values()),
        orders=scenario.orders,
        patience=tuple(map(scenario.patience_with, scenario.judges_of(arm))),
        threshold=(settings.threshold or 0) if isinstance(settings, CascadeArm) else None,
    )


def advance(
    rules: DecisionRules,
    step: Step,
    attempt: Attempt,
    refusal: Refusal | None = None,
    unaltered: Verdicts | None = None,
) -> Step | None:
    """The next step, or None when the decision is finished. It writes the attempt's place in the decision into it.

    `unaltered` is given where the attempt's marker altered the case.
    """
    if step is not FIRST_STEP:
        _place(rules, step, attempt)
    elif not attempt.reason and rules.orders == 1 and rules.threshold is None and unaltered is None:
        return None  # the usual way
    if attempt.reason == "interrupted":  # the decision is left for a resume
        attempt.last = False
        return None
    if attempt.reason == "stale_connection":
        attempt.last = False
        return replace(step, new_connection=True, wait_s=0)
    began_ns = attempt.start_ns if step.began_ns is None else step.began_ns
    if (wait_s := _retry_wait_s(rules, step, attempt, refusal or Refusal())) is not None:
        attempt.last = False
        resends = step.resends + (attempt.reason in MAY_HAVE_BEEN_READ)
        return replace(
            step, tries=step.tries + 1, resends=resends, wait_s=wait_s, new_connection=False, began_ns=began_ns
        )
    if unaltered is not None:
        unaltered.join(attempt, order=step.number % rules.orders)
    if (number := _following_step(rules, step, attempt)) is None:
        return None
    attempt.last = False
    attempt.folded = True
    return Step(
        number=number,
        began_ns=began_ns,
        earlier_ns=step.earlier_ns + (attempt.interval_ns or 0),
        original=attempt.answers if number % rules.orders else (),
    )


def _place(rules: DecisionRules, step: Step, attempt: Attempt) -> None:
    attempt.step = step.number
    attempt.try_number = step.tries
    attempt.began_ns = step.began_ns
    attempt.earlier_ns = step.earlier_ns
    if step.original and attempt.answers:
        attempt.original = step.original
        attempt.answers = tuple(
            align(question, answer) if question.both_orders else answer
            for question, answer in zip(rules.questions, attempt.answers, strict=True)
        )


def _following_step(rules: DecisionRules, step: Step, attempt: Attempt) -> int | None:
    stage, order = divmod(step.number, rules.orders)
    if attempt.outcome == "compliant" and order + 1 < rules.orders:
        return step.number + 1
    if rules.threshold is None or stage > 0 or attempt.outcome == "cancelled":
        return None
    answers = verdicts(rules.questions, attempt.answers, attempt.original)
    is_sure = answers and all((answer.certainty or 0) >= rules.threshold for answer in answers)
    return None if is_sure else rules.orders


def _retry_wait_s(rules: DecisionRules, step: Step, attempt: Attempt, refusal: Refusal) -> float | None:
    patience = rules.patience[step.number // rules.orders]
    retries = patience.retries
    if attempt.phase == "probe" and not depends_on_the_case(attempt):
        retries = max(retries, RETRIES_FOR_A_VERDICT)
    should_retry = _is_worth_retrying(attempt) if refusal.should_retry is None else refusal.should_retry
    if step.tries >= retries or not should_retry:
        return None
    if refusal.wait_s is not None:
        return refusal.wait_s if refusal.wait_s <= _LONGEST_WAIT_S else None
    if patience.backoff_s is not None:
        return _doubled_s(patience.backoff_s, step.tries)
    jitter = random.Random(attempt.start_ns).random() / 4  # so that requests that failed together come back apart
    return _doubled_s(_USUAL_BACKOFF_S, step.tries) * (1 - jitter)


def _doubled_s(backoff_s: float, times: int) -> float:
    return max(backoff_s, min(_DOUBLES_UP_TO_S, backoff_s * 2.0**times))


def _is_worth_retrying(attempt: Attempt) -> bool:
    if attempt.outcome == "error":
        return attempt.status in (408, 429) or attempt.status >= 500
    return attempt.outcome == "failed" and attempt.reason != "too_large"
