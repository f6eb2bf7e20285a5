"""Anthropic Messages, plain or streamed."""

from typing import Any

from jevtime.dialects.bodies import refuse_error
from jevtime.dialects.generation import Generation
from jevtime.dialects.generative import Generative
from jevtime.dialects.metadata import UsageNames, read_metadata
from jevtime.dialects.preset import Preset
from jevtime.dialects.template import plain_text
from jevtime.model.arms import GenerativeArm
from jevtime.model.question import Question
from jevtime.model.records import Reading

_USAGE = UsageNames(cache_apart=True)
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_SAMPLING_FIELDS = {"temperature", "top_p", "top_k"}
_LAST_VERSION_WITH_SAMPLING = "2023-06-01"


class Messages(Generative):
    route = "/messages"
    special_bases = {"/anthropic": "/v1"}  # Z.ai and others that copy this API
    headers = {"anthropic-version": "2026-10-21"}
    key_header = "x-api-key"
    prompt_fields = ("system", "messages")
    stops = {
        **dict.fromkeys(("end_turn", "stop_sequence"), ""),
        **dict.fromkeys(("max_tokens", "model_context_window_exceeded"), "truncated"),
        "refusal": "refusal",
        "schema_enforcement_failed": "schema",
    }
    tool_stops = ("tool_use",)
    presets = {"anthropic": Preset(url="https://api.anthropic.com/v1/messages", key_env="ANTHROPIC_API_KEY")}

    def __init__(self, arm: GenerativeArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        if arm.body.keys() & _SAMPLING_FIELDS:
            self.headers = {"anthropic-version": _LAST_VERSION_WITH_SAMPLING}

    def body(self, system: str | None, user: str) -> dict[str, Any]:
        schema = {"format": {"type": "json_schema", "schema": self.schema}}
        return {
            "system": system,
            "messages": [{"role": "user", "content": user}],
            "output_config": schema if self.output == "json_schema" else None,
        }

    def take(self, document: Any, generation: Generation, reading: Reading) -> None:
        kind = document.get("type", "message")
        if kind == "message_start":
            _take_start(document["message"], generation, reading)
        elif kind == "message_delta":
            _take_late_usage(document.get("usage") or {}, generation, reading)
            generation.stop = document["delta"].get("stop_reason") or generation.stop
        elif kind == "content_block_start":
            generation.in_aside = document["content_block"]["type"] not in ("text", "tool_use")
            generation.hides_thoughts |= generation.in_aside  # thinking is summed up or left out
        elif kind == "content_block_delta":
            _take_delta(document["delta"], generation)
        else:
            read_metadata(document, reading, _USAGE)
        refuse_error(document)
        if kind == "message":
            blocks = document["content"]
            generation.text += [block["text"] for block in blocks if block["type"] == "text"]
            generation.arguments += [plain_text(block["input"]) for block in blocks if block["type"] == "tool_use"]
            generation.asides += [block.get("thinking") for block in blocks]
            generation.stop = document.get("stop_reason")


def _take_start(message: dict[str, Any], generation: Generation, reading: Reading) -> None:
    """Its output count is only a placeholder, which must not pass for the cost of a stream that breaks off."""
    generation.usage = (message.get("usage") or {}) | {"output_tokens": None}
    read_metadata(message | {"usage": generation.usage}, reading, _USAGE)


def _take_late_usage(late: dict[str, Any], generation: Generation, reading: Reading) -> None:
    """The counts are running totals. Some servers know the input only now; others give zeros for it."""
    counts_input = any(late.get(name) for name in _INPUT_COUNTS)
    usage = generation.usage or {}
    for name, value in late.items():
        if value is not None and (counts_input or name not in _INPUT_COUNTS):
            usage[name] = value
    generation.usage = usage
    reading.cached_tokens = reading.cache_write_tokens = None
    read_metadata({"usage": usage}, reading, _USAGE)


def _take_delta(delta: dict[str, Any], generation: Generation) -> None:
    if delta["type"] == "text_delta":
        generation.add_text(delta["text"])
    elif delta["type"] == "thinking_delta":
        generation.add_thought(delta.get("thinking"))
    elif delta["type"] == "input_json_delta" and delta["partial_json"] and not generation.in_aside:
        generation.arguments.append(delta["partial_json"])
