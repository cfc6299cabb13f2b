"""Puts a case's strings through a user's function, less those that hold the case together."""

import re
from collections.abc import Callable
from typing import Any

from agentturn.cases.case import Case
from agentturn.contract.base import explain
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.file_ids import SCHEME
from agentturn.contract.internal.names import PROGRESS_KEY

# Under these keys all is the application's data. Elsewhere the keys are the runtime's own.
_DATA = {
    "arguments", "completed", "data", "edited", "form_values", "metadata", "output", "state",
    "store", "values", "variables",
}  # fmt: skip
_KEPT = {
    "action", "agent", "announced", "call_id", "client_tools", "code", "depends_on", "extras",
    "files", "final", "guessed_for", "id", "input_id", "kind", "member", "model", "name",
    "output_schema", "parent_id", "person", "policy", "question", "request_id", "result", "role",
    "root_id", "ruling", "start", "status", "turn_id", "version", "whole_from", "withheld",
}  # fmt: skip
_FIELD_NAME = re.compile(r"[A-Za-z_]\w*")


def redacted(case: Case, redact: Callable[[str], str]) -> Case:
    def mapped(text: str) -> str:
        if isinstance(result := redact(text), str):
            return result
        fault = f"redact returned a {type(result).__name__}. It must return a string."
        raise AgentTurnError(fault, code="invalid_input")

    data = _structure(case.model_dump(mode="json", exclude_defaults=True, by_alias=True), mapped)
    try:
        return Case.model_validate(data)
    except ValueError as error:
        fault = f"After redact, the case is not valid. {explain(error)}."
        raise AgentTurnError(fault, code="invalid_input") from None


def _structure(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_structure(item, redact) for item in value]
    if not isinstance(value, dict):
        return redact(value) if isinstance(value, str) else value
    if "type" in value:  # a part of a message. An attachment keeps its bytes
        is_stored = value.get("url", "").startswith(SCHEME)
        keys = {"text", "name"} if is_stored else {"text", "name", "url"}
        return value | {key: redact(value[key]) for key in value.keys() & keys}
    found = {}
    for key, item in value.items():
        if key in _DATA:
            found[key] = _data(item, redact)
        elif key != "native":  # a provider's signed copy of a reply, which cannot be changed
            found[key] = item if key in _KEPT else _structure(item, redact)
    return found


def _data(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_data(item, redact) for item in value]
    if not isinstance(value, dict):
        return redact(value) if isinstance(value, str) else value
    found = {}
    for key, item in value.items():
        if key == PROGRESS_KEY:
            found[key] = _structure(item, redact)
        else:
            found[key if _FIELD_NAME.fullmatch(key) else redact(key)] = _data(item, redact)
    return found
