"""A handle on one turn: to wait for it, read it and send it commands."""

import asyncio
import math
import uuid
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, Generic

from pydantic import BaseModel, ValidationError
from temporalio.client import (
    Client,
    WorkflowContinuedAsNewError,
    WorkflowFailureError,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
)
from temporalio.service import RPCError

from agentturn.agents.schema.shape import Shape
from agentturn.client import steering
from agentturn.client.decisions import Decisions
from agentturn.client.errors import bad_input, explained, is_unanswered
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.client.stream import follow
from agentturn.contract.base import Reference, explain
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event
from agentturn.contract.internal.encoding import raw_object
from agentturn.contract.internal.names import (
    CANCEL_REASON_SIGNAL,
    PLAN_MEMO,
    RESULT_MEMO,
    STARTED_PAUSED,
)
from agentturn.contract.limits import MAX_CANCEL_REASON_CHARS
from agentturn.contract.messages import restore_media
from agentturn.contract.requests import Control, DecisionOutcome, Request
from agentturn.contract.start import Input
from agentturn.contract.turn import Output, RunResult, Snapshot, TurnResult
from agentturn.journal import requests
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import entries, progress, turns
from agentturn.retrying import query, retry_if_busy, unless_gone
from agentturn.workflow_status import WorkflowStatus, status_of
from agentturn.workflows.results import result_of

_QUERY_TIMEOUT = timedelta(seconds=20)
_TICK_SECONDS = 0.25
_ASK_SECONDS = 5  # the journal does not show that a workflow was paused in Temporal
PAUSED_IN_TEMPORAL = (
    "Its workflow is paused in Temporal. `temporal workflow unpause` lets it go on."
)


