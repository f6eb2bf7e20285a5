"""A streamed reply, parsed as it comes, and the times at which its parts came.

Each part has the stamp of the read that completed it. Where a read held several, that is an upper bound, with a slack.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from jevtime.dialects.answers import Invalid
from jevtime.dialects.bodies import WRONG_SHAPE, parse_json
from jevtime.dialects.events import EventParser
from jevtime.dialects.generation import Generation
from jevtime.model.records import Reading

_DONE = b"[DONE]"
_EXACT = -1  # in place of a slack
_MOST_UNSENT_TOKENS = 8  # an end token, and a code fence or tags that the server strips


class _Step(Struct, gc=False):
    """A read, and how many pieces of each kind had come with it."""

    stamp_ns: int
    slack_ns: int
    text: int
    arguments: int
    thoughts: int

    @property
    def moment(self) -> tuple[int, int | None]:
        return self.stamp_ns, None if self.slack_ns == _EXACT else self.slack_ns


class _Steps:
    """One array, since hundreds of objects would hold the loop up when the stream ends and they are freed."""

    _WIDTH = len(_Step.__struct_fields__)

    def __init__(self) -> None:
        self._numbers = array("q")

    def add(self, stamp_ns: int, slack_ns: int | None, generation: Generation) -> None:
        slack_ns = _EXACT if slack_ns is None else slack_ns
        self._numbers.fromlist(
            [stamp_ns, slack_ns, len(generation.text), len(generation.arguments), generation.thoughts]
        )

    def __len__(self) -> int:
        return len(self._numbers) // self._WIDTH

    def __getitem__(self, number: int) -> _Step:
        return _Step(*self._numbers[number * self._WIDTH : (number + 1) * self._WIDTH])

    def reaching(self, count: int, pieces: Callable[[_Step], int]) -> _Step:
        """The first with so many pieces, or else the last of all."""
        return self[min(bisect_left(self, count, key=pieces), len(self) - 1)]


class Stream:
    def __init__(self, take: Callable[[Any, Generation, Reading], None]) -> None:
        self.generation = Generation()
        self.has_events = False
        self.has_token = False
        self.problem: Exception | None = None  # the first. It goes on after one, since the usage comes last
        self._take = take
        self._metadata = Reading("compliant")
        self._parser = EventParser()
        self._steps = _Steps()  # from the first token on

    def hear(self, stamp_ns: int, slack_ns: int | None, chunk: bytes) -> bool:
        """Takes the body's next bytes, and says whether the first token has come."""
        generation = self.generation
        for data in self._parser.feed(chunk):
            self.has_events = True
            if data == _DONE:
                continue
            try:
                self._take(parse_json(data), generation, self._metadata)
            except (Invalid, *WRONG_SHAPE) as problem:
                if self.problem is None and data.strip() not in (_DONE, b""):
                    self.problem = problem
        if generation.text or generation.arguments or generation.thoughts:
            self.has_token = True
            self._steps.add(stamp_ns, slack_ns, generation)
        return self.has_token

    def pass_metadata_to(self, reading: Reading) -> None:
        """What the events said of tokens, cost and so on. What the headers said stands."""
        for name, value in asdict(self._metadata).items():
            if not getattr(reading, name):
                setattr(reading, name, value)

    def first_token(self) -> tuple[int | None, int | None]:
        return self._steps[0].moment if self.has_token else (None, None)

    def arrival(self, offset: int) -> tuple[int, int | None]:
        """The stamp and slack of one character of the answer. Past the last, those of the stream's end."""
        piece_ends = list(accumulate(map(len, self.generation.pieces[: offset + 1])))
        return self._steps.reaching(bisect_right(piece_ends, offset) + 1, self._answer_pieces).moment

    def token_gap_ns(self) -> int | None:
        """The mean time between output tokens. Pieces are taken to be of one size, and the server counts the tokens.

        Reasoning that is counted apart may have been hidden or summed up, so then only the answer is timed.
        A few more tokens than pieces were counted but never sent, so they are not in the time between the pieces.
        """
        tokens, reasoning_tokens = self._metadata.output_tokens, self._metadata.reasoning_tokens
        if not tokens or not self.has_token or (self.generation.hides_thoughts and not reasoning_tokens):
            return None

        def pieces(step: _Step) -> int:
            return step.text + step.arguments + (0 if reasoning_tokens else step.thoughts)

        tokens -= reasoning_tokens or 0
        total = pieces(self._steps[len(self._steps) - 1])
        if tokens <= 1 or not total:
            return None
        if 0 < tokens - total <= min(_MOST_UNSENT_TOKENS, total / 2):
            tokens = total
        first, last = self._steps.reaching(1, pieces), self._steps.reaching(total, pieces)
        # A read has the time of its last piece, so this holds however the reads fell.
        timed_tokens = tokens * (total - pieces(first)) / total
        return round((last.stamp_ns - first.stamp_ns) / timed_tokens) if timed_tokens else 0

    def _answer_pieces(self, step: _Step) -> int:
        return step.arguments if self.generation.arguments else step.text
