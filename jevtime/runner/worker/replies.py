"""How much of what servers say is kept in the log."""

from collections import Counter

from jevtime.model.records import LONGEST_REPLY
from jevtime.model.secrets import Masker
from jevtime.model.vocabulary import Reason
from jevtime.wire.exchange import Exchange

_ALL_FAULTY = 2**23  # characters of all the replies that held no verdict
_EXAMPLES = 5  # of each reason are kept even past that
_MOST_REASONS = 20


class ReplyKeeper:
    """For one judge in one worker."""

    def __init__(self, mask: Masker) -> None:
        self._mask = mask
        self._room = _ALL_FAULTY
        self._examples = Counter[Reason]()

    def text(self, exchange: Exchange) -> str:
        """With room to spare, so that a key is masked before it could be cut in two."""
        parts = filter(None, (exchange.detail.encode(errors="replace"), exchange.body[: 2 * LONGEST_REPLY]))
        return self._mask(b"\n".join(parts).decode(errors="replace"))[:LONGEST_REPLY]

    def faulty_text(self, exchange: Exchange, reason: Reason) -> str | None:
        self._examples[reason] += 1
        is_example = self._examples[reason] <= _EXAMPLES and len(self._examples) <= _MOST_REASONS
        if self._room <= 0 and not is_example:
            return None
        text = self.text(exchange)
        self._room -= len(text)
        return text
