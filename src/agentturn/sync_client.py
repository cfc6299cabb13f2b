"""The client for code without an event loop, such as Flask's or Django's."""

import asyncio
import copy
import os
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from datetime import datetime
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack

from agentturn.agents.definition import Definition
from agentturn.agents.store import Store
from agentturn.client.client import TurnClient
from agentturn.client.handle import TurnHandle
from agentturn.connection import temporal_client
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event
from agentturn.contract.records import AuditRecord
from agentturn.contract.scopes import narrowed
from agentturn.contract.start import Input, StartOptions
from agentturn.contract.turn import Output, RunResult, TurnResult

T = TypeVar("T")
P = ParamSpec("P")


class _Connection:
    """A `TurnClient` on an event loop in its own thread. Both are made at the first call."""

    def __init__(self, connect: Callable[[], Awaitable[TurnClient]]) -> None:
        self._connect = connect
        self._starting = threading.Lock()
        self._closing = asyncio.Event()
        self._thread: threading.Thread | None = None
        self._turns: TurnClient | None = None

    def call(self, work: Callable[[TurnClient], Awaitable[T]], timeout: float | None) -> T:
        with self._starting:
            if self._closing.is_set():
                raise AgentTurnError("This SyncTurnClient has been closed. Make a new one.")
            if self._thread is None:
                self._pid, self._loop = os.getpid(), asyncio.new_event_loop()
                self._thread = threading.Thread(target=self._serve, name="agentturn", daemon=True)
                self._thread.start()
            elif self._pid != os.getpid():
                raise AgentTurnError(
                    "This SyncTurnClient was used before the process forked, and Temporal's "
                    "connection cannot cross a fork. Make its first call after the fork."
                )
            future = asyncio.run_coroutine_threadsafe(self._run(work), self._loop)
        try:
            return future.result(timeout)
        finally:
            future.cancel()

    async def _run(self, work: Callable[[TurnClient], Awaitable[T]]) -> T:
        if self._turns is None:
            turns = await self._connect()
            self._turns = self._turns or turns  # another first call may have connected meanwhile
        return await work(self._turns)

    def each(self, items: AsyncIterator[T]) -> Generator[T, None, None]:
        """Read `items` on the loop. If the caller stops early, asyncio closes the generator."""
        while (item := self.call(lambda _: anext(items, None), None)) is not None:
            yield item

    def _serve(self) -> None:
        async def until_closed() -> None:
            await self._closing.wait()
            if self._turns:
                await self._turns.__aexit__()

        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(until_closed())

    def close(self) -> None:
        with self._starting:
            if self._thread and self._thread.is_alive():
                self._loop.call_soon_threadsafe(self._closing.set)
                self._thread.join()
            self._closing.set()


