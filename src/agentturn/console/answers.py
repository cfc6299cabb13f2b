"""The answers that only the HTTP API gives. The rest are the contract's records."""

from typing import Literal

from pydantic import BaseModel, Field

from agentturn.contract.records import RequestRecord, TurnRecord
from agentturn.contract.turn import TurnResult


class Session(BaseModel):
    name: str
    roles: list[str] | None
    """`None` where there is no authentication, and so every role."""
    authentication: Literal["custom", "tokens", "open"]
    scope: str = ""
    agents: list[str] | None = None
    """`None` stands for all."""
    staff: bool = True


class Started(BaseModel):
    turn_id: str


class Overview(BaseModel):
    turn_id: str
    status: str
    reason: str | None = None
    """What the turn waits for, or why it ended."""
    result: TurnResult | None = None
    pending: list[RequestRecord] = Field(default_factory=list)
    """The open requests of the turn and its descendants."""
    tree: list[TurnRecord] = Field(default_factory=list)
    """The turn and then its descendants. Empty until a worker has opened it."""
    temporal_url: str | None = None
