"""What the coordinator and a worker say to each other, over the worker's standard input and output.

They are pickled, since both ends are this installation and a path need not be valid Unicode.
"""

import pickle
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, Literal

from msgspec import Struct

from jevtime.model.records import Attempt
from jevtime.model.scenario import Scenario
from jevtime.model.vocabulary import StampSource
from jevtime.runner.rules.budget import Budget
from jevtime.runner.rules.turns import Turn

PIPE_BYTES = 2**20  # so that a worker need not wait for the coordinator to read


class States(Struct):
    """Some more of the cases' states. All come before the setup."""

    states: list[bytes]


class SharedStates(Struct):
    """In place of `States`: where they are in a file of this machine."""

    path: str
    edges: Sequence[int]  # where each begins, and where the last ends


class Setup(Struct):
    scenario: Scenario
    arms: list[str]
    folder: Path  # the scenario's
    sitting: int
    origin_ns: int  # on the worker's own machine
    coordinator_host: str


class SendFiller(Struct):
    """One unscored call."""

    arm: str
    judge: str
    phase: Literal["startup", "warmup"]
    marker: str
    budgets: dict[str, Budget]  # by judge


class PrepareTurn(Struct):
    """Opens the turn's connections. `Go` then starts it, on all workers at once."""

    turn: Turn
    budgets: dict[str, Budget]
    is_sweep: bool


class Go(Struct):
    pass


class Stop(Struct):
    """Start nothing new. The end of the input means more: abandon what is in flight, and exit."""

    only_this_order: bool


HostWish = Literal["check", "settle"]  # see `coordinator/host_keeper.py`


class HostNews(Struct):
    """Of the process that serves a user's code: a wish is granted, or else this is its state."""

    judge: str
    granted: HostWish | None = None
    is_paused: bool = False
    problem: str = ""  # why it is gone for good


class HostRequest(Struct):
    judge: str
    wish: HostWish | None  # None: the worker is paused, and has no call in flight


class Batch(Struct):
    lines: bytes  # records, as the log holds them


class Done(Struct):
    problem: str = ""  # why the arm cannot go on
    filler: Attempt | None = None  # the reply to `SendFiller`
    stamps: StampSource | None = None  # the reply to `Setup`


class Refused(Struct):
    """The worker met bad input: a missing key, say."""

    message: str


Command = States | SharedStates | Setup | SendFiller | PrepareTurn | Go | Stop | HostNews
Report = Batch | Done | Refused | HostRequest


def send(stream: IO[bytes], message: Command | Report) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def receive(stream: IO[bytes]) -> Iterator[Any]:
    """Until the other end closes, also in the middle of a message."""
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)
