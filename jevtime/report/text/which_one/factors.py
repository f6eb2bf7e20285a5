"""A grid's conclusions: a line for each factor."""

from collections.abc import Iterator

from jevtime.analysis.decide.factors import Factor, GridSummary, SpeedEffect
from jevtime.report import words
from jevtime.report.text.figures import span
from jevtime.report.text.how_sure.remedies import to_settle


def grid_lines(name: str, grid: GridSummary) -> Iterator[str]:
    averaged = ", each averaged over the others" if len(grid.factors) > 1 else ""
    yield f"The factors of {name}{averaged}:"
    for key, factor in grid.factors.items():
        yield f"{key}: {'; '.join(_findings(factor))}."
    yield from to_settle((key, effect.ratio.remedy) for key, factor in grid.factors.items() for effect in factor.speed)


def _findings(factor: Factor) -> Iterator[str]:
    same = [effect for effect in factor.speed if effect.ratio.verdict == "same" and not effect.depends_on]
    yield from (_speed(effect) for effect in factor.speed if effect not in same)
    if same:
        yield f"{words.listed([same[0].against, *(effect.value for effect in same)])} are the same in speed"
    for title, effects in (("accuracy", factor.accuracy), ("the share answered", factor.coverage)):
        for effect in (each for each in effects if each.difference.standing in ("better", "worse")):
            size, interval = words.points(effect.difference.change), span("difference", effect.difference.ci)
            yield f"{title} is {size} with {effect.value} against {effect.against} (95% interval {interval})"


def _speed(effect: SpeedEffect) -> str:
    ratio = effect.ratio
    if ratio.change is None:
        return f"{effect.value} and {effect.against} answered too few cases in common to compare their speeds"
    times, interval = f"{words.times(ratio.change)}x", f"95% interval {words.between(ratio.ci, words.times)}"
    if ratio.verdict == "unsure":
        text = f"unsure whether {effect.value} is slower than {effect.against} ({times}; {interval})"
    else:
        text = f"{effect.value} takes {times} as long as {effect.against} ({interval})"
    for number, dependence in enumerate(effect.depends_on):
        ends = ", ".join(f"{words.times(own)}x with {value}" for value, own in dependence.ratios.items())
        text += f"{' and' if number else ', but that depends'} on {dependence.factor} ({ends})"
    return text