class TurnHandle(Generic[Output]):
    """One turn, from `TurnClient.start` or `TurnClient.get`. Any process can make one."""

    def __init__(
        self,
        temporal: Client,
        journal: ScopedJournal,
        turn_id: str,
        output: Shape | None,
        *,
        is_new: bool = False,
    ) -> None:
        self.id = turn_id
        """The turn's id, which is also its workflow's."""
        self.is_new = is_new
        """Whether the call that gave this handle started the turn."""
        self._temporal = temporal
        self._journal = journal
        self._output = output
        self._workflow = temporal.get_workflow_handle(turn_id)

    async def result(self) -> TurnResult[Output]:
        """Wait for the end. Every ending gives a result, and none raises."""
        result = await self._result_or_recorded()
        return await (self._handle_of(result.into).result() if result.into else self._typed(result))

    def _handle_of(self, turn_id: str) -> "TurnHandle[Output]":
        return TurnHandle(self._temporal, self._journal, turn_id, self._output)

    async def _status(self) -> WorkflowStatus:
        with explained(self.id):
            return await retry_if_busy(partial(status_of, self._temporal, self.id))

    async def _steered_into(self) -> "TurnHandle[Output] | None":
        """The turn that took this one's input, if it has ended as `steered`."""
        with suppress(AgentTurnError), explained(self.id):
            is_done = (await self._status()).state == "completed"
            if is_done and (into := (await self._result()).into):
                return self._handle_of(into)
        return None

    async def _result_or_recorded(self) -> TurnResult:
        try:
            return await self._result()
        except AgentTurnError as error:
            if (recorded := await self._from_journal(error)) is None:
                raise
            return recorded

    async def _typed(self, result: TurnResult) -> TurnResult[Output]:
        """Add what was too large for Temporal, and give the output its type."""
        if result.undos_omitted:
            record = await self._journal.read(turns.record_of, self.id)
            result = (record.result if record else None) or result
        output = result.output
        if Reference.within(output):
            output = await self._journal.read(entries.resolved, output)
        if self._output and result.status == "completed":
            output = self._output.parse(output)
        else:
            output = restore_media(output)
        return result.model_copy(update={"output": output})

    async def _result(self) -> TurnResult:
        with explained(self.id):
            try:
                return TurnResult.model_validate(
                    await retry_if_busy(self._workflow_result, math.inf)
                )
            except WorkflowFailureError as error:
                result = result_of(error.cause)
            if result.code == "turn_exists" and not self.is_new:  # a used id: give the first turn's
                return await self._recorded_result() or result
            if result.status == "cancelled":
                described = (await self._status()).description
                return TurnResult.model_validate(await described.memo_value(RESULT_MEMO, result))
            return result

    async def _workflow_result(self) -> Any:
        while True:
            try:
                return await self._workflow.result(follow_runs=False)
            except WorkflowContinuedAsNewError:  # the SDK's own following spins on a paused run
                continue
            except RuntimeError as error:  # for a paused workflow, Temporal answers at once
                if "No completion event" not in str(error):
                    raise
                await asyncio.sleep(1)

    async def _from_journal(self, error: AgentTurnError) -> TurnResult | None:
        """Temporal forgets a finished turn sooner than the journal does."""
        return await self._recorded_result() if error.code == "not_found" else None

    async def _recorded_result(self) -> TurnResult | None:
        with suppress(AgentTurnError):
            await self._journal.reconcile([self.id])
            record = await self._journal.read(turns.record_of, self.id)
            return record.result if record else None
        return None

    async def wait(self) -> RunResult[Output]:
        """Wait until the turn ends, is paused, or needs a person."""
        ending = asyncio.create_task(self._result_or_recorded())
        stopping = asyncio.create_task(self._until_stopped())
        try:
            await asyncio.wait([ending, stopping], return_when=asyncio.FIRST_COMPLETED)
            if not ending.done() and (now := stopping.result()):
                return RunResult(turn_id=self.id, **now.model_dump(exclude={"plan"}))
            result = await ending
        finally:
            ending.cancel()
            stopping.cancel()
        if result.into:
            return await self._handle_of(result.into).wait()
        return RunResult(turn_id=self.id, **dict(await self._typed(result)))

    async def _until_stopped(self) -> Snapshot | None:
        """Wait for a pause or a request. A query costs a worker, so only an idle turn is asked."""
        asked_at = None
        async for _ in self._times_to_ask():
            try:
                status = await self._status()
                if status.state == "paused":
                    return await self._paused()
                if not (status.is_open and status.is_idle) or status.last_event == asked_at:
                    continue
                now, asked_at = await self._query(), status.last_event
            except AgentTurnError as error:
                if error.code == "not_found":
                    return None
                continue
            held = now.status == "paused" or (now.status, now.reason) == STARTED_PAUSED
            if held or (now.pending and now.status != "running"):
                return now
        return None

    async def _times_to_ask(self) -> AsyncGenerator[None, None]:
        """Temporal is asked only rarely about a turn that the journal shows to be working."""
        clock, pause = asyncio.get_running_loop().time, _TICK_SECONDS
        ask_by = clock() + _ASK_SECONDS
        while True:
            # All callers wake at the same moments, so that they share one read.
            await asyncio.sleep(round((clock() + pause) / _TICK_SECONDS) * _TICK_SECONDS - clock())
            pause = min(pause * 2, 1)
            if clock() >= ask_by or not await self._journal.goes_on_by_itself(self.id):
                ask_by = clock() + _ASK_SECONDS
                yield

    async def snapshot(self) -> Snapshot:
        """Where the turn stands. While it is open, this needs a worker."""
        try:
            status = await self._status()
        except AgentTurnError as error:
            if result := await self._from_journal(error):
                return Snapshot(status=result.status, reason=result.reason, usage=result.usage)
            raise
        if status.is_open:
            return await (self._paused() if status.state == "paused" else self._query())
        result, plan = await self._result(), await status.description.memo_value(PLAN_MEMO, None)
        if result.into:
            return await self._handle_of(result.into).snapshot()
        return Snapshot(status=result.status, reason=result.reason, usage=result.usage, plan=plan)

    async def _paused(self) -> Snapshot:
        """Temporal lets no query reach a paused workflow, so the rest is what the journal has."""
        now = Snapshot(status="paused", reason=PAUSED_IN_TEMPORAL)
        with suppress(AgentTurnError):
            return await self._journal.read(_as_recorded, self.id, now)
        return now

    async def _query(self) -> Snapshot:
        with explained(self.id):
            try:
                answer = await query(self._workflow, "snapshot", rpc_timeout=_QUERY_TIMEOUT)
            except WorkflowQueryRejectedError:  # it has just been paused
                return await self._paused()
            except WorkflowQueryFailedError as error:
                fault = f"The turn {self.id} cannot give its snapshot: {error}"
                raise AgentTurnError(fault, code="snapshot_failed") from None
            except RPCError as error:
                if not is_unanswered(error):
                    raise
                raise AgentTurnError(
                    f"No worker answered for the turn {self.id}. Start one on its task queue.",
                    code="no_worker",
                ) from None
        return Snapshot.model_validate(answer)

    def events(
        self, after: int = 0, *, last_steps: int | None = None
    ) -> AsyncGenerator[Event, None]:
        """Its events and its descendants', past the cursor `after`, live until it ends.

        With `last_steps` and no cursor, it begins that many steps back, after the latest plan.
        """
        return follow(self._journal, self.id, after, last_steps, self._result_if_ended)

    async def _result_if_ended(self) -> TurnResult | None:
        return None if (await self._status()).is_open else await self._result()

    async def approve(
        self,
        request: Request | str,
        *,
        by: str,
        arguments: Mapping[str, Any] | None = None,
        comment: str | None = None,
        command_id: str | None = None,
        remember: bool = False,
    ) -> DecisionOutcome:
        """Let a call run. `arguments` replaces those that it names.

        `remember` also approves the conversation's later asks with the request's `remember_as`.
        """
        fields = {"arguments": arguments, "comment": comment, "command_id": command_id}
        return await self._decide("approve", request, by=by, remember=remember, **fields)

    async def reject(
        self,
        request: Request | str,
        *,
        by: str,
        reason: str | None = None,
        command_id: str | None = None,
    ) -> DecisionOutcome:
        """Refuse a request. The model is told, and the turn goes on."""
        return await self._decide("reject", request, by=by, reason=reason, command_id=command_id)

    async def submit(
        self,
        request: Request | str,
        values: Mapping[str, Any] | BaseModel,
        *,
        by: str,
        command_id: str | None = None,
    ) -> DecisionOutcome:
        """Fill in a form, answer a question with `{"text": ...}`, or record a `{"result": ...}`."""
        if isinstance(values, BaseModel):
            values = values.model_dump(mode="json", by_alias=True)
        return await self._decide("submit", request, by=by, values=values, command_id=command_id)

    async def _decide(self, action: str, request: Request | str, **fields: Any) -> DecisionOutcome:
        fields["request_id"] = request if isinstance(request, str) else request.request_id
        owner = self.id if isinstance(request, str) else request.turn_id
        outcome = await Decisions(self._temporal, self._journal).send(owner, action, fields)
        if (
            owner == self.id
            and outcome.code == "turn_ended"
            and (other := await self._steered_into())
        ):
            return await other._decide(action, request, **fields)
        return outcome

    async def send(
        self, input: Input, *, by: str, interrupt: bool = False, command_id: str | None = None
    ) -> DecisionOutcome:
        """Add a message to the turn, which the model reads before its next reply.

        With `interrupt`, a running model call and the calls that have not started are dropped.
        """
        fields = {
            "input": input,
            "by": by,
            "interrupt": interrupt,
            "command_id": command_id or uuid.uuid4().hex,
        }
        turn: TurnHandle[Output] | None = self
        while turn:
            outcome = await steering.send(self._temporal, self._journal, turn.id, fields)
            if outcome.code != "turn_ended":
                break
            turn = (
                self._handle_of(outcome.turn_id) if outcome.turn_id else await turn._steered_into()
            )
        return outcome

    async def pause(
        self,
        *,
        by: str | None = None,
        reason: str | None = None,
        question: str | None = None,
        descendants: bool = False,
    ) -> None:
        """Hold the turn before its next step. With a `question`, until that is answered.

        With `descendants`, each of those stops before its next step too.
        """
        if question and descendants:
            raise bad_input("Give either question or descendants.")
        await self._control(
            "pause", by=by, reason=reason, question=question, descendants=descendants
        )

    async def resume(
        self, *, by: str | None = None, reason: str | None = None, descendants: bool = False
    ) -> None:
        """Go on after a pause, or skip the wait before a retry.

        Descendants that were paused with it go on too. With `descendants`, all of them do.
        """
        await self._control("resume", by=by, reason=reason, descendants=descendants)

    async def step(self, *, by: str | None = None, reason: str | None = None) -> None:
        """Take one step, then pause."""
        await self._control("step", by=by, reason=reason)

    async def _control(self, signal: str, **fields: str | bool | None) -> None:
        try:
            body = Control.model_validate(fields).model_dump(exclude_defaults=True)
        except ValidationError as error:
            raise bad_input(explain(error)) from None
        workflow = (await self._steered_into() or self)._workflow
        with explained(self.id):
            await retry_if_busy(lambda: workflow.signal(signal, raw_object(body)))
        if signal != "step" and "question" not in body:
            await self._journal.note_request(workflow.id, "pause" if signal == "pause" else None)

    async def cancel(self, reason: str = "") -> None:
        """End the turn and its descendants. It does nothing to a turn that has ended."""
        with explained(self.id):
            workflow = (await self._steered_into() or self)._workflow
            if reason and self._temporal.data_converter.payload_codec:
                # Temporal stores a cancel's reason as plain text. A signal goes through the codec.
                body, reason = raw_object({"reason": reason[:MAX_CANCEL_REASON_CHARS]}), ""
                await unless_gone(lambda: workflow.signal(CANCEL_REASON_SIGNAL, body))
            await retry_if_busy(lambda: workflow.cancel(reason=reason))
        await self._journal.note_request(workflow.id, "cancel")


def _as_recorded(tx: Transaction, turn_id: str, now: Snapshot) -> Snapshot:
    turn, record = turns.get(tx, turn_id), turns.record_of(tx, turn_id)
    assert record
    pending = [known.pending.request for known in requests.still_open(tx, turn)]
    return now.model_copy(update={"usage": progress.spent(tx, record), "pending": pending})
