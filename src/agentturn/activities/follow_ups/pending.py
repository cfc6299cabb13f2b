"""Tells the model what is pending in its conversation."""

from pydantic_core import to_json

from agentturn.contract.base import preview
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups import rows
from agentturn.journal.follow_ups.rows import StoredFollowUp
from agentturn.journal.turns.turns import StoredTurn

_HEADING = (
    "[From the runtime, not from the user.] These are pending now. Each ends in a follow-up, so do "
    "not start one again. Call cancel_pending for one that is no longer wanted."
)


def describe_pending(tx: Transaction, turn: StoredTurn) -> str:
    """Empty if nothing is. It names no status, so it seldom changes and prompts stay cached."""
    lines = [_line(row) for row in rows.pending(tx, turn.conversation_key)]
    return "\n".join([_HEADING, *lines]) if lines else ""


def _line(row: StoredFollowUp) -> str:
    spec = row.spec
    if spec.due_at is None:
        return f"- {row.id}: the background call {spec.tool}({spec.text})"
    due, text = spec.due_at.isoformat(timespec="seconds"), to_json(preview(spec.text)).decode()
    return f"- {row.id}: a reminder for {due}, {text}"
