"""The store's values in the journal. They belong to a scope and no turn, so pruning keeps them."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from sqlalchemy import ColumnElement, delete, func, insert, or_, select, update

from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.records import Page
from agentturn.contract.store import MAX_KEY_CHARS, RESERVED, Stored, StoreRecord
from agentturn.journal.db.paging import page
from agentturn.journal.db.tables import store
from agentturn.journal.db.transaction import Transaction, moment
from agentturn.journal.turns import turns
from agentturn.journal.turns.turns import StoredTurn

_LAST_CHARACTER = "\U0010ffff"
_IS_LISTED = func.substr(store.c.name, 1, len(RESERVED)) != RESERVED


class _Transactions(Protocol):
    """A worker's journal, or a client's."""

    async def read(self, work: Any, /, *args: Any) -> Any: ...

    async def write(self, work: Any, /, *args: Any) -> Any: ...


@dataclass(frozen=True)
class InJournal:
    """The backend of one scope's `Store`."""

    journal: _Transactions
    scope: str
    turn: StoredTurn | None = field(default=None, compare=False)
    """The turn that writes, if one does."""

    async def read(self, key: str) -> Stored:
        found: Stored = await self.journal.read(_read, self.scope, key)
        return found

    async def scan(self, prefix: str, after: str, limit: int | None) -> JsonObject:
        found: JsonObject = await self.journal.read(scan, self.scope, prefix, after, limit)
        return found

    async def write(self, key: str, value: Any, if_still: Stored | None = None) -> bool:
        return bool(await self.journal.write(self._write, key, value, if_still))

    def _write(self, tx: Transaction, key: str, value: Any, if_still: Stored | None) -> bool:
        if self.turn:
            _require_kept(tx, self.turn)
        tx.lock(f"store {self.scope}\0{key}")
        this = _at(self.scope, key)
        version = tx.execute(select(store.c.body.label("version")).where(this)).scalar()
        if (if_still and if_still.version != version) or (value is None and version is None):
            return False
        if value is None:
            tx.execute(delete(store).where(this))
            return True
        row = tx.encode(value) | {"updated_at": tx.now}
        if version is None:
            tx.execute(insert(store).values(scope=self.scope, name=key, **row))
        else:
            tx.execute(update(store).where(this).values(row))
        return True


def _require_kept(tx: Transaction, turn: StoredTurn) -> None:
    """A tool may outlive the erasure of its scope, and must not bring a value back."""
    turn.lock(tx)
    if turns.run_state(tx, turn).status in ("terminated", turns.DELETED):
        fault = f"The turn {turn.id} was terminated or deleted, so it cannot change the store."
        raise AgentTurnError(fault, code="turn_ended")


def _at(scope: str, key: str) -> ColumnElement[bool]:
    return (store.c.scope == scope) & (store.c.name == key)


def _read(tx: Transaction, scope: str, key: str) -> Stored:
    row = tx.execute(select(store).where(_at(scope, key))).first()
    return Stored(tx.decode(row), row.body) if row else Stored()


def scan(tx: Transaction, scope: str, prefix: str, after: str, limit: int | None) -> JsonObject:
    name = store.c.name
    query = select(store).where(store.c.scope == scope, name > after, _IS_LISTED)
    if prefix:  # a range uses the index, and unlike SQLite's LIKE it tells cases apart
        query = query.where(name >= prefix, name < prefix + _LAST_CHARACTER * MAX_KEY_CHARS)
    rows = tx.execute(query.order_by(name).limit(limit)).all()
    return {row.name: tx.decode(row) for row in rows}


def copy(tx: Transaction, scope: str, most_bytes: int) -> JsonObject | None:
    """All of a scope's values, or `None` if they take more than `most_bytes`."""
    size = func.sum(func.length(store.c.name) + func.length(store.c.body))
    used = tx.execute(select(size).where(store.c.scope == scope, _IS_LISTED)).scalar() or 0
    return None if used > most_bytes else scan(tx, scope, "", "", None)


def find(
    tx: Transaction, text: str, cursor: str | None, limit: int
) -> tuple[Page[StoreRecord], int]:
    """A page of the values in all scopes that `tx` sees, and how many there are."""
    columns = store.c.scope, store.c.name
    matches = (or_(*(c.icontains(w, autoescape=True) for c in columns)) for w in text.split())
    wanted = [_IS_LISTED, *matches]
    query = select(store).where(*wanted)
    rows, after = page(tx, query, [store.c.key], cursor, limit, newest_first=True)
    items = [
        StoreRecord(
            scope=row.scope, key=row.name, value=tx.decode(row), updated_at=moment(row.updated_at)
        )
        for row in rows
    ]
    total = tx.execute(select(func.count()).select_from(store).where(*wanted)).scalar_one()
    return Page(items=items, next=after), total
