"""Deleting what is no longer wanted. A root turn always goes with all its descendants."""

from collections.abc import Sequence

from sqlalchemy import delete, exists, select

from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.journal import conversations, tables
from agentturn.journal.tables import turns
from agentturn.journal.transaction import Transaction

BATCH = 100


def delete_conversation(tx: Transaction, key: ids.ConversationKey) -> int:
    conversations.lock(tx, key)
    if active := conversations.first_in_line(tx, key):
        name = ids.conversation_id(key)
        raise AgentTurnError(
            f"The conversation {name!r} still has the turn {active}. Cancel it first.",
            code="conversation_busy",
        )
    query = select(turns.c.id).where(turns.c.conversation_key == key)
    roots = tx.execute(query).scalars().all()
    for start in range(0, len(roots), BATCH):
        delete_roots(tx, roots[start : start + BATCH])
    return len(roots)


def prune(tx: Transaction, ended_before: float) -> int:
    """One batch of finished root turns. A conversation with a live turn keeps its history."""
    live = turns.alias()
    related = (live.c.conversation_key == turns.c.conversation_key, live.c.root_id == turns.c.id)
    query = select(turns.c.id).where(
        turns.c.parent_id.is_(None),
        turns.c.ended_at < ended_before,
        *(~exists().where(relation, live.c.ended_at.is_(None)) for relation in related),
    )
    batch = query.add_columns(turns.c.conversation_key).order_by(turns.c.key).limit(BATCH)
    found = tx.execute(batch).all()
    for key in sorted({row.conversation_key for row in found} - {None}):
        conversations.lock(tx, key)
    # Again, because a turn may have entered one of them before the lock was taken.
    roots = tx.execute(query.where(turns.c.id.in_([row.id for row in found]))).scalars().all()
    delete_roots(tx, roots)
    return len(roots)


def delete_roots(tx: Transaction, roots: Sequence[str]) -> None:
    keys = select(turns.c.key).where(turns.c.root_id.in_(roots))
    for column in reversed(tables.OWNED.values()):
        tx.execute(delete(column.table).where(column.in_(keys)))
