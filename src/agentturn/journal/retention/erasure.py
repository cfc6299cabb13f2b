"""The journal's part in erasing a scope, or one conversation of it."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from sqlalchemy import ColumnElement, func, null, select, update

from agentturn.contract.internal.ids import ConversationKey
from agentturn.journal.db.scopes import by_index
from agentturn.journal.db.tables import OF_SCOPES, pruned, store, turns
from agentturn.journal.db.transaction import AnyRow, Transaction
from agentturn.journal.retention import pruning, uploads
from agentturn.journal.turns import conversations

_FACTS = turns.c["key", "id", "root_id", "conversation_key", "first_run"]
_PRUNED_FACTS = pruned.c["key", "id", "root", "conversation_key", "first_run"]
_BUSY_SECONDS = 20


def _roots(tx: Transaction, conversation: ConversationKey | None) -> ColumnElement[bool]:
    """The root turns to erase. The transaction's scope does the rest."""
    if conversation is None:
        return turns.c.parent_id.is_(None) & by_index(turns, tx.scope, tx.postgres)
    return pruning.with_forks(turns, conversation)


def conversations_of(tx: Transaction, conversation: ConversationKey | None) -> set[str]:
    """The conversation, and those of its forks."""
    if conversation is None:
        return set()
    query = select(turns.c.conversation_key).where(pruning.with_forks(turns, conversation))
    return {conversation, *tx.execute(query.distinct()).scalars()} - {None}


def known(tx: Transaction, turn_ids: list[str], closed: set[str]) -> set[str]:
    """Those that the journal has. A pruned turn's id counts only if no open turn has it again."""
    kept = select(pruned.c.id).where(pruned.c.id.in_(closed))
    return {*tx.execute(kept.union(select(turns.c.id).where(turns.c.id.in_(turn_ids)))).scalars()}


def stop(tx: Transaction, conversation: ConversationKey | None) -> list[AnyRow]:
    """Keep the open turns from starting another step or call. Returns them, newest first."""
    roots = select(turns.c.id).where(_roots(tx, conversation)).correlate(None)
    change = update(turns).where(turns.c.root_id.in_(roots), turns.c.ended_at.is_(None))
    rows = tx.execute(change.values(status="terminated").returning(*_FACTS))
    return sorted(rows, key=lambda row: -row.key)


def batch(tx: Transaction, conversation: ConversationKey | None) -> Sequence[AnyRow]:
    """Some of the root turns, with all their descendants. Pruned ones have no `root_id`.

    The newest come first, because a fork's row is what leads to the turns that follow it.
    """
    roots = select(turns.c.id).where(_roots(tx, conversation)).limit(pruning.BATCH)
    if found := tx.execute(roots.order_by(turns.c.key.desc())).scalars().all():
        return tx.execute(select(*_FACTS).where(turns.c.root_id.in_(found))).all()
    roots = select(pruned.c.root).limit(pruning.BATCH)
    if conversation is not None:
        roots = roots.where(pruning.with_forks(pruned, conversation))
    found = tx.execute(roots.order_by(pruned.c.key.desc())).scalars().all()
    query = select(*_PRUNED_FACTS, null().label("root_id"))
    return tx.execute(query.where(pruned.c.root.in_(found))).all()


def delete(tx: Transaction, rows: Sequence[AnyRow]) -> None:
    pruning.lock(tx)
    for key in sorted({row.conversation_key for row in rows} - {None}):
        conversations.lock(tx, key)
    roots = sorted({row.root_id for row in rows} - {None})
    for root in roots:
        tx.lock(f"turn {root}")
    uploads.forget(tx, [row.key for row in rows])
    pruning.delete_roots(tx, roots)
    pruning.delete_pruned(tx, [row.root for row in rows if row.root_id is None])


def delete_scope_rows(tx: Transaction) -> int:
    """What belongs to the scope and to no turn. Returns how many values its stores had."""
    values = tx.execute(select(func.count()).select_from(store)).scalar_one()
    for table in OF_SCOPES:
        tx.execute(table.delete())
    return int(values)


def scrub(file: str) -> None:
    """Rewrite a SQLite file and empty its log, since both keep the bytes of deleted rows."""
    with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS, isolation_level=None)) as connection:
        connection.execute("VACUUM")
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("a long reader keeps deleted rows in its log")
