"""How much of what servers say is kept in the log."""

from collections import Counter

from jevtime.dialects.dialect import Dialect
from jevtime.dialects.own_words import own_words, words_of
from jevtime.dialects.stream import Stream
from jevtime.model.records import LONGEST_REPLY
from jevtime.model.secrets import Masker
from jevtime.model.vocabulary import Reason
from jevtime.wire.exchange import Exchange

_ALL_FAULTY = 2**23  # characters of all the replies that held no verdict
_EXAMPLES = 5  # of each reason are kept even past that
_MOST_REASONS = 20


class ReplyKeeper:
    """For one judge in one worker."""

    def __init__(self, mask: Masker, dialect: Dialect) -> None:
        self._dialect = dialect
        self._mask = mask
        self._room = _ALL_FAULTY
        self._examples = Counter[Reason]()

    def text(self, exchange: Exchange, stream: Stream | None) -> str:
        """With room to spare, so that a key is masked before it could be cut in two."""
        parts = filter(None, (exchange.detail.encode(errors="replace"), exchange.body[: 2 * LONGEST_REPLY]))
        reply = b"\n".join(parts).decode(errors="replace")
        if self._mask.active and not reply.startswith("{"):
            reply = self._words_with_a_secret(reply, stream) or reply
        return self._mask(reply)[:LONGEST_REPLY]

    def _words_with_a_secret(self, reply: str, stream: Stream | None) -> str | None:
        """A stream spreads a key over its events, where no mask finds it. Its joined words are then kept instead."""
        said = words_of(stream.generation) if stream else own_words(self._dialect, reply)
        words = f"{said.aside}\n{said.answer}".strip()
        return words if self._mask(words) != words else None

    def faulty_text(self, exchange: Exchange, reason: Reason, stream: Stream | None) -> str | None:
        self._examples[reason] += 1
        is_example = self._examples[reason] <= _EXAMPLES and len(self._examples) <= _MOST_REASONS
        if self._room <= 0 and not is_example:
            return None
        text = self.text(exchange, stream)
        self._room -= len(text)
        return text
