"""What a server says about its own work. A figure that makes no sense is dropped, and condemns nothing."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import Struct

from jevtime.model.records import Reading

_REQUEST_IDS = ("x-typesafe-request-id", "x-request-id", "request-id", "x-vercel-id")
_TIMING_HEADERS = (
    "openai-processing-ms",
    "x-envoy-upstream-service-time",
    "x-clm-latency-ms",
    "x-inference-time-ms",
    "x-total-time",
)
_COST_HEADER = "x-litellm-response-cost"
_DURATION = re.compile(r'([\w.-]{1,64})[^,]{0,200}?;\s*dur="?(\d{1,12}\.?\d*(?:e-\d+)?)', re.ASCII | re.IGNORECASE)
_NUMBER = re.compile(r"\d{1,12}\.?\d*(?:[eE]-\d+)?", re.ASCII)
_NAME_LENGTH = 500
_TIMED_SECTIONS = {
    "timings": ("prompt_ms", "predicted_ms"),  # llama.cpp
    "metrics": ("queue_time_ms", "time_to_first_token_ms", "generation_time_ms"),  # vLLM
}
_CACHED_NAMES = (
    "cached_tokens",
    "cache_read_input_tokens",  # Anthropic
    "num_cached_tokens",  # Mistral
    "prompt_cache_hit_tokens",  # DeepSeek
    "total_cached_tokens",  # Gemini
)
_WRITTEN_NAMES = ("cache_write_tokens", "cache_creation_input_tokens")
_REASONING_NAMES = ("reasoning_tokens", "thinking_tokens")  # the second is Anthropic's
_RARE_USAGE = frozenset(
    {*_CACHED_NAMES, *_WRITTEN_NAMES, "cost", "total_time", "total_thought_tokens", "truncated", "state_tokens_dropped"}
)


class UsageNames(Struct, frozen=True):
    """What a dialect calls the fields of `usage`."""

    input: str = "input_tokens"
    output: str = "output_tokens"
    input_details: str = "input_tokens_details"
    output_details: str = "output_tokens_details"
    cache_apart: bool = False  # the input count leaves out what was read from or written to a cache


_USUAL_NAMES = UsageNames()


def amount(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e12 else None


def count(value: Any) -> int | None:
    if type(value) is int and 0 <= value < 1_000_000_000_000:
        return value
    return None if amount(value) is None else int(value)


def written_amount(value: Any) -> float | None:
    """A number that may have been written as text."""
    return float(value) if type(value) is str and _NUMBER.fullmatch(value) else amount(value)


def read_request_id(headers: Mapping[str, str], reading: Reading) -> None:
    for name in _REQUEST_IDS:
        if name in headers:
            reading.request_id = headers[name][:_NAME_LENGTH].encode(errors="replace").decode()
            return


def read_closing_headers(headers: Mapping[str, str], reading: Reading) -> None:
    """The server's time and cost. They are the whole only where the headers were written after the work."""
    if _COST_HEADER in headers:
        reading.cost = written_amount(headers[_COST_HEADER])
    if "server-timing" in headers:
        _read_server_timing(headers["server-timing"], reading)
        if reading.server_source:
            return
    for name in _TIMING_HEADERS:
        if name in headers and (duration_ms := written_amount(headers[name])) is not None:
            reading.server_ms, reading.server_source = duration_ms, name
            return


def _read_server_timing(timing: str, reading: Reading) -> None:
    """Metrics may nest, so they cannot be added: the longest one stands for the server."""
    for metric, duration in _DURATION.findall(timing, 0, 2000):
        duration_ms = float(duration)
        if reading.server_ms is None or duration_ms > reading.server_ms:
            reading.server_ms, reading.server_source = duration_ms, "server-timing " + metric


def read_metadata(document: dict[str, Any], reading: Reading, names: UsageNames = _USUAL_NAMES) -> None:
    """The served model, tokens and cost, and the server's time where no header gave it."""
    if type(model := document.get("model")) is str:
        reading.model = model[:_NAME_LENGTH]
    if not reading.request_id and type(identity := document.get("id")) is str:
        reading.request_id = identity[:_NAME_LENGTH]
    if type(usage := document.get("usage")) is dict and usage:
        read_usage(usage, reading, names)
    if reading.server_ms is None and ("latency_ms" in document or "timings" in document or "metrics" in document):
        _read_body_timing(document, reading)
    if "provider_metadata" in document:
        read_gateway(document["provider_metadata"], reading)


