"""Turns that wait in Temporal for a worker that can open them."""

import asyncio
from contextlib import suppress

from temporalio.client import Client, WorkflowExecution
from temporalio.service import RPCError

from agentturn.client.errors import explained
from agentturn.client.handle import PAUSED_IN_TEMPORAL, TurnHandle
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.client.scoped_temporal import input_of
from agentturn.client.views import UnopenedTurn
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.malformed_input import ReadableStart
from agentturn.contract.internal.names import LINEAGE
from agentturn.contract.messages import UserMessage
from agentturn.contract.scopes import contains
from agentturn.contract.turn import RUNTIME_KIND
from agentturn.journal.turns import turns
from agentturn.workflow_status import status_of, turns_query

_LATEST = 100
_ANSWER_SECONDS = 1.5


async def unopened(temporal: Client, journal: ScopedJournal, task_queue: str) -> list[UnopenedTurn]:
    """Those in the journal's scope. Only an unscoped `temporal` can list workflows."""
    query = turns_query(task_queue, only_open=True)
    with explained():
        running = [run async for run in temporal.list_workflows(query, limit=_LATEST)]
    whole = await journal.whole()
    known = await whole.read(turns.recorded, [run.id for run in running])
    found = await asyncio.gather(
        *(_read(temporal, journal, run) for run in running if run.id not in known)
    )
    return [turn for turn in found if turn]


async def _read(
    temporal: Client, journal: ScopedJournal, run: WorkflowExecution
) -> UnopenedTurn | None:
    body = None
    with suppress(RPCError):  # it has just been deleted
        body = await input_of(temporal, run.id)
    if body is None or LINEAGE in body or "lineage" in body:  # a child is not listed
        return None
    carried = body.get("start")  # one that has waited long has continued as new
    body = carried if isinstance(carried, dict) else body
    start = ReadableStart.model_validate(body)
    if RUNTIME_KIND in body or not contains(journal.scope, start.scope):
        return None
    return UnopenedTurn(
        turn_id=run.id,
        preview=preview(UserMessage(content=start.input).text),
        started_at=run.start_time,
        reason=await reason_to_wait(
            temporal, TurnHandle(temporal, journal, run.id, None), run.task_queue
        ),
        **start.model_dump(include={"agent", "conversation_id", "scope"}),
    )


async def reason_to_wait(temporal: Client, turn: TurnHandle, task_queue: str) -> str:
    """Why a turn has not opened: a worker lacks its agent or version, or no worker runs."""
    with suppress(AgentTurnError, TimeoutError), explained(turn.id):
        async with asyncio.timeout(_ANSWER_SECONDS):
            workflow = await status_of(temporal, turn.id)
            if workflow.state == "paused":
                return PAUSED_IN_TEMPORAL
            has_met_a_worker = workflow.description.history_length > 3
            if has_met_a_worker and (now := await turn.snapshot()).reason:
                return now.reason
    return f"Waiting for a worker on the task queue {task_queue}."
