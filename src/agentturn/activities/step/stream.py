"""Writes live events to the journal in batches, so that none passes through Temporal."""

import asyncio
from collections.abc import Callable

from pydantic_core import PydanticSerializationError

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.contract.events import Event, ReasoningDelta, TextDelta, ToolCallDelta
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events.live import Batch
from agentturn.journal.journal import JournalDown
from agentturn.journal.turns.turns import RunState
from agentturn.log import log

_OPENING_SECONDS = 0.05
_PIECES = (TextDelta, ReasoningDelta, ToolCallDelta)
_MOST_WAITING = 1000  # events, after neighbouring deltas are joined


class Stream:
    """`opening` is written ahead of the first event, or after a short wait if none comes."""

    def __init__(
        self,
        hosted: HostedTurn,
        is_wanted: Callable[[RunState], bool],
        opening: Callable[[Transaction], None] | None = None,
    ) -> None:
        self._hosted, self._schedule = hosted, hosted.runtime.batch_schedule
        self._is_wanted = is_wanted
        self._waiting: list[tuple[Event, list[str]]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._writer: asyncio.Task[None] | None = None
        self._has_begun = self._is_closed = False
        self.has_gaps = False
        self.opening = opening
        """`None` once it is written. What is left at the close is the caller's to write."""
        if opening:
            self._write_with_next_batch(not_within=_OPENING_SECONDS)

    def add(self, event: Event) -> None:
        if self._is_closed:
            return
        if self._waiting and (more := _continues(self._waiting[-1][0], event)):
            self._waiting[-1][1].append(more)
        elif len(self._waiting) < _MOST_WAITING:
            self._waiting.append((event, []))
        else:
            self.has_gaps = True
        if self._writer is None and not self._has_begun:
            self._start_writing()
        elif self._writer is None and self._timer is None:
            self._write_with_next_batch()
        self._has_begun = True

    async def close(self) -> list[Event]:
        """Stop, and hand over what is not yet written."""
        self._is_closed = True
        self._schedule.forget(self)
        self._stop_timer()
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

    def _write_with_next_batch(self, not_within: float = 0) -> None:
        loop = asyncio.get_running_loop()
        moment = self._schedule.next_batch(loop.time(), not_within)
        self._timer = loop.call_at(moment, self._start_writing)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _start_writing(self) -> None:
        self._stop_timer()
        self._writer = asyncio.create_task(self._write())

    async def _write(self) -> None:
        if self._is_closed:
            return
        if self._waiting:
            self._schedule.note_write(self, asyncio.get_running_loop().time())
        batch = Batch(self._hosted.turn, self._take(), self._is_wanted, self.opening)
        try:
            if not await self._hosted.runtime.journal.live_events.run(batch):
                self.has_gaps = True
            self.opening = None
        except (JournalDown, PydanticSerializationError) as error:
            self.has_gaps |= bool(batch.events)
            log.warning("dropped live events", error=str(error))
        self._writer = None
        if self._waiting and not self._is_closed:
            self._write_with_next_batch()


def _continues(last: Event, event: Event) -> str | None:
    """The text that `event` adds to `last`, if both are pieces of one thing."""
    if type(last) is not type(event) or not isinstance(event, _PIECES):
        return None
    return event.text if vars(last).get("index") == vars(event).get("index") else None
