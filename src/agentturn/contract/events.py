"""What happens in a turn, as one stream for a root turn and all its descendants."""

from datetime import UTC, datetime
from operator import not_
from typing import Any, Literal, get_args

from pydantic import ConfigDict, Field

from agentturn.contract.base import JsonObject, OneOf, Received
from agentturn.contract.internal import ids
from agentturn.contract.requests import Request, RequestStatus
from agentturn.contract.turn import ForkedFrom, Plan, Status, TurnResult


class _Event(Received):
    """The envelope, which the journal fills in."""

    cursor: int = 0
    """Counts up from 1 within a root turn. Pass it as `after` to read on from here."""
    at: datetime = datetime.fromtimestamp(0, UTC)
    """When it was recorded."""
    turn_id: str = ""
    """The turn that it belongs to."""
    parent_id: str | None = None
    """The turn that started this one, if it is a child."""
    root_id: str = ""
    """The top turn of the family. For a turn with no parent, its own id."""
    agent: str = ""
    """The name of the agent that had the turn then."""
    version: str = ""
    """The agent's version."""


ENVELOPE = frozenset(_Event.model_fields)


class TurnStarted(_Event):
    """With a `parent_id`, the start of a child turn."""

    type: Literal["turn_started"] = "turn_started"
    """Tells the kinds of event apart."""
    preview: str
    """The start of the input."""
    forked_from: ForkedFrom | None = None
    """The turn and step that it was copied from, if it is a fork."""


class StatusChanged(_Event):
    """The turn began to wait, or went on."""

    type: Literal["status_changed"] = "status_changed"
    """Tells the kinds of event apart."""
    status: OneOf[Status]
    """The new status."""
    reason: str | None = None
    """What the turn waits for, if anything."""


class CancelRequested(_Event):
    """The turn was asked to cancel. `turn_ended` follows once its work has stopped."""

    type: Literal["cancel_requested"] = "cancel_requested"
    """Tells the kinds of event apart."""
    reason: str | None = None
    """The reason that was given, if any."""


class TurnEnded(_Event):
    """A turn's last event, whatever its ending."""

    type: Literal["turn_ended"] = "turn_ended"
    """Tells the kinds of event apart."""
    result: TurnResult
    """How it ended."""


class StepStarted(_Event):
    """A step begins."""

    type: Literal["step_started"] = "step_started"
    """Tells the kinds of event apart."""
    step: int
    """The step's number, from 1."""


class StepCompleted(_Event):
    """A step and all its calls are done."""

    type: Literal["step_completed"] = "step_completed"
    """Tells the kinds of event apart."""
    step: int
    """The step's number, from 1."""


class ModelStarted(_Event):
    """A model call begins."""

    type: Literal["model_started"] = "model_started"
    """Tells the kinds of event apart."""
    model: str
    """The name of the agent's model."""


class TextDelta(_Event):
    """More of the reply. A turn that does not stream sends each reply's text as one."""

    type: Literal["text_delta"] = "text_delta"
    """Tells the kinds of event apart."""
    text: str
    """The next piece of the text."""


class ReasoningDelta(_Event):
    """More of the model's reasoning."""

    type: Literal["reasoning_delta"] = "reasoning_delta"
    """Tells the kinds of event apart."""
    text: str
    """The next piece of the text."""


class ToolCallDelta(_Event):
    """More of the JSON arguments of the reply's call number `index`."""

    type: Literal["tool_call_delta"] = "tool_call_delta"
    """Tells the kinds of event apart."""
    index: int
    """The call's place in the reply, from 0."""
    tool: str
    """The tool's name."""
    text: str
    """The next piece of the text."""


class Retracted(_Event):
    """Discard this turn's deltas since its last `model_completed`: that attempt came to nothing."""

    type: Literal["retracted"] = "retracted"
    """Tells the kinds of event apart."""


