"""`--by`: which group each attempt belongs to."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from jevtime.analysis.arms import RunArms
from jevtime.model.case import Case
from jevtime.model.errors import InputError, hint
from jevtime.model.paths import lookup
from jevtime.model.question import label_text
from jevtime.model.run import RunData

_HOST = "client_host"
_MOST_GROUPS = 500
_FEWEST_IN_PRIVATE_GROUP = 5  # a smaller group would give single cases away
_LONGEST_CATEGORY = 40  # a longer value is text, not the name of a group
_NO_VALUE = "(none)"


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


def case_values(run: RunData, column: str) -> list[str | None]:
    return [_value(run, case, column) for case in run.cases]


def groups(whole: RunArms, column: str, aggregate_only: bool) -> Iterator[tuple[str, RunArms]]:
    values = case_values(whole.run, column)
    if any(values):
        names = [value or _NO_VALUE for value in values]
        parts = _by_case(whole, _private_names(whole.run, names) if aggregate_only else names, column)
    elif column in (_HOST, "host"):
        parts = _by_host(whole)
    else:
        known = [*_all_columns(whole.run, whole.run.cases[0]), _HOST]
        raise InputError(f"--by: the cases have no column {column!r}; {hint(column, known)}")
    for name, part in parts:
        if any(len(arm.scored.rows) for arm in part.arms.values()):
            yield name, part


def _by_case(whole: RunArms, names: list[str], column: str) -> Iterator[tuple[str, RunArms]]:
    """A group of cases shares its sending window with the rest, so it gets no spans."""
    ordered = sorted(set(names), key=lambda name: (len(name) if name.isdecimal() else 0, name))
    if len(ordered) > _MOST_GROUPS:
        raise InputError(f"--by: {column!r} has {len(ordered):,} different values; the limit is {_MOST_GROUPS}")
    numbers = {name: number for number, name in enumerate(ordered)}
    group_of_case = np.array([numbers[name] for name in names], np.int32)
    group_of_row = {name: group_of_case[arm.rows.case] for name, arm in whole.arms.items()}
    for group, number in numbers.items():
        arms = {name: arm.part(group_of_row[name] == number, spans=[]) for name, arm in whole.arms.items()}
        yield group, RunArms(whole.index, arms)


def _by_host(whole: RunArms) -> Iterator[tuple[str, RunArms]]:
    hosts = np.array([segment.host for segment in whole.run.segments])
    for host in sorted(set(hosts.tolist())):
        is_own = hosts == host
        arms = {
            name: arm.part(
                is_own[arm.rows.segment], [(segment, span) for segment, span in arm.spans if is_own[segment]]
            )
            for name, arm in whole.arms.items()
        }
        yield host, RunArms(whole.index, arms)


def _private_names(run: RunData, names: list[str]) -> list[str]:
    """Small groups are pooled. If the column holds case text, the groups are numbered in place of being named."""
    sizes = Counter(names)
    shown = {name: case for name, case in zip(names, run.cases, strict=True) if sizes[name] >= _FEWEST_IN_PRIVATE_GROUP}
    pooled = len(names) - sum(sizes[name] for name in shown)
    if shown and 0 < pooled < _FEWEST_IN_PRIVATE_GROUP:  # the pool itself would be too small
        del shown[min(shown, key=sizes.__getitem__)]
    if any(_is_case_text(name, case) for name, case in shown.items()):
        public = {name: f"group {number:03}" for number, name in enumerate(shown, 1)}
    else:
        public = {name: name for name in shown}
    return [public.get(name, "(other)") for name in names]


def _is_case_text(name: str, case: Case) -> bool:
    return len(name) > _LONGEST_CATEGORY or name in _parts(msgspec.json.decode(case.state))


def _parts(value: Any) -> Iterator[str]:
    yield label_text(value)
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        for item in items:
            yield from _parts(item)
