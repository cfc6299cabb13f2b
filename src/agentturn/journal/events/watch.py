"""Wakes the readers of a turn's events when there may be more."""

import asyncio
import json
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from sqlalchemy import URL

from agentturn.journal.db.tables import events
from agentturn.log import log
from agentturn.redaction import describe

if TYPE_CHECKING:
    from agentturn.journal.db.postgres import Connection

CHANNEL = "agentturn_events"
_POLL_SECONDS = 0.01
_BUSY_POLL_SECONDS = 0.025
_BUSY_ROOTS = 25  # from here on, looking less often lets more readers share each read
_POOLED_POLL_SECONDS = 0.05
_CHECK_SECONDS = 1
_LAST = f"SELECT value, (SELECT max(cursor) FROM {events.name} WHERE root = value) FROM "


class Watcher:
    """One thread and connection serve the readers on all event loops, while there are any."""

    def __init__(self, url: URL) -> None:
        self._url = url
        self._lock = threading.Lock()
        self._readers: dict[int, dict[asyncio.Event, asyncio.AbstractEventLoop]] = {}
        self._cursors: dict[int, int | None] = {}  # the last that polling saw of each root
        self._thread: threading.Thread | None = None
        self._stop = threading.Event()

    @contextmanager
    def watch(self, root: int) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        with self._lock:
            self._readers.setdefault(root, {})[changed] = asyncio.get_running_loop()
            if self._thread is None:
                self._stop = threading.Event()
                self._thread = threading.Thread(
                    target=self._run, args=[self._stop], name="agentturn-watcher", daemon=True
                )
                self._thread.start()
        try:
            yield changed
        finally:
            with self._lock:
                del self._readers[root][changed]
                if not self._readers[root]:
                    del self._readers[root]
                if not self._readers:
                    self._stop.set()
                    self._thread = None

    def _roots(self) -> list[int]:
        with self._lock:
            return list(self._readers)

    def _wake(self, roots: Iterable[int]) -> None:
        """A loop's readers wake at the same moment, so that they can share a read."""
        woken = defaultdict(list)
        with self._lock:
            for root in roots:
                for changed, loop in self._readers.get(root, {}).items():
                    woken[loop].append(changed)
        for loop, readers in woken.items():
            with suppress(RuntimeError):  # it was closed under its reader
                loop.call_soon_threadsafe(_set_all, readers)

    def _wake_moved(self, cursors: Collection[tuple[int, int | None]]) -> None:
        seen, self._cursors = self._cursors, dict(cursors)
        self._wake(root for root, cursor in cursors if seen.get(root, -1) != cursor)

    def _run(self, stop: threading.Event) -> None:
        follow = self._follow_sqlite if self._url.drivername == "sqlite" else self._follow_postgres
        self._cursors = {}
        while not stop.is_set():
            try:
                follow(stop)
            except Exception as error:
                log.warning("lost the journal's change feed", error=describe(error))
                stop.wait(1)

    def _follow_sqlite(self, stop: threading.Event) -> None:
        with closing(sqlite3.connect(str(self._url.database), timeout=1)) as connection:
            seen = None
            while not stop.is_set():
                now = connection.execute("PRAGMA data_version").fetchone(), self._roots()
                if now != seen:
                    seen = now
                    found = connection.execute(_LAST + "json_each(?)", [json.dumps(now[1])])
                    self._wake_moved(found.fetchall())
                time.sleep(_POLL_SECONDS if len(now[1]) < _BUSY_ROOTS else _BUSY_POLL_SECONDS)

    def _follow_postgres(self, stop: threading.Event) -> None:
        from agentturn.journal.db.postgres import Connection

        _, settings = self._url.get_dialect()().create_connect_args(self._url)
        with closing(Connection.opened(dict(settings), lambda: None)) as connection:
            connection.autocommit = True
            while connection.is_pooled and not stop.is_set():  # notifications need a session
                found = connection.execute(_LAST + "unnest(%s::bigint[]) value", [self._roots()])
                self._wake_moved(found.fetchall())
                time.sleep(_POOLED_POLL_SECONDS)
            if not connection.is_pooled:
                self._listen(connection, stop)

    def _listen(self, connection: "Connection", stop: threading.Event) -> None:
        connection.execute(f"LISTEN {CHANNEL}")
        self._wake(self._roots())  # for what was written while nothing listened
        while not stop.is_set():
            if notices := list(connection.notifies(timeout=_CHECK_SECONDS, stop_after=1)):
                self._wake({int(notice.payload) for notice in notices})
            else:
                connection.execute("SELECT 1")  # raises if the server has gone silent


def _set_all(readers: list[asyncio.Event]) -> None:
    for changed in readers:
        changed.set()
