"""A grid's conclusions: a line for each factor, and the configurations that nothing beats."""

from collections.abc import Iterator

from jevtime.analysis.factors import Factor, GridSummary, ShareEffect, SpeedEffect
from jevtime.analysis.standings import Standings
from jevtime.report import words
from jevtime.report.text.remedies import to_settle

_MOST_LISTED = 4


def grid_lines(name: str, grid: GridSummary) -> Iterator[str]:
    averaged = ", each averaged over the others" if len(grid.factors) > 1 else ""
    yield f"The factors of {name}{averaged}:"
    for key, factor in grid.factors.items():
        yield f"{key}: {'; '.join(_findings(factor))}."
    remedies = [effect.ratio.remedy for factor in grid.factors.values() for effect in factor.speed]
    yield from to_settle("the factors", remedies)
    yield from _standings(grid.standings)


def _findings(factor: Factor) -> Iterator[str]:
    same = [effect for effect in factor.speed if effect.ratio.verdict == "same" and not effect.depends_on]
    yield from (_speed(effect) for effect in factor.speed if effect not in same)
    if same:
        values = words.listed([same[0].against, *(effect.value for effect in same)])
        margin = words.rounded_up(max(effect.ratio.within or 0 for effect in same), "%")
        of_fastest = f" of {same[0].against}" if len(same) > 1 else ""
        yield f"{values} are the same in speed, within {margin}{of_fastest}{_cases(same)}"
    yield from _shares(factor.accuracy, "accuracy")
    yield from _shares(factor.coverage, "the share answered")


def _speed(effect: SpeedEffect) -> str:
    ratio = effect.ratio
    if ratio.change is None:
        return f"{effect.value} and {effect.against} answered too few cases in common to compare their speeds"
    times = f"{words.times(ratio.change)}x"
    spread = f"95% interval {words.between(ratio.ci, words.times)}"
    if ratio.verdict == "unsure":
        text = f"unsure whether {effect.value} is slower than {effect.against} ({times}; {spread})"
    else:
        text = f"{effect.value} takes {times} as long as {effect.against} ({spread})"
    text += _cases([effect])
    for number, dependence in enumerate(effect.depends_on):
        ends = ", ".join(f"{words.times(own)}x with {value}" for value, own in dependence.ratios.items())
        text += f"{' and' if number else ', but that depends'} on {dependence.factor} ({ends})"
    return text


def _cases(effects: list[SpeedEffect]) -> str:
    return "" if all(effect.is_on_all_cases for effect in effects) else ", on the cases that both answered"


def _shares(effects: list[ShareEffect], figure: str) -> Iterator[str]:
    for effect in effects:
        change = effect.difference
        if change.verdict in ("lower", "higher"):
            spread = f"95% interval {words.between(change.ci, words.points)}"
            yield f"{figure} is {words.points(change.change)} with {effect.value} against {effect.against} ({spread})"


def _standings(standings: Standings) -> Iterator[str]:
    if not standings.beaten and not standings.in_doubt:
        yield "No configuration is shown to beat another."
        return
    if standings.unbeaten:
        yield f"Nothing clearly beats {words.some(standings.unbeaten, _MOST_LISTED)}."
    if standings.in_doubt:
        yield (
            f"In doubt: {words.some(standings.in_doubt, _MOST_LISTED)}. "
            "A rival is better in one way but may be worse in another. To settle that, time more cases."
        )
