"""What a turn asks of people, and how they answer."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any, Literal, Self, TypedDict

from pydantic import Field, StrictBool, StringConstraints, model_validator

from agentturn.contract.base import JsonObject, OneOf, Received, Sent, explain

Name = Annotated[
    str,
    StringConstraints(
        strip_whitespace=True, min_length=1, max_length=255, pattern=r"^[^\x00-\x1f\x7f]*$"
    ),
]
Action = Literal["approve", "reject", "submit"]
RequestChange = Literal["opened", "escalated", "closed"]
RequestStatus = Literal[
    "open", "approved", "rejected", "submitted", "superseded", "denied", "expired", "settled",
    "cancelled",
]  # fmt: skip

ACTIONS: dict[str, tuple[Action, ...]] = {
    "approval": ("approve", "reject"),
    "form": ("submit", "reject"),
    "question": ("submit", "reject"),
    "reply": ("submit", "reject"),
    "deferred": ("submit", "reject"),
    "client_tool": ("submit", "reject"),
    "sign_in": ("submit", "reject"),
    "unknown_outcome": ("approve", "submit", "reject"),
    "undo_failed": ("approve", "submit", "reject"),
}
RUN_ELSEWHERE = ("deferred", "client_tool")
"""The kinds whose call another system runs. With no answer, its outcome is unknown."""
QUESTION_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {"text": {"type": "string", "title": "Answer", "pattern": r"\S"}},
    "required": ["text"],
}
REPLY_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "title": "Reply", "pattern": r"\S"},
        "hand_back": {"type": "boolean", "title": "Hand the conversation back", "default": False},
    },
    "required": ["text"],
    "additionalProperties": False,
}
OUTCOME_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {"result": {"title": "What happened"}},
    "required": ["result"],
}
UNDONE_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {"note": {"type": "string", "title": "How it was undone"}},
}
REMOVED: JsonObject = {"$removed": True}
"""As the value of an edited argument, takes that argument out of the call."""


def with_edits(arguments: JsonObject | None, edits: JsonObject | None) -> JsonObject:
    edits = edits or {}
    return {k: v for k, v in ((arguments or {}) | edits).items() if edits.get(k) != REMOVED}


def changed_by(arguments: JsonObject | None, edits: JsonObject | None) -> JsonObject:
    """The edits that make a difference."""
    changed = {}
    for name, new in (edits or {}).items():
        old = (arguments or {}).get(name, REMOVED)
        if old != new or isinstance(old, bool) != isinstance(new, bool):  # in Python, 1 == True
            changed[name] = new
    return changed


def unset(value: object) -> bool:
    """Leaves a field out of a payload unless it has a value."""
    return value is None


class Request(Received):
    """Something that a turn waits for a person to answer."""

    request_id: str
    """The request's id, which a decision names."""
    kind: OneOf[
        Literal[
            "approval",
            "form",
            "question",
            "reply",
            "unknown_outcome",
            "undo_failed",
            "deferred",
            "client_tool",
            "sign_in",
        ]
    ]
    """What is asked, which decides the actions that answer it."""
    turn_id: str
    """The turn that waits for it, which may be a child."""
    message: str
    """The question, for a person to read."""
    role: str | None = None
    """The role that may decide it."""
    tool: str | None = None
    """The tool whose call it is about, if any."""
    arguments: JsonObject | None = None
    """That call's arguments. For a `reply`, the conversation's latest messages."""
    schema_: JsonObject | None = Field(default=None, alias="schema")
    """What `submit`'s values, or an approval's edited arguments, must match."""
    expires_at: datetime | None = None
    """When it closes unanswered, if ever."""
    approvals: int = 1
    """How many different names must approve it."""
    approved_by: list[str] = Field(default_factory=list)
    """Who has approved it so far."""
    remaining: int = 1
    """How many more approvals it needs."""
    approved_earlier: list[str] = Field(default_factory=list)
    """Who approved the same call for another role, and so may not approve this request."""
    next_role: str | None = None
    """The role that is asked once this request is approved."""
    allow_starter: bool = True
    """Whether whoever started, steered or forked the turn may decide it."""
    escalate_to: str | None = None
    """The role that may decide it too, from `escalates_at` on."""
    escalates_at: datetime | None = None
    """When it escalates, if it is still open."""
    escalated: bool = False
    """Whether `escalate_to` may decide it by now."""
    remember_as: str | None = None
    """If set, an approval may pass `remember`."""
    only_for: str | None = Field(default=None, exclude_if=unset)
    """The only name that may answer. For a client's tool or a sign-in, the turn's starter."""
    url: str | None = Field(default=None, exclude_if=unset)
    """For a sign-in, the console's page where the person does it."""
    actions: list[Action] | None = Field(default=None, exclude_if=unset)
    """Set if it takes fewer actions than others of its kind."""
    replaces: str | None = Field(default=None, exclude_if=unset)
    """The call's earlier request, if an edit or a deploy has made this one necessary."""
    changes: JsonObject | None = Field(default=None, exclude_if=unset)
    """Each argument that differs from that request's, as `{"before": ..., "after": ...}`."""


