"""The search for the highest rate that holds a limit: a pure function of what the levels so far found."""

import math
from collections.abc import Sequence

_NARROW_ENOUGH = 1.05
_MOST_LEVELS = 24
_MOST_HALVINGS = 4


def bracket(found: Sequence[tuple[float, bool]]) -> tuple[float | None, float | None]:
    """The highest rate that held, below the lowest that did not; and that one."""
    missed = min((rate for rate, held in found if not held), default=None)
    return max((rate for rate, held in found if held and rate < (missed or math.inf)), default=None), missed


def next_rate(found: Sequence[tuple[float, bool]], first: float, highest: float) -> float | None:
    """Doubles until the limit breaks, then bisects."""
    held, missed = bracket(found)
    if not found:
        rate = first
    elif len(found) >= _MOST_LEVELS:
        return None
    elif missed is None:
        rate = 2 * (held or 0)
    elif held is None:
        rate = missed / 2 if len(found) <= _MOST_HALVINGS else missed
    else:
        rate = math.sqrt(held * missed) if missed > held * _NARROW_ENOUGH else missed
    rate = min(float(f"{rate:.3g}"), highest)
    return None if any(rate == tried for tried, _ in found) else rate
