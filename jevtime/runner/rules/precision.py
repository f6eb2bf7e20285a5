"""`precision`: how many decisions each arm needs before the ratios of medians are known that well.

Every case goes once. After that the run grows by half at a time, and at each such point it looks at the width of the
intervals, never at where they lie: stopping on significance would find differences that are not there.
"""

import math

from jevtime.analysis.decide.pairs import Contest
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress
from jevtime.runner.rules.so_far import samples_so_far

MOST_DECISIONS = 10_000  # for each arm, unless there are more cases
LONGEST_S = 600  # of sending to any one arm, unless the load has a duration
_GROWTH = 1.5


def decisions_wanted(plan: Plan, progress: Progress) -> int:
    backlogs = [progress.backlogs[arm, 0, 0] for arm in plan.arms]
    started = max(len(plan.cases), *(backlog.start for backlog in backlogs))
    is_out_of_time = any(backlog.window_ns >= (plan.load.duration or LONGEST_S) * 1e9 for backlog in backlogs)
    if is_out_of_time or progress.stopped or progress.finished_levels:
        return started
    wanted = len(plan.cases)
    while wanted < started:
        wanted = _grown(wanted)
    is_reached = all(backlog.start >= wanted for backlog in backlogs)
    if is_reached and wanted < MOST_DECISIONS and not _is_precise(plan, progress):
        return _grown(wanted)
    return wanted


def _grown(decisions: int) -> int:
    return min(math.ceil(decisions * _GROWTH), max(MOST_DECISIONS, decisions + 1))


def _is_precise(plan: Plan, progress: Progress) -> bool:
    assert plan.load.precision
    whole = samples_so_far(plan, progress)
    if not all(len(arm.scored.headline) for arm in whole.arms.values()):
        return True  # An arm with no verdict has no ratio, and more requests would give it none.
    return Contest(whole).widest_margin() <= plan.load.precision
