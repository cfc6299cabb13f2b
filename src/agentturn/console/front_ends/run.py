"""One run: a stretch of a turn, up to its end or until it needs this user."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from datetime import datetime

from agentturn import events
from agentturn.console.auth import customers
from agentturn.console.front_ends import updates
from agentturn.console.front_ends.updates import Call, Update
from agentturn.console.services.context import Console
from agentturn.contract.base import Reference
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_PAGE
from agentturn.contract.messages import AssistantMessage
from agentturn.contract.records import RequestRecord

NOT_DONE = "It could not be done."
_BUSY = "The conversation is busy with an earlier message. Let that finish, or stop it."
_WORKING = {"ready", "running", "retry_scheduled"}
Asks = Callable[[Console, list[RequestRecord]], list[RequestRecord]]
"""Of the open requests that a user may see, those that a protocol puts to their front end."""


@dataclass
class Run:
    console: Console
    turn_id: str
    after: int = 0
    """The front end has had the events up to this cursor."""
    answered: set[str] = field(default_factory=set)
    """The requests that it has just answered, which are not asked again while they are judged."""
    _statuses: dict[str, str] = field(default_factory=dict)
    _open: set[str] = field(default_factory=set)
    _calls: dict[str, events.ToolCalled] = field(default_factory=dict)
    _client_tools: list[str] = field(default_factory=list)
    _deltas: list[str] = field(default_factory=list)
    _last_reply: str = ""
    _joined_at: datetime | None = None

    async def follow(self, asks: Asks) -> AsyncIterator[Update]:
        console = self.console
        try:
            async with console.stream(console.turns.get(self.turn_id).events()) as stream:
                async for event in stream:
                    if event.root_id != self.turn_id:
                        await self._join(event.root_id)
                    if self._joined_at and event.at < self._joined_at:
                        self.after = event.cursor
                    await self._note(event)
                    if event.cursor > self.after and (update := await self._update(event)):
                        yield update
                    if event.cursor < self.after or (pending := await self._pending()) is None:
                        continue
                    if asked := asks(console, pending):
                        yield updates.Asked(asked, event.cursor)
                        return
                    yield updates.Waiting(pending)
            yield await self._ending()
        except AgentTurnError as error:
            reason = customers.reason_for(console.user, error.code, str(error))
            yield updates.Failed(error.code, reason)

    async def _join(self, receiver_id: str) -> None:
        """The message has joined an open turn, so the run goes on with that one."""
        [own, *_], [receiver, *_] = [
            await self.console.turns.tree(turn_id) for turn_id in (self.turn_id, receiver_id)
        ]
        self.turn_id = receiver_id
        if not receiver.kind:  # the front end has had its beginning, unlike a follow-up's
            self._joined_at = own.ended_at

    def shows_call(self, call_id: str) -> bool:
        return call_id in self._calls

    def _is_shown(self, event: events.Event) -> bool:
        return event.turn_id == self.turn_id and customers.sees(self.console.user, event)

    async def _note(self, event: events.Event) -> None:
        is_new = event.cursor > self.after
        match event:
            case events.TurnStarted():
                self._statuses[event.turn_id] = "running"
                if event.turn_id == self.turn_id:
                    turn = await self.console.turns.overview(self.turn_id)
                    self._client_tools = turn.client_tools
            case events.StatusChanged():
                self._statuses[event.turn_id] = event.status
            case events.TurnEnded():
                self._statuses.pop(event.turn_id, None)
            case events.RequestOpened():
                self._open.add(event.request.request_id)
            case events.ApprovalCounted() | events.CommandRefused() if is_new:
                self.answered.discard(event.request_id or "")  # it stays open
            case events.RequestClosed():
                self._open.discard(event.request_id)
            # A front end runs every call to its own tools that it is sent, so those are asked.
            case events.ToolCalled() if self._is_shown(event):
                if event.tool not in self._client_tools:
                    self._calls[event.call_id] = event
            case _ if self._is_shown(event):
                self._note_text(event)

    def _note_text(self, event: events.Event) -> None:
        match event:
            case events.TextDelta():
                self._deltas.append(event.text)
            case events.Retracted():
                self._deltas = []
            case events.ModelCompleted():
                self._last_reply, self._deltas = "".join(self._deltas), []

    async def _update(self, event: events.Event) -> Update | None:
        match event:
            case events.ToolCalled() if self.shows_call(event.call_id):
                return updates.Called(await self._call(event.call_id))
            case events.ToolStarted() if self.shows_call(event.call_id):
                return updates.Started(await self._call(event.call_id))
            case events.ToolResult() if self.shows_call(event.call_id):
                call = await self._call(event.call_id)
                text = (await self.console.turns.message(event.message_id)).text
                return updates.Returned(call, event.message_id, text, event.is_error)
            case events.ToolResult():
                return updates.ReturnedUnseen(event.call_id, event.is_error)
            case events.RequestClosed():
                return updates.Closed(event.request_id, event.status)
        return event if isinstance(event, updates.Passed) and self._is_shown(event) else None

    async def _call(self, call_id: str) -> Call:
        event = self._calls[call_id]
        arguments = event.arguments
        if Reference.within(arguments):
            whole = await self.console.turns.message(event.message_id)
            assert isinstance(whole, AssistantMessage)
            arguments = whole.tool_calls[event.index].arguments
        return Call(call_id, event.message_id, event.tool, arguments)

    async def _pending(self) -> list[RequestRecord] | None:
        """The open requests that the user may see, if the turn can now only wait for answers."""
        if not self._open or self._open & self.answered or _WORKING & {*self._statuses.values()}:
            return None
        pending = (await self.console.turns.inbox(root_id=self.turn_id, limit=MAX_PAGE)).items
        if len(pending) < MAX_PAGE and {r.request_id for r in pending} != self._open:
            return None  # the stream is behind the journal, so more events are coming
        return [request for request in pending if customers.sees(self.console.user, request)]

    async def _ending(self) -> Update:
        result = await self.console.turns.get(self.turn_id).result()
        if result.status == "cancelled":
            return updates.Stopped()
        if result.code == "conversation_busy":
            return updates.Failed(result.code, _BUSY)
        if result.status != "completed":
            # Providers and hooks choose the code, so no code proves the reason fit for a customer.
            reason = result.reason if self.console.user.staff else NOT_DONE
            return updates.Failed(result.code or result.status, reason or result.status)
        text = result.output if isinstance(result.output, str) else ""
        is_said = text.strip() in ("", self._last_reply.strip())
        return updates.Finished(result.output, "" if is_said else text)
