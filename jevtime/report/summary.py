"""The one summary of a run. Every format shows these figures, and computes none of its own."""

from collections import defaultdict
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from jevtime.model.records import SIMULATED
from jevtime.model.table import RunData, Table
from jevtime.report import breakdown
from jevtime.report.figures import Figures, Scored, Spans, figures
from jevtime.report.groups import HOST_NAMES, groups
from jevtime.report.levels import LevelFigures, Slo, knee, levels, slo
from jevtime.report.pairs import Pair, pairs
from jevtime.report.quality import Quality, quality
from jevtime.report.tradeoffs import Choice, LiveCascade, frontier, live_cascade
from jevtime.report.verdicts import CaseIndex, FirstDecisions
from jevtime.report.warnings import Notice, arm_warnings, marker_warnings, reply_warnings, run_warnings
from jevtime.stats.bootstrap import Resamples


class GroupFigures(Figures, frozen=True):
    quality: dict[str, Quality]


class Group(Struct, frozen=True):
    arms: dict[str, GroupFigures]
    pairs: list[Pair]


class ArmSummary(GroupFigures, frozen=True, kw_only=True):
    dialect: str
    model: str | None
    served_models: list[str]
    simulated: bool
    scopes_s: dict[str, float | None]
    first_call_ms: float | None
    connected_share: float | None
    phases_ms: dict[str, float | None]
    split_ms: breakdown.Split
    tokens: dict[str, int | None]
    levels: list[LevelFigures]
    knee: int | None
    slo: Slo | None
    cascade: LiveCascade | None


class About(Struct, frozen=True):
    created: str
    cases: int
    cases_sha256: str
    order: str | None
    imported: bool
    percentiles: str
    stamp_source: str | None
    proxies: dict[str, str]
    machine: dict[str, Any]
    versions: dict[str, str]


class Summary(Struct, frozen=True):
    run: About
    partial: bool
    arms: dict[str, ArmSummary]
    pairs: list[Pair]
    frontier: list[Choice]
    by: str | None
    groups: dict[str, Group]
    warnings: list[Notice]


class Slice:
    """Some of a run's attempts, arm by arm, with the resamples that their intervals share."""

    def __init__(self, index: CaseIndex, rows: Table) -> None:
        self.index = index
        self.scored = {arm: Scored(rows.having("arm", arm)) for arm in index.run.manifest.arms}
        self.decisions = {arm: FirstDecisions(index, scored) for arm, scored in self.scored.items()}
        self.resamples = Resamples(index.clusters[rows.having("phase", "scored")["case"]])

    def figures(self, arm: str, turns: Spans, bins: int) -> GroupFigures:
        names = enumerate(self.index.questions)
        qualities = {name: quality(self.decisions[arm], number, self.resamples, bins) for number, name in names}
        return GroupFigures(**asdict(figures(self.index.run, self.scored[arm], turns)), quality=qualities)

    def pairs(self) -> list[Pair]:
        return pairs(self.index, self.scored, self.decisions, self.resamples)


def spans_by_arm(run: RunData, kind: str | None = None) -> defaultdict[str, Spans]:
    found: defaultdict[str, Spans] = defaultdict(list)
    for number, span in run.spans:
        found[span.arm] += [(number, span)] if kind in (None, span.kind) else []
    return found


def summarise(run: RunData, by: str | None = None, bins: int = 10, aggregate_only: bool = False) -> Summary:
    manifest, whole = run.manifest, Slice(CaseIndex(run), run.attempts)
    partial = not run.finished
    spans, turns = spans_by_arm(run), spans_by_arm(run, "turn")
    warnings, arms = list(run_warnings(run, partial, aggregate_only)), {}
    for name in manifest.arms:
        arms[name] = arm = _arm(whole, name, spans[name], turns[name], bins)
        warnings += arm_warnings(run, name, whole.scored[name], arm, arm.levels, arm.quality)
    warnings += (*marker_warnings(run, whole.scored), *reply_warnings(run, whole.scored, aggregate_only))
    grouped = {}
    for value, rows in groups(run, by, aggregate_only) if by else ():
        part = Slice(whole.index, rows)
        # Only a host has a sending window of its own; a group of cases shares it with the rest.
        own = [(n, span) for n, span in run.spans if by in HOST_NAMES and run.segments[n].host == value]
        found = {
            arm: part.figures(arm, [t for t in own if (t[1].arm, t[1].kind) == (arm, "turn")], bins) for arm in arms
        }
        grouped[value] = Group(found, part.pairs())
    graded = whole.index.first_graded()
    choices = [] if graded is None or manifest.sweep else frontier(manifest.scenario.arms, whole.decisions, graded)
    about = About(
        *(manifest.created, len(run.cases), manifest.cases_sha256, manifest.order, manifest.imported),
        percentiles="linear interpolation",
        stamp_source=manifest.stamp_source,
        proxies={arm: proxy for segment in run.segments for arm, proxy in segment.proxies.items()},
        machine=manifest.machine,
        versions=manifest.versions,
    )
    return Summary(about, partial, arms, whole.pairs(), choices, by, grouped, warnings)


def _arm(whole: Slice, name: str, spans: Spans, turns: Spans, bins: int) -> ArmSummary:
    run, scored = whole.index.run, whole.scored[name]
    arm, rows = run.manifest.scenario.arms[name], run.attempts.having("arm", name)
    served, swept = list(rows.counts("model")), levels(run, name, scored, turns)
    return ArmSummary(
        **asdict(whole.figures(name, turns, bins)),
        dialect=arm.dialect,
        model=getattr(arm, "model", None),
        served_models=served[:20],
        simulated=any(model.startswith(SIMULATED) for model in served),
        scopes_s=breakdown.scopes(run, scored, spans),
        first_call_ms=breakdown.first_call_ms(rows),
        connected_share=breakdown.connected_share(run, scored),
        phases_ms=breakdown.phases(run, scored),
        split_ms=breakdown.split(run, name, scored),
        tokens=breakdown.tokens(scored),
        levels=swept,
        knee=knee(swept),
        slo=slo(run, swept),
        cascade=live_cascade(arm, scored, whole.decisions),
    )
