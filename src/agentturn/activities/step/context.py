"""One attempt at a step, as seen by the code that decides what the step does."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pydantic_core import PydanticSerializationError

from agentturn.activities.runtime.agents import AnyAgent
from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.step.stored_files import with_content, with_newest_files
from agentturn.activities.step.stream import Stream
from agentturn.activities.window.tokens import request_tokens, tokens
from agentturn.agents.context import TurnContext
from agentturn.agents.control import BudgetExceeded, StopTurn
from agentturn.agents.middleware import nest
from agentturn.agents.network_retries import with_retries
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Delta, Event
from agentturn.contract.internal.budget import spending_exceeded
from agentturn.contract.internal.payloads import CallState, Ending, NextAgent, StepInput
from agentturn.contract.limits import MAX_REPLY_BYTES
from agentturn.contract.messages import AssistantMessage
from agentturn.contract.turn import Plan, Usage
from agentturn.journal.turns.entries import Cut, Entry
from agentturn.journal.turns.turns import StoredTurn
from agentturn.models.base import Model, ModelError, ModelReply, ModelRequest
from agentturn.models.resolve import load_model, switch_model
from agentturn.models.wire.size_limits import reply_too_large_error
from agentturn.redaction import describe


def model_name(agent: AnyAgent) -> str:
    return agent.model.name if isinstance(agent.model, Model) else agent.model or "default"


@dataclass(frozen=True)
class HandTo:
    """The agent that is to have the turn next."""

    agent: str
    version: str | None = None
    reason: str | None = None
    is_announced: bool = False
    """Its `handed_off` event has been sent already."""


@dataclass(kw_only=True)
class StepAction:
    """What a step has decided. It is recorded whole, or not at all."""

    message: AssistantMessage | None = None
    hidden_from_model: bool = False
    """No model will see the message, nor the results of its calls."""
    calls: list[CallState] = field(default_factory=list)
    """One for each of the message's calls."""
    origins: dict[str, str] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)
    completed: dict[int, JsonObject] = field(default_factory=dict)
    before: list[Entry] = field(default_factory=list)
    """Messages that join the transcript ahead of this one."""
    note: str | None = None
    """A hidden user message that follows it."""
    entries: list[Entry] = field(default_factory=list)
    """Whatever else it refers to: values, children's inputs, results of calls that never run."""
    events: list[Event] = field(default_factory=list)
    cut: Cut | None = None
    after: list[str] | None = None
    """If set, the step is linked to this earlier head, which leaves out the entries since."""
    plan: Plan | None = None
    repair: bool = False
    """The reply was unusable, and goes back to the model."""
    hand_to: HandTo | None = None
    next_agent: NextAgent | None = None
    """This and `handed` are set once the agent of `hand_to` has been found."""
    handed: StoredTurn | None = None
    returns_to: str | None = None
    """With a person's reply, the agent that gets the conversation back."""
    ending: Ending | None = None
    traceback: str | None = None
    """Of the exception in the agent's code that caused the ending."""


