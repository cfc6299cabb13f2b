"""What a turn asks of people, and how they answer."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import Field, StringConstraints, model_validator

from agentturn.contract.base import JsonObject, OneOf, Received, Sent, explain

Name = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$"
    ),
]
Action = Literal["approve", "reject", "submit"]
RequestStatus = Literal[
    "open", "approved", "rejected", "submitted", "expired", "settled", "cancelled"
]

ACTIONS: dict[str, tuple[Action, ...]] = {
    "approval": ("approve", "reject"),
    "form": ("submit", "reject"),
    "question": ("submit", "reject"),
    "unknown_outcome": ("approve", "submit", "reject"),
}
QUESTION_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {"text": {"type": "string", "title": "Answer", "pattern": r"\S"}},
    "required": ["text"],
}
OUTCOME_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {"result": {"title": "What happened"}},
    "required": ["result"],
}
REMOVED: JsonObject = {"$removed": True}
"""As the value of an edited argument, takes that argument out of the call."""


def with_edits(arguments: JsonObject | None, edits: JsonObject | None) -> JsonObject:
    edits = edits or {}
    return {k: v for k, v in ((arguments or {}) | edits).items() if edits.get(k) != REMOVED}


class Request(Received):
    """Something that a turn waits for a person to answer."""

    request_id: str
    kind: OneOf[Literal["approval", "form", "question", "unknown_outcome"]]
    turn_id: str
    message: str
    role: str | None = None
    tool: str | None = None
    arguments: JsonObject | None = None
    schema_: JsonObject | None = Field(default=None, alias="schema")
    """What `submit`'s values, or an approval's edited arguments, must match."""
    expires_at: datetime | None = None


class Decision(Sent):
    """The `decide` update. The three signals carry the same fields, less `action`."""

    action: Action
    request_id: Name
    by: Name
    arguments: JsonObject | None = None
    comment: str | None = None
    reason: str | None = None
    values: JsonObject | None = None
    command_id: Name | None = None

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        owners = {"arguments": "approve", "values": "submit"}
        for field, action in owners.items():
            if getattr(self, field) is not None and self.action != action:
                raise ValueError(f"{field} goes with {action}, not with {self.action}")
        if self.action == "submit" and self.values is None:
            raise ValueError("submit needs values")
        return self


class DecisionFields(TypedDict, total=False):
    arguments: Mapping[str, Any] | None
    comment: str | None
    reason: str | None
    values: Mapping[str, Any] | None
    command_id: str | None


class DecisionOutcome(Received):
    outcome: OneOf[Literal["accepted", "refused", "queued"]]
    """`queued` when no worker answered in time."""
    code: str | None = None
    reason: str | None = None
    decided_by: str | None = None
    turn_id: str | None = None
    """With the code `wrong_turn`, the turn that owns the request."""
    errors: dict[str, str] = Field(default_factory=dict)
    """What is wrong with each refused value, by its dotted path."""


def refused(code: str, reason: str, by: str | None = None, **more: Any) -> DecisionOutcome:
    return DecisionOutcome(outcome="refused", code=code, reason=reason, decided_by=by, **more)


def malformed(error: ValueError) -> DecisionOutcome:
    return refused("invalid_command", f"The command is malformed: {explain(error)}")


class Control(Sent):
    """The `pause`, `resume` and `step` signals."""

    by: Name | None = None
    reason: str | None = Field(default=None, max_length=4000)
    question: str | None = Field(default=None, min_length=1, max_length=4000)
    descendants: bool = False
