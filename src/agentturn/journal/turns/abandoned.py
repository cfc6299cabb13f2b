"""Ends the turns whose workflows were stopped from outside, and so could not say so."""

from sqlalchemy import select
from temporalio.client import Client

from agentturn.contract.events import StatusChanged
from agentturn.contract.internal.payloads import Ending
from agentturn.journal import pairing
from agentturn.journal.db import tables
from agentturn.journal.db.errors import JournalBehind
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import delivery_workflows, events
from agentturn.journal.follow_ups import workflows as follow_up_workflows
from agentturn.journal.journal import Journal
from agentturn.journal.recovery.survey import survey
from agentturn.journal.turns import turns
from agentturn.journal.turns.closing import TERMINATED, close_terminated
from agentturn.journal.turns.turns import StoredTurn
from agentturn.workflow_status import WorkflowStatus, find_status

_AN_OPEN_TURN = select(tables.turns.c.key).where(tables.turns.c.ended_at.is_(None)).limit(1)
_BEHIND = str(JournalBehind("the turn has ended there"))
_UNKNOWN = "Temporal no longer has this turn, so whether this call ran is unknown."
_CANCELLED = Ending(status="cancelled", code="cancelled", reason="The turn was cancelled.")


async def end_if_abandoned(journal: Journal, client: Client, turn_id: str) -> bool:
    status = await find_status(client, turn_id)
    if status and status.is_open:
        return False
    return await end_abandoned(journal, client, turn_id, status)


async def end_abandoned(
    journal: Journal, client: Client, turn_id: str, status: WorkflowStatus | None
) -> bool:
    """For a turn whose workflow has closed, or is missing. Returns whether the turn has ended."""
    # A client with the wrong address or namespace finds no turn at all, and must end none.
    if not await pairing.is_paired(journal, client):
        return False
    if not await journal.read(_is_open, turn_id):
        return True
    if status and await waits_for_recovery(journal, client, turn_id):
        return False
    ending = _CANCELLED if status and status.state == "cancelled" else TERMINATED
    if turn := await journal.write(close_terminated, turn_id, ending, "" if status else _UNKNOWN):
        await delivery_workflows.start_new(journal, client, turn)
        await follow_up_workflows.after_closing(journal, client, turn)
    # One that is being erased stays open until it is deleted, and callers must not loop on it.
    return not await journal.read(_is_open, turn_id)


async def waits_for_recovery(journal: Journal, client: Client, turn_id: str) -> bool:
    """A journal that is behind cannot say which calls ran, so it must not end the turn."""
    if await journal.read(turns.reason_of, turn_id) == _BEHIND:
        return True
    found = await survey(journal, client, turn_id)
    if found.turn and any(member.is_behind for member in found.family()):
        await journal.write(_report_behind, found.turn)
        return True
    return False


def _report_behind(tx: Transaction, turn: StoredTurn) -> None:
    turn.lock(tx)
    if _is_open(tx, turn.id):
        events.emit(
            tx, turn, StatusChanged(status=turns.run_state(tx, turn).status, reason=_BEHIND)
        )


def _is_open(tx: Transaction, turn_id: str) -> bool:
    return tx.execute(_AN_OPEN_TURN.where(tables.turns.c.id == turn_id)).first() is not None
