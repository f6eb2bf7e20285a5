"""The kinds of arm, and their keys. A dialect with keys of its own adds a kind in its own file."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from jevtime.model.bounds import Count, Dollars, Pause, Retries, Seconds, Section
from jevtime.model.price import Price


class Arm(Section, frozen=True):
    """An imported arm is no more than this."""

    dialect: str = ""
    grid: str | None = None  # the table whose `vary` made this arm
    varied: dict[str, str] = {}  # each factor, and this arm's value as its name shows it


GRID_FIELDS = ("grid", "varied")  # jevtime writes these; a scenario cannot


class ServerArm(Arm, frozen=True):
    """A judge behind a URL."""

    is_code: ClassVar[bool] = False  # the user's own, which the run serves
    command_keys: ClassVar[tuple[str, ...]] = ("start",)
    unused_keys: ClassVar[tuple[str, ...]] = ()  # those below that this kind of arm cannot take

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
    cooldown: Pause = 0.0
    timeout: Seconds | None = None  # these three replace the load's
    retries: Retries | None = None
    backoff: Pause | None = None


class GenerativeArm(ServerArm, frozen=True):
    """A model that is prompted for a verdict."""

    max_tokens: Count = 1024
    max_tokens_field: str | None = None
    stream: bool = False
    system: str | None = None
    prompt: str | None = None
    schema: dict[str, Any] | None = None
    output: Literal["json_schema", "json_object", "text"] | None = None
    pattern: str | None = None
    probabilities: Literal["logprobs", "stated"] | None = None
    label_map: dict[str, str | int | bool] = {}  # the model's own labels, and the options that they mean


class CascadeArm(Arm, frozen=True, kw_only=True):
    """Asks `first`, and `fallback` too unless that gives a verdict, at least as certain as any threshold."""

    first: str
    fallback: str
    threshold: Annotated[float, Meta(ge=0, le=1)] | None = None
