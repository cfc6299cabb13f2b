"""Wakes the readers of a turn's events when there may be more."""

import asyncio
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import URL

from agentturn.log import log
from agentturn.redaction import describe

CHANNEL = "agentturn_events"
_POLL_SECONDS = 0.01


class Watcher:
    """One connection serves all of a process's readers, for as long as there are any."""

    def __init__(self, url: URL) -> None:
        self._url = url
        self._readers: dict[asyncio.Event, int] = {}
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def watch(self, root: int) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        self._readers[changed] = root
        self._task = self._task or asyncio.create_task(self._run())
        try:
            yield changed
        finally:
            del self._readers[changed]
            if not self._readers and self._task:
                self._task.cancel()
                self._task = None

    def _wake(self, root: int | None = None) -> None:
        for changed, watched in self._readers.items():
            if root in (None, watched):
                changed.set()

    async def _run(self) -> None:
        while True:
            try:
                await (self._poll() if self._url.drivername == "sqlite" else self._listen())
            except Exception as error:
                log.warning("lost the journal's change feed", error=describe(error))
                await asyncio.sleep(1)

    async def _poll(self) -> None:
        seen = None
        with closing(sqlite3.connect(str(self._url.database), timeout=0.05)) as connection:
            while True:
                version = connection.execute("PRAGMA data_version").fetchone()
                if version != seen:
                    seen = version
                    self._wake()
                await asyncio.sleep(_POLL_SECONDS)

    async def _listen(self) -> None:
        from psycopg import AsyncConnection

        _, settings = self._url.get_dialect()().create_connect_args(self._url)
        async with await AsyncConnection.connect(autocommit=True, **settings) as connection:
            await connection.execute(f"LISTEN {CHANNEL}")
            self._wake()  # for what was written while nothing listened
            async for notice in connection.notifies():
                self._wake(int(notice.payload))
