"""One transaction on the journal. It runs in a thread, so the code that uses it is plain."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any, cast

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, CursorResult, Executable, Row
from temporalio.api.common.v1 import Payload

from agentturn.contract.base import JsonObject
from agentturn.contract.events import Event
from agentturn.contract.internal.encoding import Position
from agentturn.journal.db.codec import CodecCache
from agentturn.journal.db.errors import CodecMissing
from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.scopes import confined
from agentturn.journal.db.tables import storable

AnyRow = Row[*tuple[Any, ...]] | SimpleNamespace


class Transaction:
    def __init__(self, connection: Connection, coding: CodecCache | None, now: float) -> None:
        self.connection = connection
        self.scope = ""
        """If set, statements see and change only the rows within it."""
        self.driver: Any = connection.connection.driver_connection
        self.cursor = connection.connection.cursor()
        self.postgres = connection.dialect.name == "postgresql"
        self.has_codec = coding is not None
        self.now = now
        self.emitted: list[tuple[Any, int, Event]] = []
        """Each event that it has written, after its turn and its cursor."""
        self.relied_on: Position | None = None
        """An earlier event that its outcome rests on."""
        self._dialect = connection.dialect.name
        self.coding = coding
        self._held: set[str] = set()

    def begin(self, *, writes: bool) -> None:
        if self.postgres:
            self.driver.begin()
        else:
            self.cursor.execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    def execute(self, statement: Executable, values: Any = None) -> CursorResult[*tuple[Any, ...]]:
        if self.scope:
            statement = confined(statement, self.scope, self.postgres)
        return self._execute(statement, values)

    def _execute(self, statement: Executable, values: Any) -> CursorResult[*tuple[Any, ...]]:
        result = self.connection.execute(statement, values)
        if not (self.coding and result.returns_rows and "body" in list(result.keys())):
            return result
        rows: Any = result.freeze()
        self._expect(rows())
        return cast(CursorResult[*tuple[Any, ...]], rows())

    def first(self, query: Prepared, /, **values: Any) -> AnyRow | None:
        return next(iter(self.all(query, **values)), None)

    def all(self, query: Prepared, /, **values: Any) -> list[SimpleNamespace]:
        if self.scope:
            found: Any = self._execute(query.confined(self.scope, self.postgres), values).all()
        else:
            self.cursor.execute(query.sql[self._dialect], _storable(values))
            found = self.cursor.fetchall()
        rows = [SimpleNamespace(**dict(zip(query.columns, row, strict=True))) for row in found]
        self._expect(rows)
        return rows

    def apply(self, statement: Prepared, *rows: JsonObject) -> None:
        if rows and self.scope:
            self.execute(statement.statement, rows)
        elif len(rows) == 1:  # psycopg's way with many rows takes more round trips
            self.cursor.execute(statement.sql[self._dialect], _storable(rows[0]))
        elif rows:
            self.cursor.executemany(statement.sql[self._dialect], list(map(_storable, rows)))

    def lock(self, name: str) -> None:
        """Keep other writers of `name` out until the commit. SQLite has one writer anyway."""
        if self.postgres and name not in self._held:
            self.driver.lock_key(_lock_key(name))
            self._held.add(name)

    def lock_unless_busy(self, names: set[str]) -> set[str]:
        """Like `lock`, but it does not wait. Returns the names that other writers hold."""
        if not (self.postgres and (wanted := {_lock_key(n): n for n in names - self._held})):
            return set()
        busy = {wanted[key] for key in self.driver.lock_unless_busy(wanted)}
        self._held |= names - busy
        return busy

    def encode(self, value: Any) -> dict[str, Any]:
        """A row's `encoding` and `body`."""
        data = to_json(value)
        if self.coding is None:
            return {"encoding": "json", "body": data}
        return {"encoding": "payload", "body": self.coding.encode(data)}

    def decode(self, row: AnyRow) -> Any:
        if row.encoding == "json":
            return from_json(row.body)
        if self.coding is None:
            payload = Payload.FromString(row.body)
        else:
            payload = self.coding.decode(row.body, self.driver.rollback)
        if (encoding := payload.metadata.get("encoding", b"").decode()) != "json/plain":
            raise CodecMissing("The journal", encoding)
        return from_json(payload.data)

    def _expect(self, rows: Iterable[AnyRow]) -> None:
        if self.coding:
            self.coding.expect(r.body for r in rows if getattr(r, "encoding", "") == "payload")


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"agentturn {name}".encode()).digest()[:8], signed=True)


def _storable(row: JsonObject) -> JsonObject:
    return {name: storable(v) if isinstance(v, str) else v for name, v in row.items()}


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
