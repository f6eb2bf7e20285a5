"""One arm's server as a worker sees it: its connections, its caps, its health, and an exchange as a record."""

import math
from pathlib import Path

from msgspec.structs import astuple

from jevtime.dialects import dialect_of
from jevtime.model.records import Attempt
from jevtime.model.scenario import Scenario
from jevtime.runner.keys import headers_of, masker_of
from jevtime.runner.outbox import Brake
from jevtime.wire.clock import WallOffset, now_ns
from jevtime.wire.exchange import Exchange
from jevtime.wire.pool import Pool

KEPT_REPLY_CHARACTERS = 2**18
UNWELL_AFTER = 10  # hopeless attempts in a row
UNREACHABLE = ("connect", "dns", "tls", "proxy")
_HOPELESS = (
    *UNREACHABLE,
    "disconnected",
    "timeout",
    "http_401",
    "http_402",
    "http_403",
    "http_404",
    "http_502",
    "http_503",
    "http_504",
)


class Judge:
    def __init__(self, name: str, scenario: Scenario, folder: Path, wall: WallOffset | None, origin_ns: int) -> None:
        self.name = name
        self.arm = arm = scenario.servers[name]
        self.dialect = dialect_of(arm, scenario.questions)
        self.pool = Pool(
            arm.url,
            headers_of(arm, self.dialect),
            wall,
            scenario.load.timeout,
            proxy=arm.proxy,
            ca_file=arm.ca and str(folder / Path(arm.ca).expanduser()),
            reuse=(arm.connections or scenario.load.connections) == "reuse",
        )
        self.capped = arm.max_cost is not None or arm.max_rpm is not None
        self.streak = 0
        self.abandoned = False  # a request timed out, and the server may still be working on it
        self.spent = 0.0
        self._budget = math.inf
        self._gap_ns = self._next_send_ns = self._admitted = 0
        self._dearest: float | None = None
        self._counts_tokens = False
        self._mask, self._origin_ns = masker_of(scenario), origin_ns

    def allow(self, budget: float, workers: int, worker: int = 0) -> None:
        self.spent, self._budget, self._admitted = 0.0, budget, 0
        if self.arm.max_rpm is not None:
            gap_ns = math.ceil(60e9 / self.arm.max_rpm)
            self._gap_ns = gap_ns * workers
            if workers > 1:
                self._next_send_ns = max(self._next_send_ns, now_ns() + gap_ns * (worker + 1))

    async def admit(self, body: bytes, brake: Brake, deadline_ns: float = math.inf) -> bool:
        """Waits for the rate cap. The spend cap leaves room for all requests in flight at the dearest price seen."""
        send_ns = max(now_ns(), self._next_send_ns)
        if send_ns >= deadline_ns:
            return False
        self._next_send_ns = send_ns + self._gap_ns
        await brake.sleep_until(send_ns)
        each = self.dialect.worst_cost(body) if self._dearest is None else self._dearest
        if self.spent + (self._admitted + 1) * (each or 0) > self._budget:
            cost = f"${each:.2g}" + (", if the reply uses all of max_tokens" if self._dearest is None else "")
            brake.pull(f"another request could pass the max_cost of ${self.arm.max_cost:g} of {self.name} ({cost})")
        self._admitted += not brake.pulled_ns
        return not brake.pulled_ns

    def assess(self, arm: str, body: bytes, exchange: Exchange, keep_reply: bool) -> Attempt:
        if exchange.failure:
            ours = exchange.failure in ("stale_connection", "client_limit")
            attempt = Attempt("cancelled" if ours else "failed", exchange.failure, arm=arm, status=exchange.status)
        else:
            reading = self.dialect.read(exchange.status, exchange.headers, exchange.chunks)
            attempt = Attempt(
                *astuple(reading),
                arm=arm,
                status=exchange.status,
                slack_ns=exchange.slack_ns,
                kernel_stamp=exchange.kernel_stamp,
                download_ns=exchange.stop_ns - exchange.first_byte_ns,
                rtt_ns=exchange.rtt_ns,
            )
            if attempt.outcome != "error":
                self._account(attempt, body)
        attempt.start_ns, attempt.interval_ns = (
            exchange.start_ns - self._origin_ns,
            exchange.stop_ns - exchange.start_ns,
        )
        if exchange.dns_ns is not None:
            attempt.dns_ns, attempt.connect_ns, attempt.tls_ns = exchange.dns_ns, exchange.connect_ns, exchange.tls_ns
        if keep_reply or attempt.reason:
            parts = filter(None, (exchange.detail.encode(errors="replace"), exchange.body[: 2 * KEPT_REPLY_CHARACTERS]))
            attempt.reply = self._mask(b"\n".join(parts).decode(errors="replace"))[:KEPT_REPLY_CHARACTERS]
        if self._mask.active:
            attempt.model, attempt.request_id = self._mask(attempt.model), self._mask(attempt.request_id)
            attempt.server_source = self._mask(attempt.server_source)
        self._admitted -= 1
        if attempt.reason in _HOPELESS:
            self.streak += 1
            self.abandoned |= attempt.reason == "timeout"
            if attempt.reason == "timeout" and self.capped:  # it may be billed all the same
                self.spent += self._dearest or self.dialect.worst_cost(body) or 0
        elif attempt.outcome != "cancelled":
            self.streak = 0
        return attempt

    def _account(self, attempt: Attempt, body: bytes) -> None:
        tokens, price = attempt.input_tokens, self.arm.price
        if tokens:
            self._counts_tokens = True
            attempt.cached = (attempt.cached_tokens or 0) >= max(1, tokens - 1)  # llama.cpp always redoes one
        elif tokens == 0:
            attempt.cached = self._counts_tokens  # CLM and OpenRouter count only what missed the cache
        if price is not None:
            if (priced := price.of(tokens, attempt.output_tokens, attempt.cached_tokens)) is not None:
                attempt.cost = priced
            cost = self.dialect.worst_cost(body) or 0 if attempt.cost is None else attempt.cost
            self.spent += cost
            self._dearest = max(cost, self._dearest or 0)
