"""Known services, and what a URL's path says about its dialect.

A preset is a whole address: naming one sets the URL, so its key cannot be sent to another host.
"""

import os
import re
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from jevtime.dialects import ROUTES
from jevtime.model.errors import InputError, hint


def _preset(url: str, key_env: str | None = None, model: str | None = None, **more: Any) -> dict[str, Any]:
    return {"url": url, "key_env": key_env, "model": model, **more}


_CLOUDFLARE = "https://api.cloudflare.com/client/v4/accounts/{account}/ai/run"
PRESETS = {
    "typesafe": _preset(
        "https://api.typesafe.ai/v1/systemone", "TYPESAFE_API_KEY", "jev-1.14.0", price={"input": 0.042}
    ),
    "openrouter": _preset("https://openrouter.ai/api/v1/systemone", "OPENROUTER_API_KEY", "typesafe/jev-1.14"),
    "openrouter-chat": _preset(
        "https://openrouter.ai/api/v1/chat/completions",
        "OPENROUTER_API_KEY",
        body={"provider": {"require_parameters": True}},  # or the schema may be dropped silently
    ),
    "vercel": _preset(
        "https://ai-gateway.vercel.sh/typesafe/v1/systemone", "AI_GATEWAY_API_KEY", "typesafe-ai/jev-1.14.0"
    ),
    "cloudflare": _preset(_CLOUDFLARE, "CLOUDFLARE_API_TOKEN", "typesafe/jev", dialect="systemone", wrap="input"),
    "openai": _preset("https://api.openai.com/v1/chat/completions", "OPENAI_API_KEY"),
    "openai-responses": _preset("https://api.openai.com/v1/responses", "OPENAI_API_KEY"),
    "openai-decisions": _preset("https://api.openai.com/v1/decisions", "OPENAI_API_KEY", "gpt-6-luna"),
    "anthropic": _preset("https://api.anthropic.com/v1/messages", "ANTHROPIC_API_KEY"),
    "zai": _preset("https://api.z.ai/api/paas/v4/chat/completions", "ZAI_API_KEY", output="json_object"),
    "kev": _preset("http://127.0.0.1:8008/v1/systemone", model=""),
    "clm": _preset("http://127.0.0.1:8700/v1/systemone", model="clm-latest"),
    "laya": _preset("http://127.0.0.1:8000/v1/systemone", model=""),
    "ollama": _preset("http://127.0.0.1:11434/v1/systemone"),
    "ollama-chat": _preset("http://127.0.0.1:11434/v1/chat/completions"),
}


def preset_of(target: str) -> str | None:
    name, _, model = target.partition(":")
    return name.lower() if name.lower() in PRESETS and not re.match(r"\d+(/|$)|//", model) else None


def is_base(url: str) -> bool:
    return re.fullmatch(r"|.*/v\d+\w*", urlsplit(url).path.rstrip("/")) is not None


def with_route(base: str, route: str) -> str:
    parts = urlsplit(base)
    return urlunsplit(parts._replace(path=(parts.path.rstrip("/") or "/v1") + route))


def full_url(target: str) -> str:
    """`host:port` is plain HTTP; a bare domain name is HTTPS."""
    if "://" in target or not target:
        return target
    host = target.partition("/")[0]
    if re.search(r":\d+$|^localhost$|^[\d.]+$|^\[.*\]$", host):
        return f"http://{target}"
    if "." not in (name := host.partition(":")[0]):
        raise InputError(f"{name!r} is neither a URL nor a preset; {hint(name, PRESETS)}")
    return f"https://{target}"


def complete_arm(table: dict[str, Any]) -> dict[str, Any]:
    """An arm's table, with what a preset, a path or a dialect implies. What the arm says itself wins."""
    if table.keys() & {"first", "fallback"} or table.get("dialect") == "cascade":
        return {"dialect": "cascade", **table}
    if name := preset_of(table.get("url", "")):
        table = _from_preset(name, table)
    url = full_url(table.get("url", "").strip())
    dialect = table.get("dialect", "").lower()
    try:
        path = urlsplit(url).path.rstrip("/")
    except ValueError:
        return table  # the rules report it
    if dialect in ROUTES and is_base(url):
        url = with_route(url, ROUTES[dialect])
    if not dialect and path.endswith("/api/alpha/decisions"):  # OpenRouter's takes System One bodies
        dialect = "systemone"
    dialect = dialect or next((name for name, route in ROUTES.items() if path.endswith(route)), "")
    return table | {"url": url, "dialect": dialect}


def _from_preset(name: str, table: dict[str, Any]) -> dict[str, Any]:
    preset = dict(PRESETS[name])
    model = table["url"].partition(":")[2] or table.get("model") or preset["model"]
    if model is None:
        raise InputError(f"the preset {name!r} needs a model, as in {name}:MODEL")
    if name == "cloudflare":
        account = os.environ.get("CLOUDFLARE_ACCOUNT_ID", "").strip()
        if not account.isalnum():
            raise InputError("the preset 'cloudflare' needs the environment variable CLOUDFLARE_ACCOUNT_ID")
        preset["url"] = _CLOUDFLARE.format(account=account)
        if model.startswith("@cf/"):
            preset |= {"url": f"{preset['url']}/{model}", "wrap": None}
            model = model.rpartition("/")[2]
    given = {key: value for key, value in table.items() if value not in (None, "")}
    body = preset.get("body", {}) | table.get("body", {})
    return table | preset | given | {"url": preset["url"], "model": model or None, "body": body}
