"""What the coordinator and a worker say to each other, over the worker's standard input and output."""

import pickle
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from msgspec import Struct

from jevtime.model.scenario import Level, Scenario


class Message(Struct, tag=True):
    pass


class States(Message):
    """Some more of the cases' states. All come before the setup."""

    states: list[bytes]


class Setup(Message):
    scenario: Scenario
    arms: list[str]
    folder: str  # the scenario's
    sitting: int
    origin_ns: int  # on the worker's own machine


class Order(Message, kw_only=True):
    arm: str
    budgets: dict[str, float] = {}  # what this worker may still spend on each judge
    workers: int = 1  # that share this order, and so the judge's max_rpm


class Warm(Order):
    judge: str
    count: int
    phase: str = "warmup"


class Turn(Order):
    """Opens the turn's connections. `Go` then starts it, on all workers at once."""

    load: Level
    level: int
    pass_number: int
    start: int  # decisions from here
    stop: int | None
    skip: set[int]  # done already
    seen: dict[str, int]  # for each judge: its endpoint has had the cases below this
    markers: dict[int, dict[int, str]]  # in a later pass: by decision and step, what the first pass sent
    duration_ns: int | None = None
    final: bool = True  # the sending window ends with the duration, rather than with the last response
    drain: bool = False  # wait for the server to work off what timed out
    latency_ns: int = 0  # as warm-up found it
    worker: int = 0


class Go(Message):
    pass


class Stop(Message):
    """Start nothing new. The end of the input means more: abandon what is in flight, and exit."""

    only_this_turn: bool


class Batch(Message):
    lines: bytes
    decided: int
    latencies_ns: list[int]  # of the compliant ones, for the live view


class Done(Message):
    problem: str = ""  # why the arm cannot go on
    spent: dict[str, float] = {}
    latency_ns: int = 0
    window_ns: int = 0
    reached: int = 0  # one past the highest decision that was started
    stamps: str = ""


class Refused(Message):
    """The worker met bad input: a missing key, say."""

    message: str


Command = States | Setup | Warm | Turn | Go | Stop
Report = Batch | Done | Refused


def send(stream: IO[bytes], message: Message) -> None:
    pickle.dump(message, stream)
    stream.flush()


def receive(stream: IO[bytes], kinds: Any) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)
