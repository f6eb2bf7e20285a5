"""The process that sends. It takes orders on standard input, and exits when that ends, as it does on a kill."""

import asyncio
import gc
import os
import socket
import sys
import threading
from typing import cast

from jevtime.log.folder import timestamp
from jevtime.model.endpoint import address_of
from jevtime.model.errors import InputError
from jevtime.model.records import LOCAL_HOST, Segment
from jevtime.model.vocabulary import StampSource
from jevtime.runner.messages import (
    Command,
    Done,
    Go,
    HostNews,
    PrepareTurn,
    Refused,
    SendFiller,
    Setup,
    SharedStates,
    States,
    Stop,
    receive,
)
from jevtime.runner.shared_states import MappedStates
from jevtime.runner.worker.code_judge import CodeJudge
from jevtime.runner.worker.judge import Judge
from jevtime.runner.worker.loops import TurnLoop
from jevtime.runner.worker.outbox import Outbox
from jevtime.runner.worker.probes import Prober
from jevtime.runner.worker.sender import Sender
from jevtime.runner.worker.states import CaseStates
from jevtime.runner.worker.stop import StopSignal
from jevtime.wire.clock import WallOffset
from jevtime.wire.descriptors import make_room, reserve_descriptors
from jevtime.wire.loop import MeasuringLoop
from jevtime.wire.stamps import kernel_stamps


class Worker:
    def __init__(self, outbox: Outbox, wall: WallOffset | None) -> None:
        self._outbox = outbox
        self._wall = wall
        self._orders: asyncio.Queue[Command] = asyncio.Queue()
        self._stop = StopSignal()
        self._is_stopped = False
        self._received_states: list[bytes] = []
        self._shared_states: SharedStates | None = None

    def take(self, command: Command) -> None:
        if isinstance(command, Stop):
            self._is_stopped |= not command.only_this_order
            self._stop.set()
        elif isinstance(command, HostNews):
            cast(CodeJudge, self._judges[command.judge]).hear(command)
        elif isinstance(command, States):
            self._received_states += command.states
        elif isinstance(command, SharedStates):
            self._shared_states = command
        else:
            if not isinstance(command, Go) and not self._is_stopped:
                self._stop = StopSignal()
            self._orders.put_nowait(command)

    async def serve(self) -> None:
        while True:
            order = await self._orders.get()
            try:
                if isinstance(order, Setup):
                    self._outbox.flush(then=self._set_up(order))
                elif isinstance(order, SendFiller):
                    self._outbox.flush(then=await self._send_filler(order))
                elif isinstance(order, PrepareTurn):
                    self._outbox.flush(then=await self._take_turn(order))
            except InputError as error:
                self._outbox.flush(then=Refused(str(error)))

    def _set_up(self, setup: Setup) -> Done:
        self._scenario = scenario = setup.scenario
        self._outbox.set_origin(setup.origin_ns)
        self._judges = {name: self._judge(name, setup) for name in scenario.judges(setup.arms)}
        states = MappedStates(self._shared_states) if self._shared_states else self._received_states
        self._states = CaseStates(states, both_orders=scenario.orders == 2)
        stamps: StampSource = "kernel" if self._wall else "read"
        proxies = {name: str(judge.pool.proxy.origin()) for name, judge in self._judges.items() if judge.pool.proxy}
        host = socket.gethostname()
        self._outbox.add(
            Segment(
                sitting=setup.sitting,
                host=LOCAL_HOST if host == setup.coordinator_host else host,
                started=timestamp(),
                stamps=stamps,
                proxies=proxies,
                origin_unix_ns=self._outbox.origin_unix_ns,
            )
        )
        gc.freeze()
        gc.set_threshold(20_000)  # collections stall the loop, and the usual way makes no cycles
        return Done(stamps=stamps)

    def _judge(self, name: str, setup: Setup) -> Judge:
        if setup.scenario.servers[name].is_code:
            return CodeJudge(name, setup, self._wall, report=self._outbox.flush)
        return Judge(name, setup.scenario, setup.folder, self._wall, setup.origin_ns)

    def _prober(self, arm: str) -> Prober:
        return Prober(arm, self._states.filler, self._scenario.load, self._outbox, self._stop)

    def _share_rate_cap(self, judge: Judge) -> None:
        for name in self._judges.keys() & self._scenario.sharing_caps(judge.name):
            judge.keep_pace_with(self._judges[name])

    def _make_way_for(self, judges: list[Judge], connections: int) -> None:
        """A simple local server takes one connection at a time, so another arm's idle one would block this arm."""
        in_use = {address_of(judge.arm.url) for judge in judges if judge.arm.url.startswith("http:")}
        for_all_arms = connections * len(self._judges)
        kept = connections if make_room(for_all_arms) == for_all_arms else 1
        for other in self._judges.values():
            if other not in judges:
                other.pool.trim(0 if address_of(other.arm.url) in in_use else kept)

    async def _send_filler(self, order: SendFiller) -> Done:
        judge = self._judges[order.judge]
        self._share_rate_cap(judge)
        judge.allow(order.budgets.get(judge.name))
        self._make_way_for([judge], connections=1)
        prober = self._prober(order.arm)
        if order.phase == "startup":  # the coordinator has a span open for that
            attempt = await prober.send(judge, order.phase, order.marker)
        else:
            with self._outbox.span("warmup", order.arm):
                attempt = await prober.send(judge, order.phase, order.marker)
        return Done(problem=self._stop.problem, filler=attempt)

    async def _take_turn(self, order: PrepareTurn) -> Done:
        turn, load = order.turn, self._scenario.load
        judges = [self._judges[name] for name in self._scenario.judges_of(turn.unaltered_for or turn.arm)]
        for judge in judges:
            self._share_rate_cap(judge)
            judge.allow(order.budgets.get(judge.name), worker=turn.worker, workers=turn.workers)
        reserve_descriptors(turn.slots(load) * len(judges))
        self._make_way_for(judges, turn.slots(load))
        sender = Sender(turn, self._scenario, judges, self._states, self._outbox, self._stop)
        loop = TurnLoop(order, load, sender, self._prober(turn.arm), self._outbox, self._stop)
        await loop.recover()  # from a warm-up call that timed out
        connections = turn.connections(load)
        if sum(judge.pool.trim(connections) for judge in judges):
            with self._outbox.span("warmup", turn.arm):
                for judge in judges:
                    await judge.pool.open(connections)
        self._outbox.flush(then=Done())
        if not isinstance(await self._orders.get(), Go):
            raise RuntimeError("a turn must be followed by Go")
        await loop.run()
        return Done(problem=self._stop.problem)


def main() -> None:
    loop = MeasuringLoop()
    outbox = Outbox(loop, sys.stdout.buffer)
    with kernel_stamps() as wall:
        worker = Worker(outbox, wall)
        serving = loop.create_task(worker.serve())

        def listen() -> None:  # blocked in a read while requests are sent, so it never holds the GIL then
            try:
                for command in receive(sys.stdin.buffer):
                    loop.call_soon_threadsafe(worker.take, command)
            finally:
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
