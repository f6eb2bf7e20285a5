"""A scenario's keys, their types and their limits."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from jevtime.model.arms import Arm, CascadeArm, ServerArm
from jevtime.model.bounds import Count, Dollars, InFlight, Pause, Rate, Retries, Seconds, Section, Seed
from jevtime.model.endpoint import LOOPBACK, Address, address_of
from jevtime.model.question import Question
from jevtime.model.vocabulary import ArmOrder


class CaseSource(Section, frozen=True):
    file: str | None = None  # None: the built-in cases
    state: str | list[str] | None = None
    id: str | None = None
    cluster: str | None = None
    pair: tuple[str, str] | None = None
    chosen: str | None = None
    rejected: str | None = None
    each: dict[str, str | int | bool] = {}
    sample: Count | None = None
    seed: Seed = 0
    limit: Count | None = None


class Load(Section, frozen=True):
    concurrency: InFlight = 1
    rate: Rate | None = None
    arrivals: str | None = None  # constant, poisson or FILE:COLUMN; by default constant, but Poisson in a search
    max_in_flight: InFlight = 1024
    duration: Seconds | None = None
    warmup: Annotated[int, Meta(ge=0, le=10_000)] = 3
    timeout: Seconds = 60.0
    retries: Retries = 0
    backoff: Pause | None = None
    passes: Annotated[int, Meta(ge=1, le=1000)] = 1
    order: ArmOrder | None = None
    connections: Literal["reuse", "new"] = "reuse"
    fresh: bool = False
    deadline: Seconds | None = None  # only for judging the figures: no request is cut off at it
    markers: bool = True
    precision: Annotated[float, Meta(ge=0.001, le=0.5)] | None = None
    race: bool = False
    require: tuple[str, ...] = ()  # The limits of the choice, unless a report is given others.
    need: Rate | None = None  # The decisions a second at which every judge is costed.
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    seed: Seed = 0

    @property
    def deadline_ms(self) -> float | None:
        return self.deadline and self.deadline * 1000


class Level(Section, frozen=True):
    """One load: a closed loop of `concurrency` requests, or an open loop at `rate` per second."""

    concurrency: InFlight | None = None
    rate: Rate | None = None
    duration: Seconds | None = None  # where jevtime chose it
    rest: Seconds | None = None  # Nothing is sent for so long beforehand, so that a spent quota refills.

    def __str__(self) -> str:
        if self.rate is not None:
            return f"{self.rate:g}/s"
        return "serial" if self.concurrency == 1 else f"{self.concurrency} in flight"


class Sweep(Section, frozen=True):
    levels: tuple[Level, ...] = ()
    slo: str | None = None
    need: Rate | None = None  # the rate to size a deployment for


class Caps(Section, frozen=True):
    """What one command may spend. They are not stored, so a resume gives them anew."""

    max_cost: Dollars | None = None  # for all judges together
    max_calls: Count | None = None  # for each judge


class Patience(Struct, frozen=True):
    """How long one judge is waited for, and how often it is asked again."""

    timeout_s: float
    retries: int
    backoff_s: float | None  # None: the usual one


class Scenario(Section, frozen=True):
    arms: dict[str, Arm]
    questions: dict[str, Question] = {}
    cases: CaseSource = field(default_factory=CaseSource)
    load: Load = field(default_factory=Load)

    def arms_called(self, name: str) -> list[str]:
        """The arm of that name, or all the arms of that grid."""
        return [own_name for own_name, arm in self.arms.items() if name in (own_name, arm.grid)]

    def sharing_caps(self, judge: str) -> list[str]:
        """A grid's `max_cost` and `max_rpm` are written once, and hold for its arms together."""
        grid = self.arms[judge].grid
        return self.arms_called(grid) if grid else [judge]

    def judges_of(self, name: str) -> tuple[str, ...]:
        """The arms whose servers a decision of this arm may call."""
        arm = self.arms[name]
        return (arm.first, arm.fallback) if isinstance(arm, CascadeArm) else (name,)

    def may_be_down(self, name: str, judge: str) -> bool:
        """Whether the arm has a fallback for just that."""
        arm = self.arms[name]
        return isinstance(arm, CascadeArm) and not arm.threshold and judge == arm.first

    def patience_with(self, judge: str) -> Patience:
        """The judge's own keys, or else the load's. They also hold where a cascade calls it."""
        arm = self.servers[judge]
        return Patience(
            timeout_s=self.load.timeout if arm.timeout is None else arm.timeout,
            retries=self.load.retries if arm.retries is None else arm.retries,
            backoff_s=self.load.backoff if arm.backoff is None else arm.backoff,
        )

    def timeout_s(self, name: str) -> float:
        """Of one call to each of the arm's judges."""
        return sum(self.patience_with(judge).timeout_s for judge in self.judges_of(name))

    @property
    def servers(self) -> dict[str, ServerArm]:
        """The arms that have a URL."""
        return {name: arm for name, arm in self.arms.items() if isinstance(arm, ServerArm)}

    def server_of(self, judge: str) -> Address | str:
        """Equal for judges on one server. Each arm of the user's own code has a process to itself."""
        arm = self.servers[judge]
        return judge if arm.is_code else address_of(arm.url)

    def is_remote(self, name: str) -> bool:
        """Whether the arm is known to call another machine."""
        servers = (self.servers[judge] for judge in self.judges_of(name) if judge in self.servers)
        return any(server.url and address_of(server.url).host != LOOPBACK for server in servers)

    def judges(self, names: list[str]) -> list[str]:
        return list(dict.fromkeys(judge for name in names for judge in self.judges_of(name)))

    @property
    def orders(self) -> int:
        """The requests that one judge gets for one decision."""
        return 2 if any(question.both_orders for question in self.questions.values()) else 1
