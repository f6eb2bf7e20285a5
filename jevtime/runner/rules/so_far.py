"""A run in progress, as the analysis reads it. So a search, `precision` and the report cannot disagree."""

from jevtime.analysis.samples.sample import RunSamples, sort_by_arm
from jevtime.model.records import Manifest
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress


def samples_so_far(plan: Plan, progress: Progress) -> RunSamples:
    """They have every interval. Only a race's have the answers."""
    assert progress.timings
    manifest = Manifest(created="", scenario=plan.scenario, arms=plan.arms, cases_sha256="", sweep=plan.sweep)
    return sort_by_arm(progress.timings.build_run(manifest))
