"""A scenario's keys, their types and their limits."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from jevtime.model.question import Question

MAX_IN_FLIGHT = 10_000
MAX_RATE = 200_000
GENERATIVE = ("chat", "responses", "messages")
_WEEK_S = 7 * 24 * 3600

Address = tuple[str, int]
Seconds = Annotated[float, Meta(gt=0, le=_WEEK_S)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
InFlight = Annotated[int, Meta(ge=1, le=MAX_IN_FLIGHT)]
Rate = Annotated[float, Meta(ge=0.001, le=MAX_RATE)]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Seed = Annotated[int, Meta(ge=0, le=2**32)]


class Section(Struct, frozen=True, omit_defaults=True):
    pass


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
    arrivals: Literal["constant", "poisson"] | None = None  # constant, but Poisson in a search
    max_in_flight: InFlight = 1024
    duration: Seconds | None = None
    warmup: Annotated[int, Meta(ge=0, le=10_000)] = 3
    timeout: Seconds = 60.0
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    passes: Annotated[int, Meta(ge=1, le=1000)] = 1
    order: Literal["interleaved", "block"] | None = None
    connections: Literal["reuse", "new"] = "reuse"
    fresh: bool = False
    workers: Annotated[int, Meta(ge=1, le=256)] = 1
    seed: Seed = 0


class Level(Section, frozen=True):
    """One load: a closed loop of `concurrency` requests, or an open loop at `rate` per second."""

    concurrency: InFlight | None = None
    rate: Rate | None = None

    def __str__(self) -> str:
        if self.rate is not None:
            return f"{self.rate:g}/s"
        return "serial" if self.concurrency == 1 else f"{self.concurrency} in flight"


class Sweep(Section, frozen=True):
    levels: tuple[Level, ...] = ()
    slo: str | None = None


class Price(Section, frozen=True):
    input: Dollars = 0  # per million tokens
    output: Dollars = 0
    cached: Dollars | None = None
    request: Dollars = 0  # per answered request

    def of(self, input_tokens: int | None, output_tokens: int | None, cached_tokens: int | None) -> float | None:
        """None when a count that has a price is unknown."""
        if (self.input and input_tokens is None) or (self.output and output_tokens is None):
            return None
        saved = (self.input - self.cached) * (cached_tokens or 0) if self.cached is not None else 0
        return self.request + (self.input * (input_tokens or 0) - saved + self.output * (output_tokens or 0)) / 1e6


class AnswerPaths(Section, frozen=True):
    """Where an `http` arm's reply holds the answer to one question."""

    label: str | None = None
    probabilities: str | None = None
    score: str | None = None
    threshold: float | None = None
    label_map: dict[str, str | int | bool] = {}


class Arm(Section, frozen=True):
    dialect: str = ""
    url: str = ""
    model: str | None = None
    key_env: str | None = None
    key_header: str | None = None
    headers: dict[str, str] = {}
    body: dict[str, Any] = {}
    price: Price | None = None
    max_cost: Dollars | None = None
    max_rpm: Annotated[float, Meta(ge=0.01, le=1e8)] | None = None
    ca: str | None = None
    proxy: str | None = None
    connections: Literal["reuse", "new"] | None = None
    start: list[str] = []
    start_timeout: Seconds = 300.0
    cooldown: Annotated[float, Meta(ge=0, le=_WEEK_S)] = 0.0
    # systemone
    wrap: str | None = None
    # chat, responses and messages
    max_tokens: Count = 1024
    max_tokens_field: str | None = None
    stream: bool = False
    system: str | None = None
    prompt: str | None = None
    schema: dict[str, Any] | None = None
    output: Literal["json_schema", "json_object", "text"] | None = None
    pattern: str | None = None
    probabilities: Literal["logprobs", "stated"] | None = None
    # http
    answers: dict[str, AnswerPaths] = {}
    usage: dict[Literal["input", "output"], str] = {}
    # cascade
    first: str | None = None
    fallback: str | None = None
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None


def address_of(arm: Arm) -> Address:
    url = urlsplit(arm.url)
    host = "127.0.0.1" if url.hostname == "localhost" else url.hostname or ""
    return host, url.port or (443 if url.scheme == "https" else 80)


class Scenario(Section, frozen=True):
    arms: dict[str, Arm]
    questions: dict[str, Question] = {}
    cases: CaseSource = field(default_factory=CaseSource)
    load: Load = field(default_factory=Load)

    def judges_of(self, name: str) -> tuple[str, ...]:
        """The arms whose servers a decision of this arm may call."""
        arm = self.arms[name]
        return (arm.first, arm.fallback) if arm.first and arm.fallback else (name,)

    def judges(self, names: list[str]) -> list[str]:
        return list(dict.fromkeys(judge for name in names for judge in self.judges_of(name)))

    @property
    def orders(self) -> int:
        """The requests that one judge gets for one decision."""
        return 2 if any(question.both_orders for question in self.questions.values()) else 1
