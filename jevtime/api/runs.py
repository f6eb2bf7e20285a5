"""A stored run."""

import math
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from jevtime.analysis.arms import RunArms, sort_by_arm
from jevtime.analysis.cascade import Cascade, plan_cascade
from jevtime.analysis.groups import groups_of_scored
from jevtime.analysis.quality import DEFAULT_BINS
from jevtime.analysis.summary import Summary, in_full, summarise
from jevtime.log.folder import SUMMARY, read_cases, read_manifest, replace_file
from jevtime.log.reader import read_attempt_blocks, read_attempts, read_records, read_run
from jevtime.model.errors import InputError, hint
from jevtime.model.question import Answer, Question
from jevtime.model.records import Event
from jevtime.model.run import RunData
from jevtime.model.scenario import Load
from jevtime.model.wall_clock import starts_unix_s
from jevtime.report.formats import View, csv_attempts, lists_attempts, renderer
from jevtime.report.formats.json import as_json
from jevtime.scenario.file import convert


class Run:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._manifest = read_manifest(self.path)
        self._requirements: Sequence[str] = ()
        self._summaries: dict[tuple[str | None, int, bool], Summary] = {}

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def summary(
        self, by: str | None = None, deadline: str | float | None = None, require: Sequence[str] = ()
    ) -> dict[str, Any]:
        """What `report --format json` prints."""
        return msgspec.json.decode(
            msgspec.json.encode(self.with_deadline(deadline).requiring(require).in_full(by)), type=dict[str, Any]
        )

    def attempts(self, warmup: bool = False) -> Iterator[dict[str, Any]]:
        """Each attempt's record, with every field, its case's id, `interval_ms` and `start_unix_s`."""
        cases = read_cases(self.path)
        names = {name: _names_by_label(question) for name, question in self._manifest.scenario.questions.items()}
        for segment, block in read_attempt_blocks(self.path):
            for attempt, start_s in zip(block, starts_unix_s(segment, block).tolist(), strict=True):
                if warmup or attempt.phase == "scored":
                    fields = asdict(attempt)
                    fields["answers"] = _by_question(names, attempt.answers)
                    fields["original"] = _by_question(names, attempt.original)
                    fields["case"] = cases[attempt.case].id if attempt.case >= 0 else None
                    fields["interval_ms"] = None if attempt.interval_ns is None else attempt.interval_ns / 1e6
                    fields["start_unix_s"] = None if math.isnan(start_s) else start_s
                    yield fields

    def report(
        self, format: str = "table", deadline: str | float | None = None, require: Sequence[str] = (), **options: Any
    ) -> str:
        """What `jevtime report` prints. The options are its flags: by, quality, detail, aggregate_only, bins, chart."""
        return "".join(self.with_deadline(deadline).requiring(require).rendered(format, **options))

    @cached_property
    def data(self) -> RunData:
        return replace(read_run(self.path), manifest=self._manifest)

    def with_deadline(self, deadline: str | float | None) -> "Run":
        """The same run, judged by this deadline in place of any that it was made with."""
        if deadline is None:
            return self
        if self._manifest.sweep:
            raise InputError("a sweep keeps the deadline that it was made with, since that may have steered it")
        scenario = self._manifest.scenario
        load = replace(scenario.load, deadline=convert({"deadline": deadline}, Load, "load").deadline)
        other = Run(self.path)
        other._manifest = replace(self._manifest, scenario=replace(scenario, load=load))
        other._requirements = self._requirements
        return other

    def requiring(self, limits: Sequence[str] | None) -> "Run":
        """The same run, whose reports choose among the arms that meet these limits."""
        if not limits:
            return self
        other = copy(self)
        other._requirements = [limits] if isinstance(limits, str) else limits
        other._summaries = {}
        return other

    @cached_property
    def arms(self) -> RunArms:
        return sort_by_arm(self.data)

    def summarised(self, by: str | None = None, bins: int = DEFAULT_BINS, aggregate_only: bool = False) -> Summary:
        if not isinstance(by, str | None) or not 1 <= bins <= 100:
            raise InputError("by is the name of one column, and bins is from 1 to 100")
        key = by, bins, aggregate_only
        if key not in self._summaries:
            self._summaries[key] = summarise(
                self.arms, by=by, bins=bins, aggregate_only=aggregate_only, requirements=self._requirements
            )
        return self._summaries[key]

    def in_full(self, by: str | None = None, bins: int = DEFAULT_BINS, aggregate_only: bool = False) -> Summary:
        return in_full(self.summarised(by, bins, aggregate_only), self.arms, aggregate_only)

    def rendered(
        self, format: str, by: str | None = None, bins: int = DEFAULT_BINS, aggregate_only: bool = False, **options: Any
    ) -> Iterable[str]:
        if lists_attempts(format, aggregate_only):
            return self._attempts_as_csv(by)
        render = renderer(format)
        shows_agreement = format in ("json", "html") or options.get("quality")
        view = View(
            summary=(self.in_full if shows_agreement else self.summarised)(by, bins, aggregate_only),
            arms=self.arms,
            attempts=lambda: read_attempts(self.path),
            aggregate_only=aggregate_only,
            **options,
        )
        return render(view)

    def _attempts_as_csv(self, by: str | None) -> Iterable[str]:
        groups = csv_attempts.GroupColumn(name=by, groups=groups_of_scored(self.data, by)) if by else None
        return csv_attempts.render(self._manifest, read_cases(self.path), read_attempt_blocks(self.path), groups)

    def is_finished(self) -> bool:
        """Quicker than the summary, since a sitting's events come before its attempts."""
        records = (record for _, block in read_records(self.path) for record in block)
        return any(type(record) is Event and record.code == "finished" for record in records)

    def save_summary(self) -> None:
        replace_file(self.path / SUMMARY, [as_json(self.in_full()).encode()])

    def cascade(self, first: str, fallback: str, question: str | None, goal: str, share: float, seed: int) -> Cascade:
        if first == fallback:
            raise InputError("--first and --fallback are the same arm")
        names = list(self.arms.index.questions)
        question = question or names[self.arms.index.first_graded() or 0]
        if question not in names:
            raise InputError(f"{self.path} has no question {question!r}; {hint(question, names)}")
        return plan_cascade(self.arms.named(first), self.arms.named(fallback), question, goal, share, seed)


def _by_question(names: dict[str, dict[str, str]], answers: tuple[Answer, ...]) -> dict[str, dict[str, Any]]:
    """`names` has each question's names by label. A score's label is the position of its level."""
    return {
        question: asdict(answer) | {"name": by_label.get(answer.label, answer.label)}
        for (question, by_label), answer in zip(names.items(), answers, strict=False)
    }


def _names_by_label(question: Question) -> dict[str, str]:
    if question.type != "score":
        return {}
    levels = zip(question.options, question.descriptions, strict=True)
    return {label: str(level) for label, level in levels if isinstance(level, str | int | float)}


def open_run(path: str | PathLike[str]) -> Run:
    return Run(path)
