"""Which arm to take, how sure that is, and what it gives up. `rule.py` has the rule itself."""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from jevtime.analysis.decide.findings import Finding, findings
from jevtime.analysis.decide.limits import Limit, parse_limit, parse_requirements
from jevtime.analysis.decide.pairs import Contest, Gap
from jevtime.analysis.decide.rule import Rule
from jevtime.analysis.figures.comparison import Remedy
from jevtime.analysis.figures.table import FIGURES
from jevtime.model.vocabulary import Verdict
from jevtime.stats.error_model import EQUAL_COVERAGE, SURE, WORTH_A_LOOK

_USUAL_ON_TIME = "on_time>=95%"  # What a deadline asks for, unless a limit says otherwise.


class Lead(Struct, frozen=True):
    arms: list[str]  # The one that scored best, then those that are not surely worse.
    values: dict[str, float | None]  # Their figures.
    gaps: list[Gap]  # Of each rival, against the first of those.
    left_out: list[str]  # Failing arms that are not surely worse.
    gives_up: list[Gap]


class Checked(Struct, frozen=True):
    verdict: Verdict
    findings: list[Finding]
    sureness: float = 0  # The share of the simulated repeats in which it is the choice.


class Advice(Struct, frozen=True, kw_only=True):
    requirements: list[str]
    arms: dict[str, Checked]
    take: list[str] = []  # Several where they are equal in every respect.
    sureness: float | None = None  # The least of theirs.
    reasons: list[Gap] = []  # Where each other arm that meets the limits lost.
    doubts: list[Gap] = []  # Those of the reasons whose arm may yet be the choice.
    gives_up: list[Gap] = []
    failing: list[str] = []  # They meet the limits, but stopped or too often gave no verdict.
    no_better_than_constant: list[str] = []
    take_if_settled: list[str] = []  # What would be taken if the unsure arms met the limits, where that is another.
    remedy: Remedy | None = None


class Choice(Struct, frozen=True):
    advice: Advice
    limits: Advice | None  # The same, where there are limits.
    fastest: Lead | None
    most_accurate: Lead | None
    most_in_time: Lead | None
    cheapest: Lead | None
    most_load: Lead | None  # In a sweep with a limit.
    failing: list[str]  # They stopped, or gave far fewer verdicts than another, so they cannot be fastest or cheapest.


def limits_of(contest: Contest, requirements: Sequence[str] = ()) -> list[Limit]:
    """Those given, or else the run's own; and that of its deadline."""
    scenario, is_sweep = contest.run.manifest.scenario, contest.run.manifest.sweep is not None
    limits = parse_requirements(requirements or scenario.load.require, scenario)
    if scenario.load.deadline and not is_sweep and not any(limit.figure.needs_deadline for limit in limits):
        limits.insert(0, parse_limit(_USUAL_ON_TIME))
    return limits


def candidates(contest: Contest) -> list[str]:
    """The arms that may be taken at all."""
    able = (name for name, arm in contest.arms.items() if arm.has_verdicts and not arm.holds_no_load)
    return [name for name in able if not _is_unfinished(contest, name)]


def choose(contest: Contest, requirements: Sequence[str]) -> Choice:
    limits, is_sweep = limits_of(contest, requirements), contest.run.manifest.sweep is not None
    failing = _failing(contest)
    advice = _advice(contest, limits, failing)
    holds_a_load = not all(arm.holds_no_load for arm in contest.arms.values())
    return Choice(
        advice=advice,
        limits=advice if limits else None,
        fastest=None if is_sweep else _lead(contest, "speed", failing),
        most_accurate=_lead(contest, "accuracy", failing),
        most_in_time=_lead(contest, "in_time", failing),
        cheapest=_lead(contest, "cost", failing),
        most_load=_lead(contest, "load", failing) if holds_a_load else None,
        failing=failing,
    )


def _is_unfinished(contest: Contest, name: str) -> bool:
    """A sweep that stopped has still shown the loads that it held, and a race a random sample of the cases."""
    arm = contest.arms[name]
    return arm.has_stopped and not arm.scenario.load.race and (arm.rates_held is None or arm.holds_no_load)


def _failing(contest: Contest) -> list[str]:
    coverage = {name: FIGURES["coverage"].value(contest.arms[name]) or 0 for name in contest.best_first("coverage")}
    most = max((coverage[name] for name in coverage if not _is_unfinished(contest, name)), default=0)
    return [name for name in coverage if _is_unfinished(contest, name) or most - coverage[name] > EQUAL_COVERAGE + 1e-9]


def _lead(contest: Contest, aspect: str, failing: list[str]) -> Lead | None:
    """None where there is no rival. In a share, a missing verdict already counts against an arm."""
    ranked = contest.best_first(aspect)
    counts_failures = contest.figure(aspect).unit == "share"
    eligible = [
        name for name in ranked if name not in failing or (counts_failures and not _is_unfinished(contest, name))
    ]
    if not eligible or len(ranked) < 2:
        return None
    unbeaten = (name for name in eligible if not _losses(contest, aspect, name, eligible))
    best = next(unbeaten, eligible[0])  # Its own score may be of easier cases than those that it shares with a rival.
    gaps = [contest.gap(aspect, name, best) for name in ranked if name != best]
    level = [gap.arm for gap in gaps if gap.standing != "worse"]
    arms = [best, *(name for name in level if name in eligible)]
    gives_up = _given_up(contest, arms, _worth_a_look(contest, best, [name for name in ranked if name not in failing]))
    return Lead(
        arms=arms,
        values={name: contest.figure(aspect).value(contest.arms[name]) for name in arms},
        gaps=gaps,
        left_out=[name for name in level if name not in arms],
        gives_up=[gap for gap in gives_up if gap.aspect != aspect],
    )


