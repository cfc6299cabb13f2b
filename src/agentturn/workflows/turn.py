"""A live turn: its state, and the work that it has in flight."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import partial

from temporalio import workflow

from agentturn.contract.base import JsonObject
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Backoff, DescendantStatus, Ending
from agentturn.contract.limits import MAX_CANCEL_REASON_CHARS
from agentturn.contract.turn import TurnResult
from agentturn.workflows.clock import Clock
from agentturn.workflows.dispatch import ActivityCall, Outcome, Stalled, dispatch, pause_after
from agentturn.workflows.state import JOURNAL, State, Timer


class RunningTurn:
    def __init__(self, state: State) -> None:
        self.state = state
        self.clock = Clock(state)
        self.id = workflow.info().workflow_id
        self.path = [*(state.lineage.ancestors if state.lineage else ()), self.id]
        self.busy: dict[int, asyncio.Task[None]] = {}
        self.children: dict[str, JsonObject] = {}  # the live ones, each with its allowance
        self.reports: dict[str, DescendantStatus] = {}  # the latest of each live descendant
        self.for_children: tuple[str, JsonObject] | None = None  # the latest pause or resume
        self.result: TurnResult | None = None
        self.activities = 0  # how many are in flight
        self.changes = 0
        self.history_events = 0
        self.wakes = 0
        self.was_reset = False  # since its latest undo began
        self.crash: BaseException | None = None
        self._ending = state.ending

    @property
    def ending(self) -> Ending | None:
        if self._ending is None and (why := workflow.cancellation_reason()) is not None:
            self._ending = _cancelled(why or self.state.cancel_reason)
        return self._ending

    def take_cancel_reason(self, why: str) -> None:
        """Temporal stores a cancel's reason as plain text, so under a codec it comes in a signal.

        The first one counts. If the cancel is in the same workflow task, it may be noticed first.
        """
        self.state.cancel_reason = self.state.cancel_reason or why
        if self._ending == _cancelled(""):
            self._ending = _cancelled(self.state.cancel_reason)

    @property
    def is_closing(self) -> bool:
        """Whether it opens no more requests and takes no more answers. Undoing does both."""
        return self.ending is not None and self.state.undoing is None

    def stop(self, ending: Ending | None) -> None:
        """Only the first ending counts."""
        self._ending = self._ending or ending

    def mark_changed(self, events: int = 6) -> None:
        """Have the loop look at the state again.

        `events` is about how many the change has added to history. An activity and the workflow
        task after it have three each.
        """
        self.changes += 1
        self.history_events += events

    def wake(self) -> None:
        """Cut short every wait for another try."""
        for timer in self.state.timers.values():
            timer.at = self.clock.reached()
        self.wakes += 1
        self.mark_changed()

    def next_step_id(self) -> None:
        self.state.ids_used += 1
        self.state.step_id = ids.step(workflow.info().run_id, self.state.ids_used)

    def can_start(self, key: int) -> bool:
        timer = self.state.timers.get(key)
        return key not in self.busy and (timer is None or timer.at <= self.clock.reached())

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
            self.mark_changed()

        self.busy[key] = asyncio.create_task(attempt())
        self.busy[key].add_done_callback(finished)

    async def run(self, key: int, activity: ActivityCall, kind: type[Outcome]) -> Outcome:
        self.activities += 1
        try:
            outcome = await dispatch(activity, kind, self.state, self.stalls(key))
        finally:
            self.activities -= 1
        self.state.timers.pop(key, None)
        return outcome

    async def run_until_done(
        self, activity: ActivityCall, kind: type[Outcome], *, even_if_ending: bool = False
    ) -> Outcome:
        """For reads and writes of the journal, which the turn cannot go on without."""
        attempt = partial(self.run, JOURNAL, activity, kind)
        return await self.retry(JOURNAL, attempt, even_if_ending=even_if_ending)

    async def retry(
        self, key: int, attempt: Callable[[], Awaitable[Outcome]], *, even_if_ending: bool = False
    ) -> Outcome:
        """Try again after each stall. `Stalled` gets out only once the turn is ending."""
        stalls = 0
        try:
            while True:
                try:
                    return await attempt()
                except Stalled as stall:
                    # All uses of the journal share one count, since one outage stalls them all.
                    stalls = (self.stalls(key) if key == JOURNAL else stalls) + 1
                    self.stall(key, str(stall), stalls)
                    if self.is_closing and not even_if_ending:
                        raise
                    await self.sleep_unless_woken(pause_after(stalls))
        finally:
            if stalls and key != JOURNAL:  # `run` clears the journal's timer
                self.state.timers.pop(key, None)
                self.mark_changed()

    async def sleep_unless_woken(self, seconds: float) -> None:
        """A `resume` or the turn's ending cuts it short."""
        before = self.wakes, self.ending
        await self.clock.sleep(seconds, unless=lambda: (self.wakes, self.ending) != before)

    def stalls(self, key: int) -> int:
        return self.state.timers[key].stalls if key in self.state.timers else 0

    def stall(self, key: int, reason: str, stalls: int) -> None:
        at = self.clock.now() + timedelta(seconds=pause_after(stalls))
        self.state.timers[key] = Timer(at=at, reason=reason, stalls=stalls)

    def under_way(self, key: object) -> None:
        if isinstance(key, int) and key in self.busy and key in self.state.timers:
            self.state.timers[key].is_over = True
            self.mark_changed()

    def back_off(self, key: int, backoff: Backoff) -> None:
        at = self.clock.now() + timedelta(seconds=backoff.seconds)
        self.state.timers[key] = Timer(at=at, reason=backoff.reason)


def _cancelled(why: str) -> Ending:
    detail = f": {why[:MAX_CANCEL_REASON_CHARS]}" if why else "."
    return Ending(status="cancelled", code="cancelled", reason=f"The turn was cancelled{detail}")


class MinuteCount:
    """A count for a rate limit. It starts again from zero each minute."""

    def __init__(self, limit: int) -> None:
        self._limit, self.count = limit, 0
        self._since: datetime | None = None

    def is_full(self) -> bool:
        if self._since is None or workflow.now() - self._since >= timedelta(minutes=1):
            self._since, self.count = workflow.now(), 0
        return self.count >= self._limit
