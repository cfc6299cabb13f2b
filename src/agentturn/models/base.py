"""What the runtime asks of a model. Implement `Model` to bring your own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Delta
from agentturn.contract.messages import AssistantMessage, Message

Finish = Literal["stop", "truncated", "blocked", "missing_call"]


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model sees it."""

    name: str
    """The name by which the model calls the tool."""
    description: str
    """Tells the model what the tool does."""
    parameters: JsonObject
    """The JSON Schema of the tool's arguments."""
    examples: Sequence[JsonObject] = ()
    """Sample arguments, for models that learn their tools from the prompt."""


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    """Everything that a model is sent in one call."""

    messages: Sequence[Message]
    """Begins with a user message. Each call is followed by its result, in the calls' order."""
    instructions: str = ""
    """The system prompt, with its templates filled in."""
    tools: Sequence[ToolSpec] = ()
    """The tools that the model may call."""
    output_schema: JsonObject | None = None
    """The JSON Schema that a final answer must match. The runtime validates the answer."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Passed to the provider under its own names, except that `max_tokens` works everywhere."""
    model: str = ""
    """The name of the model that will be asked. Middleware may name another."""
    on_delta: Callable[[Delta], None] | None = None
    """Set when the turn streams: call it with each piece as it arrives."""
    timeout: float | None = field(default=None, compare=False)
    """The seconds that the runtime will wait for the reply."""


@dataclass(frozen=True)
class ModelReply:
    """A model's answer to one request, with the tokens that it used."""

    message: AssistantMessage
    """What the model wrote, with its tool calls."""
    input_tokens: int = 0
    """Cached tokens included."""
    output_tokens: int = 0
    """Reasoning included."""
    cached_tokens: int = 0
    """The part of `input_tokens` that was read from the provider's cache."""
    finish: Finish = "stop"
    """The calls of a reply that is truncated or blocked never run.

    `missing_call` is a reply that the provider says has calls, but that has none.
    """
    model: str = ""
    """The name of the model that answered. Left empty, it is the one that was asked."""
    cache_write_tokens: int = 0
    """The part of `input_tokens` that was written to the provider's cache."""
    cost: float | None = None
    """In US dollars, if the model has a price. The runtime sets it before middleware sees it."""
    estimated: bool = False
    """The token counts are estimates. The runtime makes them if `input_tokens` is left at zero."""
    price_context: Mapping[str, str] = field(default_factory=dict)
    """What selects the list price, such as `{"service_tier": "priority"}`."""
    usage_details: Mapping[str, int] = field(default_factory=dict)
    """Counts that have list prices of their own, by genai-prices' names, such as `web_searches`."""


class ModelError(AgentTurnError):
    """A model call failed.

    The runtime acts on two codes: `context_overflow` shrinks the model's view, and
    `invalid_reply` asks the model to correct itself. Any other is retried if `retryable`.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "model_error",
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, code=code)
        self.retryable = retryable
        self.retry_after = retry_after


class Model(ABC):
    """A language model. To use one that has no adapter, subclass this and implement `reply`."""

    name: str = "custom"
    """Shown in events, traces and the Temporal Web UI."""

    @abstractmethod
    async def reply(self, request: ModelRequest) -> ModelReply:
        """Make one attempt, and raise `ModelError` if it fails. The runtime owns retries."""
