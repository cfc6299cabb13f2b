"""The journal: runs the functions of this package, each call in one transaction."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from sqlalchemy.exc import DBAPIError
from temporalio.converter import PayloadCodec

from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event
from agentturn.journal import schema
from agentturn.journal.engine import THREADS, engine_for, parse_url, shown
from agentturn.journal.transaction import CodecFailed, Transaction
from agentturn.journal.watch import Watcher
from agentturn.redaction import redact

P = ParamSpec("P")
T = TypeVar("T")


class JournalDown(AgentTurnError):
    def __init__(
        self, where: str, cause: object, suspects: str = "the database and AGENTTURN_DATABASE_URL"
    ) -> None:
        said = redact(str(cause)).strip().partition("\n")[0].rstrip(".")
        super().__init__(
            f"The journal at {where} cannot be used: {said}. Check {suspects}.",
            code="journal_unavailable",
        )


class Journal:
    def __init__(
        self,
        url: str,
        codec: PayloadCodec | None = None,
        on_events: Callable[[Sequence[Event]], None] | None = None,
    ) -> None:
        self._url = parse_url(url)
        self._engine = engine_for(self._url)
        self._sqlite = self._url.drivername == "sqlite"
        self._codec = codec
        self._on_events = on_events
        self._readers = self._writers = ThreadPoolExecutor(THREADS, "agentturn-journal")
        if self._sqlite:  # writers that queue here are quicker than writers that poll for its lock
            self._writers = ThreadPoolExecutor(1, "agentturn-journal")
        self.id = ""
        self.where = shown(self._url)
        self.watcher = Watcher(self._url)

    async def open(self, *, migrate: bool) -> None:
        if self._sqlite and not (file := Path(str(self._url.database))).exists():
            if not migrate:
                raise schema.no_journal(self.where)
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise JournalDown(self.where, error) from None
        self.id = await (self.write if migrate else self.read)(schema.prepare, self.where, migrate)

    async def close(self) -> None:
        await asyncio.to_thread(self._engine.dispose)

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(self._readers, "BEGIN", lambda tx: work(tx, *args, **kwargs))

    async def write(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(
            self._writers, "BEGIN IMMEDIATE", lambda tx: work(tx, *args, **kwargs)
        )

    async def _run(
        self, threads: ThreadPoolExecutor, begin: str, work: Callable[[Transaction], T]
    ) -> T:
        loop = asyncio.get_running_loop()

        def transact(again: bool = True) -> T:
            committing = False
            try:
                with self._engine.begin() as connection:
                    tx = Transaction(connection, self._codec, loop)
                    if self._sqlite:
                        tx.cursor.execute(begin)
                    result = work(tx)
                    committing = True
            except DBAPIError as error:
                if again and error.connection_invalidated and not committing:
                    return transact(again=False)  # the pool's connection had gone stale
                raise JournalDown(self.where, error.orig) from None
            except self._engine.dialect.loaded_dbapi.Error as error:  # of a prepared statement
                raise JournalDown(self.where, error) from None
            except CodecFailed as error:
                raise JournalDown(self.where, error, "the codec and its keys") from None
            if tx.emitted and self._on_events:
                loop.call_soon_threadsafe(self._on_events, tx.emitted)
            return result

        return await loop.run_in_executor(threads, transact)
