"""Which arms of a grid nothing beats, in speed, accuracy, coverage and cost.

| Against a rival, an arm is                                     | It is     |
|----------------------------------------------------------------|-----------|
| surely worse in one way, and surely worse or the same in all   | beaten    |
| surely worse in one way, surely better in none, unsure in some | in doubt  |
| anything else, against every rival                             | unbeaten  |

So noise alone never takes an arm off the list.
"""

from collections.abc import Sequence

from msgspec import Struct

from jevtime.analysis.arms import ArmData
from jevtime.analysis.costs import hourly_price
from jevtime.analysis.gaps import Gaps, Standing
from jevtime.analysis.pairs import Pair


class Standings(Struct, frozen=True):
    unbeaten: list[str]
    in_doubt: list[str]
    beaten: list[str]


def standings(arms: Sequence[ArmData], pairs: list[Pair], miss: float) -> Standings:
    """Of arms that decided something. Speed and accuracy are as the pairs have them."""
    named = {arm.name: arm for arm in arms}
    gaps = Gaps(named, pairs, miss)
    beaten = {arm.name for arm in arms if not arm.scored.decided.outcome.among("compliant").any()}
    rivals = named.keys() - beaten
    in_doubt: set[str] = set()
    for pair in pairs:
        if {pair.a, pair.b} <= rivals:
            ways = _ways(gaps, named[pair.a], named[pair.b])
            if ("better" in ways) != ("worse" in ways):
                loser = pair.a if "worse" in ways else pair.b
                (in_doubt if "unsure" in ways else beaten).add(loser)
    return Standings(
        unbeaten=[name for name in named if name not in beaten | in_doubt],
        in_doubt=[name for name in named if name in in_doubt - beaten],
        beaten=[name for name in named if name in beaten],
    )


def _ways(gaps: Gaps, a: ArmData, b: ArmData) -> set[Standing | None]:
    """How a stands against b. At one hourly price, that part of the cost follows the speed."""
    measured = [
        gaps.in_pair("speed", a.name, b.name),
        gaps.in_pair("accuracy", a.name, b.name),
        gaps.in_coverage(a.name, b.name),
    ]
    in_cost = gaps.in_cost_by_use(a.name, b.name) if hourly_price(a) == hourly_price(b) else "unsure"
    return {in_cost, *(gap.standing for gap in measured if gap)}
