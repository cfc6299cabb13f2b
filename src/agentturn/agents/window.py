"""How much of the record the model sees. The record itself is never trimmed."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from agentturn.contract.errors import DefinitionError
from agentturn.contract.messages import Message
from agentturn.models.base import Model, ModelReply, ModelRequest

AskModel: TypeAlias = Callable[[ModelRequest, str | Model | None], Awaitable[ModelReply]]


class Compressor(ABC):
    """Writes the summary that the model sees in place of messages that leave the window."""

    @abstractmethod
    async def compress(self, summary: str, messages: Sequence[Message], ask: AskModel) -> str:
        """Fold `messages` into `summary`, which covers all that left before them.

        If the cut is inside the current turn, `messages` has that turn's question first, each time.
        `ask(request, model)` calls a model, the agent's own for `None`, within the turn's budget.
        """


@dataclass(frozen=True, kw_only=True)
class Window:
    """Limits how much of a conversation the model sees. The journal still keeps all of it.

    With no limit set, nothing is left out until the provider refuses a request as too long.
    """

    max_turns: int | None = None
    """The most turns that the model sees, the current one included."""
    max_messages: int | None = None
    """The most messages that the model sees."""
    max_tokens: int | None = None
    """The most tokens in the messages that the model sees, as estimated from their length."""
    max_result_tokens: int | None = None
    """The most tokens in one tool result's text. The model gets `read_result` for the rest."""
    keep_recent_turns: int = 2
    """How many of the latest turns stay whole for as long as the limits allow."""
    compact_tool_turns: bool | None = None
    """Whether older finished turns shrink to their question and answer.

    `True` is always and `False` is never. By default they do once the view is too large.
    """
    compressor: Compressor | None = None
    """Writes a summary of what leaves the window. Without one, that is only left out."""

    def __post_init__(self) -> None:
        least = {
            "max_turns": 1,
            "max_messages": 4,
            "max_tokens": 100,
            "max_result_tokens": 100,
            "keep_recent_turns": 1,
        }
        for name, minimum in least.items():
            if (value := getattr(self, name)) is None and name.startswith("max_"):
                continue
            if not isinstance(value, int) or value < minimum:
                raise DefinitionError(f"A window's {name} must be a whole number from {minimum}.")
        if not isinstance(self.compressor, Compressor | None):
            raise DefinitionError("A window's compressor must be a Compressor, such as Summary().")
