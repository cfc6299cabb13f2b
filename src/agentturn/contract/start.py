"""Checks what a Python caller wants to start, and writes it as the wire contract's input."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal, TypeAlias, TypedDict

from pydantic import TypeAdapter, ValidationError
from pydantic_core import PydanticSerializationError, to_json
from temporalio.common import Priority

from agentturn.contract.base import JsonObject, explain, nested_deeper
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import KB, MAX_INPUT_BYTES, MAX_NESTING
from agentturn.contract.messages import Media, Message, Text
from agentturn.contract.openai_history import with_own_history
from agentturn.contract.policy import Policy
from agentturn.contract.priority import ForkStart, Start
from agentturn.contract.requests import Name
from agentturn.contract.text_files import check_text_files

Input: TypeAlias = str | Sequence[str | Text | Media]
UPLOAD_IT = "Upload what is large as a file, and give the Media that refers to it."
_NAME: TypeAdapter[str] = TypeAdapter(Name)


class StartOptions(TypedDict, total=False):
    version: str | None
    conversation_id: str | None
    scope: str
    """Whose turn it is. By default the client's own scope, within which it must lie."""
    started_by: str | None
    on_busy: Literal["reject", "queue", "steer"]
    history: Sequence[Message | Mapping[str, Any]] | None
    """As objects, as their JSON, or in OpenAI's chat format."""
    variables: Mapping[str, Any]
    streaming: bool
    paused: bool
    metadata: Mapping[str, Any]
    policy: Policy | Mapping[str, Any]
    """Only the fields that it names override the agent's."""
    client_tools: Sequence[Mapping[str, Any]]
    """Tools that the caller runs, each as `{name, description, parameters}`."""
    priority: Priority | None
    """Temporal's priority and fairness key, which the turn's activities and children inherit."""


def as_content(content: Input) -> object:
    if isinstance(content, list | tuple):
        return [Text(text=part) if isinstance(part, str) else part for part in content]
    return content


def start_body(
    agent: str, content: Input | None, options: StartOptions, fork: JsonObject | None = None
) -> JsonObject:
    """A valid start of any size. Call `check_input_size` on what is sent."""
    fields: JsonObject = {"agent": agent, "input": content and as_content(content), **options}
    if isinstance(policy := fields.get("policy"), Policy):
        fields["policy"] = policy.model_dump(exclude_unset=True)
        if "undo_on" in policy.model_fields_set:  # even as the default, it overrides the agent's
            fields["policy"]["undo_on"] = policy.undo_on
    if isinstance(priority := fields.get("priority"), Priority):
        fields["priority"] = asdict(priority)
    try:
        fields = with_own_history(fields)
    except ValueError as error:
        raise _malformed(str(error)) from None
    try:
        start = ForkStart(**fields | {"fork": fork}) if fork else Start.model_validate(fields)
        body = start.model_dump(mode="json", include=start.model_fields_set)
        to_json(body)  # refuses half of a surrogate pair
        if nested_deeper(body, MAX_NESTING):
            fault = f"it is nested deeper than {MAX_NESTING} levels"
        else:
            check_text_files(() if isinstance(start.input, str) else start.input or ())
            return body
    except ValidationError as error:
        fault = explain(error)
    except (PydanticSerializationError, ValueError) as error:
        fault = f"it is not JSON data ({error})"
    raise _malformed(fault)


def check_input_size(body: JsonObject) -> None:
    if len(to_json(body)) > MAX_INPUT_BYTES:
        raise _malformed(f"it is larger than {MAX_INPUT_BYTES // KB} KB. {UPLOAD_IT}")


def _malformed(fault: str) -> AgentTurnError:
    return AgentTurnError(f"The turn's input is malformed: {fault}", code="invalid_input")


def checked_turn_id(turn_id: str) -> str:
    try:
        return _NAME.validate_python(turn_id)
    except ValidationError as error:
        raise AgentTurnError(
            f"turn_id is malformed: {explain(error)}", code="invalid_input"
        ) from None
