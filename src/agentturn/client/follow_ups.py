"""A conversation's background calls and reminders: listing them, and cancelling them all."""

import asyncio
import time
from contextlib import suppress

from temporalio.client import Client
from temporalio.service import RPCError

from agentturn.client.errors import explained
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.ids import ConversationKey
from agentturn.contract.records import PendingFollowUp
from agentturn.journal import requests
from agentturn.journal.db import tables
from agentturn.journal.db.transaction import Transaction, moment
from agentturn.journal.follow_ups import cancelling, rows, workflows
from agentturn.journal.retention import erasure, pruning
from agentturn.journal.turns import conversations
from agentturn.workflow_status import find_status

_END_SECONDS = 15
_ASK_SECONDS = 2


async def listing(
    temporal: Client, journal: ScopedJournal, key: ConversationKey
) -> list[PendingFollowUp]:
    found = await journal.read(_listing, key)
    opened = [item.turn_id for item in found if item.status != "ready"]
    unopened = [item.turn_id for item in found if item.status == "ready"]
    has_changed = await journal.reconcile(opened, journal.recheck_seconds)
    dropped = await asyncio.gather(*(_drop_if_stopped(temporal, journal, i) for i in unopened))
    return await journal.read(_listing, key) if has_changed or any(dropped) else found


def _listing(tx: Transaction, key: ConversationKey) -> list[PendingFollowUp]:
    pending, asked = rows.pending(tx, key), tables.requests.c
    if not pending:
        return []
    is_open = asked.root_id.in_([row.id for row in pending]), asked.status == "open"
    found = tx.execute(tables.requests.select().where(*is_open).order_by(asked.key)).all()
    records = [known.record for known in requests.store.parse(tx, found)]
    return [
        PendingFollowUp(
            turn_id=row.id,
            kind=row.kind,
            conversation_id=ids.conversation_id(key),
            status=row.status or "ready",
            tool=row.spec.tool,
            text=row.spec.text,
            due_at=row.spec.due_at,
            created_at=moment(row.at),
            pending=[record for record in records if record.root_id == row.id],
        )
        for row in pending
    ]


async def _drop_if_stopped(temporal: Client, journal: ScopedJournal, turn_id: str) -> bool:
    """A workflow that was stopped before a worker opened it has no turn that could say so."""
    with suppress(RPCError, TimeoutError):  # the journal can be read while Temporal is down
        async with asyncio.timeout(_ASK_SECONDS):
            status = await find_status(temporal, turn_id)
        if status and (status.cancel_requested or not status.is_open):
            await journal.write(cancelling.drop_unopened, turn_id)
            return True
    return False


async def cancel_all(temporal: Client, journal: ScopedJournal, key: ConversationKey) -> None:
    """Before a conversation is deleted. It cancels none if an ordinary turn prevents that."""
    if not (turn_ids := await journal.write(_cancel_all, key)):
        return
    with explained():
        await workflows.cancel(temporal, turn_ids)
    deadline = time.monotonic() + _END_SECONDS
    while still_open := set(turn_ids) & set(await journal.read(pruning.open_roots, key)):
        if time.monotonic() > deadline:
            raise AgentTurnError(
                f"The turn {min(still_open)} was cancelled, but has not ended yet. Check that a "
                "worker is running, and delete the conversation again.",
                code="conversation_busy",
            )
        await asyncio.sleep(0.1)


def _cancel_all(tx: Transaction, key: ConversationKey) -> list[str]:
    """Those of the conversation's forks too, which are deleted with it."""
    keys = sorted(erasure.conversations_of(tx, key))
    for each in keys:
        conversations.lock(tx, ConversationKey(each))
    column = tables.follow_ups.c
    in_background = column.conversation.in_(keys), column.kind != "follow_up"
    found = rows.where(tx, *in_background, tables.turns.c.ended_at.is_(None))
    if set(pruning.open_roots(tx, key)) - {row.id for row in found}:
        return []
    for row in found:
        cancelling.mark(tx, row, "delete")
    return [row.id for row in found]