def actions_of(request: Request) -> Sequence[Action]:
    return request.actions or ACTIONS[request.kind]


def deciding_roles(request: Request) -> list[str]:
    """The roles whose holders may decide a request now. Empty if anyone may."""
    widened = request.escalate_to if request.escalated else None
    return [role for role in (request.role, widened) if role] if request.role else []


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
    remember: StrictBool | None = Field(default=None, exclude_if=lambda value: not value)

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        owners = {"arguments": "approve", "values": "submit"}
        for field, action in owners.items():
            if getattr(self, field) is not None and self.action != action:
                raise ValueError(f"{field} goes with {action}, not with {self.action}")
        if self.action == "submit" and self.values is None:
            raise ValueError("submit needs values")
        if self.remember and (self.action != "approve" or self.arguments):
            raise ValueError("remember goes only with an approval that edits nothing")
        return self


class DecisionFields(TypedDict, total=False):
    arguments: Mapping[str, Any] | None
    comment: str | None
    reason: str | None
    values: Mapping[str, Any] | None
    command_id: str | None
    remember: bool | None


class DecisionOutcome(Received):
    """What became of a decision or a message that was sent to a turn."""

    outcome: OneOf[Literal["accepted", "refused", "queued"]]
    """`queued` when no worker answered in time."""
    code: str | None = None
    """Why it was refused, for programs."""
    reason: str | None = None
    """Why it was refused or queued, for people."""
    decided_by: str | None = None
    """Whose decision counted: the sender, or whoever decided first."""
    turn_id: str | None = None
    """With the code `wrong_turn`, the turn that owns the request."""
    errors: dict[str, str] = Field(default_factory=dict)
    """What is wrong with each refused value, by its dotted path."""
    remaining: int | None = Field(default=None, exclude_if=unset)
    """How many more approvals the call needs. Not set where one approval is all it asked for."""
    next_request_id: str | None = Field(default=None, exclude_if=unset)
    """The request that follows this one, for edited arguments or for another role."""


def refused(code: str, reason: str, by: str | None = None, **more: Any) -> DecisionOutcome:
    return DecisionOutcome(outcome="refused", code=code, reason=reason, decided_by=by, **more)


def wrong_action(request: Request, decision: Decision) -> DecisionOutcome | None:
    if decision.action in (actions := actions_of(request)):
        return None
    return refused(
        "wrong_action", f"A request of kind {request.kind} takes {' or '.join(actions)}."
    )


def malformed(error: ValueError) -> DecisionOutcome:
    return refused("invalid_command", f"The command is malformed: {explain(error)}")


class Control(Sent):
    """The `pause`, `resume` and `step` signals."""

    by: Name | None = None
    reason: str | None = Field(default=None, max_length=4000)
    question: str | None = Field(default=None, min_length=1, max_length=4000)
    descendants: bool = False
