"""A cap is a ceiling. A request is sent only if its reserve fits beside those of all requests in flight.

- The reserve is the request's worst case, and never less than the dearest reply so far.
- Where a reply has cost more than that worst case, or there is none, the cost has no bound. The reserve then leaves
  room for dearer replies. Near the cap the first cases go a few at a time, since filler may be cheaper than any case.
- When a request ends, its reserve gives way to its cost. Where that is unknown, as after a timeout, the reserve stands.
"""

import math

from msgspec import Struct

from jevtime.model.records import Attempt
from jevtime.model.vocabulary import MAY_HAVE_BEEN_READ

_ROOM = 2  # times the dearest reply
_ROOM_AFTER_FILLER = 20
_CASES_THAT_SHOW_THE_COST = 3
_ROUNDING = 1 + 1e-9


def may_be_billed(attempt: Attempt) -> bool:
    return attempt.outcome in ("compliant", "invalid") or attempt.reason in MAY_HAVE_BEEN_READ


class Bill(Struct):
    """What one judge has cost so far."""

    calls: int = 0
    answered: int = 0
    known_dollars: float = 0
    dearest: float | None = None  # None until a reply's cost is known
    priced_cases: int = 0
    unpriced: int = 0  # calls that may have been billed for an unknown amount
    worst_unpriced: float = 0

    @property
    def dollars(self) -> float:
        """At most. Unpriced calls keep their reserves, which grow when a dearer reply comes."""
        return self.known_dollars + self.reserved(self.unpriced, self.worst_unpriced)

    def reserved(self, calls: int, worst_dollars: float) -> float:
        """For some calls, given the sum of their worst cases."""
        as_seen = calls * (self.dearest or 0)
        return worst_dollars if as_seen <= worst_dollars * _ROUNDING else _ROOM * as_seen

    def add(self, attempt: Attempt) -> None:
        self.calls += attempt.outcome != "cancelled"
        self.answered += attempt.outcome in ("compliant", "invalid")
        is_left_out = attempt.cost == 0 and self.dearest and not attempt.cached  # as under an hourly price
        if attempt.cost is not None and not is_left_out:
            self.known_dollars += attempt.most_cost
            self.dearest = max(self.dearest or 0, attempt.cost)
            self.priced_cases += attempt.case >= 0
        elif attempt.cost_ceiling or may_be_billed(attempt):
            self.unpriced += 1
            self.worst_unpriced += attempt.most_cost


class Cap(Struct, frozen=True):
    limit: float = math.inf  # for the judge's bill
    name: str = ""
    remedy: str = ""

    def problem(self, detail: str = "") -> str:
        return f"another request could pass {self.name}{detail}. To go on, {self.remedy}"


class Budget(Struct):
    """What one worker may spend on one judge, for one order."""

    bill: Bill
    dollars: Cap = Cap()
    calls: Cap = Cap()
    needs_a_cost: str = ""  # the problem, if the judge answers without one
    in_flight: int = 0
    worst_in_flight: float = 0

    def may_run_out(self, is_priced: bool) -> bool:
        """Whether requests must be counted. Those to a judge that has shown no sign of a bill need not be."""
        has_bill = is_priced or bool(self.bill.dearest or self.needs_a_cost)
        return self.calls.limit < math.inf or (has_bill and self.dollars.limit < math.inf)

    def must_wait(self, worst_cost: float | None) -> bool:
        """Whether the request should wait for a reply that shows what a case costs."""
        bill = self.bill
        if not self.in_flight or bill.priced_cases >= _CASES_THAT_SHOW_THE_COST:
            return False
        if worst_cost and bill.reserved(1, worst_cost) == worst_cost:
            return False
        if bill.dearest is None:
            return not bill.answered and self.dollars.limit < math.inf
        unseen = self.in_flight + 1 + bill.unpriced
        return bill.known_dollars + unseen * _ROOM_AFTER_FILLER * bill.dearest > self.dollars.limit

    def reserve(self, worst_cost: float | None) -> str:
        """Returns why the request cannot be sent, or nothing."""
        bill = self.bill
        if self.needs_a_cost and bill.answered and bill.dearest is None:
            return self.needs_a_cost
        count = self.in_flight + 1
        if bill.calls + count > self.calls.limit:
            return self.calls.problem()
        reserved = bill.reserved(count, self.worst_in_flight + (worst_cost or 0))
        if reserved and bill.dollars + reserved > self.dollars.limit * _ROUNDING:
            return self.dollars.problem(f", with ${reserved / count:.2g} reserved for each in flight")
        self.in_flight = count
        self.worst_in_flight += worst_cost or 0
        return ""

    def settle(self, worst_cost: float | None, attempt: Attempt) -> None:
        self.bill.add(attempt)
        if self.in_flight:  # what was sent before a judge's first cost had no reserve
            self.in_flight -= 1
            self.worst_in_flight -= worst_cost or 0
