"""The schedule: a plan and its progress go in, and what comes next comes out.

- Levels follow one another, and so do the passes within a level.
- Arms that run together advance in rounds, in which each has one turn.
- The order of a round is random, and the round after it is its reverse, so that neither a trend nor a neighbour
  favours an arm.
- A turn is long against its ramp-up. Where the work is too little for two, the arms run as blocks.
- A quota refills while other arms have their turns. So an arm that meets one keeps its turn to the end, and a sweep,
  which looks for such limits, gives each arm a whole level at a time.
- Where a marker must alter the cases, a turn waits for their verdicts, which are asked for at the same load.
"""

import math
import random
from itertools import product

from msgspec import Struct
from msgspec.structs import asdict, replace

from jevtime.model.marker import make_marker
from jevtime.model.scenario import Level
from jevtime.runner.rules import lengths, race, warm_up
from jevtime.runner.rules.marking import Marking, marker_seed, needs_two_calls, policy_of
from jevtime.runner.rules.pacing import Replay
from jevtime.runner.rules.plan import WAVES, Plan
from jevtime.runner.rules.progress import Backlog, Progress
from jevtime.runner.rules.turns import CountedTurn, PacedTurn, TimedTurn, Turn, usual_in_flight
from jevtime.runner.rules.unaltered import Verdicts

_SLOTS_FOR_EACH = 4  # request that is usually in flight, since load slows a judge
_USUAL_SERIAL_TURN = 10
_QUICK_SERIAL_TURN_NS = 10**8  # a quick judge's turn may grow to this length, which is short against a machine's wander
_FEWEST_QUICK_ROUNDS = 50
_MOST_ROUNDS_UNDER_LOAD = 20
_LONGEST_PACED_TURN_S = 60  # so that in a slow run of many hours, the arms meet the same times of day
_LONGEST_SLICE_NS = 10**9
_FEWEST_RATE_LIMITED = 3
_STRAY_RATE_LIMITED = 0.05  # up to this share of 429s is no sign of a quota


class LevelDone(Struct, frozen=True):
    arm: str
    level: int


class Work(Struct, frozen=True):
    """All that one arm has to do in one level and pass."""

    arm: str
    load: Level
    level: int
    pass_number: int
    total: int | None  # decisions; None where it ends by time
    backlog: Backlog
    unsent: frozenset[int] = frozenset()  # in a later pass: the cases that the first never sent


def next_step(plan: Plan, progress: Progress, group: list[str], salt: str) -> Turn | LevelDone | None:
    """`salt` makes this sitting's markers its own."""
    running = [arm for arm in group if arm not in progress.stopped]
    numbers = {arm: _first_unfinished_level(progress, arm) for arm in running}
    if not running or (load := _load_of(plan, progress, running[0], min(numbers.values()))) is None:
        return None
    level = min(numbers.values())
    arms = [arm for arm in running if numbers[arm] == level]
    for pass_number in range(plan.load.passes):
        work = [_work(plan, progress, arm, load, level, pass_number) for arm in arms]
        if unfinished := [each for each in work if _is_unfinished(plan, each)]:
            return _after_its_verdicts(plan, progress, _next_turn(plan, progress, group, unfinished, salt))
    if plan.grows_in_rounds and not all(is_complete(plan, progress, arm) for arm in progress.stopped):
        return None  # a resume takes all arms further
    return LevelDone(arm=arms[0], level=level)


def next_warm_up_marker(plan: Plan, progress: Progress, arm: str, judge: str, salt: str) -> str | None:
    """Of the next warm-up call, or None when the warm-up is over."""
    calls = progress.warm_ups[arm, judge]
    policy = policy_of(plan, judge, progress.caches(judge))
    call = warm_up.next_call(calls, plan.load.warmup, looks_for_cache=plan.load.markers and policy == "never")
    if policy == "each round" and not plan.dialects[judge].marker_alters_case:
        seed = marker_seed(salt, arm, judge, level=0)
        first_marker = Marking(policy=policy, seed=seed, case_count=len(plan.cases)).marker(decision=0)
        is_last = call is not None and len(calls) == plan.load.warmup - 1
        went_on = call is None and len(calls) > plan.load.warmup and calls[-1].marker != first_marker
        if is_last or went_on:  # so that the first case finds the prompt cached
            return first_marker
    if call is None:
        return None
    if call == "unmarked" or not plan.load.markers:
        return ""
    if call == "repeat":
        return calls[-1].marker
    return make_marker(salt, arm, judge, len(calls))


def is_complete(plan: Plan, progress: Progress, arm: str) -> bool:
    if plan.load.precision and arm in progress.stopped and progress.backlogs[arm, 0, 0].start >= len(plan.cases):
        servers = (plan.scenario.servers[judge] for judge in plan.scenario.judges_of(arm))
        if any(server.max_cost is not None for server in servers):
            return True  # the scenario itself says where to end
    return _load_of(plan, progress, arm, _first_unfinished_level(progress, arm)) is None


