"""What a provider charges."""

from jevtime.model.bounds import Dollars, Section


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
