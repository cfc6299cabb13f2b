"""What a caller reads from the journal."""

from datetime import datetime
from typing import Generic, TypeVar

from pydantic import Field

from agentturn.contract.base import JsonObject, OneOf, Received
from agentturn.contract.messages import Message
from agentturn.contract.requests import Decision, Request, RequestStatus
from agentturn.contract.turn import Status, TurnResult

Item = TypeVar("Item")


class Page(Received, Generic[Item]):
    items: list[Item]
    next: str | None = None
    """Pass it as `cursor` to get the next page. `None` on the last."""


class TurnRecord(Received):
    turn_id: str
    root_id: str
    parent_id: str | None
    agent: str
    version: str
    conversation_id: str | None
    scope: str = ""
    started_by: str | None = None
    status: OneOf[Status]
    preview: str
    """The start of the input."""
    input_id: str
    """The message that holds the whole input."""
    metadata: JsonObject
    started_at: datetime
    ended_at: datetime | None
    result: TurnResult | None


class RequestRecord(Request):
    """A request and what became of it."""

    root_id: str
    scope: str = ""
    agent: str
    preview: str
    """The start of its root turn's input."""
    status: OneOf[RequestStatus]
    decision: Decision | None = None
    queued: Decision | None = None
    """A decision that `TurnClient.decide` sent, and that waits for a worker to judge it."""
    opened_at: datetime
    closed_at: datetime | None = None


class MessageRecord(Received):
    id: str
    turn_id: str
    scope: str = ""
    at: datetime
    message: Message


TimelineItem = MessageRecord | RequestRecord


class ConversationRecord(Received):
    conversation_id: str
    scope: str = ""
    agent: str
    """Of the latest turn."""
    preview: str
    """The start of the latest turn's input."""
    active_turn_id: str | None
    updated_at: datetime


class AgentRecord(Received):
    """An agent that a worker has hosted."""

    name: str
    version: str
    description: str
    tools: list[str] = Field(default_factory=list)


class Erased(Received):
    """What `TurnClient.erase` removed."""

    turns: int
    """Descendants included."""
    terminated: int
    """How many of them were open."""
    runs: int
    """The workflow runs that Temporal was told to delete."""
