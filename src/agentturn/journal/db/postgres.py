"""A connection to PostgreSQL that gives up on a silent server, and knows if it is pooled."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import psycopg
from psycopg.abc import PQGen

T = TypeVar("T")
# A frozen worker must not hold a turn's lock for ever.
_IDLE_LIMIT = "idle_in_transaction_session_timeout = '10s'"


class Connection(psycopg.Connection[Any]):
    timeout_seconds: float | None = None
    """How many seconds a statement may go unanswered."""
    is_pooled = False
    on_silence: Callable[[], None]

    @classmethod
    def opened(cls, settings: dict[str, Any], on_silence: Callable[[], None]) -> Self:
        try:
            connection = cls.connect(**settings)
        except psycopg.errors.ConnectionTimeout:
            on_silence()
            raise
        # libpq applies this only to a host that has vanished, not to a frozen server or a proxy.
        connection.timeout_seconds = int(settings["tcp_user_timeout"]) / 1000 or None
        connection.on_silence = on_silence
        # A pooler greets its clients with a process id of its own making.
        [(process,)] = connection.execute("SELECT pg_backend_pid()")
        connection.is_pooled = process != connection.info.backend_pid
        if connection.is_pooled:  # the next transaction may be in another session
            connection.prepare_threshold = None
        else:
            connection.execute(f"SET {_IDLE_LIMIT}")
        connection.commit()
        return connection

    def begin(self) -> None:
        if self.is_pooled:
            self.execute(f"SET LOCAL {_IDLE_LIMIT}")

    def lock_key(self, key: int) -> None:
        self.execute("SELECT pg_advisory_xact_lock(%s::bigint)", [key])

    def lock_unless_busy(self, keys: Iterable[int]) -> set[int]:
        """Returns the keys that it could not lock."""
        query = """SELECT key FROM unnest(string_to_array(%s, ',')::bigint[]) key
            WHERE NOT pg_try_advisory_xact_lock(key)"""
        return {key for (key,) in self.execute(query, [",".join(map(str, keys))])}

    def notify(self, channel: str, payloads: Iterable[str]) -> None:
        """The payloads must have no comma."""
        query = "SELECT pg_notify(%s, unnest(string_to_array(%s, ',')))"
        self.execute(query, [channel, ",".join(payloads)])

    @contextmanager
    def without_timeout(self) -> Iterator[None]:
        """For a migration, which takes as long as the journal is large."""
        timeout_seconds, self.timeout_seconds = self.timeout_seconds, None
        try:
            yield
        finally:
            self.timeout_seconds = timeout_seconds

    def wait(self, gen: PQGen[T], interval: float = 0.1, timeout: float | None = None) -> T:
        if timeout is not None or self.timeout_seconds is None:
            return super().wait(gen, interval, timeout)
        give_up = time.monotonic() + self.timeout_seconds
        try:
            return super().wait(gen, interval, self.timeout_seconds)
        except psycopg.OperationalError:
            if time.monotonic() >= give_up:
                self.on_silence()
                self.close()
            raise
