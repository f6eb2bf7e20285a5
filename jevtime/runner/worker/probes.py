"""Unscored requests: start-up, warm-up, and the probes that `rules/health.py` asks for."""

import os

from jevtime.model.marker import make_marker
from jevtime.model.records import Attempt
from jevtime.model.scenario import Load
from jevtime.model.vocabulary import Phase
from jevtime.runner.complaints import complaint
from jevtime.runner.rules.health import EXAMINATION_PAUSES_S, HEALTHY, Health, is_dead, probe_timeout_s
from jevtime.runner.worker.judge import Judge
from jevtime.runner.worker.outbox import Outbox
from jevtime.runner.worker.stop import StopSignal


class Prober:
    def __init__(self, arm: str, filler: bytes, load: Load, outbox: Outbox, stop: StopSignal) -> None:
        self._arm = arm
        self._filler = filler
        self._load = load
        self._outbox = outbox
        self._stop = stop

    async def send(self, judge: Judge, phase: Phase, marker: str) -> Attempt | None:
        """None if a cap or a stop held it back."""
        body = judge.dialect.request(self._filler, marker)
        timeout_s = judge.timeout_s if phase == "warmup" else probe_timeout_s(judge.timeout_s)
        await judge.settle(self._stop)
        for new_connection in (False, True):
            if not await judge.admit(body, self._stop):
                return None
            exchange = await judge.pool.exchange(body, new_connection, timeout_s)
            attempt = judge.record(self._arm, body, exchange, keep_verdict=False)
            attempt.phase = phase
            attempt.marker = marker
            judge.heed(attempt, exchange, self._stop)
            judge.charge(attempt, body)
            self._outbox.add(attempt)
            if attempt.reason != "stale_connection":
                break
        judge.health = HEALTHY if phase == "startup" else judge.health.after(attempt)
        return attempt

    async def _probe(self, judge: Judge) -> Attempt | None:
        return await self.send(judge, "probe", make_marker(os.urandom(8)) if self._load.markers else "")

    async def catch_up(self, judge: Judge, most_probes: int) -> None:
        """A server that has answered a probe has worked off what was abandoned before it."""
        failures_before = judge.health.failures_in_a_row
        for _ in range(most_probes):
            if judge.health.is_behind:
                await self._probe(judge)
        judge.health = Health(
            failures_in_a_row=min(judge.health.failures_in_a_row, failures_before),
            is_behind=False,
            is_down=judge.health.is_behind,
        )

    async def examine(self, judge: Judge) -> None:
        """Stops the arm, unless a probe shows that the server is there."""
        probes: list[Attempt] = []
        while judge.health.is_suspect:
            if is_dead(probes):
                self._stop.set(f"{judge.name} only keeps failing ({complaint(probes[-1])})")
                return
            await self._stop.sleep(EXAMINATION_PAUSES_S[len(probes)])
            if (probe := await self._probe(judge)) is None:
                return
            probes.append(probe)
