"""A server's connections on one event loop: one for each set of credentials in use."""

import asyncio
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from agentturn.mcp.connection import Connection, Endpoint


class Pool:
    """Closes a connection that nothing uses after `idle_seconds`, or when there are too many."""

    def __init__(self, size: int, idle_seconds: float | None) -> None:
        self._size, self._idle_seconds = size, idle_seconds
        self._current: dict[Hashable, Connection] = {}
        self._users: Counter[Connection] = Counter()
        self._idle: dict[Connection, asyncio.TimerHandle | None] = {}  # the longest idle first
        self._tasks: set[asyncio.Task[None]] = set()  # with those that are still stopping

    @contextmanager
    def use(self, endpoint: Endpoint) -> Iterator[Connection]:
        connection = self._current.get(endpoint.key)
        if connection is None or connection.is_closed:
            if connection:
                self._close(connection)
            connection = self._current[endpoint.key] = Connection(endpoint)
            self._tasks.add(connection.task)
            connection.task.add_done_callback(self._tasks.discard)
        self._end_idle(connection)
        self._users[connection] += 1
        self._trim()
        try:
            yield connection
        finally:
            self._users[connection] -= 1
            if not self._users[connection]:
                del self._users[connection]
                self._begin_idle(connection)

    async def aclose(self) -> None:
        for connection in list(self._current.values()):
            self._close(connection)
        await asyncio.gather(*self._tasks)

    def _begin_idle(self, connection: Connection) -> None:
        if connection.is_closed:
            return self._close(connection)
        seconds, later = self._idle_seconds, asyncio.get_running_loop().call_later
        self._idle[connection] = later(seconds, self._close, connection) if seconds else None
        return self._trim()

    def _end_idle(self, connection: Connection) -> None:
        if timer := self._idle.pop(connection, None):
            timer.cancel()

    def _trim(self) -> None:
        while len(self._current) > self._size and self._idle:
            self._close(next(iter(self._idle)))

    def _close(self, connection: Connection) -> None:
        self._end_idle(connection)
        if self._current.get(connection.endpoint.key) is connection:
            del self._current[connection.endpoint.key]
        connection.close()
