"""The one way to step into a turn: around its model calls and tool calls, and between steps."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

from agentturn.agents.context import Call, DeliveryContext, ToolContext, TurnContext
from agentturn.contract.errors import DefinitionError
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import RequestChange
from agentturn.contract.turn import TurnResult
from agentturn.models.base import ModelReply, ModelRequest

NextModel: TypeAlias = Callable[[ModelRequest], Awaitable[ModelReply]]
NextTool: TypeAlias = Callable[[Call], Awaitable[Any]]
In = TypeVar("In")
Out = TypeVar("Out")
DELIVERED = ("on_request", "after_turn")


class Middleware:
    """Code that runs around a turn's steps, model calls and tool calls. Override what you need.

    The methods of a step or call may raise `StopTurn` or `TaskComplete` to end the turn. Each
    runs inside an activity, so it may do I/O, and it runs again when the activity is retried.
    """

    priority: int = 0
    """Lower numbers are further out. Equals keep the order in which they are listed."""
    changes_replies: bool = True
    """Whether `around_model` may change or refuse what the model wrote.

    If so, viewers get a reply only once it has passed this layer. Set it to `False` in a layer
    that leaves replies alone, and they stream as the model writes.
    """
    needs_prices: bool = False
    """Set it in a layer that limits cost. A model with no known price then fails the turn."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name in ("before_step", "after_step", "around_model", "around_tool"):
            method = getattr(cls, name)
            if not any(map(inspect.iscoroutinefunction, (method, inspect.unwrap(method)))):
                raise DefinitionError(f"Write {cls.__name__}.{name} with `async def`.")

    def _holds_back_deltas(self) -> bool:
        return self.changes_replies and overrides(self, "around_model")

    async def before_step(self, ctx: TurnContext) -> None:
        """Runs before a step calls the model or starts child turns."""

    async def after_step(self, ctx: TurnContext) -> None:
        """Runs once all of a step's calls have their results."""

    async def around_model(
        self, ctx: TurnContext, request: ModelRequest, call_next: NextModel
    ) -> ModelReply:
        """Runs around each model call. `call_next` runs the inner layers, and then the model."""
        return await call_next(request)

    async def around_tool(self, ctx: ToolContext, call: Call, call_next: NextTool) -> Any:
        """Runs after approval. Returns the result, or `Deny`.

        An approved call cannot be changed, or run twice.
        """
        return await call_next(call)

    async def on_request(
        self, ctx: DeliveryContext, request: RequestRecord, change: RequestChange
    ) -> None:
        """Runs at least once when a request of a root turn or of a descendant changes.

        The turn does not wait for it. If it raises, it is tried again for a day.
        """

    async def after_turn(self, ctx: DeliveryContext, result: TurnResult) -> None:
        """Runs like `on_request`, after each ending of a root turn except `terminated`."""


def overrides(layer: Middleware, method: str) -> bool:
    return getattr(type(layer), method, None) not in (None, getattr(Middleware, method))


def nest(
    layers: Sequence[Callable[..., Awaitable[Out]]],
    ctx: TurnContext,
    innermost: Callable[[In], Awaitable[Out]],
) -> Callable[[In], Awaitable[Out]]:
    async def through(depth: int, value: In) -> Out:
        if depth == len(layers):
            return await innermost(value)
        return await layers[depth](ctx, value, partial(through, depth + 1))

    return partial(through, 0)
