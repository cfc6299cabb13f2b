"""The answers that only the HTTP API gives. The rest are the contract's records."""

from typing import Literal

from pydantic import BaseModel, Field

from agentturn import TurnOverview
from agentturn.contract.records import AgentRecord


class Session(BaseModel):
    name: str
    roles: list[str] | None
    """`None` where there is no authentication, and so every role."""
    authentication: Literal["custom", "tokens", "open"]
    scope: str = ""
    agents: list[str] | None = None
    """`None` stands for all."""
    staff: bool = True


class Health(BaseModel):
    down: list[Literal["journal", "temporal", "workers"]]


class SignInLink(BaseModel):
    url: str
    """Where to send the browser."""
    state: str
    """Comes back in the callback's query, which it so ties to its request."""


class Faults(BaseModel):
    errors: dict[str, str]
    """What is wrong with each value, by its dotted path."""


class Started(BaseModel):
    turn_id: str


class Overview(TurnOverview):
    """Where a turn stands."""

    temporal_url: str | None = None
    """The turn's page in Temporal's Web UI."""
    waits_for_person: bool = False
    """Whether a `Person` is to reply. A message that is sent to the turn then reaches them."""


class ListedAgent(AgentRecord):
    """An agent that a worker has hosted."""

    hosted: bool | None = None
    """Whether such a worker is polling now. `None` if Temporal did not answer."""


class Traceback(BaseModel):
    text: str | None
    """`None` unless the message reports an exception that a tool raised."""


class Element(BaseModel):
    """An HTML element, as data."""

    tag: str
    attributes: dict[str, str] = Field(default_factory=dict)
    children: list["Element | str"] = Field(default_factory=list)
