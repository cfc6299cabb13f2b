"""Sends a decision to the turn that has its request. The workflow judges it, if a worker answers.

Otherwise the journal may know the outcome already, by the rules that the workflow goes by.
"""

import asyncio
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pydantic import ValidationError
from temporalio.client import (
    Client,
    WorkflowHandle,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.service import RPCError, RPCStatusCode

from agentturn.client import completion
from agentturn.client.errors import explained
from agentturn.client.records import Records
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import raw_object
from agentturn.contract.requests import Decision, DecisionOutcome, malformed, refused
from agentturn.journal import completions, requests
from agentturn.journal.approvers import is_among
from agentturn.journal.requests import StoredRequest

_DECIDE_SECONDS = 5
_PROBE_TIMEOUT = timedelta(seconds=2)


@dataclass(frozen=True)
class Decisions:
    temporal: Client
    records: Records

    async def send(self, owner: str | None, action: str, fields: JsonObject) -> DecisionOutcome:
        """Without an `owner`, the journal says which turn has the request."""
        command_id = fields.get("command_id") or uuid.uuid4().hex
        try:
            decision = Decision.model_validate(
                fields | {"action": action, "command_id": command_id}
            )
        except ValidationError as error:
            return malformed(error)
        return await (self._to_turn(owner, decision) if owner else self._by_request(decision))

    async def _by_request(self, decision: Decision) -> DecisionOutcome:
        known = await self.records.read(requests.find, decision.request_id)
        if known is None and ids.split_deferred(decision.request_id):
            return await self._before_it_opens(decision)
        if known is None:
            raise AgentTurnError(f"There is no request {decision.request_id}.", code="not_found")
        owner = known.record.turn_id
        if (foregone := _foregone(known, decision)) and not await self._has_worker(owner):
            return foregone
        outcome = await self._to_turn(owner, decision)
        with suppress(AgentTurnError):  # the outcome holds even if the journal cannot be written
            if outcome.outcome == "queued":
                await self.records.write(requests.note_queued, owner, decision)
            elif outcome.code == "turn_ended":
                await self.records.reconcile([owner])
        return outcome

    async def _before_it_opens(self, decision: Decision) -> DecisionOutcome:
        if (turn := await self.records.read(completions.owner, decision.request_id)) is None:
            raise completion.unknown(decision.request_id)
        if first := await self.records.read(completions.kept, decision.request_id):
            return completions.verdict_on(first, decision).outcome
        return await self._to_turn(turn.id, decision)

    async def _has_worker(self, turn_id: str) -> bool:
        with suppress(RPCError, WorkflowQueryFailedError):
            workflow = self.temporal.get_workflow_handle(turn_id)
            return bool(await workflow.query("snapshot", rpc_timeout=_PROBE_TIMEOUT))
        return False

    async def _to_turn(self, turn_id: str, decision: Decision) -> DecisionOutcome:
        workflow = self.temporal.get_workflow_handle(turn_id)
        body = decision.model_dump(mode="json", exclude_none=True)
        try:
            with explained(turn_id):
                if (outcome := await update(workflow, "decide", body)) is None:
                    # The update may still apply. Under one command_id, the two cannot both count.
                    await workflow.signal(body.pop("action"), raw_object(body))
                    reason = "No worker answered. The next one will."
                    return DecisionOutcome(outcome="queued", reason=reason)
        except AgentTurnError as error:
            if error.code not in ("turn_ended", "not_found"):
                raise
            return await self._after_the_end(decision, error)
        if outcome.code == "wrong_turn" and outcome.turn_id:
            return await self._to_turn(outcome.turn_id, decision)
        return outcome

    async def _after_the_end(self, decision: Decision, error: AgentTurnError) -> DecisionOutcome:
        known = None
        with suppress(AgentTurnError):  # without the journal, only who decided is unknown
            known = await self.records.read(requests.find, decision.request_id)
        if known and known.answer:
            return requests.verdict_on(known, decision).outcome
        if known is None and error.code == "not_found":
            raise error
        return refused("turn_ended", "The turn has ended.")


def _foregone(known: StoredRequest, decision: Decision) -> DecisionOutcome | None:
    """What the journal says will become of a decision, if it can tell."""
    request = known.record
    if known.answer:
        return requests.verdict_on(known, decision).outcome
    if repeated := requests.first_answer(request, decision):
        return repeated
    if request.expires_at and request.expires_at <= datetime.now(UTC):
        fate = "has an unknown outcome" if request.kind == "deferred" else "will be rejected"
        return refused("expired", f"The request has expired, so its call {fate}.")
    if (first := request.queued) is None:
        return None
    reason = f"A decision by {first.by} to {first.action} is already waiting for a worker."
    if decision.command_id and decision.command_id == first.command_id:
        return DecisionOutcome(outcome="queued", reason=reason)
    if known.pending.terms and not is_among(decision.by, [first.by]):
        return None  # the first may be refused, or not be enough
    return refused("already_queued", reason, first.by)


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
