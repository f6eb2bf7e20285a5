"""One judge's server as a worker sees it: its connections, its caps, its health, and an exchange as a record."""

import math
from datetime import UTC, datetime
from pathlib import Path

from jevtime.dialects import dialect_of
from jevtime.dialects.bodies import download_ns
from jevtime.dialects.refusals import Refusal, read_refusal
from jevtime.dialects.stream import Stream
from jevtime.model.records import Attempt
from jevtime.model.scenario import Scenario
from jevtime.runner.censor import Censor, withheld_from
from jevtime.runner.complaints import complaint
from jevtime.runner.keys import headers_of, masker_of
from jevtime.runner.rules.budget import Budget, may_be_billed
from jevtime.runner.rules.health import HEALTHY
from jevtime.runner.rules.plan import starters
from jevtime.runner.rules.repeats import RepeatWatch
from jevtime.runner.worker.replies import ReplyKeeper
from jevtime.runner.worker.stop import StopSignal
from jevtime.wire.clock import WallOffset, now_ns
from jevtime.wire.exchange import Exchange
from jevtime.wire.pool import Pool

_POLL_S = 0.002


class Judge:
    def __init__(self, name: str, scenario: Scenario, folder: Path, wall: WallOffset | None, origin_ns: int) -> None:
        self.name = name
        self.arm = arm = scenario.servers[name]
        self.dialect = dialect_of(arm, scenario.questions)
        self.timeout_s = scenario.patience_with(name).timeout_s
        self.pool = Pool(
            arm.url,
            headers_of(arm, self.dialect),
            wall,
            self.timeout_s,
            proxy=arm.proxy,
            ca_file=arm.ca and str(folder / Path(arm.ca).expanduser()),
            reuse=(arm.connections or scenario.load.connections) == "reuse",
        )
        self.is_capped = arm.max_rpm is not None  # whether each call must pass through `admit`
        self.repeats = RepeatWatch()
        self.health = HEALTHY
        self.is_cold = False  # it was restarted, so even a loop under load pauses for a probe
        self._budget: Budget | None = None
        self._is_metered = False
        self._gap_ns = 0
        self._next_send_ns = 0
        self._counts_tokens = False
        self._mask = masker_of(scenario)
        self._replies = ReplyKeeper(self._mask, self.dialect)
        # A server that jevtime starts may load keys of its own, and quote them in an error.
        self._server_censors = [Censor(withheld_from(each, scenario, folder)) for each in starters(scenario, [name])]
        self._origin_ns = origin_ns

    def keep_pace_with(self, other: "Judge") -> None:
        """With one that shares its rate cap."""
        self._next_send_ns = max(self._next_send_ns, other._next_send_ns)

    def allow(self, budget: Budget | None, worker: int = 0, workers: int = 1) -> None:
        """This worker's share of the caps, for one order."""
        self._budget = budget
        self._is_metered = budget is not None and budget.may_run_out(is_priced=self.arm.price is not None)
        self.is_capped |= self._is_metered
        if self.arm.max_rpm is not None:
            gap_ns = math.ceil(60e9 / self.arm.max_rpm)
            self._gap_ns = gap_ns * workers
            if workers > 1:
                self._next_send_ns = max(self._next_send_ns, now_ns() + gap_ns * (worker + 1))

    async def settle(self, stop: StopSignal) -> None:
        """Waits until what was abandoned has ended, where that can be seen."""

    async def admit(self, body: bytes, stop: StopSignal, deadline_ns: float = math.inf) -> bool:
        """Waits for the rate cap, and reserves what the request may cost."""
        send_ns = max(now_ns(), self._next_send_ns)
        if send_ns >= deadline_ns:
            return False
        self._next_send_ns = send_ns + self._gap_ns
        await stop.sleep_until(send_ns)
        if self._budget and self._is_metered:
            worst_cost = self.dialect.worst_cost(body)
            while self._budget.must_wait(worst_cost) and not stop.set_ns:
                await stop.sleep(_POLL_S)
            if not stop.set_ns and (problem := self._budget.reserve(worst_cost)):
                stop.set(problem)
        return not stop.set_ns

    def heed(self, attempt: Attempt, exchange: Exchange, stop: StopSignal) -> Refusal | None:
        """Reads a server's error. Spent credit is no fault of the judge, so it cancels the attempt and stops."""
        if attempt.outcome != "error" and attempt.reason != "error_body":
            return None
        refusal = read_refusal(exchange.status, exchange.headers, exchange.body, datetime.now(UTC))
        if refusal.is_out_of_credit:
            stop.set(f"{self.name} has no credit or quota left ({complaint(attempt)}). When it has, add --resume")
            attempt.outcome, attempt.reason = "cancelled", "interrupted"
        return refusal

    def record(
        self, arm: str, body: bytes, exchange: Exchange, keep_verdict: bool, stream: Stream | None = None
    ) -> Attempt:
        attempt = self._failure(arm, exchange) if exchange.failure else self._response(arm, exchange, stream)
        attempt.start_ns = exchange.start_ns - self._origin_ns
        attempt.interval_ns = exchange.stop_ns - exchange.start_ns
        if exchange.dns_ns is not None:
            attempt.dns_ns = exchange.dns_ns
            attempt.connect_ns = exchange.connect_ns
            attempt.tls_ns = exchange.tls_ns
        if arm != self.name:
            attempt.judge = self.name
        if attempt.reason:
            attempt.reply = self._replies.faulty_text(exchange, attempt.reason, stream)
            for censor in self._server_censors:
                attempt.reply = attempt.reply and censor(attempt.reply)
        elif keep_verdict:
            attempt.reply = self._replies.text(exchange, stream)
        if attempt.cost is None and self.arm.price is not None and may_be_billed(attempt):
            attempt.cost_ceiling = self.dialect.worst_cost(body)
        return attempt

    def _failure(self, arm: str, exchange: Exchange) -> Attempt:
        is_ours = exchange.failure in ("stale_connection", "client_limit")
        return Attempt("cancelled" if is_ours else "failed", exchange.failure, arm=arm, status=exchange.status)

    def _response(self, arm: str, exchange: Exchange, stream: Stream | None) -> Attempt:
        attempt = Attempt("compliant", arm=arm, rtt_ns=exchange.rtt_ns)
        self.dialect.read_into(attempt, exchange.status, exchange.headers, exchange.chunks, stream)
        if exchange.status != attempt.status:
            attempt.status = exchange.status
        if exchange.slack_ns is not None:
            attempt.slack_ns = exchange.slack_ns
            attempt.kernel_stamp = exchange.kernel_stamp
        if len(exchange.chunks) > 1 or exchange.stop_ns != exchange.first_byte_ns:
            attempt.download_ns = download_ns(exchange.chunks, exchange.stop_ns - exchange.start_ns)
        if tokens := attempt.input_tokens:
            self._counts_tokens = True
            if attempt.cached_tokens:
                attempt.cached = attempt.cached_tokens >= tokens - 1  # llama.cpp always redoes one
        elif tokens == 0:
            attempt.cached = self._counts_tokens  # CLM and OpenRouter count only what missed the cache
        if self._mask.active:
            attempt.model = self._mask(attempt.model)
            attempt.request_id = self._mask(attempt.request_id)
            attempt.server_source = self._mask(attempt.server_source)
        return attempt

    def charge(self, attempt: Attempt, body: bytes) -> None:
        """Counts a finished record against the caps. A first cost shows that even a judge with no price has a bill."""
        if self._budget and (self._is_metered or attempt.cost):
            self.is_capped = self._is_metered = True
            self._budget.settle(self.dialect.worst_cost(body), attempt)
