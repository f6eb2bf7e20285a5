"""OpenAI Responses, plain or streamed."""

from typing import Any

from jevtime.dialects.answers import Invalid
from jevtime.dialects.bodies import refuse_error
from jevtime.dialects.generation import Generation
from jevtime.dialects.generative import Generative
from jevtime.dialects.metadata import read_metadata
from jevtime.dialects.preset import Preset
from jevtime.model.records import Reading

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")
_REASONING_EVENTS = ("response.reasoning_text.delta", "response.reasoning_summary_text.delta")


class Responses(Generative):
    route = "/responses"
    prompt_fields = ("instructions", "input")
    stops = {"completed": "", "max_output_tokens": "truncated", "content_filter": "refusal", "failed": "error_body"}
    presets = {"openai-responses": Preset(url="https://api.openai.com/v1/responses", key_env="OPENAI_API_KEY")}

    def usual_cap_field(self) -> str:
        return "max_output_tokens"

    def body(self, system: str | None, user: str) -> dict[str, Any]:
        form: dict[str, Any] = {"type": self.output}
        if self.output == "json_schema":
            form |= {"name": "verdict", "strict": True, "schema": self.schema}
        if self.output == "json_object" and system:  # the word JSON must be in `input`; `instructions` does not count
            messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
            return {"input": messages, "text": {"format": form}}
        return {"instructions": system, "input": user, "text": {"format": form}}

    def take(self, document: Any, generation: Generation, reading: Reading) -> None:
        kind = document.get("type")
        if kind is None:
            _take_response(document, generation, reading)
        elif kind in _LAST_EVENTS:
            _take_response(document["response"], generation, reading)
        elif kind == "response.output_item.added":
            generation.in_aside = _is_commentary(document["item"])
        elif kind in _REASONING_EVENTS or (kind == "response.output_text.delta" and generation.in_aside):
            generation.add_thought(document.get("delta"))
        elif kind == "response.output_text.delta":
            generation.add_text(document["delta"])
        elif kind == "response.function_call_arguments.delta" and document["delta"]:
            generation.arguments.append(document["delta"])
        elif kind == "error":
            raise Invalid("error_body")


def _is_commentary(item: dict[str, Any]) -> bool:
    return item.get("phase") == "commentary"


def _take_response(response: Any, generation: Generation, reading: Reading) -> None:
    read_metadata(response, reading)
    refuse_error(response)
    generation.stop = (response.get("incomplete_details") or {}).get("reason") or response["status"]
    items = response.get("output") or []
    if not items:
        return
    messages = [item for item in items if item["type"] == "message" and not _is_commentary(item)]
    parts = [part for message in messages for part in message["content"]]
    generation.refused = any(part["type"] == "refusal" for part in parts)
    generation.asides = generation.asides or [item.get("summary") for item in items]
    generation.asides += [part.get("refusal") for part in parts]
    texts = [part["text"] for part in parts if part["type"] == "output_text"]
    arguments = [item["arguments"] for item in items if item["type"] == "function_call"]
    generation.final_text = "".join(arguments or texts)
