"""The process that sends. It takes orders on standard input, and exits when that ends, as it does on a kill."""

import asyncio
import gc
import math
import os
import socket
import sys
import threading
from pathlib import Path

from jevtime.log.folder import timestamp
from jevtime.model.endpoint import address_of
from jevtime.model.errors import InputError
from jevtime.model.records import Segment
from jevtime.model.vocabulary import StampSource
from jevtime.runner.decisions import Decider
from jevtime.runner.judge import Judge
from jevtime.runner.loops import TurnLoop, connections_of, slots_of
from jevtime.runner.messages import Command, Done, Go, Refused, Setup, States, Stop, Turn, Warm, receive
from jevtime.runner.outbox import Brake, Outbox
from jevtime.runner.probes import Prober
from jevtime.runner.states import stand_in, twins
from jevtime.wire.clock import WallOffset
from jevtime.wire.descriptors import reserve_descriptors
from jevtime.wire.loop import MeasuringLoop
from jevtime.wire.stamps import kernel_stamps


class Worker:
    def __init__(self, outbox: Outbox, wall: WallOffset | None) -> None:
        self._outbox, self._wall = outbox, wall
        self._orders: asyncio.Queue[Command] = asyncio.Queue()
        self._brake, self._stopped = Brake(), False
        self._states: list[bytes] = []

    def take(self, command: Command) -> None:
        if isinstance(command, Stop):
            self._stopped |= not command.only_this_turn
            self._brake.pull()
        elif isinstance(command, States):
            self._states += command.states
        else:
            self._orders.put_nowait(command)

    async def serve(self) -> None:
        while True:
            order = await self._orders.get()
            try:
                if isinstance(order, Setup):
                    self._outbox.flush(self._set_up(order))
                elif isinstance(order, Warm | Turn):
                    self._outbox.flush(await self._carry_out(order))
            except InputError as error:
                self._outbox.flush(Refused(str(error)))

    def _set_up(self, setup: Setup) -> Done:
        self._setup, scenario = setup, setup.scenario
        self._outbox.origin_ns = setup.origin_ns
        self._judges = {
            name: Judge(name, scenario, Path(setup.folder), self._wall, setup.origin_ns)
            for name in scenario.judges(setup.arms)
        }
        self._stand_in, self._twins = stand_in(self._states), twins(self._states, scenario.orders == 2)
        used = {name: judge.pool.proxy for name, judge in self._judges.items()}
        proxies = {name: str(proxy.origin()) for name, proxy in used.items() if proxy}
        stamps: StampSource = "kernel" if self._wall else "read"
        self._outbox.add(Segment(setup.sitting, socket.gethostname(), timestamp(), stamps, proxies))
        gc.freeze()
        gc.set_threshold(20_000)  # collections stall the loop, and the usual way makes no cycles
        return Done(stamps=stamps)

    async def _carry_out(self, order: Warm | Turn) -> Done:
        self._brake = brake = Brake()
        if self._stopped:
            brake.pull()
        judges = [self._judges[name] for name in self._setup.scenario.judges_of(order.arm)]
        for judge in judges:
            judge.allow(order.budgets.get(judge.name, math.inf), order.workers, getattr(order, "worker", 0))
        # A simple local server takes one connection at a time, so another arm's idle one would block this arm.
        in_use = {address_of(judge.arm.url) for judge in judges if judge.arm.url.startswith("http:")}
        for other in self._judges.values():
            if other not in judges:
                other.pool.trim(0 if address_of(other.arm.url) in in_use else 1)
        prober, done = Prober(order.arm, self._stand_in, self._outbox, brake), Done()
        if isinstance(order, Turn):
            await self._take_turn(order, judges, prober, done)
        elif order.phase == "startup":
            done.problem = await prober.is_up(self._judges[order.judge])
        else:
            done.problem, done.latency_ns = await prober.warm(self._judges[order.judge], order.count)
        done.problem, done.spent = done.problem or brake.problem, {judge.name: judge.spent for judge in judges}
        return done

    async def _take_turn(self, turn: Turn, judges: list[Judge], prober: Prober, done: Done) -> None:
        scenario, outbox = self._setup.scenario, self._outbox
        slots, wanted = slots_of(turn, scenario.load), connections_of(turn, scenario.load)
        reserve_descriptors(slots * len(judges))
        if sum(judge.pool.trim(wanted) for judge in judges):
            with outbox.span("warmup", turn.arm):
                for judge in judges:
                    await judge.pool.open(wanted)
        outbox.flush(Done())
        if not isinstance(await self._orders.get(), Go):
            raise RuntimeError("a turn must be followed by Go")
        decider = Decider(turn, scenario, judges, self._states, self._twins, outbox, self._brake)
        done.window_ns = await TurnLoop(turn, scenario.load, decider, prober, outbox, self._brake).run()
        done.reached = decider.reached


def main() -> None:
    loop = MeasuringLoop()
    outbox = Outbox(loop, sys.stdout.buffer)
    with kernel_stamps() as wall:
        worker = Worker(outbox, wall)
        serving = loop.create_task(worker.serve())

        def listen() -> None:  # blocked in a read while requests are sent, so it never holds the GIL then
            for command in receive(sys.stdin.buffer, Command):
                loop.call_soon_threadsafe(worker.take, command)
            loop.call_soon_threadsafe(serving.cancel)

        threading.Thread(target=listen, daemon=True).start()
        try:
            loop.run_until_complete(serving)
        except asyncio.CancelledError:
            outbox.flush()
            os._exit(0)  # the sockets need no farewell
        except Exception:
            sys.excepthook(*sys.exc_info())
            outbox.flush()
            os._exit(1)
