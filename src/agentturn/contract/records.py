"""What a caller reads from the journal."""

from datetime import datetime
from operator import not_
from typing import Generic, Literal, TypeVar

from pydantic import Field

from agentturn.contract.base import JsonObject, OneOf, Received
from agentturn.contract.internal import ids
from agentturn.contract.messages import Message
from agentturn.contract.requests import Decision, DecisionOutcome, Request, RequestStatus, unset
from agentturn.contract.turn import ForkedFrom, RuntimeKind, Status, TurnResult
from agentturn.contract.undo import UndoProgress

Item = TypeVar("Item")
GroupBy = Literal["scope", "agent", "model", "day"]


class Page(Received, Generic[Item]):
    """One page of a list."""

    items: list[Item]
    """The page's items."""
    next: str | None = None
    """Pass it as `cursor` to get the next page. `None` on the last."""


class TurnRecord(Received):
    """A turn as the journal has it."""

    turn_id: str
    """The turn's id."""
    root_id: str
    """The top turn of the family. For a turn with no parent, its own id."""
    parent_id: str | None
    """The turn that started this one, if it is a child."""
    agent: str
    """The name of the agent that the turn began with."""
    version: str
    """The agent's version."""
    handed_to: str | None = Field(default=None, exclude_if=unset)
    """The agent that has the turn now, or that ended it, if it was handed off."""
    conversation_id: str | None
    """The conversation, if the turn is part of one."""
    scope: str = ""
    """Whose it is, such as `acme/customer-7`. Empty if it has no scope."""
    started_by: str | None = None
    """Who started the turn, as its caller named them."""
    status: OneOf[Status]
    """What the turn is doing, or how it ended."""
    preview: str
    """The start of the input."""
    input_id: str
    """The message that holds the whole input."""
    metadata: JsonObject
    """What its caller attached to it."""
    started_at: datetime
    """When the turn started."""
    ended_at: datetime | None
    """When it ended. `None` while it is open."""
    result: TurnResult | None
    """How it ended. `None` while it is open."""
    undoing: UndoProgress | None = None
    """Set while the status is `undoing`."""
    forked_from: ForkedFrom | None = None
    """The turn and step that it was copied from, if it is a fork."""
    kind: RuntimeKind | None = Field(default=None, exclude_if=unset)
    """`background_call`, `reminder` or `follow_up`, if the runtime started it and no caller did."""
    match: str | None = Field(default=None, exclude_if=unset)
    """In a search's results, the words around what matched."""
    cost_so_far: float | None = Field(default=None, exclude_if=unset)
    """In a list, what an open turn and its descendants have cost, in US dollars."""


class DecisionRecord(Received):
    """A decision that counted."""

    decision: Decision
    """The decision as it was sent."""
    at: datetime
    """When it was made."""
    remaining: int | None = None
    """How many more approvals the call needed after it."""
    remembered: bool = False
    """The approver asked for it to be remembered."""
    remembered_from: str | None = None
    """Nobody was asked, because the approval of this earlier request was remembered."""
    arguments: JsonObject | None = Field(default=None, exclude_if=unset)
    """After an edit, all the arguments as the tool gets them."""


class RefusedDecision(Received):
    decision: Decision
    outcome: DecisionOutcome


class LateResult(Received):
    text: str
    """The start of it."""
    is_error: bool


class RequestRecord(Request):
    """A request and what became of it."""

    root_id: str
    """The top turn of the family. For a turn with no parent, its own id."""
    scope: str = ""
    """Whose it is, such as `acme/customer-7`. Empty if it has no scope."""
    agent: str
    """The name of the agent that asked."""
    preview: str
    """The start of its root turn's input."""
    status: OneOf[RequestStatus]
    """`open`, or how it was closed."""
    reason: str | None = None
    """Why it was denied or superseded, where a deploy or a reset was the cause."""
    started_by: str | None = None
    """Who started the turn, as its caller named them."""
    decision: Decision | None = None
    """The one that closed it."""
    decisions: list[DecisionRecord] = Field(default_factory=list)
    """All that counted, in order."""
    next_request_id: str | None = None
    """The request that followed it for the same call, if one did."""
    queued: Decision | None = None
    """A decision that `TurnClient.decide` sent, and that waits for a worker to judge it."""
    refused: RefusedDecision | None = None
    """The last queued decision, if a worker refused it and the request is still open."""
    late_result: LateResult | None = None
    """What a call whose outcome was unknown reported in the end, also after a decision."""
    remembered: bool = False
    """Whether its approval is remembered now."""
    opened_at: datetime
    """When the request opened."""
    closed_at: datetime | None = None
    """When it closed. `None` while it is open."""

    @property
    def call_id(self) -> str:
        """The id that events give to the tool call that it is about, if it is about one."""
        return ids.call_of(self.request_id)

    @property
    def call_index(self) -> int:
        """For a request about a tool call, that call's place among those of its reply."""
        return ids.split_call(self.call_id)[1]


class PendingFollowUp(Received):
    """A background call or a reminder, whose follow-up is yet to come."""

    turn_id: str
    """Its own turn. Cancel that to cancel it."""
    kind: RuntimeKind
    """`background_call` or `reminder`."""
    conversation_id: str
    """The conversation that will be told."""
    status: OneOf[Status]
    """Its turn's, such as `scheduled` or `waiting_for_approval`."""
    tool: str | None
    """A call's tool."""
    text: str
    """A reminder's text, or the start of a call's arguments as JSON."""
    due_at: datetime | None
    """When a reminder is due."""
    created_at: datetime
    """When it was asked for."""
    pending: list[RequestRecord]
    """The open requests that a call waits for."""


