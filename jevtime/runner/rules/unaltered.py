"""Two calls for one decision, where the marker that hides a case from a cache could also change the answer.

The case goes once as it was written, unscored, before any turn times it. The timed call is marked, and its record is
joined with that verdict before it is written:

- The answers are always those of the unaltered call.
- A failure that the load may have caused, such as a timeout or a 429, is the timed call's own.
- A case's first decision, which is the one that counts in accuracy, fails if the unaltered call failed.
- A failure that a case has only ever had when marked is the marker's. The decision has its verdict, and no time.
"""

from msgspec import Struct

from jevtime.model.question import Answer
from jevtime.model.records import Attempt
from jevtime.model.vocabulary import Outcome, Reason
from jevtime.runner.rules.health import depends_on_the_case


class Unaltered(Struct, gc=False):
    """What a judge made of one case as it was written."""

    outcome: Outcome
    reason: Reason
    status: int
    reply: str | None
    answers: tuple[Answer, ...]
    original: tuple[Answer, ...]
    fails_when_marked: bool = False

    @classmethod
    def of(cls, call: Attempt) -> "Unaltered":
        return cls(call.outcome, call.reason, call.status, call.reply, call.answers, call.original)

    def learn_from(self, timed: Attempt) -> None:
        """Takes note of a joined record."""
        if timed.outcome == "compliant":
            self.fails_when_marked = bool(timed.marker_failure)


class Verdicts(Struct, frozen=True):
    """One judge's unaltered calls, as a turn needs them."""

    calls: dict[tuple[int, int], Unaltered]  # by case and order
    timed_before: int  # the arm's earlier levels have decided the cases below this

    def join(self, timed: Attempt, order: int) -> None:
        """Writes the verdict into the record of a marked call."""
        if not depends_on_the_case(timed):
            return
        unaltered = self.calls.get((timed.case, order))
        if unaltered is None:  # the first order of a pair had no verdict, so the second was not asked
            timed.answers = timed.original = ()
            return
        is_first = timed.decision == timed.case >= self.timed_before
        if timed.reason and not unaltered.reason:
            if not (is_first or unaltered.fails_when_marked):
                return
            timed.marker_failure = timed.reason
        if is_first or timed.marker_failure:
            timed.outcome, timed.reason, timed.status = unaltered.outcome, unaltered.reason, unaltered.status
        if is_first and (timed.reason or timed.answers != unaltered.answers):
            timed.reply = unaltered.reply  # so that no report quotes words which disagree with the verdict
        timed.answers, timed.original = unaltered.answers, unaltered.original
        unaltered.learn_from(timed)
