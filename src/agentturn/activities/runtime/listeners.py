"""Hands the events that a worker writes to its listeners, without ever waiting for them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeAlias

from agentturn.agents.invoke import invoke
from agentturn.contract.errors import DefinitionError
from agentturn.contract.events import Event
from agentturn.log import log
from agentturn.redaction import describe

Listener: TypeAlias = Callable[[Event], object]
_BACKLOG = 10_000
_DRAIN_SECONDS = 2


class Listeners:
    def __init__(self, listeners: Sequence[Listener]) -> None:
        if not (isinstance(listeners, Sequence) and all(map(callable, listeners))):
            raise DefinitionError("listeners must be a list of functions that take an event.")
        self._queues = [(listener, asyncio.Queue[Event](_BACKLOG)) for listener in listeners]
        self._behind: set[int] = set()

    def tell(self, events: Sequence[Event]) -> None:
        for index, (_, queue) in enumerate(self._queues):
            try:
                for event in events:
                    queue.put_nowait(event.model_copy(deep=True))
                self._behind.discard(index)
            except asyncio.QueueFull:
                if index not in self._behind:
                    log.warning("a listener is far behind, and misses events", listener=index)
                self._behind.add(index)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(_feed(listener, queue)) for listener, queue in self._queues]
        try:
            yield
            with suppress(TimeoutError):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    for _, queue in self._queues:
                        await queue.join()
        finally:
            for task in tasks:
                task.cancel()


async def _feed(listener: Listener, queue: asyncio.Queue[Event]) -> None:
    while True:
        event = await queue.get()
        try:
            await invoke(listener, event)
        except (Exception, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            log.warning("a listener raised", turn_id=event.turn_id, error=describe(error))
        queue.task_done()
