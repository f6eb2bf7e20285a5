"""What a run has done so far: from the log on a resume, and kept up as turns end."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

from msgspec import Struct

from jevtime.dialects import endpoint_of
from jevtime.model.scenario import Level, Scenario

if TYPE_CHECKING:
    from jevtime.model.table import RunData, Table

_UNFLUSHED_NS = 300_000_000  # a kill may lose the records of this last stretch


class Backlog(Struct):
    """One arm's progress in one level and pass."""

    start: int = 0  # the first decision that is not done
    skip: set[int] = set()  # later ones that are
    window_ns: int = 0


class Ledger:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.backlogs: defaultdict[tuple[str, int, int], Backlog] = defaultdict(Backlog)  # by arm, level and pass
        self.levels: dict[tuple[str, int], Level] = {}
        self.finished_levels: set[tuple[str, int]] = set()
        self.finished = False
        self.spent: defaultdict[str, float] = defaultdict(float)
        self._seen = Counter[object]()  # arms take the cases in one order, so an endpoint has seen a prefix

    def endpoint(self, judge: str) -> object:
        return endpoint_of(self._scenario.servers[judge])

    def seen(self, judge: str) -> int:
        return self._seen[self.endpoint(judge)]

    def mark_seen(self, judge: str, reached: int) -> None:
        self._seen[self.endpoint(judge)] = max(self.seen(judge), reached)

    def budgets(self, arm: str, workers: int) -> dict[str, float]:
        caps = {judge: self._scenario.servers[judge].max_cost for judge in self._scenario.judges_of(arm)}
        return {judge: (cap - self.spent[judge]) / workers for judge, cap in caps.items() if cap is not None}

    def catch_up(self, run: "RunData") -> None:
        import numpy as np

        self.finished, self.finished_levels = run.finished, run.finished_levels
        windows: defaultdict[tuple[str, int, int], Counter[int]] = defaultdict(Counter)
        unrecorded = Counter[str]()
        for segment, span in run.spans:
            if span.kind == "turn" and span.load:
                self.levels[span.arm, span.level] = span.load
                length = (span.window_end_ns or span.end_ns or 0) - span.start_ns
                windows[span.arm, span.level, run.segments[segment].sitting][segment] += length
                if span.cut:
                    rows = run.attempts.where(run.attempts["segment"] == segment)
                    recent = int((rows["start_ns"] > (span.end_ns or 0) - _UNFLUSHED_NS).sum())
                    unrecorded[span.arm] += recent + (span.load.concurrency or self._open_loop_depth(rows, span.load))
        for (arm, level, _), by_worker in windows.items():
            self.backlogs[arm, level, 0].window_ns += max(by_worker.values())
        for arm in run.manifest.arms:
            rows = run.attempts.having("arm", arm)
            scored = rows.having("phase", "scored")
            for judge in self._scenario.judges_of(arm):
                self.spent[judge] += float(rows.calls_to(judge).known("cost").sum())
                if judge == arm or judge not in run.manifest.arms:
                    self.mark_seen(judge, int(scored["decision"].max(initial=-1)) + 1 + unrecorded[arm])
            done = scored.where(scored["last"])
            for level, pass_number in np.unique(np.stack([done["level"], done["pass_number"]]), axis=1).T.tolist():
                numbers = np.unique(done["decision"][(done["level"] == level) & (done["pass_number"] == pass_number)])
                backlog = self.backlogs[arm, level, pass_number]
                backlog.start = int((numbers == np.arange(len(numbers))).sum())
                backlog.skip = set(numbers[backlog.start :].tolist())

    def _open_loop_depth(self, rows: "Table", level: Level) -> int:
        longest_s = rows.known("interval_ns").max(initial=0) / 1e9 or self._scenario.load.timeout
        return min(self._scenario.load.max_in_flight, int((level.rate or 0) * (longest_s + 0.3)) + 1)


def first_pass_markers(run: "RunData", arm: str) -> dict[int, dict[int, str]]:
    """For each case that the first pass sent, its markers by step, so that a later pass repeats the same bytes."""
    rows = run.attempts.having("arm", arm).having("phase", "scored")
    rows = rows.where((rows["pass_number"] == 0) & (rows["decision"] < len(run.cases)) & (rows["interval_ns"] >= 0))
    markers: dict[int, dict[int, str]] = {}
    for row, decision, step in zip(rows.rows.tolist(), rows["decision"].tolist(), rows["step"].tolist(), strict=True):
        markers.setdefault(decision, {})[step] = run.kept[row].marker
    return markers