def _first_unfinished_level(progress: Progress, arm: str) -> int:
    return sum(name == arm for name, _ in progress.finished_levels)


def _load_of(plan: Plan, progress: Progress, arm: str, level: int) -> Level | None:
    if not plan.is_search:
        return plan.levels[level] if level < len(plan.levels) else None
    from jevtime.runner.rules.search import next_level  # numpy is slow to import

    return progress.loads.get((arm, level)) or next_level(plan, progress, arm)


def _work(plan: Plan, progress: Progress, arm: str, load: Level, level: int, pass_number: int) -> Work:
    if load.rate and lengths.may_lengthen(plan, progress, arm):
        load = progress.loads.get((arm, level)) or lengths.paced_level(plan, load.rate, progress.latency_ns(arm))
    total = plan.decisions_at(load)
    unsent: frozenset[int] = frozenset()
    if pass_number:
        total = min(len(plan.cases), progress.backlogs[arm, level, 0].reached)
        sent = progress.first_markers[arm]
        if len(sent) < total:
            unsent = frozenset(range(total)) - sent.keys()
    elif plan.load.precision:
        from jevtime.runner.rules.precision import decisions_wanted

        total = decisions_wanted(plan, progress)
    elif plan.load.race:
        total = race.decisions_wanted(plan, progress, arm)
    backlog = progress.backlogs[arm, level, pass_number]
    return Work(arm=arm, load=load, level=level, pass_number=pass_number, total=total, backlog=backlog, unsent=unsent)


def _duration_ns(plan: Plan) -> int:
    return round((plan.load.duration or 0) * 1e9)


def _next_decision(work: Work) -> int:
    number = work.backlog.start
    while number in work.unsent or number in work.backlog.done_later:
        number += 1
    return number


def _is_unfinished(plan: Plan, work: Work) -> bool:
    if work.total is None:
        return work.backlog.window_ns < _duration_ns(plan)
    return _next_decision(work) < work.total


def _next_turn(plan: Plan, progress: Progress, group: list[str], unfinished: list[Work], salt: str) -> Turn:
    size = _round_size(plan, progress, group, unfinished[0])

    def round_of(work: Work) -> int:
        return (work.backlog.window_ns if work.total is None else _next_decision(work)) // size

    this_round = min(map(round_of, unfinished))
    order = order_of_round(group, this_round + unfinished[0].level, plan.load.seed)
    work = min(unfinished, key=lambda each: (round_of(each), order.index(each.arm)))
    shares_its_time = len(group) > 1 and not plan.sweep and not _meets_a_quota(work.backlog)
    takes_turns = shares_its_time or plan.grows_in_rounds
    boundary = (this_round + 1) * size if takes_turns else None
    return _turn(plan, progress, work, boundary, salt)


def _meets_a_quota(backlog: Backlog) -> bool:
    return backlog.rate_limited >= max(_FEWEST_RATE_LIMITED, _STRAY_RATE_LIMITED * backlog.attempts)


def order_of_round(arms: list[str], number: int, seed: int) -> list[str]:
    order = random.Random(f"{seed} {number // 2}").sample(arms, len(arms))
    return order[::-1] if number % 2 else order


