"""`--by`: which group each attempt belongs to."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from jevtime.analysis.samples.sample import RunSamples, Sample
from jevtime.model.case import Case
from jevtime.model.errors import InputError, hint
from jevtime.model.paths import lookup
from jevtime.model.question import label_text
from jevtime.model.run import RunData, Spans
from jevtime.model.table import Array
from jevtime.model.wall_clock import origin_unix_s, unix_s

_HOST = ("client_host", "host")
_HOUR = ("hour", "clock_hour")
_HOUR_S = 3600
_MOST_GROUPS = 500
_FEWEST_IN_PRIVATE_GROUP = 5  # a smaller group would give single cases away
_LONGEST_CATEGORY = 40  # a longer value is text, not the name of a group
_NO_VALUE = "(none)"
_POOLED = "(other)"


def _all_columns(run: RunData, case: Case) -> dict[str, object]:
    state = msgspec.json.decode(case.state)
    has_fields = isinstance(state, dict) and not isinstance(run.manifest.scenario.cases.state, str)
    fields = state if has_fields else {}
    return {"id": case.id, "cluster": case.cluster, **fields, **msgspec.json.decode(case.columns)}


def _value(run: RunData, case: Case, column: str) -> str | None:
    with suppress(LookupError):  # the usual place, which spares decoding the state
        return _as_text(lookup(msgspec.json.decode(case.columns), column))
    with suppress(LookupError):
        return _as_text(lookup(_all_columns(run, case), column))
    return None


def _as_text(value: Any) -> str:
    return _NO_VALUE if value is None else label_text(value) or _NO_VALUE


class Split(Struct, frozen=True):
    names: list[str]  # in the order to show them
    group_of_row: Array  # for each of the run's attempts
    group_of_segment: Array | None = None  # where each group has a sending window of its own


def split(run: RunData, column: str, aggregate_only: bool) -> Split:
    """A column of the cases comes before the host and the hour, which each have a second name for that reason."""
    values = [_value(run, case, column) for case in run.cases]
    if any(values):
        names = [value or _NO_VALUE for value in values]
        parts = _by_case(run, _private_names(run, names) if aggregate_only else names)
    elif column in _HOST:
        parts = _by_host(run)
    elif column in _HOUR:
        parts = _by_hour(run, aggregate_only)
    else:
        known = [*_all_columns(run, run.cases[0]), _HOST[0], _HOUR[0]]
        raise InputError(f"--by: the cases have no column {column!r}; {hint(column, known)}")
    if len(parts.names) > _MOST_GROUPS:
        raise InputError(f"--by: {column!r} has {len(parts.names):,} different values; the limit is {_MOST_GROUPS}")
    return parts


def groups(whole: RunSamples, column: str, aggregate_only: bool) -> Iterator[tuple[str, RunSamples]]:
    parts = split(whole.run, column, aggregate_only)
    group_of_row = {name: parts.group_of_row[arm.rows.row_numbers] for name, arm in whole.arms.items()}
    for number, group in enumerate(parts.names):
        arms = {
            name: arm.part(group_of_row[name] == number, spans=_own_spans(arm, parts, number))
            for name, arm in whole.arms.items()
        }
        if any(len(arm.scored.rows) for arm in arms.values()):
            yield group, RunSamples(whole.index, arms)


def groups_of_scored(run: RunData, column: str) -> list[str]:
    """The group of each scored attempt, in the log's order."""
    parts = split(run, column, aggregate_only=False)
    return [parts.names[number] for number in parts.group_of_row[run.attempts.phase.among("scored")].tolist()]


def _own_spans(arm: Sample, parts: Split, number: int) -> Spans:
    """Cases and hours share their sending windows with the rest, so they get no spans, and no rate."""
    if parts.group_of_segment is None:
        return []
    return [(segment, span) for segment, span in arm.spans if parts.group_of_segment[segment] == number]


def _numbered(names: list[str]) -> tuple[list[str], Array]:
    """The distinct names in order, and the place of each name among them."""
    ordered = sorted(set(names), key=lambda name: (len(name) if name.isdecimal() else 0, name))
    numbers = {name: number for number, name in enumerate(ordered)}
    return ordered, np.array([numbers[name] for name in names], np.int32)


def _by_case(run: RunData, names: list[str]) -> Split:
    ordered, group_of_case = _numbered(names)
    return Split(names=ordered, group_of_row=group_of_case[run.attempts.case])


def _by_host(run: RunData) -> Split:
    ordered, group_of_segment = _numbered([segment.host for segment in run.segments])
    return Split(names=ordered, group_of_row=group_of_segment[run.attempts.segment], group_of_segment=group_of_segment)


def _by_hour(run: RunData, aggregate_only: bool) -> Split:
    """By when each decision was due, so that its retries stay with it."""
    rows = run.attempts
    origins_s = np.array([origin_unix_s(segment) for segment in run.segments])
    due_s = unix_s(origins_s[rows.segment], rows.due_ns, rows.clock_shift_s)
    if len(rows) and np.isnan(due_s).all():
        raise InputError("--by hour: this run has no times of day; import it with --map start=COLUMN, holding dates")
    hours, hour_of_row = np.unique(due_s // _HOUR_S, return_inverse=True)
    names = [_hour_name(hour) for hour in hours.tolist()]
    if aggregate_only:
        is_decision = rows.phase.among("scored") & rows.last
        decisions = np.bincount(hour_of_row[is_decision], minlength=len(names)).tolist()
        shown = _large_enough({name: count for name, count in zip(names, decisions, strict=True) if count})
        names = [name if name in shown else _POOLED for name in names]
    ordered, group_of_hour = _numbered(names)
    return Split(names=ordered, group_of_row=group_of_hour[hour_of_row])


def _hour_name(hour: float) -> str:
    """In UTC, so that a report is the same wherever it is made, and no hour comes twice in autumn."""
    if math.isnan(hour):
        return _NO_VALUE
    return f"{np.datetime64(int(hour), 'h')}:00 UTC".replace("T", " ", 1)


def _large_enough(sizes: Mapping[str, int]) -> set[str]:
    """The groups that may be shown. The others are pooled."""
    shown = [name for name, size in sizes.items() if size >= _FEWEST_IN_PRIVATE_GROUP]
    pooled = sum(sizes.values()) - sum(sizes[name] for name in shown)
    if shown and 0 < pooled < _FEWEST_IN_PRIVATE_GROUP:  # the pool itself would be too small
        shown.remove(min(shown, key=sizes.__getitem__))
    return set(shown)


def _private_names(run: RunData, names: list[str]) -> list[str]:
    """If any group's name is in one of its cases, the column holds case text, and the groups are numbered."""
    large = _large_enough(Counter(names))
    options = {name for question in run.manifest.scenario.questions.values() for name in question.names}
    shown = [name for name in dict.fromkeys(names) if name in large]
    named = large - options - {_NO_VALUE}
    if any(name in named and _is_case_text(name, case) for name, case in zip(names, run.cases, strict=True)):
        public = {name: f"group {number:03}" for number, name in enumerate(shown, 1)}
    else:
        public = {name: name for name in shown}
    return [public.get(name, _POOLED) for name in names]


def _is_case_text(name: str, case: Case) -> bool:
    """The state is searched as JSON, so the name is looked for with its escapes too."""
    state = msgspec.json.encode(msgspec.json.decode(case.state)).decode()
    spellings = name, msgspec.json.encode(name).decode()[1:-1]
    return len(name) > _LONGEST_CATEGORY or any(each.casefold() in state.casefold() for each in spellings)
