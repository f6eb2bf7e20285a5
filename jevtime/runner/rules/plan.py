"""What a run will do, as far as that is known before anything is sent."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from msgspec import Struct, field

from jevtime.dialects import dialect_of, endpoint_of
from jevtime.dialects.dialect import Dialect
from jevtime.model.arrivals import ArrivalLog
from jevtime.model.case import Case
from jevtime.model.endpoint import Address, Endpoint, address_of
from jevtime.model.scenario import Caps, Level, Load, Scenario, Sweep
from jevtime.model.vocabulary import ArmOrder

WAVES = 12  # A turn under load fills each slot this often, or at a rate it lasts this many latencies.


class Plan(Struct, frozen=True, dict=True):
    scenario: Scenario
    arms: list[str]
    cases: list[Case]
    folder: Path  # the scenario's paths are relative to it
    sweep: Sweep | None = None
    arrival_log: ArrivalLog | None = None
    functions: dict[str, bytes] = {}  # pickled, by the `python` that stands for each; never stored
    has_default_duration: bool = False  # of a sweep's levels, which may then grow
    room_in_flight: int = 0  # how far a default max_in_flight may grow for a slow judge
    caps: Caps = field(default_factory=Caps)

    @property
    def load(self) -> Load:
        return self.scenario.load

    @property
    def is_search(self) -> bool:
        return self.sweep is not None and not self.sweep.levels

    @property
    def grows_in_rounds(self) -> bool:
        """Whether the figures of all arms so far decide how many more cases each is sent."""
        return self.load.precision is not None or self.load.race

    @property
    def is_shuffled(self) -> bool:
        """Whether it may conclude from its first cases, which must then be like the rest."""
        return self.load.race or self.is_search

    @property
    def is_open_ended(self) -> bool:
        """Whether jevtime, and not the user, decides how much is sent."""
        return self.is_search or self.has_default_duration or self.grows_in_rounds

    @cached_property
    def has_caps(self) -> bool:
        has_own_caps = any(arm.max_cost is not None for arm in self.scenario.servers.values())
        return has_own_caps or self.is_open_ended or self.caps != Caps()

    @property
    def is_paced(self) -> bool:
        return self.is_search or any(level.rate for level in self.levels)

    @property
    def levels(self) -> Sequence[Level]:
        """The loads that are known beforehand. A search has none."""
        if self.sweep:
            return self.sweep.levels
        if self.load.rate:
            return [Level(rate=self.load.rate)]
        reuses_cases = self.load.duration and not self.load.precision
        return [
            Level(concurrency=self.load.concurrency if reuses_cases else min(self.load.concurrency, len(self.cases)))
        ]

    @property
    def order(self) -> ArmOrder:
        """Arms take turns, unless each has loads of its own or that would change what is measured."""
        if len(self.arms) == 1 or self.is_search:
            return "block"
        if self.load.order:
            return self.load.order
        servers_would_compete = len(starters(self.scenario, self.arms)) > 1
        return "block" if servers_would_compete or self._no_worker_sees_the_queue else "interleaved"

    @property
    def _no_worker_sees_the_queue(self) -> bool:
        return self.load.workers > 1 and any(level.rate for level in self.levels)

    @cached_property
    def longest_state(self) -> bytes:
        return bytes(max((case.state for case in self.cases), key=len))

    @cached_property
    def dialects(self) -> dict[str, Dialect]:
        servers = self.scenario.servers
        return {judge: dialect_of(servers[judge], self.scenario.questions) for judge in self.scenario.judges(self.arms)}

    def cache_of(self, judge: str) -> Endpoint | str:
        """Equal for judges that would share a cache. Each arm of the user's own code has a process to itself."""
        arm = self.scenario.servers[judge]
        return judge if arm.is_code else endpoint_of(arm)

    def groups(self, arms: list[str]) -> list[list[str]]:
        """The arms that take turns with each other, and whose servers are up at the same time."""
        if arms and self.order == "interleaved":
            return [arms]
        if self.load.order or self.is_search or self._no_worker_sees_the_queue:
            return [[arm] for arm in arms]
        by_servers: dict[frozenset[str], list[str]] = {}  # only the servers must be kept apart
        for arm in arms:
            by_servers.setdefault(frozenset(starters(self.scenario, [arm])), []).append(arm)
        return list(by_servers.values())

    def decisions_at(self, level: Level) -> int | None:
        """For each arm, and before any that `precision` adds. None where that depends on the judge's speed."""
        duration = level.duration or self.load.duration
        if duration is None or self.load.precision:
            return len(self.cases)
        if level.rate is None:
            return None
        return max(1, math.ceil(level.rate * duration - 1e-9))


def starters(scenario: Scenario, arms: list[str]) -> list[str]:
    """The arms whose `start` these arms need. Arms with one address share one server, unless each has its own."""
    servers = scenario.servers
    by_server: dict[tuple[Address, tuple[str, ...]], str] = {}
    for judge in scenario.judges(arms):
        address = address_of(servers[judge].url)
        for name in (judge, *servers):
            if servers[name].start and address_of(servers[name].url) == address:
                by_server.setdefault((address, tuple(servers[name].start)), name)
                break
    return list(by_server.values())
