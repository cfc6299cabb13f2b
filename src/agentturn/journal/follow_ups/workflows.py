"""Starts and cancels workflows, once the journal has committed that they are to be.

Temporal repeats an activity that dies in between, and refuses a second start under one id.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from temporalio import activity
from temporalio.client import Client
from temporalio.common import Priority, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import raw_object
from agentturn.contract.turn import RUNTIME_KIND, RUNTIME_PREVIEWS, WORKFLOW
from agentturn.journal.follow_ups import cancelling, rows
from agentturn.journal.follow_ups.rows import StoredFollowUp
from agentturn.journal.journal import Journal
from agentturn.journal.turns.turns import StoredTurn
from agentturn.retrying import retry_if_busy, unless_gone


async def start(client: Client, origin: StoredTurn, row: StoredFollowUp) -> None:
    if row.status or row.cancelled_by:
        return
    body = {
        RUNTIME_KIND: row.kind,
        "agent": row.spec.agent,
        "version": row.spec.version,
        "input": RUNTIME_PREVIEWS[row.kind],
        "conversation_id": ids.conversation_id(row.conversation),
        "scope": origin.scope,
        "started_by": origin.started_by,
        "on_busy": "steer" if row.kind == "follow_up" else None,
    }
    begin = partial(
        client.start_workflow,
        WORKFLOW,
        raw_object(body),
        id=row.id,
        task_queue=row.spec.task_queue,
        id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        priority=activity.info().priority if activity.in_activity() else Priority.default,
    )
    with suppress(WorkflowAlreadyStartedError):
        await retry_if_busy(begin)


async def cancel(client: Client, turn_ids: Iterable[str]) -> None:
    handles = map(client.get_workflow_handle, turn_ids)
    await asyncio.gather(*(unless_gone(handle.cancel) for handle in handles))


async def after_closing(journal: Journal, client: Client, turn: StoredTurn) -> None:
    """Starts what a closed turn has left to start, and cancels what its ending has cancelled."""
    if turn.serves is None:
        return
    own = await journal.read(rows.where, cancelling.scheduled_by(turn))
    await asyncio.gather(*(start(client, turn, row) for row in own))
    await cancel(client, (row.id for row in own if row.cancelled_by and not row.has_ended))