class ModelCompleted(_Event):
    """A reply is recorded, at this cost. The deltas before it are final."""

    type: Literal["model_completed"] = "model_completed"
    """Tells the kinds of event apart."""
    message_id: str | None = None
    """`None` if the call left no message, as with an empty reply or a summary."""
    input_tokens: int = 0
    """Tokens sent to the model, cached ones included."""
    output_tokens: int = 0
    """Tokens that the model wrote."""
    cached_tokens: int = 0
    """The part of `input_tokens` that was read from the provider's cache."""
    cost: float | None = None
    """In US dollars. `None` if a model that answered has no price."""
    model: str | None = None
    """The one that answered, which middleware or a fallback may have chosen."""
    estimated: bool = Field(default=False, exclude_if=not_)
    """The model reported no usage, so the tokens and the cost are estimates."""
    media: int = Field(default=0, exclude_if=not_)
    """How many images or sounds the reply has. No delta carries them: read the message."""
    person: str | None = Field(default=None, exclude_if=not_)
    """The name of the `Person`, if a person wrote the reply and no model did."""


class ToolCalled(_Event):
    """A reply asks for a tool. It may yet be denied or rejected."""

    type: Literal["tool_called"] = "tool_called"
    """Tells the kinds of event apart."""
    call_id: str
    """The runtime's id of the call, which is also its idempotency key."""
    tool: str
    """The tool's name."""
    arguments: JsonObject
    """A journal reference when larger than 4 KB."""

    @property
    def message_id(self) -> str:
        """The reply that asks for the call. `TurnClient.message` gives its whole arguments."""
        return ids.split_call(self.call_id)[0]

    @property
    def index(self) -> int:
        """The call's place in that reply's `tool_calls`."""
        return ids.split_call(self.call_id)[1]


class ToolStarted(_Event):
    """An attempt at a call begins."""

    type: Literal["tool_started"] = "tool_started"
    """Tells the kinds of event apart."""
    call_id: str
    """The call's id, as in its `tool_called` event."""
    tool: str
    """The tool's name."""


class ToolProgress(_Event):
    """A running tool or undo has reported its progress."""

    type: Literal["tool_progress"] = "tool_progress"
    """Tells the kinds of event apart."""
    call_id: str
    """The call's id, as in its `tool_called` event."""
    message: str
    """The report's text."""
    data: Any = None
    """The JSON data that came with it."""


class ToolResult(_Event):
    """A call has its result."""

    type: Literal["tool_result"] = "tool_result"
    """Tells the kinds of event apart."""
    call_id: str
    """The call's id, as in its `tool_called` event."""
    tool: str
    """The tool's name."""
    message_id: str
    """The message's id in the journal."""
    preview: str
    """The start of the message's text."""
    is_error: bool = False
    """Whether the call failed, or was refused."""


class UndoStarted(_Event):
    """An attempt to undo a call, of this turn or of a descendant."""

    type: Literal["undo_started"] = "undo_started"
    """Tells the kinds of event apart."""
    call_id: str
    """The call's id, as in its `tool_called` event."""
    tool: str
    """The tool's name."""
    done: int
    """How many calls are undone or skipped so far."""
    total: int
    """How many calls are to be undone in all."""


class UndoEnded(_Event):
    """A call was undone, or a person chose to skip it."""

    type: Literal["undo_ended"] = "undo_ended"
    """Tells the kinds of event apart."""
    call_id: str
    """The call's id, as in its `tool_called` event."""
    tool: str
    """The tool's name."""
    outcome: OneOf[Literal["undone", "skipped"]]
    """Which of the two."""
    by: str | None = None
    """Who undid it by hand, or skipped it."""
    done: int
    """How many calls are undone or skipped so far."""
    total: int
    """How many calls are to be undone in all."""


class RequestOpened(_Event):
    """The turn asks a person or another system for something."""

    type: Literal["request_opened"] = "request_opened"
    """Tells the kinds of event apart."""
    request: Request
    """What is asked."""


class ApprovalCounted(_Event):
    """Someone approved, and the request stays open for others."""

    type: Literal["approval_counted"] = "approval_counted"
    """Tells the kinds of event apart."""
    request_id: str
    """The request's id, which a decision names."""
    by: str
    """Who approved."""
    remaining: int
    """How many more approvals are needed."""


class RequestEscalated(_Event):
    """From now on `role` may decide the request too."""

    type: Literal["request_escalated"] = "request_escalated"
    """Tells the kinds of event apart."""
    request_id: str
    """The request's id, which a decision names."""
    role: str
    """The role that it was escalated to."""


