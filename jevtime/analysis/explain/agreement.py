"""How two arms' answers to one question relate."""

from msgspec import Struct

from jevtime.analysis.figures.comparison import difference
from jevtime.analysis.figures.sides import Sides
from jevtime.analysis.figures.table import FIGURES
from jevtime.analysis.samples.answers import common
from jevtime.stats import classification
from jevtime.stats.basics import Interval, ratio


class AurocDifference(Struct, frozen=True):
    value: float
    ci: Interval | None


class Agreement(Struct, frozen=True):
    n: int  # The cases that both answered validly.
    agreement: float | None
    kappa: float | None
    table: list[list[int]]  # The rows are a and the columns b. The last of each is no valid answer.
    only_a_right: int
    only_b_right: int
    mcnemar_p: float | None
    auroc_difference: dict[str, AurocDifference]  # It is a less b.


def agreement(sides: Sides, question: str) -> Agreement:
    """The new side is a."""
    b, a = sides.answers(question)
    in_a, in_b = common(a.cases, b.cases)
    a, b = a.where(in_a), b.where(in_b)
    table = classification.cross_table(a.said, b.said, a.probabilities.shape[1])
    valid = table[:-1, :-1]
    only_a_right, only_b_right = int((a.right & ~b.right).sum()), int((b.right & ~a.right).sum())
    figures = {"confidence": FIGURES["confidence_auroc"], "label": FIGURES["auroc"]}
    aurocs = {kind: difference(figure.of_question(question), sides).estimate for kind, figure in figures.items()}
    return Agreement(
        n=int(valid.sum()),
        agreement=ratio(int(valid.trace()), int(valid.sum())),
        kappa=classification.kappa(valid),
        table=table.tolist(),
        only_a_right=only_a_right,
        only_b_right=only_b_right,
        mcnemar_p=classification.mcnemar(only_a_right, only_b_right) if (a.gold >= 0).any() else None,
        auroc_difference={kind: AurocDifference(each.value, each.interval()) for kind, each in aurocs.items() if each},
    )
