"""Which intervals count: the one place that sorts an arm's attempts into the populations that reports speak of.

- Warm-up and probes are in none.
- A later pass, and a decision that a cache answered in any of its steps, are in `repeat` and nowhere else.
- A decision that has its verdict from an unaltered call, because the marked one failed, has no time and is in none.
- A step that led on to another is folded into that one's latency.
- `to_verdict` has every finished decision, and one with no verdict is infinitely late.
"""

import math
from functools import cached_property

import numpy as np

from jevtime.model.records import STUDENT_ON_A_LEARNT_CASE
from jevtime.model.table import Array, Attempts
from jevtime.model.vocabulary import COMPLETE, MAY_HAVE_BEEN_READ, Population


class Scored:
    def __init__(self, rows: Attempts) -> None:
        self.rows = rows.phase.only("scored")
        self.first_pass = self.rows.where(self.rows.pass_number == 0)
        self.decided = self.first_pass.where(self.first_pass.last)
        self.complete = self.first_pass.outcome.only(*COMPLETE)
        self._cached_steps = self.complete.where(self.complete.cached & self.complete.folded).decision_key
        self._failed_markers = self.complete.where(self.complete.marker_failure).decision_key
        self.uncached = self.complete.where(~self.is_untimed(self.complete) & ~self.complete.folded)
        self.headline = self.uncached.outcome.only("compliant")

    @cached_property
    def learnt_cases(self) -> Array:
        """Those that a student says it was trained on. They are timed, but tell nothing of its quality."""
        return np.unique(self.rows.model.only(STUDENT_ON_A_LEARNT_CASE).case)

    def from_cache(self, rows: Attempts) -> Array:
        if not len(self._cached_steps):
            return rows.cached
        return np.asarray(rows.cached | np.isin(rows.decision_key, self._cached_steps))

    def is_untimed(self, rows: Attempts) -> Array:
        """Whether each row's decision took a cache's time or a failed marker's, and not the judge's."""
        if not len(self._failed_markers):
            return self.from_cache(rows)
        return np.asarray(self.from_cache(rows) | np.isin(rows.decision_key, self._failed_markers))

    def members(self, population: Population) -> Attempts:
        if population == "all":
            return self.uncached
        if population == "invalid" or population == "error":
            return self.uncached.outcome.only(population)
        if population == "repeat":
            verdicts = self.rows.outcome.only("compliant")
            return verdicts.where(((verdicts.pass_number > 0) | self.from_cache(verdicts)) & ~verdicts.folded)
        if population == "to_verdict":
            return self.decided.where(~(self.is_untimed(self.decided) & self.decided.outcome.among("compliant")))
        return self.headline

    def latency_ns(self, population: Population) -> Array:
        """One value for each member, NaN where the log has none."""
        rows = self.members(population)
        if population == "to_verdict":
            waited_ns = np.nan_to_num(rows.start_ns - rows.due_ns)
            return np.where(rows.outcome.among("compliant"), waited_ns + rows.interval_ns, math.inf)
        if population == "from_schedule":
            return np.asarray(rows.end_ns - rows.scheduled_ns)
        if population == "first_token":
            return np.asarray(rows.first_token_ns + rows.earlier_ns)
        if population == "first_answer":
            return np.asarray(rows.first_answer_ns + rows.earlier_ns)
        if population == "complete_verdict":
            return np.asarray(rows.verdict_ns + rows.earlier_ns)
        return rows.decision_ns

    def slack_ns(self, population: Population) -> Array:
        """For each member: the most that the client's own lateness may have added."""
        rows = self.members(population)
        if population == "first_token":
            slack_ns = rows.token_slack_ns
        elif population == "first_answer":
            slack_ns = np.where(rows.first_answer_ns == rows.first_token_ns, rows.token_slack_ns, rows.answer_slack_ns)
        elif population == "complete_verdict":
            slack_ns = rows.verdict_slack_ns
        else:
            slack_ns = rows.slack_ns
        return np.asarray(np.fmin(np.nan_to_num(slack_ns), self.latency_ns(population)))

    def unpriced(self) -> Attempts:
        """The attempts of the first pass that may have been billed, and whose cost is unknown."""
        rows = self.first_pass.where(np.isnan(self.first_pass.cost))
        was_answered = rows.outcome.among("compliant", "invalid")
        return rows.where(was_answered | rows.reason.among(*MAY_HAVE_BEEN_READ) | (rows.cost_ceiling > 0))

    def interrupted(self) -> int:
        """Decisions that were started or due, and have no last attempt."""
        pending = self.first_pass.where(~self.first_pass.last).decision_key
        return len(np.setdiff1d(pending, self.decided.decision_key)) if len(pending) else 0

    def first_sends(self) -> Attempts:
        rows = self.first_pass.where(np.isnan(self.first_pass.began_ns))
        return rows.where(~rows.outcome.among("cancelled"))
