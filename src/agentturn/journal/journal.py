"""The journal: runs the functions of this package, each call in one transaction."""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy.exc import DBAPIError
from temporalio.converter import PayloadCodec

from agentturn.contract.events import Event
from agentturn.journal.db import schema
from agentturn.journal.db.batching import Batcher
from agentturn.journal.db.codec import CodecCache, CodecFailed, NeedsCodec, RecentlyWritten
from agentturn.journal.db.engine import THREADS, engine_for, parse_url, shown
from agentturn.journal.db.errors import JournalDown as JournalDown
from agentturn.journal.db.errors import JournalSilent
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events, live
from agentturn.journal.events.detect_restore import Tracker
from agentturn.journal.events.watch import Watcher
from agentturn.journal.retention import erasure

P = ParamSpec("P")
T = TypeVar("T")


class Journal:
    """Work may be rolled back and run again, so it must have no other effect that adds up."""

    def __init__(
        self,
        url: str,
        codec: PayloadCodec | None = None,
        on_events: Callable[[Sequence[Event]], None] | None = None,
    ) -> None:
        self._url = parse_url(url)
        self._engine = engine_for(self._url, self._note_silence)
        self._silences = 0
        self._tracker: ContextVar[Tracker | None] = ContextVar("agentturn_tracker", default=None)
        self._sqlite = self._url.drivername == "sqlite"
        self.codec = codec
        self._recent = RecentlyWritten()
        self._on_events = on_events
        self._readers = self._writers = ThreadPoolExecutor(THREADS, "agentturn-journal")
        if self._sqlite:  # writers that queue here are quicker than writers that poll for its lock
            self._writers = ThreadPoolExecutor(1, "agentturn-journal")
        self.id = ""
        self.where = shown(self._url)
        self.watcher = Watcher(self._url)
        most = 200 if self._sqlite else 16  # on PostgreSQL, each statement is a round trip
        self.shared_reads = Batcher(self.read, _read_each, most)
        self.new_events = Batcher(self.read, events.after_each, 200)
        self.live_events = Batcher(self.write, live.write, 200)

    async def open(self, *, migrate: bool) -> None:
        if self._sqlite and not (file := Path(str(self._url.database))).exists():
            if not migrate:
                raise schema.no_journal(self.where)
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise JournalDown(self.where, error) from None
        self.id = await (self.write(self._migrate) if migrate else self.read(self._check))

    def _check(self, tx: Transaction) -> str:
        return schema.prepare(tx, self.where, migrate=False)

    def _migrate(self, tx: Transaction) -> str:
        with tx.driver.without_timeout() if tx.postgres else nullcontext():
            return schema.prepare(tx, self.where, migrate=True)

    async def scrub(self) -> None:
        """Leave no trace of deleted rows in SQLite's files. PostgreSQL vacuums by itself."""
        if self._sqlite:
            try:
                await asyncio.to_thread(erasure.scrub, str(self._url.database))
            except sqlite3.Error as error:
                raise JournalDown(self.where, error, "the database, and erase again") from None

    async def close(self) -> None:
        await asyncio.to_thread(self._engine.dispose)

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda tx: work(tx, *args, **kwargs), writes=False)

    async def write(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._run(lambda tx: work(tx, *args, **kwargs), writes=True)

    @contextmanager
    def tracking(self, tracker: Tracker) -> Iterator[None]:
        """Every transaction within it first checks that the journal has come so far."""
        token = self._tracker.set(tracker)
        try:
            yield
        finally:
            self._tracker.reset(token)

    def _note_silence(self) -> None:
        self._silences += 1

    async def _run(self, work: Callable[[Transaction], T], *, writes: bool) -> T:
        loop, silences, now = asyncio.get_running_loop(), self._silences, 0.0
        coding = CodecCache(self.codec, self._recent if writes else None) if self.codec else None
        tracker = self._tracker.get() or Tracker("", None)

        def transact(again: bool = True) -> T:
            nonlocal now
            if self._silences != silences:  # found by work that was ahead of this in the queue
                raise JournalSilent(self.where)
            committing, now = False, now or time.time()
            try:
                with self._engine.begin() as connection:
                    tx = Transaction(connection, coding, now)
                    tx.begin(writes=writes)
                    tracker.check(tx)
                    result = work(tx)
                    if coding:
                        coding.check_complete()
                    committing = True
            except (DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
                if self._silences != silences:
                    self._engine.dispose()  # its other connections are likely to be silent too
                    raise JournalSilent(self.where) from None
                if again and getattr(error, "connection_invalidated", False) and not committing:
                    return transact(again=False)  # the pool's connection had gone stale
                raise JournalDown(self.where, getattr(error, "orig", error)) from None
            tracker.advance(tx)
            if tx.emitted and self._on_events:
                loop.call_soon_threadsafe(self._on_events, events.in_envelopes(tx.emitted, now))
            return result

        threads = self._writers if writes else self._readers
        try:
            while True:
                try:
                    return await loop.run_in_executor(threads, transact)
                except NeedsCodec:
                    assert coding
                    await coding.catch_up()
        except CodecFailed as error:
            raise JournalDown(self.where, error, "the codec and its keys") from None


def _read_each(tx: Transaction, reads: list[Callable[[Transaction], Any]]) -> list[Any]:
    return [read(tx) for read in reads]
