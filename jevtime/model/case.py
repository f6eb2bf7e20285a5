"""One item to judge."""

from collections.abc import Iterator, Sequence

from msgspec import Raw, Struct

NO_COLUMNS = Raw(b"{}")


class Case(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    state: Raw  # JSON, serialised once and spliced into each request
    labels: tuple[str | None, ...] = ()  # gold, in the order of the questions
    cluster: str | None = None
    columns: Raw = NO_COLUMNS  # the rest of its row, for `--by`
    # For each question, the exact gold level counted from 0, as in a mean of raters; `labels` has the nearest level.
    # None where the question is no score or has no gold. Empty where all of the case's gold is whole.
    scores: tuple[float | None, ...] = ()


def batches(cases: Sequence[Case]) -> Iterator[Sequence[Case]]:
    """So that a large set is never copied whole."""
    return (cases[start : start + 256] for start in range(0, len(cases), 256))
