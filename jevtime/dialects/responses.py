"""OpenAI Responses, plain or streamed."""

from typing import Any

from jevtime.dialects.answers import Invalid
from jevtime.dialects.dialect import refuse_error
from jevtime.dialects.generative import Generation, Generative
from jevtime.dialects.metadata import read_usage
from jevtime.model.records import Reading


class Responses(Generative):
    route = "/responses"
    stops = {"completed": "", "max_output_tokens": "truncated", "content_filter": "refusal", "failed": "error_body"}

    def body(self, system: str | None, user: str) -> dict[str, Any]:
        form: dict[str, Any] = {"type": self.output}
        if self.output == "json_schema":
            form |= {"name": "verdict", "strict": True, "schema": self.schema}
        cap = self.arm.max_tokens_field or "max_output_tokens"
        return {"instructions": system, "input": user, cap: self.arm.max_tokens, "text": {"format": form}}

    def take(self, document: Any, generation: Generation, reading: Reading) -> None:
        kind = document.get("type")
        if kind is None:
            self._take_response(document, generation, reading)
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._take_response(document["response"], generation, reading)
        elif kind == "response.output_text.delta":
            generation.text.append(document["delta"])
        elif kind in ("response.reasoning_text.delta", "response.reasoning_summary_text.delta"):
            generation.reasoned = True
        elif kind == "error":
            raise Invalid("error_body")

    def _take_response(self, response: Any, generation: Generation, reading: Reading) -> None:
        read_usage(response, reading)
        refuse_error(response)
        generation.stop = (response.get("incomplete_details") or {}).get("reason") or response["status"]
        parts = [part for item in response.get("output") or [] if item["type"] == "message" for part in item["content"]]
        generation.refused = any(part["type"] == "refusal" for part in parts)
        if not generation.text:  # a stream's last event repeats its deltas
            generation.text += [part["text"] for part in parts if part["type"] == "output_text"]
