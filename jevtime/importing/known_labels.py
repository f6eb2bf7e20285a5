"""The question of an imported log: which labels there are, so that anything else is an invalid decision."""

import re
from collections.abc import Iterable, Sequence

from jevtime.cases.gold import distinct_labels, is_tie
from jevtime.importing.entries import Entry
from jevtime.model.errors import InputError
from jevtime.model.question import NO_YES, Labels, Question
from jevtime.tables.rows import is_placeholder

_MOST_OPTIONS = 255
_NO_VERDICT = re.compile(
    r"[<\[(_]*((parse|api)?[ _-]?(error|exception)(:.*)?|time[d _-]*out|unparse\w*|undefined)[>\])_]*|[-?]",
    re.IGNORECASE | re.DOTALL,
)


def imported_question(
    entries: list[Entry], earlier: Question | None, earlier_gold: Iterable[str], declared: Sequence[str]
) -> Question:
    """The known labels are the declared ones, the gold ones and those with a probability.

    Two known labels close the list, but for a tie between them. With fewer, the decisions have to complete it.
    New options go last, so that stored probabilities keep their places.
    """
    if not declared:
        _refuse_placeholder_as_label(entries, earlier)
    known = [*declared, *_named(entries), *earlier_gold]
    decided = distinct_labels(text for entry in entries for text in (entry.decision, entry.swapped) if text)
    label_count = len(distinct_labels(known))
    if label_count < 2:
        added = sorted(text for text in decided if not is_placeholder(text) and not _NO_VERDICT.fullmatch(text))
    elif label_count == 2 and not declared:
        added = list(filter(is_tie, decided))
    else:
        added = []
    both_orders = bool(earlier and earlier.both_orders) or any(entry.swapped for entry in entries)
    new = distinct_labels([*known, *added])
    if both_orders and not declared:  # the first two options are the pair's answers
        new.sort(key=lambda text: (is_tie(text), text.casefold()))
    before = earlier.options if earlier else ()
    options = [*before, *(text for text in distinct_labels([*before, *new]) if text not in before)]
    if len(options) > _MOST_OPTIONS:
        raise InputError(
            f"labels and decisions take over {_MOST_OPTIONS} different values; check --map label and decision"
        )
    if options and all(map(Labels(Question("noul")).find, options)) and before in ((), NO_YES):
        return Question("noul", both_orders=both_orders)
    return Question("choice", criteria=list(options), both_orders=both_orders)


def _refuse_placeholder_as_label(entries: list[Entry], earlier: Question | None) -> None:
    """`None` beside `Mild` and `Severe` is a label. In a row that failed, it is the lack of one."""
    placeholders = [entry for entry in entries if entry.label and is_placeholder(entry.label)]
    agreed = [entry.label for entry in placeholders if entry.decision == entry.label]
    if len(agreed) * 2 > len(placeholders) and not (earlier and agreed[0] in earlier.options):
        raise InputError(
            f"{agreed[0]!r} is both gold and decision, so it may be a label or a missing value; "
            "list the labels, with or without it, in --labels"
        )


def _named(entries: list[Entry]) -> list[str]:
    """Those with a probability, in their own order, and then the gold ones, sorted so that no row's place matters."""
    with_probability = dict.fromkeys(name for entry in entries for name in entry.probabilities or ())
    return [
        *with_probability,
        *sorted({entry.label for entry in entries if entry.label and not is_placeholder(entry.label)}),
    ]
