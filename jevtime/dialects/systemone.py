"""TypeSafe's System One, also behind gateways that wrap the request or the reply."""

from typing import Any

from msgspec.structs import replace

from jevtime.dialects.answers import answers_by_name
from jevtime.dialects.bodies import refuse_error
from jevtime.dialects.dialect import Dialect
from jevtime.dialects.metadata import count, read_metadata
from jevtime.dialects.preset import Preset
from jevtime.dialects.template import STATE, BodyTemplate, Value, with_extras
from jevtime.model.arms import ServerArm
from jevtime.model.question import Question
from jevtime.model.records import Reading


class SystemOneArm(ServerArm, frozen=True):
    wrap: str | None = None


def _at_cloudflare(preset: Preset) -> Preset:
    """Its own models are named in the path, and take a bare request."""
    model = preset.model or ""
    if model.startswith("@cf/"):
        return replace(preset, url=f"{preset.url}/{model}", model=model.rpartition("/")[2], keys={})
    return preset


def _asked(question: Question) -> dict[str, Any]:
    criteria = question.criteria
    if question.type == "choice":
        criteria = {
            option: meaning or None for option, meaning in zip(question.options, question.descriptions, strict=True)
        }
    return with_extras({"type": question.type, "instructions": question.instructions, "criteria": criteria}, {})


class SystemOne(Dialect):
    arm_type = SystemOneArm
    route = "/systemone"
    special_paths = ("/api/alpha/decisions",)  # OpenRouter
    discoverable = True
    default_model = "jev-latest"
    usual_added_tokens = 270
    presets = {
        "typesafe": Preset(
            url="https://api.typesafe.ai/v1/systemone",
            key_env="TYPESAFE_API_KEY",
            model="jev-1.14.0",
            keys={"price": {"input": 0.042}},
        ),
        "openrouter": Preset(
            url="https://openrouter.ai/api/v1/systemone", key_env="OPENROUTER_API_KEY", model="typesafe/jev-1.14"
        ),
        "vercel": Preset(
            url="https://ai-gateway.vercel.sh/typesafe/v1/systemone",
            key_env="AI_GATEWAY_API_KEY",
            model="typesafe-ai/jev-1.14.0",
        ),
        "cloudflare": Preset(
            url="https://api.cloudflare.com/client/v4/accounts/${CLOUDFLARE_ACCOUNT_ID}/ai/run",
            key_env="CLOUDFLARE_API_TOKEN",
            model="typesafe/jev",
            keys={"wrap": "input"},
            adapt=_at_cloudflare,
        ),
        "kev": Preset(url="http://127.0.0.1:8008/v1/systemone", needs_model=False),
        "clm": Preset(url="http://127.0.0.1:8700/v1/systemone", model="clm-latest"),
        "laya": Preset(url="http://127.0.0.1:8000/v1/systemone", needs_model=False),
        "ollama": Preset(url="http://127.0.0.1:11434/v1/systemone"),
    }

    def __init__(self, arm: SystemOneArm, questions: dict[str, Question]) -> None:
        super().__init__(arm, questions)
        asked = {"state": Value(STATE), "questions": {name: _asked(item) for name, item in questions.items()}}
        body = {"model": arm.model or self.default_model, **({arm.wrap: asked} if arm.wrap else asked)}
        self.template = BodyTemplate(with_extras(body, arm.body))

    def read_document(self, document: Any, reading: Reading) -> None:
        while "answers" not in document:  # Cloudflare wraps the reply once or twice
            read_metadata(document, reading)
            refuse_error(document)
            document = document["result"]
        read_metadata(document, reading)
        if len(document) > 3 or "error" in document:
            _read_extensions(document, reading)
        reading.answers = answers_by_name(document["answers"], self.rules)


def _read_extensions(document: dict[str, Any], reading: Reading) -> None:
    reading.input_cut |= document.get("truncated") is True
    if "prompt_eval_cached_count" in document:  # Ollama
        reading.cached_tokens = count(document["prompt_eval_cached_count"])
    refuse_error(document)
