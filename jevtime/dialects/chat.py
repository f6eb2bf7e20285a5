"""OpenAI-style chat completions, plain or streamed."""

from typing import Any
from urllib.parse import urlsplit

from jevtime.dialects.dialect import refuse_error
from jevtime.dialects.generative import Generation, Generative
from jevtime.dialects.metadata import read_usage
from jevtime.model.records import Reading

_OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com")


class Chat(Generative):
    route = "/chat/completions"
    stops = {
        "stop": "",
        **dict.fromkeys(("length", "model_context_window_exceeded"), "truncated"),
        **dict.fromkeys(("content_filter", "sensitive"), "refusal"),
        **dict.fromkeys(("error", "network_error"), "error_body"),
    }

    def body(self, system: str | None, user: str) -> dict[str, Any]:
        arm = self.arm
        # OpenAI's reasoning models reject max_tokens; Ollama ignores max_completion_tokens and runs uncapped.
        at_openai = (urlsplit(arm.url).hostname or "").endswith(_OPENAI_HOSTS)
        cap = arm.max_tokens_field or ("max_completion_tokens" if at_openai else "max_tokens")
        messages = [{"role": "system", "content": system}] if system else []
        body: dict[str, Any] = {"messages": [*messages, {"role": "user", "content": user}], cap: arm.max_tokens}
        if self.output != "text":
            body["response_format"] = {"type": self.output}
        if self.output == "json_schema":
            body["response_format"]["json_schema"] = {"name": "verdict", "strict": True, "schema": self.schema}
        if arm.stream:
            body["stream_options"] = {"include_usage": True}
        if arm.probabilities == "logprobs":
            body |= {"logprobs": True, "top_logprobs": 20}
        return body

    def take(self, document: Any, generation: Generation, reading: Reading) -> None:
        read_usage(document, reading, "prompt", "completion")
        refuse_error(document)
        for choice in (document["choices"] if "usage" not in document else document.get("choices") or [])[:1]:
            refuse_error(choice)
            message = choice.get("message") or choice.get("delta") or {}
            content = message.get("content")
            if isinstance(content, list):
                generation.text += [part["text"] for part in content if part.get("type") == "text"]
            elif content is not None:
                generation.text.append(content)
            generation.reasoned |= bool(message.get("reasoning_content") or message.get("reasoning"))
            generation.refused |= bool(message.get("refusal"))
            generation.stop = choice.get("finish_reason") or generation.stop
            if self.arm.probabilities == "logprobs":
                generation.tokens += (choice.get("logprobs") or {}).get("content") or []
