"""Where each provider's settings come from. Nothing here imports an SDK."""

import os
from dataclasses import dataclass

from agentturn.models.base import ModelError


@dataclass(frozen=True)
class Provider:
    key_variables: tuple[str, ...]
    url_variable: str
    default_model: str

    def key(self) -> str | None:
        return next(filter(None, map(_variable, self.key_variables)), None)

    def base_url(self) -> str | None:
        return _variable(self.url_variable)

    def require(self, key: str | None, base_url: str | None) -> None:
        if not key and not base_url:
            raise ModelError(
                f"The model has no API key. Set {self.key_variables[0]} where the worker runs, "
                f"or {self.url_variable} for a server that needs no key.",
                code="missing_key",
            )


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


OPENAI = Provider(("OPENAI_API_KEY",), "OPENAI_BASE_URL", "gpt-6.2-sol")
ANTHROPIC = Provider(("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "claude-opus-5-6")
GOOGLE = Provider(
    ("GOOGLE_API_KEY", "GEMINI_API_KEY"), "GOOGLE_GEMINI_BASE_URL", "gemini-4-hydrogen"
)
