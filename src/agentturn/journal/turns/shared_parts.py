"""Content that is stored once for a scope, however many turns use it. It goes with its last turn.

A part's id is a digest of its scope and its content, so no two scopes share one.
"""

import hashlib
from base64 import urlsafe_b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Select, bindparam, delete, exists, insert, select, update
from sqlalchemy.dialects import postgresql, sqlite

from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.tables import part_uses, parts, uploads
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns.turns import StoredTurn

_BATCH = 500
_IDS = bindparam("ids", expanding=True, type_=parts.c.id.type)
_USED = select(part_uses.c.part).where(
    part_uses.c.turn == bindparam("turn"), part_uses.c.part.in_(_IDS)
)
_USE = Prepared(insert(part_uses).inline())


def id_of(scope: str, text: str) -> str:
    return urlsafe_b64encode(hashlib.sha256(f"{scope}\0{text}".encode()).digest()[:18]).decode()


def add(tx: Transaction, turn: StoredTurn, texts: Mapping[str, str]) -> None:
    """`texts` are by their ids. The caller holds the turn's lock."""
    for batch in _batches(texts):
        if new := _not_used_by(tx, turn, batch):
            store(tx, turn.scope, {i: texts[i] for i in new})
            tx.apply(_USE, *({"turn": turn.key, "part": i} for i in new))


def store(tx: Transaction, scope: str, texts: Mapping[str, str]) -> None:
    """The caller adds a use or an upload for each, in the same transaction."""
    there = _locked(tx, scope, texts)
    if rows := [{"id": i, "scope": scope} | tx.encode(texts[i]) for i in texts if i not in there]:
        adding = postgresql.insert(parts) if tx.postgres else sqlite.insert(parts)
        tx.execute(adding.on_conflict_do_nothing(), rows)


def use_stored(tx: Transaction, turn: StoredTurn, part_ids: list[str]) -> None:
    """Like `add`, for those of the parts that the turn's scope has already."""
    if new := _locked(tx, turn.scope, _not_used_by(tx, turn, part_ids)):
        tx.apply(_USE, *({"turn": turn.key, "part": i} for i in sorted(new)))


def _not_used_by(tx: Transaction, turn: StoredTurn, part_ids: list[str]) -> list[str]:
    used = tx.execute(_USED, {"turn": turn.key, "ids": part_ids}).scalars()
    return sorted(set(part_ids) - set(used))


def _locked(tx: Transaction, scope: str, part_ids: Collection[str]) -> set[str]:
    """Those that exist. The lock keeps `delete_unused` from taking one that is about to be used."""
    stored = select(parts.c.id).where(parts.c.id.in_(list(part_ids)), parts.c.scope == scope)
    return set(tx.execute(stored.order_by(parts.c.id).with_for_update(read=True)).scalars())


def read(tx: Transaction, turn: StoredTurn, part_ids: Collection[str]) -> dict[str, str]:
    query = select(parts).join(part_uses, part_uses.c.part == parts.c.id)
    query = query.where(part_uses.c.turn == turn.key)
    return {
        row.id: tx.decode(row)
        for batch in _batches(part_ids)
        for row in tx.execute(query.where(parts.c.id.in_(batch))).all()
    }


def used_by(tx: Transaction, turn_keys: Select[Any]) -> Sequence[str]:
    query = select(part_uses.c.part).where(part_uses.c.turn.in_(turn_keys))
    return tx.execute(query.distinct()).scalars().all()


def delete_unused(tx: Transaction, part_ids: Collection[str]) -> None:
    is_unused = [~exists().where(table.c.part == parts.c.id) for table in (part_uses, uploads)]
    for batch in _batches(part_ids):
        wanted = parts.c.id.in_(batch), *is_unused
        if tx.postgres:  # waits for the turns that are adding a use, so that the delete sees it
            tx.execute(update(parts).where(*wanted).values(encoding=parts.c.encoding))
        tx.execute(delete(parts).where(*wanted))


def _batches(part_ids: Collection[str]) -> Iterator[list[str]]:
    ordered = sorted(part_ids)
    return (ordered[start : start + _BATCH] for start in range(0, len(ordered), _BATCH))
