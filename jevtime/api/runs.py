"""A stored run."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from jevtime.analysis.decide.capacity import capacity
from jevtime.analysis.decide.cascade import Cascade, plan_cascade
from jevtime.analysis.figures.quality import DEFAULT_BINS
from jevtime.analysis.samples.groups import groups_of_scored
from jevtime.analysis.samples.sample import RunSamples, sort_by_arm
from jevtime.analysis.summary import Summary, in_full, summarise
from jevtime.log.folder import SUMMARY, read_cases, read_manifest, replace_file
from jevtime.log.reader import read_attempt_blocks, read_attempts, read_records, read_run
from jevtime.model.errors import InputError, hint
from jevtime.model.question import Answer, Question
from jevtime.model.records import Event
from jevtime.model.run import RunData
from jevtime.model.scenario import Load, Sweep
from jevtime.model.units import parse_rate
from jevtime.model.wall_clock import starts_unix_s
from jevtime.report.formats import View, csv_attempts, lists_attempts, renderer
from jevtime.report.formats.json import as_json
from jevtime.scenario.file import convert

Amount = str | float | None  # As it would be typed, or as a number in the usual unit.


class Run:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._manifest = read_manifest(self.path)
        self._requirements: Sequence[str] = ()
        self._need: float | None = None
        self._summaries: dict[tuple[str | None, int, bool], Summary] = {}

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    def summary(
        self, by: str | None = None, deadline: Amount = None, require: Sequence[str] = (), need: Amount = None
    ) -> dict[str, Any]:
        """What `report --format json` prints."""
        summary = self.judged_by(deadline, require, need).in_full(by)
        return msgspec.json.decode(msgspec.json.encode(summary), type=dict[str, Any])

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
        self,
        format: str = "table",
        deadline: Amount = None,
        require: Sequence[str] = (),
        need: Amount = None,
        **options: Any,
    ) -> str:
        """What `jevtime report` prints. The options are its flags: by, quality, detail, aggregate_only, bins, chart."""
        return "".join(self.judged_by(deadline, require, need).rendered(format, **options))

    @cached_property
    def data(self) -> RunData:
        return replace(read_run(self.path), manifest=self._manifest)

    def judged_by(self, deadline: Amount = None, require: Sequence[str] | None = None, need: Amount = None) -> "Run":
        """The same run, with this deadline and volume in place of its own, and choosing within these limits."""
        if deadline is None and not require and need is None:
            return self
        other = Run(self.path)
        other._manifest, other._need = self._manifest, needed_rate(need) or self._need
        other._requirements = [require] if isinstance(require, str) else require or self._requirements
        if deadline is not None:
            if self._manifest.sweep:
                raise InputError("a sweep keeps the deadline that it was made with, since that may have steered it")
            scenario = self._manifest.scenario
            load = replace(scenario.load, deadline=convert({"deadline": deadline}, Load, "load").deadline)
            other._manifest = replace(self._manifest, scenario=replace(scenario, load=load))
        if "data" in vars(self):  # The log need not be read again.
            other.data = replace(self.data, manifest=other._manifest)
        return other

    @cached_property
    def arms(self) -> RunSamples:
        return sort_by_arm(self.data, self._need)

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
        question = question or (self.arms.index.graded_questions or names)[0]
        if question not in names:
            raise InputError(f"{self.path} has no question {question!r}; {hint(question, names)}")
        of_first, of_fallback = (capacity(self.arms.named(name)).judged for name in (first, fallback))
        return plan_cascade(of_first, of_fallback, question, goal, share, seed)


def needed_rate(need: Amount) -> float | None:
    """A volume such as `100000/day`, in decisions a second."""
    sweep: Sweep = convert({"need": parse_rate(need) if isinstance(need, str) else need}, Sweep, "")
    return sweep.need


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
