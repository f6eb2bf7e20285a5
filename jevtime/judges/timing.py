"""When the simulated judge serves each call: its latency, wander, queue, prefix cache and rate limit.

There is no clock here. The caller gives the time, so the server and a simulation in virtual time share one model.
"""

import heapq
import math
import re
from collections import OrderedDict
from collections.abc import Callable
from random import Random
from weakref import WeakKeyDictionary

from msgspec import Struct

from jevtime.model.errors import InputError
from jevtime.model.units import NUMBER, parse_seconds

Latency = Callable[[Random], float]  # draws one service time, in seconds
Wander = Callable[[float, Random], float]  # from the time in seconds to x; service takes exp(x) times as long

_MOST_SIGMA = 10
_BLOCK_CHARACTERS = 16
_CACHE_BLOCKS = 2**19
_ROUNDING = 1e-9


class Service(Struct, frozen=True):
    begin_s: float
    end_s: float
    cached_characters: int = 0
    refused: bool = False


class Tokens(Struct, frozen=True):
    input: int = 0
    output: int = 0


_NO_TOKENS = Tokens()


class Timing:
    """One server. `cache` is the share of the service time that goes on the input; `rate_limit` is calls a second."""

    def __init__(
        self,
        latency: Latency,
        slots: int | None = None,
        wander: Wander | None = None,
        cache: float | None = None,
        rate_limit: float | None = None,
        seed: int = 0,
        per_input_token_s: float = 0,
        per_output_token_s: float = 0,
    ) -> None:
        self._per_input_token_s = per_input_token_s
        self._per_output_token_s = per_output_token_s
        self._latency = latency
        self._wander = wander
        self._input_share = cache
        self._prefixes = PrefixCache()
        self._bucket = None if rate_limit is None else TokenBucket(rate_limit)
        self._slots_free_s = [-math.inf] * (slots or 0)  # a heap; empty where nothing queues
        self._latency_rng = Random(f"latency {seed}")
        self._wander_rng = Random(f"wander {seed}")

    def serve(self, now_s: float, text: str = "", stretch: float = 1.0, tokens: Tokens = _NO_TOKENS) -> Service:
        """Calls must come in order of arrival. `stretch` multiplies the time that this call draws from `latency`."""
        if self._bucket and not self._bucket.take(now_s):
            return Service(begin_s=now_s, end_s=now_s, refused=True)
        begin_s = max(now_s, self._slots_free_s[0]) if self._slots_free_s else now_s
        service_s = self._latency(self._latency_rng) * stretch
        input_s = tokens.input * self._per_input_token_s
        cached_characters = 0
        if self._input_share is not None and text:
            cached_characters = self._prefixes.read(text)
            service_s *= 1 - self._input_share * cached_characters / len(text)
            input_s *= 1 - cached_characters / len(text)
        service_s += input_s + tokens.output * self._per_output_token_s
        if self._wander:
            service_s *= math.exp(self._wander(begin_s, self._wander_rng))
        end_s = begin_s + service_s
        if self._slots_free_s:
            heapq.heapreplace(self._slots_free_s, end_s)
        return Service(begin_s, end_s, cached_characters)


class OrnsteinUhlenbeck:
    """A stationary random process. Values `forgetting_s` apart have a correlation of 1/e.

    Each random generator has a path of its own, so one of these can be given to many servers.
    """

    def __init__(self, deviation: float, forgetting_s: float) -> None:
        self._deviation = deviation
        self._forgetting_s = forgetting_s
        self._latest: WeakKeyDictionary[Random, tuple[float, float]] = WeakKeyDictionary()

    def __call__(self, now_s: float, rng: Random) -> float:
        then_s, value = self._latest.get(rng, (-math.inf, 0.0))  # a new path has forgotten everything
        kept = math.exp((then_s - now_s) / self._forgetting_s)
        value = rng.gauss(kept * value, self._deviation * math.sqrt(1 - kept * kept))
        self._latest[rng] = (now_s, value)
        return value


class PrefixCache:
    """Text in blocks, each known by a hash of all the text up to its end. The least recently used go first."""

    def __init__(self, most_blocks: int = _CACHE_BLOCKS) -> None:
        self._most_blocks = most_blocks
        self._blocks: OrderedDict[int, None] = OrderedDict()

    def read(self, text: str) -> int:
        """Remembers the text, and returns how many of its first characters were known."""
        keys = []
        key = 0
        for start in range(0, len(text), _BLOCK_CHARACTERS)[: self._most_blocks]:
            key = hash((key, text[start : start + _BLOCK_CHARACTERS]))
            keys.append(key)
        known_blocks = sum(key in self._blocks for key in keys)
        for key in reversed(keys):  # a text is forgotten from its end, so what is known of it is always a prefix
            self._blocks[key] = None
            self._blocks.move_to_end(key)
        while len(self._blocks) > self._most_blocks:
            self._blocks.popitem(last=False)
        return min(len(text), known_blocks * _BLOCK_CHARACTERS)


class TokenBucket:
    """It holds the calls of `burst_s` seconds, or one call if that is more, and starts full."""

    def __init__(self, per_s: float, burst_s: float = 1) -> None:
        self._per_s = per_s
        self._size = max(1.0, per_s * burst_s)
        self._tokens = self._size
        self._filled_s = -math.inf

    def take(self, now_s: float) -> bool:
        self._tokens = min(self._size, self._tokens + (now_s - self._filled_s) * self._per_s)
        self._filled_s = now_s
        if self._tokens < 1 - _ROUNDING:
            return False
        self._tokens -= 1
        return True


def parse_latency(text: str) -> Latency:
    match re.split(r"[:,]", text.lower()):
        case [fixed]:
            fixed_s = parse_seconds(fixed)
            return lambda _: fixed_s
        case ["exp" | "exponential", mean]:
            mean_s = parse_seconds(mean)
            return lambda rng: mean_s * rng.expovariate(1)
        case ["uniform", low, high]:
            low_s, high_s = parse_seconds(low), parse_seconds(high)
            return lambda rng: rng.uniform(low_s, high_s)
        case ["lognormal", median, spread] if _is_sigma(spread):
            median_s, sigma = parse_seconds(median), float(spread)
            return lambda rng: median_s * math.exp(rng.gauss(0, sigma))
    raise InputError(f"--latency {text!r}: write 100ms, exp:MEAN, uniform:LOW:HIGH or lognormal:MEDIAN:SIGMA")


def parse_wander(text: str) -> Wander:
    match re.split(r"[:,]", text):
        case [sigma, forgetting] if _is_sigma(sigma) and parse_seconds(forgetting) > 0:
            return OrnsteinUhlenbeck(deviation=float(sigma), forgetting_s=parse_seconds(forgetting))
    raise InputError(f"--wander {text!r}: write SIGMA:TIME, as in 0.08:3s, with SIGMA up to 10 and TIME above 0")


def _is_sigma(text: str) -> bool:
    return bool(re.fullmatch(NUMBER, text)) and float(text) <= _MOST_SIGMA
