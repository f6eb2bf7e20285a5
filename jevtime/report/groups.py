"""`--by`: which group each attempt belongs to."""

from collections import Counter
from collections.abc import Iterator

import msgspec
import numpy as np

from jevtime.model.case import Case
from jevtime.model.errors import InputError, hint
from jevtime.model.paths import lookup
from jevtime.model.question import label_text
from jevtime.model.table import RunData, Table

HOST = "client_host"
HOST_NAMES = (HOST, "host")
_MOST_GROUPS = 500
_FEWEST_HIDDEN = 5  # a smaller group would give single cases away


def _columns(run: RunData, case: Case) -> dict[str, object]:
    source = run.manifest.scenario.cases
    state = msgspec.json.decode(case.state)
    sent = state if isinstance(state, dict) and not isinstance(source.state, str) else {}
    return {"id": case.id, "cluster": case.cluster, **sent, **msgspec.json.decode(case.columns)}


def _value(run: RunData, case: Case, column: str) -> str | None:
    try:
        try:
            value = lookup(msgspec.json.decode(case.columns), column)
        except LookupError:
            value = lookup(_columns(run, case), column)
    except LookupError:
        return None
    return "(none)" if value is None else label_text(value) or "(none)"


def case_values(run: RunData, column: str) -> list[str | None]:
    return [_value(run, case, column) for case in run.cases]


def groups(run: RunData, column: str, aggregate_only: bool) -> Iterator[tuple[str, Table]]:
    rows = run.attempts.having("phase", "scored")
    values = case_values(run, column)
    if any(values):
        names, index = [value or "(none)" for value in values], rows["case"]
        sizes = Counter(names)
        if aggregate_only:
            names = [name if sizes[name] >= _FEWEST_HIDDEN else "(other)" for name in names]
    elif column in HOST_NAMES:
        names, index = [segment.host for segment in run.segments], rows["segment"]
    else:
        raise InputError(
            f"--by: the cases have no column {column!r}; {hint(column, [*_columns(run, run.cases[0]), HOST])}"
        )
    numbers = {
        name: number
        for number, name in enumerate(sorted(set(names), key=lambda name: (len(name) * name.isdecimal(), name)))
    }
    if len(numbers) > _MOST_GROUPS:
        raise InputError(f"--by: {column!r} has {len(numbers):,} different values; the limit is {_MOST_GROUPS}")
    group_of = np.array([numbers[name] for name in names], np.int32)[index]
    for name, number in numbers.items():
        if len(members := rows.where(group_of == number)):
            yield name, members
