"""What the client puts together for a front end, from the journal's records and from Temporal."""

from datetime import datetime
from typing import Generic

from pydantic import BaseModel, ConfigDict, Field

from agentturn.contract.messages import Message
from agentturn.contract.records import Item, Page, RequestRecord, TurnRecord
from agentturn.contract.requests import unset
from agentturn.contract.turn import TurnResult, Usage


class Found(Page[Item], Generic[Item]):
    """A page of a list that can be searched."""

    total: int | None = Field(default=None, exclude_if=unset)
    """How many match, on all pages. It comes with a search, or with `count`."""
    encrypted: int | None = Field(default=None, exclude_if=unset)
    """How many a payload codec keeps from being searched by their text."""


class TurnOverview(BaseModel):
    """Where a turn stands. Unlike a `Snapshot`, it is read without a worker."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    turn_id: str
    """The turn's id."""
    status: str
    """Such as `running`, `paused` or `completed`. It is `ready` until a worker has opened it."""
    reason: str | None = None
    """What the turn waits for, or why it ended."""
    result: TurnResult | None = None
    """Set once it has ended."""
    pending: list[RequestRecord] = Field(default_factory=list)
    """The open requests of the turn and its descendants."""
    tree: list[TurnRecord] = Field(default_factory=list)
    """The turn and then its descendants. Empty until a worker has opened it."""
    usage: Usage = Usage()
    """What it has spent so far, with its descendants."""
    requested: str | None = None
    """`pause` or `cancel`, if one was asked for and has not taken effect yet."""
    queued: bool = False
    """It waits for an earlier turn of its conversation, or it ended while it did."""
    stopped_text: str = ""
    """What it had streamed of a reply that its ending cut off."""
    traceback: str | None = None
    """Of the exception that failed it, if middleware or another function of its agent raised."""
    started_by: str | None = None
    """The name that it was started in."""
    conversation_id: str | None = None
    """The conversation, if the turn is part of one."""
    parent_id: str | None = None
    """The turn that started it. Until it has opened, this may also be a workflow of your own."""
    client_tools: list[str] = Field(default_factory=list)
    """The names of the tools that its caller runs. Empty until a worker has opened it."""


class UnopenedTurn(BaseModel):
    """A turn that Temporal has, and that no worker has opened yet."""

    turn_id: str
    """The turn's id."""
    agent: str
    """The agent that its start names."""
    conversation_id: str | None
    """The conversation that its start names."""
    scope: str
    """Whose turn it is."""
    preview: str
    """The start of the input."""
    started_at: datetime
    """When Temporal took the start."""
    reason: str | None
    """What it waits for."""


class MessageDetails(BaseModel):
    """A message, with what the journal knows of it."""

    message: Message
    """The whole of it."""
    in_chat: bool
    """Whether it is one of a root turn's user messages or replies, which a chat would show."""
    traceback: str | None
    """Where a tool raised the exception that it reports, if it reports one."""


class UnreadMessage(BaseModel):
    """A message that was sent to an open turn, or is queued behind it."""

    turn_id: str
    """The open turn that has not read it."""
    by: str | None
    """Who wrote it."""
    text: str
    """Its first 1,000 characters."""
