"""Progress on standard error: a live view on a terminal, plain lines in a pipe."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hdrh.histogram import HdrHistogram
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from jevtime.cli.output import say
from jevtime.model.records import Attempt, Record
from jevtime.report import words
from jevtime.runner.rules.outlook import Outlook, outlook
from jevtime.runner.rules.plan import Plan
from jevtime.runner.rules.progress import Progress

_REDRAW_S = 0.25
_LINE_S = 10
_OUTLOOK_S = 2  # With many arms it takes tens of milliseconds, so it is not worked out at each redraw.
_SAMPLES_PER_BATCH = 16  # the view is a glance; the report reads every record


class _ArmProgress:
    def __init__(self) -> None:
        self.stage = "waiting"
        self.total: int | None = None
        self.restart(0)

    def restart(self, done: int) -> None:
        self.before = done
        self.decided = 0
        self.compliant = 0
        self.microseconds = HdrHistogram(1, 10**12, 2)

    def count(self) -> str:
        done = self.before + self.decided
        return f"{done:,}/{self.total:,}" if self.total else f"{done:,}" if done else ""

    def figures(self) -> list[str]:
        percentiles = self.microseconds.get_percentile_to_value_dict([50, 95]) if self.compliant else {}
        latencies = (words.ms(percentiles[share] / 1000 if percentiles else None) for share in (50, 95))
        return [words.share(self.compliant / self.decided if self.decided else None), *latencies]


class ProgressView:
    def __init__(self, plan: Plan, live: Live | None) -> None:
        self._plan = plan
        self._progress: Progress | None = None
        self._is_warm = False
        self._left_text, self._left_due = "", 0.0
        self._arms = {arm: _ArmProgress() for arm in plan.arms}
        self._live = live
        self._shown = time.monotonic()
        self._active: set[str] = set()

    def follow(self, progress: Progress) -> None:
        self._progress = progress

    def stage(self, arm: str, text: str, total: int | None = None, done: int | None = None) -> None:
        progress = self._arms[arm]
        changed = text != progress.stage
        progress.stage = text
        if done is not None:
            if changed or not self._plan.grows_in_rounds:
                progress.restart(done)
            progress.total = len(self._plan.cases) if self._plan.load.race else total
        if self._live is None and changed:
            self._active.discard(arm)
            say(f"{arm}: {text}" + (f", {progress.count()}" if text == "done" else ""))
        if done is not None and not self._is_warm:
            self._is_warm = True
            if self._live is None:
                say(self._left())
        if done is not None and self._progress:
            staying = {*self._progress.contenders, *self._progress.stopped}
            for name in self._arms:
                if name not in staying:
                    self.stage(name, "dropped")

    def advance(self, records: Sequence[Record]) -> None:
        """One batch is of one arm."""
        decided = [record for record in records if type(record) is Attempt and record.last and record.phase == "scored"]
        if not decided:
            return
        progress = self._arms[decided[0].arm]
        verdicts = [attempt for attempt in decided if not attempt.reason]
        progress.decided += len(decided)
        progress.compliant += len(verdicts)
        self._active.add(decided[0].arm)
        if self._live:
            stride = len(verdicts) // _SAMPLES_PER_BATCH + 1
            for attempt in verdicts[::stride]:
                progress.microseconds.record_value(((attempt.interval_ns or 0) + attempt.earlier_ns) // 1000, stride)

    def tick(self) -> None:
        if time.monotonic() - self._shown < (_REDRAW_S if self._live else _LINE_S):
            return
        self._shown = time.monotonic()
        if self._live:
            self._live.update(self._table(), refresh=True)
            return
        active, self._active = self._active, set()
        for arm, progress in self._arms.items():
            if arm in active:
                say(f"{arm}: {progress.count()} decided, {progress.figures()[0]} answered")
        if active:
            say(self._left())

    def _left(self) -> str:
        if self._progress and self._is_warm and time.monotonic() >= self._left_due:
            self._left_text = in_words(outlook(self._plan, self._progress))
            self._left_due = time.monotonic() + _OUTLOOK_S
        return self._left_text

    def draining(self) -> None:
        say("Stopping: waiting for the requests in flight. Ctrl-C again quits at once.")

    def _table(self) -> Table:
        table = Table("judge", "", "", box=None, pad_edge=False, header_style="cyan")
        table.caption, table.caption_justify = Text(self._left()), "left"
        for header in ("decided", "answered", "median ms", "p95 ms"):
            table.add_column(header, justify="right", no_wrap=True)
        for arm, each in self._arms.items():
            bar = ProgressBar(each.total, each.before + each.decided, width=10) if each.total else ""
            table.add_row(Text(arm), Text(each.stage), bar, each.count(), *each.figures())
        return table


def in_words(left: Outlook) -> str:
    """As in "Left: about 3 min and $0.420". Where jevtime has yet to decide how much to send, each is a range."""
    ends = (left.least, left.most)
    amounts = [[words.rough_time(end.seconds) for end in ends]]
    if left.most.dollars:
        amounts.append([words.dollars(end.dollars) for end in ends])
    text = " and ".join(" to ".join(dict.fromkeys(shown)) for shown in amounts)
    return f"Left: about {text}" + (f", besides {words.some(left.unmeasured)}" if left.unmeasured else "")


@contextmanager
def progress(plan: Plan) -> Iterator[ProgressView]:
    console = Console(stderr=True)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        yield ProgressView(plan, None)
        return
    with Live(console=console, auto_refresh=False, transient=True) as live:
        yield ProgressView(plan, live)
