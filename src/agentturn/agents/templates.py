"""Instructions and descriptions are sandboxed Jinja templates over the turn's variables."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError, DefinitionError

_JINJA = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)


@lru_cache(maxsize=256)
def _compile(text: str) -> Template:
    return _JINJA.from_string(text)


def _is_template(text: str) -> bool:
    return "{{" in text or "{%" in text


def check_template(text: str, owner: str) -> None:
    if not isinstance(text, str):
        raise DefinitionError(f"{owner} must be text. To vary it, use {{{{ variables }}}}.")
    try:
        if _is_template(text):
            _compile(text)
    except TemplateSyntaxError as error:
        raise DefinitionError(
            f"{owner} is not a valid template: {error.message} (line {error.lineno}). "
            "Put literal braces between {% raw %} and {% endraw %}."
        ) from None


def render(text: str, variables: Mapping[str, Any]) -> str:
    try:
        return _compile(text).render(variables) if _is_template(text) else text
    except Exception as error:
        raise AgentTurnError(
            f"The template {preview(text, 60)!r} cannot be filled in: {error}. "
            "Check the turn's `variables`.",
            code="template_error",
        ) from None