def read_usage(usage: dict[str, Any], reading: Reading, names: UsageNames) -> None:
    reading.input_tokens = input_tokens = count(usage.get(names.input))
    reading.output_tokens = output_tokens = count(usage.get(names.output))
    if reading.reasoning_tokens:  # a stream may give its usage more than once
        reading.reasoning_tokens = None
    adds_up = usage.get("total_tokens") == (input_tokens or 0) + (output_tokens or 0)
    if len(usage) == 2 + adds_up and input_tokens is not None and output_tokens is not None:
        return  # it holds nothing more
    if type(details := usage.get(names.input_details)) is dict:
        reading.cached_tokens = count(details.get("cached_tokens"))
        if "cache_write_tokens" in details:
            reading.cache_write_tokens = count(details["cache_write_tokens"])
    if not _RARE_USAGE.isdisjoint(usage):
        _read_cache_counts(usage, reading, names)
        _read_rare_usage(usage, reading)
    total = usage.get("total_tokens")
    if type(total) is not int or total != (reading.input_tokens or 0) + (reading.output_tokens or 0):
        _add_unseen_reasoning(usage, reading, names)
    if type(details := usage.get(names.output_details)) is dict and not reading.reasoning_tokens:
        reading.reasoning_tokens = _largest_count(details, _REASONING_NAMES) or None


def _largest_count(usage: dict[str, Any], names: tuple[str, ...]) -> int | None:
    counts = [count(usage[name]) for name in names if name in usage]
    return max((each for each in counts if each is not None), default=None)


def _read_cache_counts(usage: dict[str, Any], reading: Reading, names: UsageNames) -> None:
    if not reading.cached_tokens and (cached := _largest_count(usage, _CACHED_NAMES)) is not None:
        reading.cached_tokens = cached
    if not reading.cache_write_tokens:
        reading.cache_write_tokens = _largest_count(usage, _WRITTEN_NAMES)
    if reading.input_tokens is None:
        return
    parts = (reading.cached_tokens or 0, reading.cache_write_tokens or 0)
    if names.cache_apart or max(parts) > reading.input_tokens:  # a gateway may pass on Anthropic's way of counting
        reading.input_tokens += sum(parts)


def _read_rare_usage(usage: dict[str, Any], reading: Reading) -> None:
    reading.input_cut = bool(usage.get("truncated") or usage.get("state_tokens_dropped"))
    if (cost := written_amount(usage.get("cost"))) is not None:
        reading.cost = cost
        # With the user's own key, OpenRouter's cost is only its fee. Otherwise the upstream cost is part of it.
        if usage.get("is_byok") is True and type(details := usage.get("cost_details")) is dict:
            reading.cost += amount(details.get("upstream_inference_cost")) or 0
    if reading.server_ms is None and (working_s := amount(usage.get("total_time"))) is not None:  # Groq
        queued_s = amount(usage.get("queue_time")) or 0
        reading.server_ms, reading.server_source = (queued_s + working_s) * 1000, "body usage"


def _add_unseen_reasoning(usage: dict[str, Any], reading: Reading, names: UsageNames) -> None:
    """Some providers bill reasoning as output, but leave it out of the output count."""
    counted = reading.output_tokens or 0
    total = count(usage.get("total_tokens"))
    if total is not None and reading.input_tokens is not None:
        if total - reading.input_tokens > counted:
            reading.output_tokens = total - reading.input_tokens
            reading.reasoning_tokens = reading.output_tokens - counted
        return
    details = usage.get(names.output_details)
    reasoning = count(details.get("reasoning_tokens")) if type(details) is dict else None
    if reasoning and reasoning > counted:  # so it cannot be a part
        reading.output_tokens = counted + reasoning
    elif thoughts := count(usage.get("total_thought_tokens")):  # Gemini
        reading.output_tokens = counted + thoughts
        reading.reasoning_tokens = thoughts


def _read_body_timing(document: dict[str, Any], reading: Reading) -> None:
    if (latency := amount(document.get("latency_ms"))) is not None:
        reading.server_ms, reading.server_source = latency, "body latency_ms"
    for section, parts in _TIMED_SECTIONS.items():
        if type(figures := document.get(section)) is dict:
            known = [value for part in parts if (value := amount(figures.get(part))) is not None]
            if len(known) == len(parts):
                reading.server_ms, reading.server_source = sum(known), f"body {section}"


def read_gateway(metadata: Any, reading: Reading) -> None:
    """Vercel's `provider_metadata`. Its cost is 0 where the provider bills the user's own key."""
    with suppress(LookupError, TypeError, AttributeError):
        gateway = metadata["gateway"]
        for name in ("cost", "marketCost"):
            if not reading.cost and (cost := written_amount(gateway.get(name))) is not None:
                reading.cost = cost
        call = gateway["routing"]["modelAttempts"][-1]["providerAttempts"][-1]
        if (upstream_ms := amount(call["endTime"] - call["startTime"])) is not None:
            reading.server_ms, reading.server_source = upstream_ms, "body provider_metadata"
