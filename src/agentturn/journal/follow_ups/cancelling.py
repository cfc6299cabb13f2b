"""Marks background calls and reminders as cancelled. `workflows.py` then cancels their turns.

The mark is written under the turn's lock, and a call checks it as it takes its claim. So a call
has either started by then, or never will.
"""

from sqlalchemy import ColumnElement, select, update

from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.journal.db.tables import follow_ups, turns, undos
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups import rows
from agentturn.journal.follow_ups.rows import CancelledBy, StoredFollowUp
from agentturn.journal.turns import entries, progress
from agentturn.journal.turns.turns import StoredTurn, find


def mark(tx: Transaction, row: StoredFollowUp, by: CancelledBy) -> bool:
    """Returns whether it is a call that had started."""
    tx.lock(f"turn {row.id}")
    tx.execute(update(follow_ups).where(follow_ups.c.id == row.id).values(cancelled_by=by))
    return bool((turn := find(tx, row.id)) and has_started(tx, turn))


def silence(tx: Transaction, turn_id: str) -> None:
    """The turn will end in no follow-up."""
    tx.execute(update(follow_ups).where(follow_ups.c.id == turn_id).values(cancelled_by="delete"))


def drop_unopened(tx: Transaction, turn_id: str) -> None:
    """For a workflow that was stopped before it opened, and so has no turn that could end."""
    tx.lock(f"turn {turn_id}")
    if (row := rows.find(tx, turn_id)) and not row.status:
        silence(tx, turn_id)


def has_started(tx: Transaction, turn: StoredTurn) -> bool:
    link = entries.find(tx, ids.background_step(turn.id))
    calls = progress.outcome_of(link).calls if link else []
    result_id = ids.result(ids.background_step(turn.id), 0)
    return any(
        progress.has_started(tx, result_id, call.model_copy(update={"guarded": True}))
        for call in calls
    )


def require_wanted(tx: Transaction, turn: StoredTurn) -> None:
    if (row := rows.find(tx, turn.id)) and row.cancelled_by:
        raise AgentTurnError("The call was cancelled, so it did not start.", code="turn_ended")


def for_undo(tx: Transaction, turn: StoredTurn) -> str | None:
    """Cancels what a turn has scheduled, and makes the undos of the calls that ran its own.

    Returns the id of a call that has started, and must end before that.
    """
    if not rows.has_any(tx, turn.serves):
        return None
    own = [row for row in rows.where(tx, scheduled_by(turn)) if row.kind != "follow_up"]
    running = [row.id for row in own if not row.has_ended and mark(tx, row, "undo")]
    if running:
        return running[0]
    keys = select(turns.c.key).where(turns.c.id.in_([row.id for row in own]))
    moved = {"root": turn.root_key, "path": f"/{turn.key}" + undos.c.path}
    tx.execute(update(undos).where(undos.c.root.in_(keys)).values(moved))
    return None


def scheduled_by(turn: StoredTurn) -> ColumnElement[bool]:
    """Selects the rows that a turn has asked for, and those that its background calls have."""
    calls = follow_ups.alias("calls")
    is_own = calls.c.conversation == turn.serves, calls.c.origin == turn.key
    below = select(calls.c.turn).where(*is_own, calls.c.kind == "background_call")
    is_asked = (follow_ups.c.origin == turn.key) | follow_ups.c.origin.in_(below)
    return (follow_ups.c.conversation == turn.serves) & is_asked
