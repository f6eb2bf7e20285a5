"""The estimators of the CPU time and memory that a replica takes."""

import numpy as np
from msgspec.structs import replace

from jevtime.analysis.samples.resources import resources
from jevtime.analysis.samples.view import View
from jevtime.stats import estimators
from jevtime.stats.error_model import DRIFT
from jevtime.stats.estimate import Estimate


def cpu_ms_per_case(view: View) -> Estimate | None:
    """CPU time is known for a turn and not for a case, so it is shared out by the time that each case took."""
    decided = view.sample.scored.decided
    if (used := resources(view.sample)) is None or not len(decided):
        return None
    spent_ns = np.fmax(decided.decision_ns, 1)  # A case that was never sent has no time.
    estimate = estimators.mean(*view.observe(decided, used.cpu_ms_per_case * spent_ns / spent_ns.mean()))
    return estimate and replace(estimate, drift=DRIFT * estimate.value)


def peak_memory_mb(view: View) -> Estimate | None:
    """It is exact for this run. Another run's differs, as its calls overlap and its garbage is collected otherwise."""
    if (used := resources(view.sample)) is None:
        return None
    return replace(estimators.exact(used.peak_memory_mb), drift=DRIFT * used.peak_memory_mb)
