"""An agent whose work is done by another system. `agentturn.a2a` has the one that users make."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from agentturn.agents.agent import Agent
from agentturn.agents.context import TurnContext
from agentturn.contract.turn import Output


@dataclass(frozen=True)
class Wait:
    """The other system is still at work, so the step is tried again later."""

    reason: str
    longest_seconds: float
    """The pauses between tries grow up to this."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Remote(Agent[Output], ABC):
    """A function agent whose function may also call one of its tools, or wait.

    A step may run again, so the function only reads. Whatever changes the other system is a tool
    call, which is approved, claimed and recorded like any other.
    """

    function: Callable[[TurnContext, str], Any] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "function", self._next)

    @abstractmethod
    async def _next(self, ctx: TurnContext, task: str) -> Any:
        """A `ToolCall`, a `Wait`, or the turn's answer."""

    @abstractmethod
    async def _stop(self, ctx: TurnContext) -> str | None:
        """Stop the other system's work, as the turn ends early. Returns why that failed, if so."""
