"""OpenAI-style chat completions, plain or streamed."""

import math
import re
from typing import Any
from urllib.parse import urlsplit

from jevtime.dialects.bodies import refuse_error
from jevtime.dialects.generation import Generation
from jevtime.dialects.generative import Generative
from jevtime.dialects.metadata import UsageNames, read_gateway, read_metadata
from jevtime.dialects.preset import Preset
from jevtime.dialects.template import plain_text
from jevtime.model.records import Reading

_USAGE = UsageNames(
    input="prompt_tokens",
    output="completion_tokens",
    input_details="prompt_tokens_details",
    output_details="completion_tokens_details",
)
_OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com", ".openai.azure.us")
_AZURE_HOSTS = (".cognitiveservices.azure.com", ".services.ai.azure.com", ".api.cognitive.microsoft.com")
_MISTRAL_MODEL = re.compile(r"mi[sx]tral|ministral|codestral|magistral", re.IGNORECASE)
_HOSTS_WITHOUT_SCHEMAS = ("api.deepseek.com", "api.z.ai")
_PLAIN_FIELDS = frozenset({"role", "content"})


class Chat(Generative):
    route = "/chat/completions"
    special_bases = {
        r"/v\d+\w*/openai": "",  # Gemini
        r"/openai/deployments/[^/]+": "",  # Azure
        r"/endpoints/openapi": "",  # Vertex
    }
    discoverable = True
    prompt_fields = ("messages",)
    gives_logprobs = True
    stops = {
        **dict.fromkeys(("stop", "eos", "eos_token", "stop_sequence", "end_turn"), ""),
        **dict.fromkeys(("length", "model_length", "max_tokens", "model_context_window_exceeded"), "truncated"),
        **dict.fromkeys(("content_filter", "sensitive"), "refusal"),
        **dict.fromkeys(("error", "network_error"), "error_body"),
    }
    tool_stops = ("tool_calls", "function_call", "tool_use")
    presets = {
        "openai": Preset(url="https://api.openai.com/v1/chat/completions", key_env="OPENAI_API_KEY"),
        "openrouter-chat": Preset(
            url="https://openrouter.ai/api/v1/chat/completions",
            key_env="OPENROUTER_API_KEY",
            keys={"body": {"provider": {"require_parameters": True}}},  # or the schema may be dropped silently
        ),
        "gemini": Preset(
            url="https://generativelanguage.googleapis.com/v1beta/openai/chat/completions", key_env="GEMINI_API_KEY"
        ),
        "zai": Preset(
            url="https://api.z.ai/api/paas/v4/chat/completions",
            key_env="ZAI_API_KEY",
            keys={"output": "json_object"},
        ),
        "ollama-chat": Preset(url="http://127.0.0.1:11434/v1/chat/completions"),
    }

    def usual_output(self) -> str:
        return "json_object" if urlsplit(self.arm.url).hostname in _HOSTS_WITHOUT_SCHEMAS else "json_schema"

    def usual_cap_field(self) -> str:
        """OpenAI's reasoning models reject max_tokens; Ollama ignores max_completion_tokens and runs uncapped."""
        url = urlsplit(self.arm.url)
        host = url.hostname or ""
        is_mistral = _MISTRAL_MODEL.search(f"{self.arm.model} {url.path}")  # Azure's reject the newer field
        if host.endswith(_OPENAI_HOSTS) or (host.endswith(_AZURE_HOSTS) and not is_mistral):
            return "max_completion_tokens"
        return "max_tokens"

    def body(self, system: str | None, user: str) -> dict[str, Any]:
        messages = [{"role": "system", "content": system}] if system else []
        body: dict[str, Any] = {"messages": [*messages, {"role": "user", "content": user}]}
        if self.output != "text":
            body["response_format"] = {"type": self.output}
        if self.output == "json_schema":
            body["response_format"]["json_schema"] = {"name": "verdict", "strict": True, "schema": self.schema}
        if self.arm.stream:
            body["stream_options"] = {"include_usage": True}
        if self.arm.probabilities == "logprobs":
            body |= {"logprobs": True, "top_logprobs": 20}
        return body

    def take(self, document: Any, generation: Generation, reading: Reading) -> None:
        read_metadata(document, reading, _USAGE)
        if type(document.get("x_groq")) is dict:  # where Groq's streams have their usage
            read_metadata(document["x_groq"], reading, _USAGE)
        refuse_error(document)
        choices = (document.get("choices") or ()) if "usage" in document else document["choices"]
        for choice in choices:
            if not choice.get("index"):  # with n above 1, the first is the verdict
                self._take_choice(choice, generation, reading)
                break

    def _take_choice(self, choice: dict[str, Any], generation: Generation, reading: Reading) -> None:
        refuse_error(choice)
        message = choice.get("message") or choice.get("delta") or {}
        content = message.get("content")
        if type(content) is str:
            generation.add_text(content)
        elif content is not None:
            _take_parts(content, generation)
        if not _PLAIN_FIELDS.issuperset(message):
            _take_other_fields(message, generation, reading)
        generation.stop = choice.get("finish_reason") or generation.stop
        if choice.get("finish_reason") == "" and "delta" not in choice:  # a gateway lost the reason of a whole reply
            is_at_the_cap = (reading.output_tokens or 0) >= (self._most_output_tokens or math.inf)
            generation.stop = "length" if is_at_the_cap else "stop"
        if self.arm.probabilities == "logprobs":
            generation.tokens += (choice.get("logprobs") or {}).get("content") or []


def _take_parts(parts: list[dict[str, Any]], generation: Generation) -> None:
    for part in parts:
        if part["type"] == "text":
            generation.add_text(part["text"])
        elif part["type"] == "thinking":
            generation.add_thought(part.get("thinking"))


def _take_other_fields(message: dict[str, Any], generation: Generation, reading: Reading) -> None:
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        generation.add_thought(reasoning)
    if message.get("refusal"):
        generation.refused = True
        generation.asides.append(message["refusal"])
    if "provider_metadata" in message:
        read_gateway(message["provider_metadata"], reading)
    if calls := message.get("tool_calls"):
        for call in calls:
            _take_function(call.get("function") or {}, generation)
    elif function := message.get("function_call"):
        _take_function(function, generation)


def _take_function(function: dict[str, Any], generation: Generation) -> None:
    if arguments := function.get("arguments"):
        generation.arguments.append(plain_text(arguments))  # some servers give an object
