"""The monotonic clock, and the checked offset that puts the kernel's wall-clock stamps on it."""

from time import perf_counter_ns as now_ns  # monotonic everywhere; `monotonic_ns` ticks in 16 ms steps on Windows
from time import time_ns

__all__ = ["STEP_NS", "WallOffset", "now_ns"]

STEP_NS = 20_000
_BRACKET_NS = 5_000


def _bracket() -> int:
    """Wall minus monotonic time. A preemption between the reads widens the bracket, so take a narrow one."""
    tries = []
    for _ in range(100):
        before, wall, after = now_ns(), time_ns(), now_ns()
        tries.append((after - before, wall - (before + after) // 2))
        if after - before < _BRACKET_NS:
            break
    return min(tries)[1]


class WallOffset:
    __slots__ = ("offset_ns", "stepped_ns")

    def __init__(self) -> None:
        self.offset_ns = _bracket()
        self.stepped_ns = 0  # kernel stamps cannot be trusted for requests that began before this

    def recheck(self) -> None:
        offset = _bracket()
        if abs(offset - self.offset_ns) > STEP_NS:
            self.offset_ns, self.stepped_ns = offset, now_ns()
