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
from temporalio.api.common.v1 import Payload
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import RecordActivityTaskHeartbeatRequest
from temporalio.converter import ActivitySerializationContext

from agentturn.contract.internal import ids
from agentturn.journal.events.detect_restore import Tracker
from agentturn.journal.journal import Journal
from agentturn.journal.turns import entries
from agentturn.journal.turns.turns import StoredTurn
from agentturn.log import log
from agentturn.redaction import describe
from agentturn.workflow_status import find_status, status_of

AttemptStatus = Literal["wanted", "cancelled", "gone"]
"""`gone` means that it has timed out or its workflow has closed, so nobody waits for it."""

_POLL_SECONDS = 0.5
_ASKED_PER_POLL = 5
_MANY = 20
_ASK_TIMEOUT = timedelta(seconds=3)
current_attempt: ContextVar["Attempt"] = ContextVar("agentturn_attempt")


class Attempt:
    def __init__(self) -> None:
        self.info, self._client = activity.info(), activity.client()
        self._task = asyncio.current_task()
        self.status: AttemptStatus = "wanted"
        self.tracker = Tracker(self.info.workflow_id or "", None)
        self.details: list[Payload] = []
        """What its heartbeats carry. Temporal keeps only the latest heartbeat's."""
        self.began = self.asked = time.monotonic()
        # Temporal's clock for heartbeats has run since it handed the attempt out.
        self.last_beat = self.began - max(time.time() - self.info.started_time.timestamp(), 0)

    async def report_position(self) -> None:
        """Have Temporal keep how far the journal has come, for the attempts after this one."""
        info, client = self.info, self._client
        if info.is_local or self.tracker.position is None:
            return
        context = ActivitySerializationContext(
            namespace=client.namespace,
            workflow_id=info.workflow_id,
            workflow_type=info.workflow_type,
            activity_type=info.activity_type,
            activity_id=info.activity_id,
            activity_task_queue=info.task_queue,
            is_local=False,
        )
        converter = client.data_converter.with_context(context)
        details = await converter.encode_wrapper([list(self.tracker.position)])
        self.details = list(details.payloads)
        heartbeat = RecordActivityTaskHeartbeatRequest(
            namespace=client.namespace, task_token=info.task_token, details=details
        )
        await client.workflow_service.record_activity_task_heartbeat(heartbeat, retry=True)

    async def ask(self) -> AttemptStatus:
        info = self.info
        status = await find_status(
            self._client, info.workflow_id or "", info.workflow_run_id, _ASK_TIMEOUT
        )
        if not (status and status.is_open):
            return "gone"
        if info.is_local:
            return "wanted"
        for pending in status.description.raw_description.pending_activities:
            if (pending.activity_id, pending.attempt) == (info.activity_id, info.attempt):
                cancelled = PendingActivityState.PENDING_ACTIVITY_STATE_CANCEL_REQUESTED
                return "cancelled" if pending.state == cancelled else "wanted"
        return "gone"

    def tell(self, status: AttemptStatus) -> None:
        if status not in ("wanted", self.status) and self._task:
            self.status = status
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
            await asyncio.sleep(_POLL_SECONDS)
            before = time.monotonic() - _POLL_SECONDS
            if slow := [a for a in self.under_way if a.status == "wanted" and a.began < before]:
                try:
                    await look(slow)
                except Exception as error:  # heartbeats still bring the news
                    log.debug("could not look for cancels", error=describe(error))

    async def _look_for_cancels(self, slow: list[Attempt]) -> None:
        notes = {a: ids.cancel_note(a.info.workflow_run_id or "") for a in slow}
        found = await self._journal.read(entries.many, set(notes.values()))
        await asyncio.gather(*(self._ask(a) for a, note in notes.items() if note in found))

    async def _ask_in_rotation(self, slow: list[Attempt]) -> None:
        # A busy worker cannot ask about all of them soon, so it leaves most to their heartbeats.
        count = _ASKED_PER_POLL if len(slow) <= _MANY else 1
        due = heapq.nsmallest(count, slow, key=lambda attempt: attempt.asked)
        await asyncio.gather(*map(self._ask, due))

    async def _ask(self, attempt: Attempt) -> None:
        attempt.asked = time.monotonic()
        status = await attempt.ask()
        if attempt in self.under_way:
            attempt.tell(status)


async def is_called_off(turn: StoredTurn, run: str) -> bool:
    """Whether the turn or its root is cancelled or closed.

    This asks Temporal, since a workflow whose worker is frozen or gone has not heard of it yet.
    """
    for turn_id in {turn.id, turn.root_id}:
        status = await status_of(activity.client(), turn_id, run if turn_id == turn.id else None)
        if status.is_called_off:
            return True
    return False
