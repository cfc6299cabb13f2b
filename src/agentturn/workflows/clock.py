"""A turn's clock. It shows Temporal's time, unless a test on `local` has moved it ahead."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from temporalio import workflow

from agentturn.workflows.state import State


class Clock:
    def __init__(self, state: State) -> None:
        self._state = state
        self._last_fired = workflow.info().workflow_start_time
        self.waits: list[datetime | None] = []
        """For each wait on time or on a person, when something next falls due."""

    @property
    def ahead(self) -> timedelta:
        return self._state.clock_ahead

    def now(self) -> datetime:
        return max(workflow.now(), self._last_fired) + self.ahead

    def reached(self) -> datetime:
        """The time up to which retries are due. It moves only when a timer fires.

        On replay, the SDK can give a task the time of the next one. A retry that went by `now`
        could then be due in the replay, although it was not when the task ran.
        """
        is_by_timers = bool(self._state.position)  # an earlier release went by `now`
        return self._last_fired + self.ahead if is_by_timers else self.now()

    def note_fired(self, due: datetime) -> None:
        """A timer that has fired is due, even if the SDK's clock differs between run and replay."""
        if self._state.position:  # an earlier release set another timer instead
            self._last_fired = max(self._last_fired, due, workflow.now())

    @contextmanager
    def waiting(self, due: datetime | None = None) -> Iterator[None]:
        self.waits.append(due)
        try:
            yield
        finally:
            self.waits.remove(due)

    async def sleep(self, seconds: float, unless: Callable[[], bool]) -> None:
        end = self.now() + timedelta(seconds=seconds)
        with self.waiting(None if self._state.stall() else end), suppress(TimeoutError):
            await self._wait(seconds, unless)
            while not unless() and self.now() < end:  # the clock has moved, but not far enough
                await self._wait((end - self.now()).total_seconds(), unless)

    async def _wait(self, seconds: float, unless: Callable[[], bool]) -> None:
        ahead = self.ahead
        await workflow.wait_condition(lambda: unless() or self.ahead != ahead, timeout=seconds)
