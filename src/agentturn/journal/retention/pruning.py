"""Deleting what is no longer wanted. A root turn always goes with all its descendants.

Pruning deletes a turn's content. Its audit and its usage stay, under a row in `pruned`, until
they are deleted in their turn.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, delete, exists, func, insert, or_, select

from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.journal.db.tables import KEPT, OWNED, follow_ups, forks, pruned, turns
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.reports import audit
from agentturn.journal.turns import conversations, shared_parts

BATCH = 100


def lock(tx: Transaction) -> None:
    """Take this first. Without it, pruning could keep the audit of a turn that is being erased."""
    tx.lock("retention")


def with_forks(table: Table, key: ids.ConversationKey) -> ColumnElement[bool]:
    """A conversation's root turns, their forks, and the turns that go on from those forks."""
    copies = select(forks.c.turn).where(forks.c.conversation == key).correlate(None)
    theirs = (
        select(owner.c.conversation_key).where(owner.c.key.in_(copies))
        for owner in (turns.alias(), pruned.alias())
    )
    own = table.c.conversation_key
    return or_(own == key, table.c.key.in_(copies), *map(own.in_, theirs))


def open_roots(tx: Transaction, key: ids.ConversationKey) -> Sequence[str]:
    query = select(turns.c.id).where(with_forks(turns, key), turns.c.ended_at.is_(None))
    return tx.execute(query.order_by(turns.c.key)).scalars().all()


def delete_conversation(tx: Transaction, key: ids.ConversationKey) -> int:
    lock(tx)
    query = select(turns.c.id).where(with_forks(turns, key))
    others = tx.execute(query.with_only_columns(turns.c.conversation_key).distinct()).scalars()
    for conversation in sorted({key, *others} - {None}):
        conversations.lock(tx, conversation)
    if active := open_roots(tx, key):
        name = ids.conversation_id(key)
        raise AgentTurnError(
            f"The conversation {name!r}, or a fork of it, still has the turn {active[0]}. "
            "Cancel it first.",
            code="conversation_busy",
        )
    roots = tx.execute(query).scalars().all()
    for start in range(0, len(roots), BATCH):
        prune_roots(tx, roots[start : start + BATCH])
    return len(roots)


def prune(tx: Transaction, ended_before: float, audit_before: float | None = None) -> int:
    """One batch of finished root turns. A conversation with a live turn, a pending
    background call or a pending reminder keeps its history.

    Of those that ended before `audit_before`, nothing stays.
    """
    lock(tx)
    live, own = turns.alias(), follow_ups.alias()
    # A background call is part of that history. The turn that made it may yet have to undo it.
    conversation = func.coalesce(turns.c.conversation_key, own.c.conversation)
    related = (live.c.conversation_key == conversation, live.c.root_id == turns.c.id)
    pending = (
        select(follow_ups.c.key)
        .outerjoin(live, live.c.id == follow_ups.c.id)
        .where(
            follow_ups.c.conversation == conversation,
            follow_ups.c.cancelled_by.is_(None),
            live.c.ended_at.is_(None),
        )
    )
    query = select(*turns.c["id", "conversation_key", "ended_at"])
    query = query.outerjoin(own, own.c.id == turns.c.id).where(
        ~pending.exists(),
        turns.c.parent_id.is_(None),
        turns.c.ended_at < ended_before,
        *(~exists().where(relation, live.c.ended_at.is_(None)) for relation in related),
    )
    found = tx.execute(query.order_by(turns.c.key).limit(BATCH)).all()
    for key in sorted({row.conversation_key for row in found} - {None}):
        conversations.lock(tx, key)
    # Again, because a turn may have entered one of them before the lock was taken.
    roots = tx.execute(query.where(turns.c.id.in_([row.id for row in found]))).all()
    delete_roots(tx, [row.id for row in roots if audit_before and row.ended_at < audit_before])
    prune_roots(tx, [row.id for row in roots])
    return len(roots)


def prune_audit(tx: Transaction, ended_before: float) -> int:
    """Delete what was kept of one batch of pruned root turns."""
    lock(tx)
    query = select(pruned.c.key).where(pruned.c.key == pruned.c.root)
    roots = tx.execute(query.where(pruned.c.ended_at < ended_before).limit(BATCH)).scalars().all()
    delete_pruned(tx, roots)
    return len(roots)


def prune_roots(tx: Transaction, roots: Sequence[str]) -> None:
    root, facts = turns.alias(), ("key", "id", "conversation_key", "scope", "first_run", "ended_at")
    rows = select(*turns.c[facts], root.c.key).join(root, root.c.id == turns.c.root_id)
    tx.execute(insert(pruned).from_select([*facts, "root"], rows.where(root.c.id.in_(roots))))
    audit.keep(tx, _keys(roots))
    _empty(tx, [table for table in OWNED if table not in KEPT], _keys(roots))


def delete_roots(tx: Transaction, roots: Sequence[str]) -> None:
    _empty(tx, OWNED, _keys(roots))


def delete_pruned(tx: Transaction, root_keys: Sequence[int]) -> None:
    _empty(tx, KEPT, select(pruned.c.key).where(pruned.c.root.in_(root_keys)))


def _keys(roots: Sequence[str]) -> Select[Any]:
    return select(turns.c.key).where(turns.c.root_id.in_(roots))


def _empty(tx: Transaction, owned: Iterable[Table], keys: Select[Any]) -> None:
    """The first table goes last, since `keys` reads it."""
    parts = shared_parts.used_by(tx, keys)
    for table in reversed(list(owned)):
        tx.execute(delete(table).where(OWNED[table].in_(keys)))
    shared_parts.delete_unused(tx, parts)