@dataclass(kw_only=True)
class Step:
    hosted: HostedTurn
    params: StepInput
    ctx: TurnContext
    transcript: Sequence[Entry]
    """What the latest cut kept. If the cut lies inside a turn, that turn's input comes first."""
    question: Entry
    """The turn's input."""
    stream: Stream
    pending: str = ""
    """What the model is told of its conversation's background calls and reminders."""
    by_model: dict[str, Usage] = field(default_factory=dict)
    """What this attempt's calls have used, by the model that answered."""
    answered_by: str | None = None
    sent: ModelRequest | None = None
    """The latest request that reached a model."""
    streamed: list[str] = field(default_factory=list)
    """The text that viewers have been sent."""
    has_streamed: bool = False
    transfer: HandTo | None = None
    """Set if the last reply has made a transfer, so that all this attempt does is hand off."""
    _streamed_bytes: int = 0

    @property
    def only_records(self) -> bool:
        """Whether it records what a call has decided, and so is not a step of its own."""
        return bool(self.params.final or self.transfer)

    @property
    def spent(self) -> Usage:
        return sum(self.by_model.values(), Usage())

    async def ask(
        self, request: ModelRequest, model: str | Model | None = None, *, live: bool = False
    ) -> ModelReply:
        """Call a model, the agent's own by default, through the middleware and on the budget.

        Viewers see a `live` reply as it is written, if the turn streams and no middleware could
        change the reply. Otherwise they get it whole, when it is recorded.
        """
        chosen = model or self.hosted.agent.model
        with suppress(AgentTurnError):  # middleware may answer with no provider configured
            name = chosen if isinstance(chosen, str) else (await load_model(chosen)).name
            request = replace(request, model=name)
        planned = request.model
        if live and self.hosted.turn.setup.streaming:
            is_held = any(layer._holds_back_deltas() for layer in self.hosted.middleware)
            request = replace(request, on_delta=self._measure if is_held else self._on_delta)

        paid_for: list[tuple[ModelRequest, ModelReply]] = []
        reusable: list[tuple[ModelRequest, ModelReply]] = []

        async def call(request: ModelRequest) -> ModelReply:
            for index, (earlier, _) in enumerate(reusable):
                if earlier == request:
                    return reusable.pop(index)[1]
            usage, policy = self.params.usage + self.spent, self.hosted.turn.setup.policy
            if ending := spending_exceeded(usage, policy, needs_more=True):
                raise BudgetExceeded(ending.reason or "", code=ending.code or "")
            is_changed = request.model not in (planned, "")
            asked = await (
                switch_model(chosen, request.model) if is_changed else load_model(chosen)
            )
            await self._require_prices(asked)
            sent = replace(request, messages=with_newest_files(request.messages))
            self.sent = replace(sent, model=request.model or asked.name)
            whole = replace(sent, messages=await with_content(self.hosted, sent.messages))
            reply = await self._counted(asked, _with_usage(sent, await self._call(asked, whole)))
            paid_for.append((request, reply))
            return reply

        async def through_middleware() -> ModelReply:
            reusable[:] = paid_for  # when a layer is tried again, the model is not
            reply: ModelReply = await nest(layers, self.ctx, call)(request)
            return reply

        layers = [layer.around_model for layer in self.hosted.middleware]
        reply = await with_retries(through_middleware)
        if not (isinstance(reply, ModelReply) and isinstance(reply.message, AssistantMessage)):
            raise AgentTurnError(
                f"around_model returned a {type(reply).__name__}. Return a ModelReply.",
                code="middleware_error",
            )
        try:
            reply.message.model_dump_json()
        except PydanticSerializationError as error:  # a retry would only pay for it again
            raise ModelError(f"The model's reply cannot be stored. {describe(error)}") from None
        return reply

    async def _require_prices(self, model: Model) -> None:
        limits = [type(layer).__name__ for layer in self.hosted.middleware if layer.needs_prices]
        if self.hosted.turn.setup.policy.max_cost is not None:
            limits.append("policy.max_cost")
        if limits and (unknown := await self.hosted.runtime.prices.unknown(model.name)):
            reason = (
                f"{limits[-1]} is set, but no price is known for {', '.join(unknown)}. Give the "
                f"worker prices={{{unknown[0]!r}: Price(input=..., output=...)}}."
            )
            raise StopTurn(reason, code="unknown_price")

    async def _counted(self, asked: Model, reply: ModelReply) -> ModelReply:
        name = self.answered_by = reply.model or asked.name
        reply = replace(reply, model=name)
        cost = await self.hosted.runtime.prices.cost(asked.name, reply)
        self.by_model[name] = self.by_model.get(name, Usage()) + Usage(
            model_calls=1,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            cached_tokens=reply.cached_tokens,
            cost=cost or 0,
            unpriced_calls=int(cost is None),
            estimated_calls=int(reply.estimated),
        )
        return replace(reply, cost=cost)

    async def _call(self, model: Model, request: ModelRequest) -> ModelReply:
        seconds = self.hosted.turn.setup.policy.model_timeout_seconds
        self._streamed_bytes = 0
        try:
            async with asyncio.timeout(seconds):
                reply = await model.reply(replace(request, timeout=seconds))
        except AgentTurnError:
            raise
        except (TimeoutError, ConnectionError) as error:
            late = f"gave no reply within policy.model_timeout_seconds ({seconds:g})"
            fault = late if isinstance(error, TimeoutError) else f"failed: {describe(error)}"
            raise ModelError(f"The model {model.name} {fault}.", retryable=True) from None
        except Exception as error:
            raise ModelError(f"The model {model.name} raised {describe(error)}") from error
        if not isinstance(reply, ModelReply):
            raise ModelError(f"The model {model.name} must return a ModelReply.")
        return reply

    def _measure(self, delta: Delta) -> None:
        """Stop a reply that grows past the limit."""
        self._streamed_bytes += len(getattr(delta, "text", "").encode(errors="replace"))
        if delta.type == "retracted":
            self._streamed_bytes = 0
        elif self._streamed_bytes > MAX_REPLY_BYTES:
            raise reply_too_large_error()

    def _on_delta(self, delta: Delta) -> None:
        self._measure(delta)
        self.has_streamed = True
        if delta.type == "retracted":
            self.streamed.clear()
        elif delta.type == "text_delta":
            self.streamed.append(delta.text)
        self.stream.add(delta)


def _with_usage(request: ModelRequest, reply: ModelReply) -> ModelReply:
    """Some servers report no usage. It is estimated then, or no budget would ever be reached."""
    if reply.input_tokens > 0 or not isinstance(reply.message, AssistantMessage):
        return reply
    try:
        read, written = request_tokens(request), reply.output_tokens or tokens(reply.message)
    except PydanticSerializationError:  # `ask` reports a reply that cannot be stored
        return reply
    return replace(reply, input_tokens=read, output_tokens=written, estimated=True)
