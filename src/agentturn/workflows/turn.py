"""A live turn: its state, and the work that it has in flight."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow

from agentturn.contract.base import JsonObject
from agentturn.contract.protocol import Backoff, Ending, Report
from agentturn.contract.turn import TurnResult
from agentturn.workflows.dispatch import Job, Outcome, Stalled, dispatch, pause_after
from agentturn.workflows.state import BOOKS, State, Timer


class Turn:
    def __init__(self, state: State) -> None:
        self.state = state
        self.id = workflow.info().workflow_id
        self.path = [*(state.lineage.ancestors if state.lineage else ()), self.id]
        self.busy: dict[int, asyncio.Task[None]] = {}
        self.children: dict[str, JsonObject] = {}  # the live ones, each with its allowance
        self.reports: dict[str, Report] = {}  # the latest of each live descendant
        self.result: TurnResult | None = None
        self.changes = 0
        self.wakes = 0
        self.crash: BaseException | None = None
        self._ending: Ending | None = None

    @property
    def ending(self) -> Ending | None:
        if self._ending is None and (why := workflow.cancellation_reason()) is not None:
            reason = f"The turn was cancelled: {why[:500]}" if why else "The turn was cancelled."
            self._ending = Ending(status="cancelled", code="cancelled", reason=reason)
        return self._ending

    def stop(self, ending: Ending | None) -> None:
        """The first ending stands."""
        self._ending = self._ending or ending

    def touch(self) -> None:
        """Have the loop look at the state again."""
        self.changes += 1

    def wake(self) -> None:
        """Cut short every wait for another try."""
        for timer in self.state.timers.values():
            timer.at = workflow.now()
        self.wakes += 1
        self.touch()

    @property
    def branch(self) -> str:
        """Starts the ids of what this run records. So after a Temporal reset, the record forks."""
        return hashlib.sha256(workflow.info().run_id.encode()).hexdigest()[:20]

    def next_slot(self) -> None:
        self.state.moves += 1
        self.state.slot = f"{self.branch}.{self.state.moves}"

    def can_start(self, key: int) -> bool:
        timer = self.state.timers.get(key)
        return key not in self.busy and (timer is None or timer.at <= workflow.now())

    def start(self, key: int, work: Callable[[], Awaitable[None]]) -> None:
        """Do `work` beside the loop. If it stalls, a timer says when to start it again."""
        if not self.stalls(key):
            self.state.timers.pop(key, None)

        async def attempt() -> None:
            try:
                await work()
            except Stalled as stall:
                self.stall(key, str(stall), self.stalls(key) + 1)

        def finished(task: asyncio.Task[None]) -> None:
            del self.busy[key]
            self.crash = self.crash or (None if task.cancelled() else task.exception())
            self.touch()

        self.busy[key] = asyncio.create_task(attempt())
        self.busy[key].add_done_callback(finished)

    async def run(self, key: int, job: Job, kind: type[Outcome]) -> Outcome:
        outcome = await dispatch(job, kind, self.state.tuning, self.stalls(key))
        self.state.timers.pop(key, None)
        return outcome

    async def insist(self, job: Job, kind: type[Outcome], *, to_the_end: bool = False) -> Outcome:
        """Bookkeeping, tried until it is done. Raises `Stalled` only once the turn is ending."""
        while True:
            try:
                return await self.run(BOOKS, job, kind)
            except Stalled as stall:
                self.stall(BOOKS, str(stall), self.stalls(BOOKS) + 1)
                if self.ending and not to_the_end:
                    raise
                await self.rest(self.stalls(BOOKS))

    async def rest(self, stalls: int) -> None:
        """The pause after a stall, which a `resume` or the turn's ending cuts short."""
        before = self.wakes, self.ending
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: (self.wakes, self.ending) != before, timeout=pause_after(stalls)
            )

    def stalls(self, key: int) -> int:
        return self.state.timers[key].stalls if key in self.state.timers else 0

    def stall(self, key: int, reason: str, stalls: int) -> None:
        at = workflow.now() + timedelta(seconds=pause_after(stalls))
        self.state.timers[key] = Timer(at=at, reason=reason, stalls=stalls)

    def under_way(self, key: object) -> None:
        if isinstance(key, int) and key in self.busy and key in self.state.timers:
            self.state.timers[key].is_over = True
            self.touch()

    def back_off(self, key: int, backoff: Backoff) -> None:
        at = workflow.now() + timedelta(seconds=backoff.seconds)
        self.state.timers[key] = Timer(at=at, reason=backoff.reason)
