"""Refuses input with which a customer could reach others' files, or hold up a server."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from agentturn.console.auth.user import User
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.file_ids import SCHEME
from agentturn.contract.messages import Media, UserMessage

_SCHEMES = ("https://", "http://", "data:", SCHEME)
_MAX_BODY_VALUES = 20_000
_MAX_PARTS = 100
_MAX_SCHEMA_VALUES = 1000
# With these, or with a `pattern`, checking a few bytes of arguments can take hours.
_SLOW_KEYWORDS = {
    "$ref", "$dynamicRef", "$recursiveRef", "patternProperties", "unevaluatedItems",
    "unevaluatedProperties",
}  # fmt: skip


def check_size(user: User, body: object) -> None:
    """Runs before a body is validated, which takes time for each value in it."""
    if not user.staff and next(islice(_values_in(body), _MAX_BODY_VALUES, None), None):
        raise _too_large(f"The body has more than {_MAX_BODY_VALUES:,} JSON values")


def check_parts(user: User, content: Any) -> None:
    if user.staff:
        return
    parts = UserMessage(content=content).parts
    if len(parts) > _MAX_PARTS:
        raise _too_large(f"The message has more than {_MAX_PARTS} parts")
    for part in parts:
        # A provider reads a URL such as `gs://...` with the deployment's own rights.
        if isinstance(part, Media) and part.url and not part.url.lower().startswith(_SCHEMES):
            raise _refused("give a file's url with that scheme. Use https://, or send its data")


def check_client_tools(user: User, tools: list[JsonObject]) -> None:
    if user.staff:
        return
    schemas = [tool.get("parameters") for tool in tools]
    values = list(islice(_values_in(schemas), _MAX_SCHEMA_VALUES + 1))
    if len(values) > _MAX_SCHEMA_VALUES:
        raise _refused(
            f"send client_tools with over {_MAX_SCHEMA_VALUES} values in their parameters"
        )
    for key, value in values:
        # A property may be named `pattern`, and its value is then a schema.
        if key in _SLOW_KEYWORDS or (key == "pattern" and isinstance(value, str)):
            raise _refused(f"use {key} in client_tools. Put the rule in a description")


def _values_in(data: Any) -> Iterator[tuple[object, Any]]:
    """At any depth, each with its key or index."""
    waiting = [data]
    while waiting:
        if isinstance(outer := waiting.pop(), dict | list):
            for key, value in outer.items() if isinstance(outer, dict) else enumerate(outer):
                yield key, value
                waiting.append(value)


def _too_large(fault: str) -> AgentTurnError:
    return AgentTurnError(f"{fault}. Send less at once.", code="invalid_input")


def _refused(what: str) -> AgentTurnError:
    return AgentTurnError(f"Only staff may {what}.", code="staff_only")