def _losses(contest: Contest, aspect: str, arm: str, rivals: list[str]) -> list[Gap]:
    gaps = (contest.gap(aspect, arm, rival) for rival in rivals if rival != arm)
    return [gap for gap in gaps if gap.standing == "worse"]


def _worth_a_look(contest: Contest, arm: str, rivals: list[str]) -> list[str]:
    """Nobody minds being slower or dearer than a judge that is far less accurate."""
    accuracy = {name: FIGURES["overall_accuracy"].value(contest.arms[name]) or 0 for name in (arm, *rivals)}
    return [name for name in rivals if accuracy[name] >= accuracy[arm] - WORTH_A_LOOK]


def _given_up(contest: Contest, arms: list[str], rivals: list[str]) -> Iterator[Gap]:
    """The first arm's gap in each respect in which all the arms are surely, and not slightly, worse than a rival."""
    aspects = (
        ("accuracy", "cost", "load")
        if contest.run.manifest.sweep
        else ("accuracy", "speed", "tail", "cost", "coverage")
    )
    is_slower = False
    for aspect in aspects:
        for rival in (name for name in contest.best_first(aspect) if name in rivals and name not in arms):
            gaps = [contest.gap(aspect, arm, rival) for arm in arms]
            if all(map(_matters, gaps)) and not (aspect == "tail" and is_slower):
                is_slower |= aspect == "speed"
                yield gaps[0]
                break


def _matters(gap: Gap) -> bool:
    own, rivals = gap.values
    return gap.standing == "worse" and (own is None or rivals is None or not FIGURES[gap.figure].equals(rivals, own))


def _checked(contest: Contest, name: str, limits: list[Limit]) -> Checked:
    """A gate fails on a figure that the run lacks, such as a cost with no price. But the arm may meet the limit."""
    arm = contest.arms[name]
    if not len(arm.scored.decided):
        return Checked("unsure", [])
    found = [finding for limit in limits if limit.applies_to(name) for finding in findings(limit, arm)]
    if not arm.has_verdicts:
        return Checked("fails", found)
    found = [replace(each, verdict="unsure") if each.note == "no figure" else each for each in found]
    verdicts = {each.verdict for each in found} | ({"unsure"} if arm.holds_no_load else set())
    return Checked("fails" if "fails" in verdicts else "unsure" if "unsure" in verdicts else "holds", found)


def _advice(contest: Contest, limits: list[Limit], failing: list[str]) -> Advice:
    checked = {name: _checked(contest, name, limits) for name in contest.arms}
    names = candidates(contest)
    advice = Advice(requirements=[limit.text for limit in limits], arms=checked)
    if not names:
        return replace(advice, failing=[name for name in failing if checked[name].verdict == "holds"])
    rule = Rule(contest, limits, names)
    outcome, sureness, useless = rule.outcome(), rule.sureness(), rule.no_better_than_constant()
    reasons = [contest.gap(aspect, name, rival) for name, (aspect, rival) in outcome.losses.items()]
    slower = _slower_in_the_tail(contest, outcome.winners)
    take = sorted((name for name in outcome.winners if name not in slower), key=lambda name: -sureness[name])
    take = [name for name in take if sureness[name] >= SURE] or take
    reasons += slower.values()
    hoped = rule.outcome([name for name in names if checked[name].verdict != "fails" and name not in useless]).winners
    least = min((sureness[name] for name in take), default=None)
    rivals = [gap.arm for gap in reasons if gap.arm not in failing]
    if take and rule.order[0] in ("accuracy", "in_time"):
        rivals = _worth_a_look(contest, take[0], rivals)
    doubts = [gap for gap in reasons if sureness[gap.arm] > 1 - SURE and gap.arm not in outcome.winners]
    is_open = any(share > 1 - SURE for share in sureness.values()) if least is None else least < SURE
    return replace(
        advice,
        arms={name: replace(each, sureness=sureness.get(name, 0)) for name, each in checked.items()},
        take=take,
        no_better_than_constant=useless,
        sureness=least,
        reasons=reasons,
        doubts=doubts,
        gives_up=list(_given_up(contest, take, rivals)) if take else [],
        failing=[name for name in failing if checked[name].verdict == "holds" and name not in take],
        take_if_settled=[] if set(hoped) & set(outcome.winners) else hoped,
        remedy=_remedy(rule, [checked[name] for name in take], doubts) if is_open else None,
    )


def _slower_in_the_tail(contest: Contest, equals: list[str]) -> dict[str, Gap]:
    """Among judges that the rule finds equal, one is not taken if `check` would fail it against another."""
    losses = {
        name: _losses(contest, "tail", name, equals) or _losses(contest, "speed", name, equals) for name in equals
    }
    return {} if all(losses.values()) else {name: gaps[0] for name, gaps in losses.items() if gaps}


def _remedy(rule: Rule, taken: list[Checked], doubts: list[Gap]) -> Remedy:
    """A limit or a comparison may need what more cases alone cannot give."""
    of_limits = [each.remedy for checked in taken for each in checked.findings if each.remedy]
    if other := [each for each in of_limits if each.needs not in ("samples", "room")]:
        return other[0]
    if not (times := rule.times_to_settle() or max((each.amount or 0 for each in of_limits), default=0)):
        return Remedy("room")
    needs_turns = any(gap.remedy and gap.remedy.needs == "turns" for gap in doubts)
    return Remedy("turns" if needs_turns else "samples", times)
