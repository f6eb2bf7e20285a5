"""What the tables of a scenario share: their base, and numbers with their limits."""

from typing import Annotated

from msgspec import Meta, Struct

MAX_IN_FLIGHT = 10_000
MIN_RATE = 0.001
MAX_RATE = 200_000
QUOTA_PERIOD_S = 60  # Quotas are mostly by the minute.
_WEEK_S = 7 * 24 * 3600

Seconds = Annotated[float, Meta(gt=0, le=_WEEK_S)]
Pause = Annotated[float, Meta(ge=0, le=_WEEK_S)]
Dollars = Annotated[float, Meta(ge=0, le=1e9)]
InFlight = Annotated[int, Meta(ge=1, le=MAX_IN_FLIGHT)]
Rate = Annotated[float, Meta(ge=MIN_RATE, le=MAX_RATE)]
Count = Annotated[int, Meta(ge=1, le=10**9)]
Retries = Annotated[int, Meta(ge=0, le=100)]
Seed = Annotated[int, Meta(ge=0, le=2**32)]


class Section(Struct, frozen=True, omit_defaults=True):
    pass
