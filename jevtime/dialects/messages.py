"""Anthropic Messages, plain or streamed."""

from typing import Any

from jevtime.dialects.dialect import refuse_error
from jevtime.dialects.generative import Generation, Generative
from jevtime.dialects.metadata import count, read_usage
from jevtime.model.records import Reading


class Messages(Generative):
    route = "/messages"
    headers = {"anthropic-version": "2026-10-21"}
    key_header = "x-api-key"
    stops = {
        **dict.fromkeys(("end_turn", "stop_sequence"), ""),
        **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "truncated"),
        "refusal": "refusal",
        "schema_enforcement_failed": "schema",
    }

    def body(self, system: str | None, user: str) -> dict[str, Any]:
        schema = {"format": {"type": "json_schema", "schema": self.schema}}
        return {
            "max_tokens": self.arm.max_tokens,
            "system": system,
            "messages": [{"role": "user", "content": user}],
            "output_config": schema if self.output == "json_schema" else None,
        }

    def take(self, document: Any, generation: Generation, reading: Reading) -> None:
        refuse_error(document)
        kind = document.get("type", "message")
        if kind == "message":
            _read_message_usage(document, reading)
            generation.text += [block["text"] for block in document["content"] if block["type"] == "text"]
            generation.stop = document.get("stop_reason")
        elif kind == "message_start":
            _read_message_usage(document["message"], reading)
        elif kind == "content_block_delta":
            delta = document["delta"]
            generation.reasoned |= delta["type"] == "thinking_delta"
            if delta["type"] == "text_delta":
                generation.text.append(delta["text"])
        elif kind == "message_delta":
            generation.stop = document["delta"].get("stop_reason") or generation.stop
            reading.output_tokens = count((document.get("usage") or {}).get("output_tokens"))


def _read_message_usage(message: dict[str, Any], reading: Reading) -> None:
    """Here `input_tokens` leaves out what was read from or written to the cache."""
    read_usage(message, reading)
    if reading.input_tokens is not None:
        reading.cached_tokens = count(message["usage"].get("cache_read_input_tokens"))
        written = count(message["usage"].get("cache_creation_input_tokens"))
        reading.input_tokens += (reading.cached_tokens or 0) + (written or 0)
