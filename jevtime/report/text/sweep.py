"""One arm of a sweep: a row for each level, and what they show."""

from collections.abc import Iterator

from jevtime.analysis.arm_summary import ArmSummary
from jevtime.analysis.levels import LevelFigures, Slo
from jevtime.model.limits import LATENCY_FIGURES, QUANTILES, parse_slo
from jevtime.report import words
from jevtime.report.text.blocks import Block, Grid, Paragraph

_VERDICTS = {"holds": "holds", "fails": "misses", "unsure": "unsure", None: ""}
_CAUSES = {"backlog": ", where its backlog grows", "failures": ", where too many decisions get no verdict"}


def sweep(name: str, arm: ArmSummary) -> Iterator[Block]:
    yield _levels(name, arm)
    if arm.slo:
        yield Paragraph(_slo(name, arm.slo, {level.level: level for level in arm.levels}))
    elif sentence := _knee(name, arm):
        yield Paragraph(sentence)


def _levels(name: str, arm: ArmSummary) -> Grid:
    limits = parse_slo(arm.slo.limit) if arm.slo else []
    figure = next((limit.figure for limit in limits if limit.figure != "coverage"), "p95")
    rows = []
    for level in sorted(arm.levels, key=lambda level: level.load):
        rows.append(
            {
                "load": level.throughput.load or "",
                "sent/s": words.rate(level.throughput.achieved_rate),
                "verdicts/s": words.rate(level.throughput.compliant_per_s),
                "coverage": words.share(level.coverage),
                "median ms": words.ms(level.latency_ms.compliant.median),
                "p95 ms": words.ms(level.latency_ms.compliant.p95),
                "limited": _limited(level, figure),
                "notes": _notes(level, arm),
            }
        )
    columns = ["verdicts/s", "coverage", "median ms", "p95 ms", "limited", "notes"]
    if any(level.rate for level in arm.levels):
        columns.insert(0, "sent/s")
    titles = {
        "limited": f"{figure} to verdict" if figure in QUANTILES or figure == "mean" else figure.replace("_", " "),
        "notes": "",
    }
    headers = [name, *(titles.get(column, column) for column in columns)]
    return Grid(headers, [[row["load"], *(row[column] for column in columns)] for row in rows], left=(0, len(columns)))


def _limited(level: LevelFigures, figure: str) -> str:
    """The figure that the sweep's limit is on."""
    if figure not in LATENCY_FIGURES:
        return words.share(getattr(level.deadline, figure))
    population, statistic = LATENCY_FIGURES[figure]
    value = getattr(level.latency_ms.of(population), statistic)
    return "never" if value is None and level.assigned else words.ms(value)


def _notes(level: LevelFigures, arm: ArmSummary) -> str:
    was_repeated = any(other.load == level.load and other.level > level.level for other in arm.levels)
    notes = [
        "knee" if level.level == arm.knee and not arm.slo else "",
        "short" if was_repeated else _VERDICTS[level.verdict],
        "client" if level.client_limited else "",
        "" if level.finished else "partial",
    ]
    return ", ".join(filter(None, notes))


def _slo(name: str, slo: Slo, levels: dict[int, LevelFigures]) -> str:
    held = None if slo.held_level is None else levels[slo.held_level]
    missed = None if slo.missed_level is None else levels[slo.missed_level]
    unsure = [levels[number].throughput.load or "" for number in slo.unsure_levels]
    miss = f"{missed.throughput.load}{_CAUSES.get(missed.cause or '', '')}" if missed else ""
    sentences = []
    if held and missed:
        sentences.append(f"{name} holds {slo.limit} at {held.throughput.load} and misses it at {miss}.")
    elif held:
        ending = "" if unsure else ", the highest load tried"
        sentences.append(f"{name} holds {slo.limit} at {held.throughput.load}{ending}.")
    elif missed:
        sentences.append(f"{name} misses {slo.limit}{' at' if unsure else ', even at'} {miss}.")
    if missed and missed.client_limited:
        sentences.append("The client was a limit at that load, so the judge may hold more.")
    if unsure:
        limit, loads = "it" if sentences else slo.limit, words.listed(unsure)
        sentences.append(f"Unsure whether {name} meets {limit} at {loads}; a longer --duration would tell.")
    return " ".join(sentences)


def _knee(name: str, arm: ArmSummary) -> str:
    if arm.knee_place == "within":
        rates = next(level.throughput for level in arm.levels if level.level == arm.knee)
        knee = f"{rates.load}, {words.rate(rates.compliant_per_s)} verdicts/s"
        return f"{name}: the knee is at {knee}. Past it, waits or failures grow faster than verdicts."
    if arm.knee_place == "below":
        return f"{name}: the knee is below this sweep, or at its edge. Sweep lower loads to find it."
    if arm.knee_place == "above" and len(arm.levels) > 1:
        return f"{name}: no knee yet. Sweep higher loads to find it."
    return ""
