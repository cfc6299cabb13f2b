"""Decides a request by its id alone. The workflow is the judge whenever a worker answers."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from agentturn.client.handle import TurnHandle
from agentturn.client.records import Records
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.requests import Decision, DecisionOutcome, refused
from agentturn.journal import requests
from agentturn.journal.requests import StoredRequest

_PROBE_SECONDS = 2


async def decide(
    records: Records, handle_of: Callable[[str], TurnHandle], decision: Decision
) -> DecisionOutcome:
    known = await records.read(requests.find, decision.request_id)
    if known is None:
        raise AgentTurnError(f"There is no request {decision.request_id}.", code="not_found")
    request, handle = known.record, handle_of(known.record.turn_id)
    if (foregone := _foregone(known, decision)) and not await _can_judge(handle):
        return foregone
    fields = decision.model_dump(exclude={"action", "request_id"})
    outcome = await handle._decide(decision.action, request, **fields)
    with suppress(AgentTurnError):  # the outcome stands even if the journal cannot be written
        if outcome.outcome == "queued":
            await records.write(requests.note_queued, request.turn_id, decision)
        elif outcome.code == "turn_ended":
            await records.reconcile([request.turn_id])
    return outcome


def _foregone(known: StoredRequest, decision: Decision) -> DecisionOutcome | None:
    """What the journal says will become of a decision, if it can tell."""
    request = known.record
    if known.answer:
        return requests.outcome_on(known, decision)
    if request.expires_at and request.expires_at <= datetime.now(UTC):
        return refused("expired", "The request has expired, so its call will be rejected.")
    if (first := request.queued) is None:
        return None
    reason = f"A decision by {first.by} to {first.action} is already waiting for a worker."
    if decision.command_id and decision.command_id == first.command_id:
        return DecisionOutcome(outcome="queued", reason=reason)
    return refused("already_queued", reason, first.by)


async def _can_judge(handle: TurnHandle) -> bool:
    with suppress(TimeoutError, AgentTurnError):
        async with asyncio.timeout(_PROBE_SECONDS):
            await handle.snapshot()
        return True
    return False
