"""Sends a decision to the turn that has its request.

If a worker answers, the workflow judges the decision. If none does, it is queued as a signal,
unless the journal shows that it could not count. One function, `judge`, decides in both cases.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import ValidationError
from temporalio.client import (
    Client,
    WorkflowHandle,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.service import RPCError, RPCStatusCode

from agentturn.client import deferred_results
from agentturn.client.errors import explained
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import raw_object
from agentturn.contract.requests import Decision, DecisionOutcome, malformed, refused
from agentturn.journal import requests
from agentturn.journal.db.transaction import Transaction, moment
from agentturn.journal.requests import answers, approvers, early_results
from agentturn.journal.requests.answers import WaitingAnswer
from agentturn.journal.requests.judge import Facts, judge
from agentturn.journal.turns import turns
from agentturn.retrying import query

_DECIDE_SECONDS = 5
_PROBE_TIMEOUT = timedelta(seconds=2)
_Queue = Callable[[str, Decision], Awaitable[DecisionOutcome]]


@dataclass(frozen=True)
class Decisions:
    temporal: Client
    journal: ScopedJournal

    async def send(self, owner: str | None, action: str, fields: JsonObject) -> DecisionOutcome:
        """Without an `owner`, the journal says which turn has the request."""
        command_id = fields.get("command_id") or uuid.uuid4().hex
        try:
            decision = Decision.model_validate(
                fields | {"action": action, "command_id": command_id}
            )
        except ValidationError as error:
            return malformed(error)
        if owner:
            return await self._to_turn(owner, decision, self._queue)
        return await self._by_request(decision)

    async def _by_request(self, decision: Decision) -> DecisionOutcome:
        known = await self.journal.read(requests.find, decision.request_id)
        if known is None and ids.split_deferred(decision.request_id):
            return await self._early_result(decision)
        if known is None:
            raise AgentTurnError(f"There is no request {decision.request_id}.", code="not_found")
        owner = known.record.turn_id
        predicted = await self.journal.read(_predict, decision)
        if predicted and not await self._has_worker(owner):
            return predicted
        outcome = await self._to_turn(owner, decision, self._queue_in_order)
        if outcome.code == "turn_ended":
            with suppress(AgentTurnError):  # the outcome holds even if the journal is down
                await self.journal.reconcile([owner])
        return outcome

    async def _early_result(self, decision: Decision) -> DecisionOutcome:
        """A deferred call's result can come while its tool runs, before it has a request."""
        if (turn := await self.journal.read(early_results.owner, decision.request_id)) is None:
            raise deferred_results.unknown(decision.request_id)
        if await self.journal.read(early_results.accepted, ids.call_of(decision.request_id)):
            return (await self.journal.read(early_results.judged, decision)).outcome
        return await self._to_turn(turn.id, decision, self._queue)

    async def _queue_in_order(self, turn_id: str, decision: Decision) -> DecisionOutcome:
        """Record it before the signal, so that if two decide at once, the second is told so."""
        with suppress(AgentTurnError):
            if predicted := await self.journal.write(_note_queued, turn_id, decision):
                return predicted
        try:
            async with asyncio.timeout(_DECIDE_SECONDS):
                return await self._queue(turn_id, decision)
        except BaseException as error:
            with suppress(AgentTurnError):
                await self.journal.write(_remove_queued, turn_id, decision)
            if isinstance(error, TimeoutError):
                reason = "Temporal did not answer in time. Check the server."
                raise AgentTurnError(reason, code="temporal_unavailable") from None
            raise

    async def _queue(self, turn_id: str, decision: Decision) -> DecisionOutcome:
        """Send it as a signal. If the update arrives too, their shared command_id counts once."""
        body = decision.model_dump(mode="json", exclude_none=True, exclude={"action"})
        await self.temporal.get_workflow_handle(turn_id).signal(decision.action, raw_object(body))
        return DecisionOutcome(outcome="queued", reason="No worker answered. The next one will.")

    async def _has_worker(self, turn_id: str) -> bool:
        with suppress(RPCError, WorkflowQueryFailedError, WorkflowQueryRejectedError):
            workflow = self.temporal.get_workflow_handle(turn_id)
            return bool(await query(workflow, "snapshot", rpc_timeout=_PROBE_TIMEOUT))
        return False

    async def _to_turn(self, turn_id: str, decision: Decision, queue: _Queue) -> DecisionOutcome:
        workflow = self.temporal.get_workflow_handle(turn_id)
        body = decision.model_dump(mode="json", exclude_none=True)
        try:
            with explained(turn_id):
                outcome = await update(workflow, "decide", body) or await queue(turn_id, decision)
        except AgentTurnError as error:
            if error.code not in ("turn_ended", "not_found"):
                raise
            return await self._to_ended_turn(decision, error)
        if outcome.code == "wrong_turn" and outcome.turn_id:
            return await self._to_turn(outcome.turn_id, decision, queue)
        return outcome

    async def _to_ended_turn(self, decision: Decision, error: AgentTurnError) -> DecisionOutcome:
        known = None
        with suppress(AgentTurnError):  # without the journal, only who decided is unknown
            known = await self.journal.read(requests.find, decision.request_id)
        if known and known.answer:
            return judge(known.state, decision, Facts(datetime.now(UTC))).outcome
        if known is None and error.code == "not_found":
            raise error
        return refused("turn_ended", "The turn has ended.")


