"""What a run tells a front end. Every run ends with `Asked`, `Finished`, `Stopped` or `Failed`."""

from dataclasses import dataclass
from typing import Any

from agentturn import events
from agentturn.contract.base import JsonObject
from agentturn.contract.records import RequestRecord


@dataclass(frozen=True)
class Call:
    call_id: str
    reply_id: str
    tool: str
    arguments: JsonObject


@dataclass(frozen=True)
class Called:
    """The model asked for a call, which may yet wait or be refused."""

    call: Call


@dataclass(frozen=True)
class Started:
    call: Call


@dataclass(frozen=True)
class Returned:
    call: Call
    message_id: str
    text: str
    is_error: bool


@dataclass(frozen=True)
class ReturnedUnseen:
    """A call whose result is not shown has ended. Tell only a user who was asked about it."""

    call_id: str
    is_error: bool


@dataclass(frozen=True)
class Closed:
    """A request needs no more answers. Tell only a user who was asked it."""

    request_id: str
    status: str


@dataclass(frozen=True)
class Waiting:
    """The turn waits for someone else, and the run stays open."""

    requests: list[RequestRecord]
    """Those that the user may see."""


@dataclass(frozen=True)
class Asked:
    """The turn waits for this user, or for their front end."""

    requests: list[RequestRecord]
    cursor: int


@dataclass(frozen=True)
class Finished:
    output: Any
    unsaid: str
    """The output, if it is text that no reply had, as with a team or a final tool."""


@dataclass(frozen=True)
class Stopped:
    """The turn was cancelled."""


@dataclass(frozen=True)
class Failed:
    code: str
    reason: str


Passed = (
    events.TextDelta
    | events.ReasoningDelta
    | events.Retracted
    | events.ModelCompleted
    | events.PlanChanged
    | events.HandedOff
)
"""The events that are passed on as they are."""
Update = (
    Passed
    | Called
    | Started
    | Returned
    | ReturnedUnseen
    | Closed
    | Waiting
    | Asked
    | Finished
    | Stopped
    | Failed
)
