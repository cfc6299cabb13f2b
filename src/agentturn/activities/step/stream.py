"""Writes live events to the journal in batches, so that none passes through Temporal."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from pydantic_core import PydanticSerializationError

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.contract.events import Event, ReasoningDelta, TextDelta, ToolCallDelta
from agentturn.journal import events
from agentturn.journal.journal import JournalDown
from agentturn.journal.transaction import Transaction
from agentturn.log import log

_BATCH_SECONDS = 0.05
_MOST_WAITING = 1000  # events, after neighbouring deltas are joined


class Stream:
    def __init__(self, hosted: HostedTurn, is_wanted: Callable[[Transaction], bool]) -> None:
        self._hosted = hosted
        self._is_wanted = is_wanted
        self._waiting: list[tuple[Event, list[str]]] = []
        self._writer: asyncio.Task[None] | None = None
        self._closed = asyncio.Event()
        self._has_begun = False
        self.has_gaps = False

    def add(self, event: Event) -> None:
        if self._closed.is_set():
            return
        if self._waiting and (more := _continues(self._waiting[-1][0], event)):
            self._waiting[-1][1].append(more)
        elif len(self._waiting) < _MOST_WAITING:
            self._waiting.append((event, []))
        else:
            self.has_gaps = True
        self._writer = self._writer or asyncio.create_task(self._write_batches())

    async def close(self) -> list[Event]:
        """Stop, and hand over what is not yet written."""
        self._closed.set()
        if self._writer:
            await self._writer
        return self._take()

    def _take(self) -> list[Event]:
        batch, self._waiting = self._waiting, []
        return [
            event.model_copy(update={"text": "".join([getattr(event, "text", ""), *more])})
            if more
            else event
            for event, more in batch
        ]

    async def _write_batches(self) -> None:
        writes = self._hosted.runtime.journal.shared_writes
        while self._waiting:
            if self._has_begun:
                await self._until_next_batch()
            if self._closed.is_set():
                break
            self._has_begun = True
            try:
                await writes.run(partial(self._write, batch=self._take()))
            except (JournalDown, PydanticSerializationError) as error:
                self.has_gaps = True
                log.warning("dropped live events", error=str(error))
        self._writer = None

    async def _until_next_batch(self) -> None:
        """All of a worker's streams write at the same moments, so that they share a commit."""
        batches = asyncio.get_running_loop().time() // _BATCH_SECONDS
        with suppress(TimeoutError):
            async with asyncio.timeout_at((batches + 1) * _BATCH_SECONDS):
                await self._closed.wait()

    def _write(self, tx: Transaction, batch: list[Event]) -> None:
        self._hosted.turn.lock(tx)
        if self._is_wanted(tx):
            events.emit(tx, self._hosted.turn, *batch)
        else:
            self.has_gaps = True


def _continues(last: Event, event: Event) -> str | None:
    """The text that `event` adds to `last`, if both are pieces of one thing."""
    if not isinstance(event, TextDelta | ReasoningDelta | ToolCallDelta):
        return None
    same = type(last) is type(event) and getattr(last, "index", 0) == getattr(event, "index", 0)
    return event.text if same else None