def _round_size(plan: Plan, progress: Progress, group: list[str], work: Work) -> int:
    """In decisions, or in nanoseconds where the work ends by time."""
    if work.total is None:
        return max(1, min(_LONGEST_SLICE_NS, _duration_ns(plan) // _MOST_ROUNDS_UNDER_LOAD))
    slowest_ns = max(progress.latency_ns(arm) for arm in group)
    if work.load.concurrency == 1:
        usual = min(_USUAL_SERIAL_TURN, len(plan.cases) // 20)
        quick = min(_QUICK_SERIAL_TURN_NS // slowest_ns, work.total // _FEWEST_QUICK_ROUNDS) if slowest_ns else 0
        return max(1, usual, quick)
    if plan.load.race:
        return WAVES * plan.load.concurrency
    planned = plan.decisions_at(work.load) or work.total
    most_rounds = _MOST_ROUNDS_UNDER_LOAD
    if work.load.rate is None:
        in_flight: float = work.load.concurrency or 1
    else:
        slowest_s = slowest_ns / 1e9 or max(map(plan.scenario.timeout_s, group))
        in_flight = work.load.rate * slowest_s
        most_rounds = max(most_rounds, math.ceil(planned / work.load.rate / _LONGEST_PACED_TURN_S))
    smallest = math.ceil(WAVES * in_flight)
    rounds = min(most_rounds, planned // smallest)
    return math.ceil(planned / rounds) if rounds else smallest


def _turn(plan: Plan, progress: Progress, work: Work, boundary: int | None, salt: str) -> Turn:
    start = _next_decision(work)
    stop = min(work.total or 0, boundary or math.inf)
    ends_at_stop = work.total is not None and work.load.rate is None
    end = stop if ends_at_stop else work.total or math.inf
    cases = range(start, int(min(end, start + len(plan.cases))))
    judges = plan.scenario.judges_of(work.arm)
    markings = {judge: _marking(plan, progress, work, judge, salt, cases) for judge in judges}
    common = Turn(
        arm=work.arm,
        load=work.load,
        level=work.level,
        pass_number=work.pass_number,
        total=work.total,
        start=start,
        skip=frozenset(number for number in work.backlog.done_later | work.unsent if start < number < end),
        markings=markings,
        latency_ns=progress.latency_ns(work.arm),
    )
    if work.total is None:
        left_ns = _duration_ns(plan) - work.backlog.window_ns
        if lengths.may_lengthen(plan, progress, work.arm):
            return TimedTurn(
                **asdict(common),
                length_ns=left_ns,
                fewest_per_slot=lengths.fewest_per_slot(work.load.concurrency or 1),
                longest_ns=lengths.LONGEST_LEVEL_S * 10**9 - work.backlog.window_ns,
            )
        return TimedTurn(
            **asdict(common),
            length_ns=min(left_ns, boundary - work.backlog.window_ns) if boundary else left_ns,
            fewest_per_slot=1 if work.load.concurrency == 1 else WAVES,
            longest_ns=left_ns,
        )
    if work.load.rate is not None:
        replay = _replay(plan, count=work.total, in_flight=usual_in_flight(work.load.rate, common.latency_ns))
        return PacedTurn(
            **asdict(common),
            rate=work.load.rate,
            earliest_stop=int(stop),
            replay=replay,
            wanted_slots=min(
                plan.room_in_flight, math.ceil(_SLOTS_FOR_EACH * work.load.rate * common.latency_ns / 1e9)
            ),
        )
    return CountedTurn(**asdict(common), stop=int(stop))


def _replay(plan: Plan, count: int, in_flight: float) -> Replay | None:
    if plan.arrival_log is None:
        return None
    from jevtime.runner.rules.replay import replay_of

    return replay_of(plan.arrival_log, count=count, seed=plan.load.seed, usual_in_flight=in_flight)


def _marking(plan: Plan, progress: Progress, work: Work, judge: str, salt: str, cases: range) -> Marking:
    policy = policy_of(plan, judge, progress.caches(judge))
    if policy == "never":
        is_unchecked = plan.load.markers and not warm_up.could_show_a_cache(progress.warm_ups[work.arm, judge])
        return Marking("never", watches_repeats=is_unchecked and not work.pass_number)
    marking = Marking(policy, seed=marker_seed(salt, work.arm, judge, work.level), case_count=len(plan.cases))
    if not plan.dialects[judge].marker_alters_case:
        sent = progress.first_markers[work.arm]
        first_pass = {case: sent[case] for case in cases if case in sent} if work.pass_number else None
        return replace(marking, first_pass=first_pass)
    if work.pass_number:
        return Marking("never")
    calls = progress.unaltered.get(judge, {})
    if len(cases) < len(plan.cases):  # a short turn is sent only those that it needs
        keys = product((number % len(plan.cases) for number in cases), range(plan.scenario.orders))
        calls = {key: calls[key] for key in keys if key in calls}
    return replace(marking, verdicts=Verdicts(calls, timed_before=progress.seen(work.arm, before_level=work.level)))


def _after_its_verdicts(plan: Plan, progress: Progress, turn: Turn) -> Turn:
    """Returns a turn that asks for the verdicts which this one needs; or else this one, ending where they end.

    A closed loop's are asked for in stretches that double, so that few are wasted where time or money runs out.
    """
    for judge in plan.scenario.judges_of(turn.arm):
        asked = progress.asked[judge]
        if turn.pass_number or asked.start >= len(plan.cases):
            continue
        if not needs_two_calls(plan, judge, progress.caches(judge)):
            continue
        if isinstance(turn, PacedTurn):
            needed = wanted = min(len(plan.cases), turn.total)
        else:
            assert isinstance(turn, CountedTurn | TimedTurn)
            waves = max(WAVES, turn.fewest_per_slot if isinstance(turn, TimedTurn) else 0)
            end = min(len(plan.cases), turn.stop or len(plan.cases))
            needed = min(end, turn.start + waves * (turn.load.concurrency or 1))
            wanted = min(end, max(needed, 2 * turn.start))
        if asked.start < needed:
            return _unaltered_turn(turn, judge, asked, stop=wanted)
        if isinstance(turn, CountedTurn | TimedTurn):
            turn = replace(turn, stop=min(asked.start, turn.stop or asked.start))
    return turn


def _unaltered_turn(turn: Turn, judge: str, asked: Backlog, stop: int) -> Turn:
    common = Turn(
        arm=turn.arm,
        load=turn.load,
        level=turn.level,
        pass_number=0,
        total=stop,
        start=asked.start,
        skip=frozenset(asked.done_later),
        markings={judge: Marking("never")},
        latency_ns=turn.latency_ns,
        unaltered_for=judge,
    )
    if isinstance(turn, PacedTurn):
        return PacedTurn(**asdict(common), rate=turn.rate, earliest_stop=stop, wanted_slots=turn.wanted_slots)
    return CountedTurn(**asdict(common), stop=stop)
