"""One AG-UI run: a stretch of a turn, up to its end or until it needs a person."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field

from ag_ui import core as ag

from agentturn import events
from agentturn.client.client import TurnClient
from agentturn.console import customers
from agentturn.console.agui.interrupts import interrupt
from agentturn.console.agui.messages import MessageEvents
from agentturn.console.routing import Console
from agentturn.contract.errors import AgentTurnError
from agentturn.journal.paging import MAX_PAGE

_WORKING = {"ready", "running", "retry_scheduled"}


@dataclass
class Run:
    console: Console
    given: ag.RunAgentInput
    turn_id: str
    after: int = 0
    """The client has had the events up to this cursor."""
    answered: set[str] = field(default_factory=set)
    _statuses: dict[str, str] = field(default_factory=dict)
    _open: set[str] = field(default_factory=set)
    _calls: set[str] = field(default_factory=set)

    @property
    def turns(self) -> TurnClient:
        return self.console.turns

    async def stream(self) -> AsyncIterator[ag.BaseEvent]:
        yield ag.RunStartedEvent(thread_id=self.given.thread_id, run_id=self.given.run_id)
        messages = MessageEvents(self.turns, self.given.messages)
        try:
            async with aclosing(self.turns.get(self.turn_id).events()) as stream:
                async for event in stream:
                    self._note(event)
                    if event.cursor <= self.after:
                        continue
                    for said in await messages.translate(event) if self._is_shown(event) else ():
                        yield said
                    if outcome := await self._interruption(event):
                        yield self._finished(outcome=outcome)
                        return
            for said in [*messages.end_text(), *await self._ending(messages)]:
                yield said
        except AgentTurnError as error:
            yield self._failed(error.code, str(error))

    def _is_shown(self, event: events.Event) -> bool:
        return event.turn_id == self.turn_id and customers.sees(self.console.user, event)

    def _note(self, event: events.Event) -> None:
        match event:
            case events.TurnStarted():
                self._statuses[event.turn_id] = "running"
            case events.StatusChanged():
                self._statuses[event.turn_id] = event.status
            case events.TurnEnded():
                self._statuses.pop(event.turn_id, None)
            case events.RequestOpened():
                self._open.add(event.request.request_id)
            case events.ApprovalCounted() if event.cursor > self.after:
                self.answered.discard(event.request_id)  # it stays open, for someone else
            case events.RequestClosed():
                self._open.discard(event.request_id)
            case events.ToolCalled() if self._is_shown(event):
                self._calls.add(event.call_id)

    async def _interruption(self, event: events.Event) -> ag.RunFinishedInterruptOutcome | None:
        if not self._open or self._open & self.answered or _WORKING & {*self._statuses.values()}:
            return None
        pending = (await self.turns.inbox(root_id=self.turn_id, limit=MAX_PAGE)).items
        if len(pending) < MAX_PAGE and {r.request_id for r in pending} != self._open:
            return None  # the stream is behind the journal, so more events are coming
        user = self.console.user
        own = [request for request in pending if customers.sees(user, request)]
        interrupts = [interrupt(user, request, event.cursor, self._calls) for request in own]
        # While only staff can answer, a customer's run stays open.
        return ag.RunFinishedInterruptOutcome(interrupts=interrupts) if interrupts else None

    async def _ending(self, messages: MessageEvents) -> list[ag.BaseEvent]:
        result = await self.turns.get(self.turn_id).result()
        if result.status == "cancelled":
            return [self._finished(outcome=ag.RunFinishedCancelledOutcome())]
        if result.status != "completed":
            code = result.code or result.status
            return [self._failed(code, result.reason or result.status)]
        finished = self._finished(ag.RunFinishedSuccessOutcome(), result.output)
        return [*messages.conclude(self.turn_id, result.output), finished]

    def _failed(self, code: str, reason: str) -> ag.BaseEvent:
        message = customers.reason_for(self.console.user, code, reason)
        return ag.RunErrorEvent(message=message, code=code)

    def _finished(self, outcome: ag.RunFinishedOutcome, result: object = None) -> ag.BaseEvent:
        return ag.RunFinishedEvent(
            thread_id=self.given.thread_id, run_id=self.given.run_id, outcome=outcome, result=result
        )