class RequestClosed(_Event):
    """A request needs no more answers."""

    type: Literal["request_closed"] = "request_closed"
    """Tells the kinds of event apart."""
    request_id: str
    """The request's id, which a decision names."""
    status: OneOf[RequestStatus]
    """How it was closed."""
    by: str | None = None
    """Whose decision closed it, if anyone's did."""


class CommandRefused(_Event):
    """A signal or an update was refused."""

    type: Literal["command_refused"] = "command_refused"
    """Tells the kinds of event apart."""
    command: str
    """Its name, such as `approve` or `pause`."""
    code: str
    """Why, for programs."""
    reason: str
    """Why, for people."""
    request_id: str | None = None
    """The request that it named, if any."""
    by: str | None = None
    """Who sent it, if that is known."""


class RetryScheduled(_Event):
    """A model call, tool call or undo failed, and will be tried again."""

    type: Literal["retry_scheduled"] = "retry_scheduled"
    """Tells the kinds of event apart."""
    retry: int
    """The retry's number, from 1."""
    delay_seconds: float
    """The wait before it."""
    reason: str
    """What went wrong."""
    call_id: str | None = None
    """Set when a tool failed, not the model."""


class MessageReceived(_Event):
    """The turn has accepted a message. `message_added` follows when it is read."""

    type: Literal["message_received"] = "message_received"
    """Tells the kinds of event apart."""
    message_id: str
    """The message's id in the journal."""
    preview: str
    """The start of the message's text."""
    by: str | None = None
    """Who sent it."""
    interrupt: bool = False
    """Whether it interrupts the current step."""
    hidden: bool = False
    """Whether it is a follow-up, which the runtime wrote for the model alone."""


class MessageAdded(_Event):
    """A user message joined the turn: one that was sent, an answer, or a note from the runtime."""

    type: Literal["message_added"] = "message_added"
    """Tells the kinds of event apart."""
    message_id: str
    """The message's id in the journal."""
    preview: str
    """The start of the message's text."""
    hidden: bool = False
    """Whether the runtime wrote it, for the model alone."""


class PlanChanged(_Event):
    """A plan was made, or has moved on."""

    type: Literal["plan_changed"] = "plan_changed"
    """Tells the kinds of event apart."""
    plan: Plan
    """The plan, with each task's status."""


class HandedOff(_Event):
    """`agent` has handed the turn, or the conversation, to another agent."""

    type: Literal["handed_off"] = "handed_off"
    """Tells the kinds of event apart."""
    to: str
    """The name of the agent that has it now."""
    to_person: bool = False
    """Whether that agent is a `Person`."""
    reason: str | None = None
    """Why, if the model or the person said."""


class UnknownEvent(_Event):
    """An event of a type that a newer release added."""

    model_config = ConfigDict(extra="allow")
    kind: str = Field(alias="type")
    """The event's `type` as it was sent."""

    @property
    def type(self) -> Literal["unknown"]:
        return "unknown"


Delta = TextDelta | ReasoningDelta | ToolCallDelta | Retracted
Event = (
    TurnStarted
    | StatusChanged
    | CancelRequested
    | TurnEnded
    | StepStarted
    | StepCompleted
    | ModelStarted
    | Delta
    | ModelCompleted
    | ToolCalled
    | ToolStarted
    | ToolProgress
    | ToolResult
    | UndoStarted
    | UndoEnded
    | RequestOpened
    | ApprovalCounted
    | RequestEscalated
    | RequestClosed
    | CommandRefused
    | RetryScheduled
    | MessageReceived
    | MessageAdded
    | PlanChanged
    | HandedOff
    | UnknownEvent
)
_TYPES: dict[str, type[Event]] = {
    kind.model_fields["type"].default: kind for kind in get_args(Event) if kind is not UnknownEvent
}


def parse_event(data: JsonObject) -> Event:
    return _TYPES.get(data["type"], UnknownEvent).model_validate(data)


def event_body(event: Event) -> JsonObject:
    """An event without its envelope."""
    return event.model_dump(mode="json", exclude=set(ENVELOPE), exclude_none=True)
