"""What a user's code knows about the turn that it runs in."""

import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, TypeVar, get_args

from agentturn.agents.follow_ups import Scheduler, checked_due
from agentturn.agents.schema.shape import Invalid
from agentturn.agents.store import Store
from agentturn.agents.tools.forms import Form, FormRequired
from agentturn.agents.tools.interruptions import FormAnswer
from agentturn.contract.base import JsonObject
from agentturn.contract.client_tools import ClientTool
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.messages import Media, Message, ToolMessage
from agentturn.contract.money import Period
from agentturn.contract.turn import Usage

Values = TypeVar("Values")


@dataclass(frozen=True, kw_only=True)
class TurnContext:
    """What middleware, policies, tool groups and resolvers know about the turn they run in."""

    turn_id: str
    """The id of this turn."""
    root_id: str
    """The id of the outermost turn, which is `turn_id` unless this is a child."""
    parent_id: str | None
    """The id of the turn that started this one, if it is a child."""
    conversation_id: str | None
    """The conversation that the turn belongs to, if any."""
    scope: str = ""
    """Whose turn it is, such as `acme/customer-7`."""
    started_by: str | None = None
    """Who started the turn, if its caller said."""
    agent: str
    """The agent's name."""
    version: str
    """The agent's version."""
    metadata: Mapping[str, Any]
    """Your own data, given when the turn was started."""
    variables: Mapping[str, Any]
    """The values for the agent's templates."""
    step: int
    """The number of the current step."""
    usage: Usage
    """What the turn had spent when this step or call began."""
    state: JsonObject
    """JSON data shared by the turn's tools and middleware. It survives restarts."""
    is_follow_up: bool = False
    """Whether a follow-up started the turn, so that no person may be waiting for its answer."""
    store: Store = field(repr=False)
    """JSON values that outlast the turn, and that all turns of exactly its scope share."""
    is_replay: bool = False
    """True in `check` and `replay`, where no call will run. Skip alerts and other effects then."""
    scratch: dict[str, Any] = field(default_factory=dict, repr=False)
    """Any objects, shared by the middleware and hooks of one step or tool call. It is not kept."""
    _progress_state: JsonObject = field(default_factory=dict, repr=False)
    """Stored with `state`, under `PROGRESS_KEY`, but out of reach of users' code."""
    _client_tools: Sequence[ClientTool] = field(default=(), repr=False)
    _history: Callable[[], Awaitable[list[Message]]] = field(repr=False)
    _read_file: Callable[[Media], Awaitable[bytes]] = field(repr=False)
    _results: Callable[[str], Awaitable[list[ToolMessage]]] = field(repr=False)
    _spent: Callable[[Period, int], Awaitable[float]] = field(repr=False)
    _has_declined: Callable[[str], Awaitable[bool]] = field(repr=False)
    """Whether the turn's starter has declined to sign in to this account."""

    async def history(self) -> list[Message]:
        """The messages so far, back to where the window was last cut."""
        return await self._history()

    async def read_file(self, file: Media) -> bytes:
        """The content of a message's file, whether that is inline or stored in the turn's scope."""
        return await self._read_file(file)

    async def results(self, tool: str) -> list[ToolMessage]:
        """A tool's results in `history`, less its errors. See also `ToolSource.lasting_results`."""
        return await self._results(tool)

    async def spent(self, per: Period = "day", *, level: int = 1) -> float:
        """The US dollars that this turn's tenant has spent in the present UTC day or month.

        The tenant is all turns whose scopes have the same first `level` segments.
        """
        if per not in get_args(Period) or type(level) is not int or not 0 <= level <= 128:
            fault = 'ctx.spent takes "day" or "month", and a level from 0 to 128.'
            raise AgentTurnError(fault, code="invalid_input")
        return await self._spent(per, level)


@dataclass(frozen=True, kw_only=True)
class ToolContext(TurnContext):
    """Annotate a tool's parameter with this type to get it. The model never sees it."""

    idempotency_key: str
    """The same on every attempt at this call, and different for every other call."""
    approved_by: tuple[str, ...] = ()
    """Who approved the arguments that it runs with, in order."""
    _forms: Mapping[str, JsonObject] = field(repr=False)
    _cancelled: threading.Event = field(repr=False)
    _progress: Callable[[str, Any], None] = field(repr=False)
    _scheduler: Scheduler = field(default_factory=Scheduler, repr=False)
    _resumed: tuple[JsonObject, FormAnswer] | None = field(default=None, repr=False)
    """After `PausedForForm`, its progress and the answer."""
    _hold_for_form: Callable[[Form[Any], str], Awaitable[FormAnswer]] | None = field(
        default=None, repr=False
    )
    """Waits for a form's answer while the call stays open on this worker."""

    @property
    def deferred_id(self) -> str:
        """For the system that will give this call its result. It is stable, and no secret."""
        return ids.deferred(self.idempotency_key)

    @property
    def cancelled(self) -> bool:
        """Whether the turn is ending or the call has timed out. A long tool should look."""
        return self._cancelled.is_set()

    def progress(self, message: str, data: Any = None) -> None:
        """Tell the turn's viewers how the call is going. The model is not told."""
        self._progress(message, data)

    async def follow_up(
        self, text: str, *, after: timedelta | None = None, at: datetime | None = None
    ) -> str:
        """Have the model get `text` later in this conversation. Returns the reminder's `turn_id`.

        However often the call is tried, each of its follow-ups is scheduled once.

        Args:
            text: What the model is told. The user does not see it.
            after: How long from now.
            at: Or when, with a time zone. A time that has passed means now.
        """
        return await self._scheduler.remind(text, checked_due(text, after, at))

    def form(self, form: Form[Values], message: str | None = None) -> Values:
        """The values that a person filled in.

        The first time, this raises: the turn waits for the person, and then the tool runs again
        from its start. So call it before the tool has done anything.
        """
        message = message or form.description
        if form.name not in self._forms:
            raise FormRequired(form, message)
        try:
            values: Values = form.shape.parse(self._forms[form.name])
        except Invalid as error:
            raise FormRequired(form, f"{message} ({error})") from None
        return values


@dataclass(frozen=True, kw_only=True)
class DeliveryContext(TurnContext):
    """The root turn as of its last step, for `on_request` and `after_turn`. Its `step` is 0."""

    delivery_id: str
    """The same on every attempt at this delivery, and different for every other change."""
    happened_at: datetime
    """When the request changed or the turn ended."""
    _was_sent: Callable[[str], Awaitable[bool]] = field(repr=False)
    _note_sent: Callable[[str], Awaitable[None]] = field(repr=False)


@dataclass(frozen=True)
class Call:
    """A tool call as policies and middleware see it, with its arguments in their real types."""

    tool: str
    """The tool's name."""
    arguments: Mapping[str, Any]
    """By parameter name, with defaults filled in."""
