"""One transaction on the journal. It runs in a thread, so the code that uses it is plain."""

import asyncio
import hashlib
import time
from collections.abc import Coroutine
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

from pydantic_core import from_json, to_json
from sqlalchemy import (
    BigInteger,
    Connection,
    CursorResult,
    Executable,
    Row,
    bindparam,
    func,
    select,
)
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event
from agentturn.journal.prepared import Prepared
from agentturn.journal.scopes import confined
from agentturn.journal.tables import storable
from agentturn.redaction import describe

AnyRow = Row[*tuple[Any, ...]] | SimpleNamespace

_CODEC_SECONDS = 30
_LOCK = select(func.pg_advisory_xact_lock(bindparam("key", type_=BigInteger)))


class CodecFailed(Exception):
    """A codec may depend on a key service, so this counts as an outage of the journal."""


class Transaction:
    def __init__(
        self, connection: Connection, codec: PayloadCodec | None, loop: asyncio.AbstractEventLoop
    ) -> None:
        self.connection = connection
        self.scope = ""
        """If set, statements see and change only the rows within it."""
        self.cursor = connection.connection.cursor()
        self.postgres = connection.dialect.name == "postgresql"
        self.now = time.time()
        self.emitted: list[Event] = []
        self._dialect = connection.dialect.name
        self._codec = codec
        self._loop = loop
        self._held: set[str] = set()

    def execute(self, statement: Executable, values: Any = None) -> CursorResult[*tuple[Any, ...]]:
        if self.scope:
            statement = confined(statement, self.scope, self.postgres)
        return self.connection.execute(statement, values)

    def first(self, query: Prepared, /, **values: Any) -> AnyRow | None:
        if self.scope:
            rows: Any = self.execute(query.statement, values).all()
        else:
            self.cursor.execute(query.sql[self._dialect], _storable(values))
            rows = self.cursor.fetchall()
        return SimpleNamespace(**dict(zip(query.columns, rows[0], strict=True))) if rows else None

    def apply(self, statement: Prepared, *rows: JsonObject) -> None:
        if rows and self.scope:
            self.execute(statement.statement, rows)
        elif rows:
            self.cursor.executemany(statement.sql[self._dialect], list(map(_storable, rows)))

    def lock(self, name: str) -> None:
        """Keep other writers of `name` out until the commit. SQLite has one writer anyway."""
        if self.postgres and name not in self._held:
            digest = hashlib.sha256(f"agentturn {name}".encode()).digest()
            self.connection.execute(_LOCK, {"key": int.from_bytes(digest[:8], signed=True)})
            self._held.add(name)

    def encode(self, value: Any) -> dict[str, Any]:
        """A row's `encoding` and `body`."""
        data = to_json(value)
        if self._codec is None:
            return {"encoding": "json", "body": data}
        plain = Payload(metadata={"encoding": b"json/plain"}, data=data)
        payload = self._coded(self._codec.encode([plain]))
        return {"encoding": "payload", "body": payload.SerializeToString()}

    def decode(self, row: AnyRow) -> Any:
        if row.encoding == "json":
            return from_json(row.body)
        payload = Payload.FromString(row.body)
        if self._codec is not None:
            payload = self._coded(self._codec.decode([payload]))
        if (encoding := payload.metadata.get("encoding", b"").decode()) != "json/plain":
            raise AgentTurnError(
                f"The journal holds content encoded as {encoding!r}. "
                "Connect to Temporal with the payload codec that the workers use.",
                code="codec_missing",
            )
        return from_json(payload.data)

    def _coded(self, coding: Coroutine[Any, Any, list[Payload]]) -> Payload:
        try:
            [payload] = asyncio.run_coroutine_threadsafe(coding, self._loop).result(_CODEC_SECONDS)
        except Exception as error:
            raise CodecFailed(f"its payload codec raised {describe(error)}") from None
        return payload


def _storable(row: JsonObject) -> JsonObject:
    return {name: storable(v) if isinstance(v, str) else v for name, v in row.items()}


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