class AuditRecord(Received):
    """One decision, or the closing of a request by its expiry or by a deploy."""

    decided_at: datetime
    """When it was decided or closed."""
    by: str | None = None
    """Who decided. `None` if no person did."""
    action: str
    """`approve`, `reject`, `submit`, `expire`, `deny` or `supersede`."""
    outcome: str
    """The status in which it left the request, or `counted` if that stayed open."""
    scope: str
    """Whose it is, such as `acme/customer-7`. Empty if it has no scope."""
    agent: str
    """The name of the agent that asked."""
    kind: str
    """The request's kind."""
    tool: str | None
    """The tool that the request was about, if any."""
    arguments: JsonObject | None
    """As they were put to the person."""
    edits: JsonObject | None = None
    """The arguments that the approver changed."""
    values: JsonObject | None = None
    """What was submitted."""
    comment: str | None = None
    """The decider's comment."""
    reason: str | None = None
    """Why it was rejected, denied or superseded."""
    message: str
    """What the request asked."""
    role: str | None
    """The role that was asked."""
    escalated_to: str | None
    """The role that could decide too, if the request had escalated by then."""
    approvals: int
    """How many approvals the request asked for."""
    remaining: int | None = None
    """How many more approvals the call needed afterwards."""
    remembered_as: str | None = None
    """The key under which the approval was remembered."""
    remembered_from: str | None = None
    """The earlier request whose remembered approval was used."""
    started_by: str | None
    """Who started the turn, as its caller named them."""
    opened_at: datetime
    """When the request opened."""
    request_id: str
    """The request's id, which a decision names."""
    turn_id: str
    """The turn that it belongs to."""
    root_id: str
    """The top turn of the family. For a turn with no parent, its own id."""
    before_reset: bool = False
    """A Temporal reset has opened the request again since."""
    edited_arguments: JsonObject | None = None
    """After an edit, all the arguments as the tool gets them."""


class MessageRecord(Received):
    """A message as the journal has it."""

    id: str
    """The message's id, as events give it."""
    turn_id: str
    """The turn that it belongs to."""
    scope: str = ""
    """Whose it is, such as `acme/customer-7`. Empty if it has no scope."""
    at: datetime
    """When it was recorded."""
    message: Message
    """The message itself."""

    @property
    def is_ending_note(self) -> bool:
        """Whether the runtime wrote it, to tell the next turn's model why this one ended early."""
        return ids.is_part(self.id, "end")


TimelineItem = MessageRecord | RequestRecord


class ConversationRecord(Received):
    """A series of turns that share a transcript."""

    conversation_id: str
    """The name that its turns were started with."""
    scope: str = ""
    """Whose it is, such as `acme/customer-7`. Empty if it has no scope."""
    agent: str
    """The agent that has the conversation: the latest turn's, or the one that it was handed to."""
    first_agent: str = ""
    """The agent to name in the next start. After a handoff, that start goes to `agent`."""
    preview: str
    """The start of the latest turn's input."""
    title: str = ""
    """The start of the first turn's input."""
    active_turn_id: str | None
    """The turn that is under way, if there is one."""
    updated_at: datetime
    """When a turn last began or ended in it."""
    match: str | None = Field(default=None, exclude_if=unset)
    """In a search's results, the words around what matched."""


class UsageRecord(Received):
    """What the model calls of one scope, agent, model or UTC day have used."""

    group: str
    """The scope, agent, model or day."""
    model_calls: int
    """How many model calls were answered."""
    input_tokens: int
    """Tokens sent to the model, cached ones included."""
    output_tokens: int
    """Tokens that the model wrote."""
    cached_tokens: int
    """The part of `input_tokens` that was read from the provider's cache."""
    cost: float
    """In US dollars, without the `unpriced_calls`."""
    unpriced_calls: int
    """Model calls for which no price was known."""
    estimated_calls: int = 0
    """Calls that reported no usage, so that their tokens and cost are estimates."""


class AgentRecord(Received):
    """An agent that a worker has hosted."""

    name: str
    """The name that starts it."""
    version: str
    """The agent's version."""
    description: str
    """What it is for, as its definition says."""
    tools: list[str] = Field(default_factory=list)
    """The names of its tools."""
    client_tools: bool = False
    """Whether it takes tools that its caller runs."""
    skills: list[str] = Field(default_factory=list)
    """What it can do, as its profile says."""
    input_modes: list[str] = Field(default_factory=lambda: ["text"])
    """The kinds of input that it accepts, as its profile says."""
    output_modes: list[str] = Field(default_factory=lambda: ["text"])
    """The kinds of output that it produces, as its profile says."""
    has_output_type: bool = False
    """Whether its answer must match a type or a JSON Schema."""


class Erased(Received):
    """What `TurnClient.erase` removed."""

    turns: int
    """Descendants included."""
    terminated: int
    """How many of them were open."""
    runs: int
    """The workflow runs that Temporal was told to delete."""
    values: int = Field(default=0, exclude_if=not_)
    """How many values the stores of the erased scopes had."""
