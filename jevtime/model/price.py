"""What a provider charges."""

from jevtime.model.bounds import Dollars, Section

_MILLION = 1e6
_DEAREST_WRITE = 2  # times the input price, which Anthropic asks for a cache that lasts an hour


class Price(Section, frozen=True):
    input: Dollars = 0  # per million tokens
    output: Dollars = 0
    cached: Dollars | None = None  # input read from a cache; as `input` unless given
    request: Dollars = 0  # per answered request
    cache_write: Dollars | None = None  # input written to a cache; at least `input` unless given
    hour: Dollars = 0  # for the server, whether it is busy or not

    @property
    def is_by_use(self) -> bool:
        """One that is only by the hour says nothing of what a call is billed besides."""
        return not self.hour or any((self.input, self.output, self.cached, self.cache_write, self.request))

    def of(
        self,
        input_tokens: int | None,
        output_tokens: int | None,
        cached_tokens: int | None = None,
        cache_write_tokens: int | None = None,
    ) -> float | None:
        """The cached and written tokens are parts of the input. None when a count that has a price is unknown."""
        if (self.input and input_tokens is None) or (self.output and output_tokens is None):
            return None
        plain_tokens = input_tokens or 0
        per_million = self.output * (output_tokens or 0)
        for tokens, rate in ((cached_tokens, self.cached), (cache_write_tokens, self.cache_write)):
            if tokens and rate is not None:
                part = min(tokens, plain_tokens)
                plain_tokens -= part
                per_million += rate * part
        per_million += self.input * plain_tokens
        return self.request + per_million / _MILLION

    def most_surcharge(self, cache_write_tokens: int) -> float:
        """How much `of` may be short, where writing to a cache has no price of its own."""
        if self.cache_write is not None:
            return 0
        return (_DEAREST_WRITE - 1) * self.input * cache_write_tokens / _MILLION

    def at_most(self, input_tokens: int, output_tokens: int) -> float:
        """Whatever a cache does with the input."""
        dearest_write = _DEAREST_WRITE * self.input if self.cache_write is None else self.cache_write
        dearest_input = max(self.input, self.cached or 0, dearest_write)
        return self.request + (dearest_input * input_tokens + self.output * output_tokens) / _MILLION
