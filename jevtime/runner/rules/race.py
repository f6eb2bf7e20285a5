"""The rounds of a race. `analysis/decide/race.py` says which arms go on.

A round takes the contenders to the next checkpoint, and checkpoints grow further apart. One that comes back catches up
while the others wait. All of it follows from the attempts in the log, so a resume needs no record of who was dropped.
"""

import math

from jevtime.runner.rules.plan import WAVES, Plan
from jevtime.runner.rules.progress import Progress

_FIRST_CHECKPOINT = 20
_SERIAL_STEP = 10
_GROWTH = 1.3


def decisions_wanted(plan: Plan, progress: Progress, arm: str) -> int:
    """Returns where the arm's part of this round ends. The figures are looked at only between rounds."""
    stops = progress.race_round
    if stops is None or (stops and not _unfinished(progress, stops)):
        stops = progress.race_round = _next_round(plan, progress)
    return stops.get(arm, 0)


def _unfinished(progress: Progress, stops: dict[str, int]) -> dict[str, int]:
    running = (arm for arm in stops if arm not in progress.stopped)
    return {arm: stops[arm] for arm in running if progress.backlogs[arm, 0, 0].start < stops[arm]}


def _next_round(plan: Plan, progress: Progress) -> dict[str, int]:
    """Returns the checkpoint of each arm that takes part. There is none when the race is over."""
    from jevtime.analysis.decide.pairs import Contest  # numpy is slow to import.
    from jevtime.analysis.decide.race import contenders
    from jevtime.runner.rules.so_far import samples_so_far

    if progress.finished_levels:
        return {}
    reached = {arm: _checkpoint(plan, progress.backlogs[arm, 0, 0].reached) for arm in plan.arms}
    if begun := _unfinished(progress, reached):
        return begun
    progress.contenders = contenders(Contest(samples_so_far(plan, progress)))
    if not (counts := [reached[arm] for arm in progress.contenders if arm not in progress.stopped]):
        return {}
    fewest, most = min(counts), max(counts)
    stop = _checkpoint(plan, min(2 * fewest, most) if fewest < most else most + 1)
    return _unfinished(progress, dict.fromkeys(progress.contenders, stop))


def _checkpoint(plan: Plan, decisions: int) -> int:
    """Returns the first that is not below this. Under load each lies after a whole number of turns."""
    step = _SERIAL_STEP if plan.load.concurrency == 1 else WAVES * plan.load.concurrency
    checkpoint = math.ceil(_FIRST_CHECKPOINT / step) * step
    while checkpoint < decisions:
        checkpoint = math.ceil(checkpoint * _GROWTH / step) * step
    return min(checkpoint, len(plan.cases))