def _note_queued(tx: Transaction, turn_id: str, decision: Decision) -> DecisionOutcome | None:
    """Let others see that the decision waits for a worker, unless its outcome is known by now."""
    turn = turns.get(tx, turn_id)
    turn.lock(tx)
    predicted = _predict(tx, decision)
    if predicted is None:
        answers.remove(tx, decision.request_id, decision)
        answers.add(tx, turn, decision.request_id, WaitingAnswer(decision=decision))
    elif predicted.code == "already_queued":  # Temporal still holds this one's update
        reason = f"{predicted.reason} This one can count only if that is refused."
        return predicted.model_copy(update={"reason": reason})
    return None if predicted and predicted.outcome == "queued" else predicted


def _remove_queued(tx: Transaction, turn_id: str, decision: Decision) -> None:
    turns.get(tx, turn_id).lock(tx)
    answers.remove(tx, decision.request_id, decision)


def _predict(tx: Transaction, decision: Decision) -> DecisionOutcome | None:
    """What will become of a decision after those that are queued. `None` if it may count."""
    if (known := requests.find(tx, decision.request_id)) is None:
        return None
    state = known.state.model_copy(deep=True)
    starters = approvers.starters(tx, turns.get(tx, known.record.turn_id))
    for queued in answers.of(tx, decision.request_id, "queued"):
        first = queued.decision
        assert first and queued.at
        reason = f"A decision by {first.by} to {first.action} is already waiting for a worker."
        if decision.command_id and decision.command_id == first.command_id:
            return DecisionOutcome(outcome="queued", reason=reason)
        judged = judge(state, first, Facts(queued.at, starters))
        if judged.answer or (judged.made and approvers.is_among(decision.by, [first.by])):
            return refused("already_queued", reason, first.by)
        if judged.made:
            state.pending.count(first.by)
    judged = judge(state, decision, Facts(moment(tx.now), starters))
    return None if judged.made else judged.outcome


async def update(
    workflow: WorkflowHandle[Any, Any], name: str, body: JsonObject
) -> DecisionOutcome | None:
    """`None` if no worker answered in time, or the workflow closed under it."""
    # In a task of its own, because the SDK turns a cancellation into an error of the update's.
    task = asyncio.create_task(workflow.execute_update(name, raw_object(body)))
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    try:
        await asyncio.wait([task], timeout=_DECIDE_SECONDS)
        return DecisionOutcome.model_validate(task.result()) if task.done() else None
    except (WorkflowUpdateFailedError, WorkflowUpdateRPCTimeoutOrCancelledError):
        return None
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            raise
        return None
    finally:
        task.cancel()
