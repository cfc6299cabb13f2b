"""The activity attempts that a worker has under way, and whether their turns still want them.

Temporal says so in its reply to a heartbeat, but heartbeats are billed, and so are rare. The
worker asks instead, which is not billed: at once where the journal shows a cancel, and about the
other attempts in rotation.
"""

import asyncio
import heapq
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Literal

from temporalio import activity
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from agentturn.contract.internal import ids
from agentturn.journal import entries
from agentturn.journal.journal import Journal
from agentturn.log import log
from agentturn.redaction import describe

Standing = Literal["wanted", "cancelled", "gone"]
"""An attempt is gone when it has timed out or its workflow has closed. Nobody waits for it."""

_LOOK_SECONDS = 0.5
_ASKED_PER_LOOK = 5
_ASK_TIMEOUT = timedelta(seconds=3)
current_attempt: ContextVar["Attempt"] = ContextVar("agentturn_attempt")


class Attempt:
    def __init__(self) -> None:
        self.info, self._client = activity.info(), activity.client()
        self._task = asyncio.current_task()
        self.standing: Standing = "wanted"
        self.began = self.asked = time.monotonic()
        # Temporal's clock for heartbeats has run since it handed the attempt out.
        self.last_beat = self.began - max(time.time() - self.info.started_time.timestamp(), 0)

    async def ask(self) -> Standing:
        info = self.info
        handle = self._client.get_workflow_handle(
            info.workflow_id or "", run_id=info.workflow_run_id
        )
        try:
            described = await handle.describe(rpc_timeout=_ASK_TIMEOUT)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return "gone"
            raise
        if described.status != WorkflowExecutionStatus.RUNNING:
            return "gone"
        if info.is_local:
            return "wanted"
        for pending in described.raw_description.pending_activities:
            if (pending.activity_id, pending.attempt) == (info.activity_id, info.attempt):
                cancelled = PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
                return "cancelled" if pending.state == cancelled else "wanted"
        return "gone"

    def tell(self, standing: Standing) -> None:
        if standing not in ("wanted", self.standing) and self._task:
            self.standing = standing
            self._task.cancel()


class Attempts:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.under_way: set[Attempt] = set()

    @contextmanager
    def track(self) -> Iterator[Attempt]:
        current_attempt.set(attempt := Attempt())
        if not attempt.info.is_local:
            self.under_way.add(attempt)
        try:
            yield attempt
        finally:
            self.under_way.discard(attempt)

    @asynccontextmanager
    async def watching(self) -> AsyncIterator[None]:
        looks = [self._look_for_cancels, self._ask_in_rotation]
        tasks = [asyncio.create_task(self._repeat(look)) for look in looks]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()

    async def _repeat(self, look: Callable[[list[Attempt]], Awaitable[None]]) -> None:
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            before = time.monotonic() - _LOOK_SECONDS
            if slow := [a for a in self.under_way if a.standing == "wanted" and a.began < before]:
                try:
                    await look(slow)
                except Exception as error:  # heartbeats still bring the news
                    log.debug("could not look for cancels", error=describe(error))

    async def _look_for_cancels(self, slow: list[Attempt]) -> None:
        notes = {a: ids.cancel_note(a.info.workflow_run_id or "") for a in slow}
        found = await self._journal.read(entries.many, set(notes.values()))
        await asyncio.gather(*(self._ask(a) for a, note in notes.items() if note in found))

    async def _ask_in_rotation(self, slow: list[Attempt]) -> None:
        due = heapq.nsmallest(_ASKED_PER_LOOK, slow, key=lambda attempt: attempt.asked)
        await asyncio.gather(*map(self._ask, due))

    async def _ask(self, attempt: Attempt) -> None:
        attempt.asked = time.monotonic()
        standing = await attempt.ask()
        if attempt in self.under_way:
            attempt.tell(standing)
