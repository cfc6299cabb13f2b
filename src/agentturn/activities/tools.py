"""The tool activity: run a call, an approved one at most once, and record what came of it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import structlog
from temporalio import activity
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.service import RPCError, RPCStatusCode

from agentturn.activities.call import RecordedCall
from agentturn.activities.runtime import Runtime, Scene, current_run
from agentturn.activities.screening import new_request
from agentturn.activities.signals import say_under_way
from agentturn.activities.tool_body import Ran, ToolRun
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event, RetryScheduled, ToolStarted
from agentturn.contract.limits import SHOWN_BYTES
from agentturn.contract.messages import ToolMessage
from agentturn.contract.protocol import LATE_RESULT_SIGNAL, CallInput, CallOutcome
from agentturn.contract.requests import OUTCOME_SCHEMA
from agentturn.journal import claims, entries, events, turns
from agentturn.journal.closing import result_event
from agentturn.journal.journal import JournalDown
from agentturn.journal.transaction import Transaction

T = TypeVar("T")
_SHUTDOWN_GRACE_SECONDS = 20  # for a call that nobody could safely run again
_PERSIST_SECONDS = 600
_CALLED_OFF = (Status.CANCELED, Status.TERMINATED, Status.TIMED_OUT)

log = structlog.get_logger("agentturn")


async def run_tool(runtime: Runtime, given: CallInput) -> CallOutcome:
    structlog.contextvars.bind_contextvars(call_id=given.call_id)
    scene = await runtime.scene(given.turn)
    async with runtime.tools.place():
        return await _Attempt(scene, given).run()


class _Attempt:
    def __init__(self, scene: Scene, given: CallInput) -> None:
        self._scene, self._turn, self._given = scene, scene.turn, given
        self._journal = scene.runtime.journal
        self._run = current_run()

    async def run(self) -> CallOutcome:
        # Detached, so that a cancel cannot come between taking the claim and running the call.
        tool = ToolRun(self._scene, self._given, self._is_live)
        work = self._scene.runtime.detach(self._work(tool))
        try:
            return await self._watch(work, tool)
        except asyncio.CancelledError:
            why = activity.cancellation_details()
            if why and why.cancel_requested:
                tool.cancelled.set()
                return await self._watch(work, tool)
            if not tool.at_most_once:
                tool.cancelled.set()
                work.cancel()
            elif why and why.worker_shutdown:
                with suppress(TimeoutError):
                    return await asyncio.wait_for(asyncio.shield(work), _SHUTDOWN_GRACE_SECONDS)
            raise AgentTurnError("The worker let go of the call.", code="interrupted") from None

    async def _watch(self, work: asyncio.Task[CallOutcome], tool: ToolRun) -> CallOutcome:
        """A call that must not run twice is left running past its time-out, and put to a person."""
        either: list[asyncio.Future[Any]] = [work, tool.overdue]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if work.done() or tool.call is None:
            return await work
        return await self._journal.write(self._doubt, tool.call, "did not finish in time")

    async def _work(self, tool: ToolRun) -> CallOutcome:
        if self._given.guarded and await _is_called_off(self._turn, self._run):
            raise AgentTurnError(
                "The turn is ending, so the call did not start.", code="turn_ended"
            )
        cached = self._scene.runtime.transcripts.get(self._given.reply)
        begun = await self._journal.write(self._begin, tool, cached[-1] if cached else None)
        if isinstance(begun, CallOutcome):
            return begun
        if self._given.stalled:
            say_under_way(self._scene, self._given.index)
        call, state = begun
        ran = await tool.run(call, state)
        if fate := ran.doubt:
            return await _persist(lambda: self._journal.write(self._doubt, call, fate))
        # The tool has run, so its result is worth waiting for the journal.
        outcome, late = await _persist(lambda: self._journal.write(self._record, call, ran))
        if late:
            handle = activity.client().get_workflow_handle(self._turn.id)
            await _persist(
                lambda: handle.signal(LATE_RESULT_SIGNAL, {"call_id": call.given.call_id})
            )
        return outcome

    def _is_live(self, tx: Transaction) -> bool:
        now = turns.standing(tx, self._turn)
        return now is not None and now.closed_run != self._run and now.status != "terminated"

    def _begin(
        self, tx: Transaction, tool: ToolRun, reply: entries.Entry | None
    ) -> CallOutcome | tuple[RecordedCall, JsonObject]:
        turn, given = self._turn, self._given
        turn.lock(tx)
        call = RecordedCall.read(tx, given, reply)
        if recorded := call.outcome(tx, given.result_id):
            return recorded
        if not self._is_live(tx):
            raise AgentTurnError("The turn has ended.", code="turn_ended")
        if call.planned.guarded:
            tool.at_most_once = not call.planned.repeatable
            if not claims.take(tx, turn, given.call_id, call.round) and tool.at_most_once:
                return self._doubt(tx, call, "was interrupted")
        events.emit(tx, turn, ToolStarted(call_id=given.call_id, tool=call.asked.name))
        return call, entries.merged(tx, given.patches)

    def _doubt(self, tx: Transaction, call: RecordedCall, fate: str) -> CallOutcome:
        self._turn.lock(tx)
        if recorded := call.outcome(tx, self._given.result_id):
            return recorded
        claims.doubt(tx, self._given.call_id, call.round)
        asking, large = new_request(
            call.next_request_id,
            SHOWN_BYTES,
            kind="unknown_outcome",
            turn_id=self._turn.id,
            message=(
                f"{call.asked.name} started but {fate}, so it may or may not have taken effect. "
                "Check, then record what happened, run it again, or report it as failed."
            ),
            role=next(filter(None, (a.record.role for a in reversed(call.answers))), None),
            tool=call.asked.name,
            arguments=call.arguments,
            schema=OUTCOME_SCHEMA,
        )
        entries.add_missing(tx, self._turn, *large)
        return CallOutcome(asking=asking)

    def _record(self, tx: Transaction, call: RecordedCall, ran: Ran) -> tuple[CallOutcome, bool]:
        """The outcome that stands, and whether a person has been asked about it meanwhile."""
        turn, given, outcome = self._turn, self._given, ran.outcome
        turn.lock(tx)
        if turns.standing(tx, turn) is None:
            raise AgentTurnError("The turn has been deleted.", code="not_found")
        news: list[Event] = list(ran.progress)
        late = False
        if ran.result is None:
            if outcome.backoff:
                seconds, reason = outcome.backoff.seconds, outcome.backoff.reason
                retry: JsonObject = {
                    "retry": given.retries + 1,
                    "delay_seconds": seconds,
                    "reason": reason,
                }
                news.append(RetryScheduled(call_id=given.call_id, **retry))
            claims.release(tx, given.call_id, call.round)
            entries.add_missing(tx, turn, *ran.entries)
        elif first := entries.find(tx, ran.result.id):
            return CallOutcome.model_validate(first.outcome), False
        else:
            ran.result.outcome = outcome.dump()
            entries.add(tx, turn, ran.result, *ran.entries)
            if call.planned.guarded:
                late = claims.fulfil(tx, given.call_id, call.round, ran.result.id)
            if isinstance(ran.result.message, ToolMessage):
                news.append(result_event(given.call_id, ran.result.id, ran.result.message))
        if self._is_live(tx):
            events.emit(tx, turn, *news)
        return outcome, late


async def _is_called_off(turn: turns.Turn, run: str) -> bool:
    """Temporal knows of a cancel at once. The workflow may not, if its worker is frozen or gone."""
    for turn_id in {turn.id, turn.root_id}:
        handle = activity.client().get_workflow_handle(
            turn_id, run_id=run if turn_id == turn.id else None
        )
        described = await handle.describe()
        asked = described.raw_description.workflow_extended_info.cancel_requested
        if asked or described.status in _CALLED_OFF:
            return True
    return False


async def _persist(attempt: Callable[[], Awaitable[T]]) -> T | Any:
    give_up = asyncio.get_running_loop().time() + _PERSIST_SECONDS
    while True:
        try:
            return await attempt()
        except (JournalDown, RPCError) as error:
            if isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND:
                return None
            if asyncio.get_running_loop().time() > give_up:
                raise
            log.warning("cannot record a tool's result yet", error=str(error))
            await asyncio.sleep(0.5)
