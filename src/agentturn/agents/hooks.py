"""Ready-made middleware: plain functions before and after calls, and a guard against loops."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentturn.agents.approval import Deny
from agentturn.agents.context import Call, ToolContext, TurnContext
from agentturn.agents.control import Delegate, StopTurn, TaskComplete
from agentturn.agents.invoke import MaybeAwaitable, invoke
from agentturn.agents.middleware import Middleware, NextModel, NextTool
from agentturn.agents.network_retries import is_journal_outage, with_retries
from agentturn.agents.tools.forms import FormRequired
from agentturn.contract.base import preview
from agentturn.contract.errors import DefinitionError
from agentturn.contract.messages import AssistantMessage, Message, ToolMessage, UserMessage
from agentturn.models.base import ModelReply, ModelRequest
from agentturn.redaction import describe

_CONTROL_FLOW = (StopTurn, TaskComplete, FormRequired)
_LONGEST_CYCLE = 4


@dataclass(frozen=True, kw_only=True)
class Hooks(Middleware):
    """Sync or async functions. One that returns `None` changes nothing.

    They share `ctx.scratch` within a call, and `ctx.state` across the turn.
    """

    before_model: (
        Callable[[TurnContext, ModelRequest], MaybeAwaitable[ModelRequest | ModelReply | None]]
        | None
    ) = None
    """May return another request, or a reply to use without calling the model."""
    after_model: Callable[[TurnContext, ModelReply], MaybeAwaitable[ModelReply | None]] | None = (
        None
    )
    """May return another reply."""
    before_tool: Callable[[ToolContext, Call], MaybeAwaitable[Call | Deny | None]] | None = None
    """May return a call with other arguments, or `Deny`."""
    after_tool: Callable[[ToolContext, Call, Any], Any] | None = None
    """Gets the result, and may return another."""
    on_tool_error: Callable[[ToolContext, Call, Exception], Any] | None = None
    """Gets the tool's exception, and may return a result to use in its place."""
    priority: int = 0
    """Among middleware, lower numbers are further out."""
    changes_replies: bool = True
    """Set it to `False` if `after_model` only looks at the reply, so that replies stream."""

    def __post_init__(self) -> None:
        for name, hook in vars(self).items():
            if name not in ("priority", "changes_replies") and not (hook is None or callable(hook)):
                raise DefinitionError(f"{name} must be one function. For more, list more Hooks.")

    def _holds_back_deltas(self) -> bool:
        is_overridden = type(self).around_model is not Hooks.around_model
        return self.changes_replies and (self.after_model is not None or is_overridden)

    async def around_model(
        self, ctx: TurnContext, request: ModelRequest, call_next: NextModel
    ) -> ModelReply:
        early = await self._run("before_model", (ModelRequest, ModelReply), ctx, request)
        if isinstance(early, ModelReply):
            return early
        reply = await call_next(early or request)
        return await self._run("after_model", (ModelReply,), ctx, reply) or reply

    async def around_tool(self, ctx: ToolContext, call: Call, call_next: NextTool) -> Any:
        call = await self._run("before_tool", (Call, Deny), ctx, call) or call
        if isinstance(call, Deny):
            return call
        try:
            result = await call_next(call)
        except _CONTROL_FLOW:
            raise
        except Exception as error:
            if (result := await self._run("on_tool_error", (object,), ctx, call, error)) is None:
                raise
        if isinstance(result, Deny | Delegate):  # `after_tool` is only for real results
            return result
        changed = await self._run("after_tool", (object,), ctx, call, result)
        return result if changed is None else changed

    async def _run(self, name: str, kinds: tuple[type, ...], *arguments: Any) -> Any:
        """A hook that fails ends the turn. Told of an error, the model might repeat the call."""
        if (hook := getattr(self, name)) is None:
            return None
        try:
            answer = await with_retries(lambda: invoke(hook, *arguments))
        except _CONTROL_FLOW:
            raise
        except Exception as error:
            if is_journal_outage(error) and "tool" not in name:
                raise
            reason = f"The {name} hook raised {describe(error)}"
            raise StopTurn(reason, code="middleware_error") from error
        if answer is None or isinstance(answer, kinds):
            return answer
        wanted = ", ".join(f"a {kind.__name__}" for kind in kinds)
        fault = f"returned {preview(repr(answer))}. Return {wanted} or None."
        raise StopTurn(f"The {name} hook {fault}", code="middleware_error")


@dataclass(frozen=True, kw_only=True)
class LoopGuard(Middleware):
    """Warns a model that repeats itself, and fails the turn if it carries on.

    A loop is up to four steps that come again with the same calls, arguments and results.
    """

    warn_after: int = 3
    """The model is warned once it has done the same thing this many times."""
    stop_after: int = 5
    """The turn fails as `loop_detected` once it has done so this many times."""
    priority: int = 0
    """Among middleware, lower numbers are further out."""
    changes_replies = False

    def __post_init__(self) -> None:
        if min(self.warn_after, self.stop_after) < 2:
            raise DefinitionError("A LoopGuard's warn_after and stop_after must be at least 2.")

    async def around_model(
        self, ctx: TurnContext, request: ModelRequest, call_next: NextModel
    ) -> ModelReply:
        repeats = _repeats(_latest_steps(await ctx.history(), _LONGEST_CYCLE * self.stop_after))
        if repeats >= self.stop_after:
            reason = f"The model did the same thing {repeats} times, with the same results."
            raise StopTurn(reason, code="loop_detected")
        if repeats >= self.warn_after:
            warning = UserMessage(
                content=f"You have done the same thing {repeats} times, with the same results. "
                "Try another way, or finish and say what is in the way.",
                hidden=True,
            )
            request = replace(request, messages=[*request.messages, warning])
        return await call_next(request)


def _latest_steps(messages: Sequence[Message], limit: int) -> list[object]:
    """What was done and what came of it since a person last spoke, newest first."""
    steps: list[object] = []
    results: list[object] = []
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            results.append(message.content)
        elif isinstance(message, AssistantMessage):
            calls = [(call.name, call.arguments) for call in message.tool_calls]
            steps.append((calls or message.text, results))
            results = []
        elif not message.hidden:
            break
        if len(steps) == limit:
            break
    return steps


def _repeats(steps: list[object]) -> int:
    """How many times in a row the newest steps have been repeated."""

    def of(length: int) -> int:
        repeats = 1
        while steps and steps[repeats * length : (repeats + 1) * length] == steps[:length]:
            repeats += 1
        return repeats

    return max(map(of, range(1, _LONGEST_CYCLE + 1)))
