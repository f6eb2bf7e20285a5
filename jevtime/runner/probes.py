"""Unscored requests: start-up, warm-up, and finding out whether a troubled server is worth going on with."""

import statistics
from contextlib import suppress
from typing import Any

import orjson

from jevtime.model.records import STILL_LOADING, Attempt
from jevtime.model.vocabulary import Phase
from jevtime.runner.judge import UNREACHABLE, UNWELL_AFTER, Judge
from jevtime.runner.outbox import Brake, Outbox
from jevtime.runner.states import new_marker
from jevtime.wire.clock import now_ns

_PASSING = (408, 409, 425, 429)
_PAUSES_S = (0, 0.25, 0.5, 1, 2)  # long enough for a restart
_DRAIN_PROBES = 5


def complaint(attempt: Attempt) -> str:
    """The reason, and the server's own words."""
    words: Any = attempt.reply or ""
    with suppress(orjson.JSONDecodeError):
        found = orjson.loads(words)
        while isinstance(found, dict):
            found = found.get("error") or found.get("detail") or found.get("message")
        words = found if isinstance(found, str) else words
    return ": ".join(filter(None, (attempt.reason.replace("http_", "HTTP "), " ".join(words.split())[:400])))


def _is_misconfigured(attempt: Attempt) -> bool:
    refused = attempt.outcome == "error" and (attempt.status < 500 or attempt.status == 501)
    return attempt.reason in UNREACHABLE or (refused and attempt.status not in _PASSING)


class Prober:
    def __init__(self, arm: str, state: bytes, outbox: Outbox, brake: Brake) -> None:
        self._arm, self._state, self._outbox, self._brake = arm, state, outbox, brake

    async def _probe(self, judge: Judge, phase: Phase) -> Attempt | None:
        for new_connection in (False, True):
            marker = new_marker()
            body = judge.dialect.request(self._state, marker)
            if not await judge.admit(body, self._brake):
                return None
            attempt = judge.assess(self._arm, body, await judge.pool.exchange(body, new_connection), keep_reply=False)
            attempt.phase, attempt.marker, attempt.judge = phase, marker, "" if judge.name == self._arm else judge.name
            self._outbox.add(attempt)
            if attempt.reason != "stale_connection":
                break
        return attempt

    async def is_up(self, judge: Judge) -> str:
        """Empty once a started server gives a real request any answer but "not yet"."""
        attempt = await self._probe(judge, "startup")
        judge.streak = 0
        waiting = attempt and (
            attempt.status in STILL_LOADING or (attempt.outcome == "failed" and attempt.reason != "tls")
        )
        return complaint(attempt) if attempt and waiting else ""

    async def warm(self, judge: Judge, count: int) -> tuple[str, int]:
        """What is wrong, if every call says that the key, URL or model is; and the typical interval."""
        attempts: list[Attempt] = []
        with self._outbox.span("warmup", self._arm):
            while len(attempts) < count and (attempt := await self._probe(judge, "warmup")):
                attempts.append(attempt)
                if len(attempts) == 3 and all(each.reason == "timeout" or _is_misconfigured(each) for each in attempts):
                    break
            if attempts and attempts[-1].reason == "timeout":
                await self.drain(judge, thoroughly=False)
            judge.abandoned = False
        wrong = attempts and all(map(_is_misconfigured, attempts))
        answered = [attempt.interval_ns or 0 for attempt in attempts if attempt.outcome in ("compliant", "invalid")]
        return complaint(attempts[-1]) if wrong else "", statistics.median_low(answered or [0])

    async def drain(self, judge: Judge, thoroughly: bool) -> None:
        """A server that has answered a probe has worked off what was abandoned before it."""
        for _ in range(_DRAIN_PROBES if thoroughly else 1):
            judge.abandoned, streak = False, judge.streak
            await self._probe(judge, "probe")
            judge.streak = min(judge.streak, streak)
            if not judge.abandoned:
                return
        judge.abandoned = False

    async def examine(self, judge: Judge) -> None:
        """After a streak of failures: stop the arm, unless a probe shows that the server is there."""
        timeouts = 0
        for pause_s in _PAUSES_S:
            await self._brake.sleep_until(now_ns() + round(pause_s * 1e9))
            attempt = await self._probe(judge, "probe")
            if attempt is None or judge.streak < UNWELL_AFTER:
                return
            if (timeouts := timeouts + (attempt.reason == "timeout")) == 2:
                break
        self._brake.pull(f"{judge.name} only keeps failing ({complaint(attempt) if attempt else ''})")