def _blocking(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        result: T = self.call(lambda target: method(target, *args, **kwargs))
        return result

    return call


class SyncTurnClient:
    """A `TurnClient` whose calls block. Make one for the process, and share it among threads.

    It connects at its first call, as `agentturn.connection.connect` does. `connect` replaces
    that with an async function of your own, which returns a `TurnClient`.
    """

    def __init__(self, connect: Callable[[], Awaitable[TurnClient]] | None = None) -> None:
        self._connection = _Connection(connect or _from_environment)
        self._recheck_seconds = 0.0
        self.scope = ""
        """As `TurnClient.scope`."""

    def call(
        self, work: Callable[[TurnClient], Awaitable[T]], *, timeout: float | None = None
    ) -> T:
        """Wait for work on the async client. After `timeout` seconds, raise `TimeoutError`."""
        return self._connection.call(lambda turns: work(self._adapted(turns)), timeout)

    def _adapted(self, turns: TurnClient) -> TurnClient:
        turns = turns.for_polling(self._recheck_seconds) if self._recheck_seconds else turns
        return turns.scoped(self.scope) if self.scope else turns

    def scoped(self, scope: str) -> Self:
        """As `TurnClient.scoped`."""
        twin = copy.copy(self)
        twin.scope = narrowed(self.scope, scope)
        return twin

    def for_polling(self, seconds: float) -> Self:
        """As `TurnClient.for_polling`."""
        twin = copy.copy(self)
        twin._recheck_seconds = seconds
        return twin

    @property
    def store(self) -> "SyncStore":
        """As `TurnClient.store`."""
        return SyncStore(self)

    # These are written out. Through `_blocking`, an agent given by name would get no output type.
    def start(
        self,
        agent: str | Definition[Output],
        input: Input,
        *,
        turn_id: str | None = None,
        digest: str | None = None,
        **options: Unpack[StartOptions],
    ) -> "SyncTurnHandle[Output]":
        """As `TurnClient.start`."""
        handle = self.call(
            lambda turns: turns.start(agent, input, turn_id=turn_id, digest=digest, **options)
        )
        return SyncTurnHandle(self, handle)

    def run(
        self,
        agent: str | Definition[Output],
        input: Input,
        *,
        turn_id: str | None = None,
        **options: Unpack[StartOptions],
    ) -> RunResult[Output]:
        """As `TurnClient.run`."""
        return self.start(agent, input, turn_id=turn_id, **options).wait()

    def fork(
        self,
        turn_id: str,
        step: int | None = None,
        input: Input | None = None,
        agent: str | Definition[Output] | None = None,
        *,
        fork_id: str | None = None,
        digest: str | None = None,
        **options: Unpack[StartOptions],
    ) -> "SyncTurnHandle[Output]":
        """As `TurnClient.fork`."""
        handle = self.call(
            lambda turns: turns.fork(
                turn_id, step, input, agent, fork_id=fork_id, digest=digest, **options
            )
        )
        return SyncTurnHandle(self, handle)

    def get(self, turn_id: str, *, output: type[Output] | None = None) -> "SyncTurnHandle[Output]":
        """As `TurnClient.get`."""

        async def get(turns: TurnClient) -> TurnHandle[Output]:
            return turns.get(turn_id, output=output)

        return SyncTurnHandle(self, self.call(get))

    def audit(
        self, *, since: datetime | None = None, until: datetime | None = None
    ) -> Generator[AuditRecord, None, None]:
        """As `TurnClient.audit`."""

        async def audit(turns: TurnClient) -> AsyncIterator[AuditRecord]:
            return turns.audit(since=since, until=until)

        return self._connection.each(self.call(audit))

    upload = _blocking(TurnClient.upload)
    read_file = _blocking(TurnClient.read_file)
    inbox = _blocking(TurnClient.inbox)
    request = _blocking(TurnClient.request)
    decide = _blocking(TurnClient.decide)
    complete = _blocking(TurnClient.complete)
    request_or_hold = _blocking(TurnClient.request_or_hold)
    forget = _blocking(TurnClient.forget)
    turns = _blocking(TurnClient.turns)
    unopened = _blocking(TurnClient.unopened)
    overview = _blocking(TurnClient.overview)
    tree = _blocking(TurnClient.tree)
    export = _blocking(TurnClient.export)
    trace = _blocking(TurnClient.trace)
    timeline = _blocking(TurnClient.timeline)
    message = _blocking(TurnClient.message)
    message_details = _blocking(TurnClient.message_details)
    model_request = _blocking(TurnClient.model_request)
    authors = _blocking(TurnClient.authors)
    unread = _blocking(TurnClient.unread)
    conversations = _blocking(TurnClient.conversations)
    has_conversation = _blocking(TurnClient.has_conversation)
    follow_ups = _blocking(TurnClient.follow_ups)
    delete_conversation = _blocking(TurnClient.delete_conversation)
    prune = _blocking(TurnClient.prune)
    erase = _blocking(TurnClient.erase)
    recover = _blocking(TurnClient.recover)
    usage = _blocking(TurnClient.usage)
    stored = _blocking(TurnClient.stored)
    agents = _blocking(TurnClient.agents)
    hosted_agents = _blocking(TurnClient.hosted_agents)
    workers_keep_up = _blocking(TurnClient.workers_keep_up)
    scopes = _blocking(TurnClient.scopes)

    def close(self) -> None:
        """Close its connections and end its thread. Calls that are still waiting raise."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class SyncTurnHandle(Generic[Output]):
    """A `TurnHandle` whose calls block. From `SyncTurnClient.start`, `fork` or `get`."""

    def __init__(self, client: SyncTurnClient, handle: TurnHandle[Output]) -> None:
        self.id = handle.id
        """The turn's id."""
        self.is_new = handle.is_new
        """Whether the call that gave this handle started the turn."""
        self._connection, self._handle = client._connection, handle

    def call(
        self, work: Callable[[TurnHandle[Output]], Awaitable[T]], *, timeout: float | None = None
    ) -> T:
        """Wait for work on the async handle. After `timeout` seconds, raise `TimeoutError`."""
        return self._connection.call(lambda _: work(self._handle), timeout)

    def result(self, *, timeout: float | None = None) -> TurnResult[Output]:
        """Wait for the end. A time-out leaves the turn running."""
        return self.call(lambda handle: handle.result(), timeout=timeout)

    def wait(self, *, timeout: float | None = None) -> RunResult[Output]:
        """Wait until the turn ends, is paused, or needs a person. A time-out leaves it running."""
        return self.call(lambda handle: handle.wait(), timeout=timeout)

    def events(
        self, after: int = 0, *, last_steps: int | None = None
    ) -> Generator[Event, None, None]:
        """As `TurnHandle.events`."""
        return self._connection.each(self._handle.events(after, last_steps=last_steps))

    snapshot = _blocking(TurnHandle.snapshot)
    approve = _blocking(TurnHandle.approve)
    reject = _blocking(TurnHandle.reject)
    submit = _blocking(TurnHandle.submit)
    send = _blocking(TurnHandle.send)
    pause = _blocking(TurnHandle.pause)
    resume = _blocking(TurnHandle.resume)
    step = _blocking(TurnHandle.step)
    cancel = _blocking(TurnHandle.cancel)


class SyncStore:
    """A `Store` whose calls block. From `SyncTurnClient.store`."""

    def __init__(self, client: SyncTurnClient) -> None:
        self._client = client

    def call(self, work: Callable[[Store], Awaitable[T]], *, timeout: float | None = None) -> T:
        """Wait for work on the async store. After `timeout` seconds, raise `TimeoutError`."""
        return self._client.call(lambda turns: work(turns.store), timeout=timeout)

    get = _blocking(Store.get)
    put = _blocking(Store.put)
    delete = _blocking(Store.delete)
    list = _blocking(Store.list)
    update = _blocking(Store.update)


async def _from_environment() -> TurnClient:
    return TurnClient(await temporal_client())
