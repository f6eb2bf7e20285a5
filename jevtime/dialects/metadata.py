"""What a server says about its own work. A figure that makes no sense is dropped, and condemns nothing."""

import re
from collections.abc import Mapping
from typing import Any

from jevtime.model.records import Reading

_REQUEST_IDS = ("x-typesafe-request-id", "x-request-id", "request-id", "x-vercel-id")
_TIMINGS = (
    *("openai-processing-ms", "x-envoy-upstream-service-time", "x-clm-latency-ms"),
    *("x-inference-time-ms", "x-total-time"),
)
_DURATION = re.compile(r'([\w.-]{1,64})[^,]{0,200}?;\s*dur="?(\d{1,12}\.?\d*(?:e-\d+)?)', re.ASCII | re.IGNORECASE)
_NAME_LENGTH = 500


def read_headers(headers: Mapping[str, str], reading: Reading) -> None:
    for name in _REQUEST_IDS:
        if name in headers:
            reading.request_id = headers[name][:_NAME_LENGTH].encode(errors="replace").decode()
            break
    if timing := headers.get("server-timing"):
        # Metrics may nest, so they cannot be added: the longest one stands for the server.
        for metric, duration in _DURATION.findall(timing, 0, 2000):
            if reading.server_ms is None or float(duration) > reading.server_ms:
                reading.server_ms, reading.server_source = float(duration), "server-timing " + metric
        if reading.server_source:
            return
    for name in _TIMINGS:
        if name in headers and re.fullmatch(r"\d{1,12}\.?\d*", headers[name], re.ASCII):
            reading.server_ms, reading.server_source = float(headers[name]), name
            return


def amount(value: Any) -> float | None:
    return value if type(value) in (int, float) and 0 <= value < 1e12 else None


def count(value: Any) -> int | None:
    if type(value) is int and 0 <= value < 1_000_000_000_000:
        return value
    return None if amount(value) is None else int(value)


def read_usage(document: dict[str, Any], reading: Reading, inputs: str = "input", outputs: str = "output") -> None:
    """The served model, tokens and cost, and the server's time where no header gave it."""
    if type(model := document.get("model")) is str:
        reading.model = model[:_NAME_LENGTH]
    if not reading.request_id and type(identity := document.get("id")) is str:
        reading.request_id = identity[:_NAME_LENGTH]
    if type(usage := document.get("usage")) is dict:
        reading.input_tokens = count(usage.get(inputs + "_tokens"))
        reading.output_tokens = count(usage.get(outputs + "_tokens"))
        if len(usage) > 2:
            if type(details := usage.get(inputs + "_tokens_details")) is dict:
                reading.cached_tokens = count(details.get("cached_tokens"))
            reading.cost = amount(usage.get("cost"))
            reading.input_cut = bool(usage.get("truncated") or usage.get("state_tokens_dropped"))
    if reading.server_ms is None:
        _read_body_timing(document, reading)


def _read_body_timing(document: dict[str, Any], reading: Reading) -> None:
    if (latency := amount(document.get("latency_ms"))) is not None:
        reading.server_ms, reading.server_source = latency, "body latency_ms"
    for section, parts in (
        ("timings", ("prompt_ms", "predicted_ms")),
        ("metrics", ("queue_time_ms", "time_to_first_token_ms", "generation_time_ms")),
    ):
        if type(figures := document.get(section)) is dict:
            known = [value for part in parts if (value := amount(figures.get(part))) is not None]
            if len(known) == len(parts):
                reading.server_ms, reading.server_source = sum(known), f"body {section}"
