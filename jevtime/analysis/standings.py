"""Which arms of a grid nothing beats, in speed, accuracy, coverage and cost.

| Against a rival, an arm is                                     | It is     |
|----------------------------------------------------------------|-----------|
| surely worse in one way, and surely worse or the same in all   | beaten    |
| surely worse in one way, surely better in none, unsure in some | in doubt  |
| anything else, against every rival                             | unbeaten  |

So noise alone never takes an arm off the list.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.arms import ArmData
from jevtime.analysis.case_values import CaseValues, costs, mean_difference, verdicts_given
from jevtime.analysis.changes import SAME_SHARE, Conclusion, conclude
from jevtime.analysis.costs import hourly_price
from jevtime.analysis.pairs import Pair

Standing = Literal["better", "worse", "same", "unsure"]
_MORE_IS_BETTER: dict[Conclusion, Standing] = {
    "faster": "better",
    "higher": "better",
    "slower": "worse",
    "lower": "worse",
    "same": "same",
    "unsure": "unsure",
}
_SAME_COST = 0.10


class Standings(Struct, frozen=True):
    unbeaten: list[str]
    in_doubt: list[str]
    beaten: list[str]


class _Record(Struct, frozen=True):
    verdicts: CaseValues
    costs: CaseValues | None  # by use. At one hourly price, the rest of the cost follows the speed
    hourly_price: float


def standings(arms: Sequence[ArmData], pairs: Sequence[Pair], miss: float) -> Standings:
    """Of arms that decided something. Speed and accuracy are as the pairs have them."""
    records = {
        arm.name: _Record(verdicts=verdicts_given(arm), costs=costs(arm), hourly_price=hourly_price(arm))
        for arm in arms
    }
    beaten = {name for name, record in records.items() if not record.verdicts.values.any()}
    rivals = records.keys() - beaten
    in_doubt: set[str] = set()
    for pair in pairs:
        if {pair.a, pair.b} <= rivals:
            ways = set(_ways(pair, records[pair.a], records[pair.b], miss))
            if ("better" in ways) != ("worse" in ways):
                loser = pair.a if "worse" in ways else pair.b
                (in_doubt if "unsure" in ways else beaten).add(loser)
    return Standings(
        unbeaten=[name for name in records if name not in beaten | in_doubt],
        in_doubt=[name for name in records if name in in_doubt - beaten],
        beaten=[name for name in records if name in beaten],
    )


def _ways(pair: Pair, a: _Record, b: _Record, miss: float) -> Iterator[Standing]:
    """How a stands against b, in each way that tells them apart."""
    yield _MORE_IS_BETTER[pair.speed]
    if pair.accuracy:
        yield _MORE_IS_BETTER[pair.accuracy.verdict]
    if not (a.verdicts.values.all() and b.verdicts.values.all()):
        yield _MORE_IS_BETTER[conclude(mean_difference([a.verdicts], [b.verdicts]), miss, SAME_SHARE).verdict]
    if a.hourly_price != b.hourly_price:
        yield "unsure"
    elif a.costs and b.costs:
        yield _in_cost(a.costs, b.costs, miss)
    elif a.costs or b.costs:
        yield "unsure"


def _in_cost(a: CaseValues, b: CaseValues, miss: float) -> Standing:
    dearer = max(a.values.mean(), b.values.mean())
    if not dearer:
        return "same"
    saving = mean_difference([replace(b, values=b.values / dearer)], [replace(a, values=a.values / dearer)])
    return _MORE_IS_BETTER[conclude(saving, miss, _SAME_COST).verdict]
