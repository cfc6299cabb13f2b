"""Records which agent has a turn and its conversation.

A turn's row names the agent that it began with, and its body lists the handoffs since. The workflow
names the current one in its `turn_ref`, so after a Temporal reset an earlier agent has it again.
"""

from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import conversations, sent_messages, turns
from agentturn.journal.turns.turns import StoredTurn


def note(tx: Transaction, turn: StoredTurn) -> None:
    """Record that `turn.agent` has the turn now. The caller holds the conversation's lock."""
    turns.change(tx, turn, **turns.content(tx, turns.stored_setup(tx, turn), turn.parent_id))
    conversations.hand_to(tx, turn, turn.agent)


def note_after_reset(tx: Transaction, turn: StoredTurn) -> None:
    """The reset may have gone back to before a handoff, or before a person handed back."""
    if turn.setup.first_agent or turns.stored_setup(tx, turn).handoffs:
        note(tx, turn)


def begin_as(tx: Transaction, turn: StoredTurn, run: str) -> None:
    """Give a turn that has not begun to the agent that has its conversation."""
    turn.lock(tx)
    if turns.run_state(tx, turn).is_open(run) and not sent_messages.has_begun(tx, turn):
        body = turns.content(tx, turn.setup, turn.parent_id)
        turns.change(tx, turn, agent=turn.agent, version=turn.version, **body)
