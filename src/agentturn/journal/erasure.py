"""The journal's part in erasing a scope, or one conversation of it."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing

from sqlalchemy import ColumnElement, select, update

from agentturn.contract.internal.ids import ConversationKey
from agentturn.journal import conversations, retention
from agentturn.journal.scopes import by_index
from agentturn.journal.tables import forks, turns
from agentturn.journal.transaction import AnyRow, Transaction

_FACTS = turns.c["key", "id", "root_id", "conversation_key", "first_run"]
_BUSY_SECONDS = 20


def _roots(tx: Transaction, conversation: ConversationKey | None) -> ColumnElement[bool]:
    """The root turns to erase. The transaction's scope does the rest."""
    if conversation is None:
        return turns.c.parent_id.is_(None) & by_index(turns, tx.scope, tx.postgres)
    copies = select(forks.c.turn).where(forks.c.conversation == conversation)
    return (turns.c.conversation_key == conversation) | turns.c.key.in_(copies)


def stop(tx: Transaction, conversation: ConversationKey | None) -> list[AnyRow]:
    """Keep the open turns from starting another step or call. Returns them, newest first."""
    roots = select(turns.c.id).where(_roots(tx, conversation)).correlate(None)
    change = update(turns).where(turns.c.root_id.in_(roots), turns.c.ended_at.is_(None))
    rows = tx.execute(change.values(status="terminated").returning(*_FACTS))
    return sorted(rows, key=lambda row: -row.key)


def batch(tx: Transaction, conversation: ConversationKey | None) -> Sequence[AnyRow]:
    """Some of the root turns, with all their descendants."""
    roots = select(turns.c.id).where(_roots(tx, conversation)).limit(retention.BATCH)
    found = tx.execute(roots).scalars().all()
    return tx.execute(select(*_FACTS).where(turns.c.root_id.in_(found))).all()


def delete(tx: Transaction, rows: Sequence[AnyRow]) -> None:
    for key in sorted({row.conversation_key for row in rows} - {None}):
        conversations.lock(tx, key)
    roots = sorted({row.root_id for row in rows})
    for root in roots:
        tx.lock(f"turn {root}")
    retention.delete_roots(tx, roots)


def scrub(file: str) -> None:
    """Rewrite a SQLite file and empty its log, since both keep the bytes of deleted rows."""
    with closing(sqlite3.connect(file, timeout=_BUSY_SECONDS, isolation_level=None)) as connection:
        connection.execute("VACUUM")
        if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("a long reader keeps deleted rows in its log")
