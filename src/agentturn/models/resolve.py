"""Turns a model's name, or the environment, into a `Model`."""

import os
from functools import lru_cache
from importlib import import_module

from agentturn.models.base import Model, ModelError
from agentturn.models.providers import ANTHROPIC, GOOGLE, OPENAI

_ADAPTERS = {
    "openai": (OPENAI, "openai_responses", "OpenAIResponses"),
    "openai-chat": (OPENAI, "openai_chat", "OpenAIChat"),
    "anthropic": (ANTHROPIC, "anthropic", "Anthropic"),
    "google": (GOOGLE, "gemini", "Gemini"),
}


def resolve_model(model: str | Model | None) -> Model:
    """The model named `PROVIDER:NAME`, or for None the one that the environment selects."""
    if isinstance(model, Model):
        return model
    name = _from_environment() if model is None else model
    if name is None:
        raise ModelError(
            "No model is configured. Set OPENAI_API_KEY, ANTHROPIC_API_KEY or GOOGLE_API_KEY, "
            "or for a local server OPENAI_BASE_URL and AGENTTURN_MODEL=openai-chat:NAME.",
            code="missing_key",
        )
    prefix, _, rest = name.partition(":") if isinstance(name, str) else ("", "", "")
    prefix, rest = prefix.strip().lower(), rest.strip()
    if prefix not in _ADAPTERS or not rest:
        raise ModelError(
            f"{name!r} does not name a model. Give a Model object, or write PROVIDER:NAME, such as "
            f"openai:{OPENAI.default_model}. The providers are {', '.join(_ADAPTERS)}.",
            code="unknown_model",
        )
    provider = _ADAPTERS[prefix][0]
    return _adapter(prefix, rest, provider.key(), provider.base_url())


def configured() -> bool:
    """Whether the environment holds a model's name, a provider's key or a base URL."""
    return _from_environment() is not None


def _from_environment() -> str | None:
    if name := os.environ.get("AGENTTURN_MODEL", "").strip():
        return name
    for prefix in ("openai", "anthropic", "google"):
        if (provider := _ADAPTERS[prefix][0]).key():
            return f"{prefix}:{provider.default_model}"
    for prefix in ("openai-chat", "anthropic", "google"):  # most local servers lack Responses
        if (provider := _ADAPTERS[prefix][0]).base_url():
            return f"{prefix}:{provider.default_model}"
    return None


@lru_cache(maxsize=256)
def _adapter(prefix: str, name: str, key: str | None, base_url: str | None) -> Model:
    provider, module, kind = _ADAPTERS[prefix]
    provider.require(key, base_url)
    adapter = getattr(import_module(f"agentturn.models.{module}"), kind)
    model: Model = adapter(name, api_key=key, base_url=base_url)
    return model
