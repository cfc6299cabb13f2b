"""A turn's time: its working clock, its deadline, and the timers that wake it."""

import asyncio
from collections.abc import Iterator
from datetime import datetime, timedelta

from temporalio import workflow

from agentturn.contract.internal.payloads import Ending
from agentturn.contract.policy import YEARS_100
from agentturn.workflows.budget import exceeded
from agentturn.workflows.status import is_working
from agentturn.workflows.turn import RunningTurn


class Timers:
    def __init__(self, turn: RunningTurn) -> None:
        self._turn, self._clock = turn, turn.clock
        self._working_since: datetime | None = None
        self._checked_at, self._reached = self._clock.now(), self._clock.reached()
        self._set_for: set[datetime] = set()  # in Temporal's time
        self._sleepers: set[asyncio.Task[None]] = set()

    def check_limits(self) -> Ending | None:
        """Charge the time since the last check, and see whether there is any left."""
        state, policy = self._turn.state, self._turn.state.policy
        self._checked_at, self._reached = self._clock.now(), self._clock.reached()
        if self._working_since:
            state.working_seconds += (self._clock.now() - self._working_since).total_seconds()
            self._working_since = None
        if (
            policy.max_working_seconds is not None
            and state.working_seconds >= policy.max_working_seconds
        ):
            limit = f"policy.max_working_seconds ({policy.max_working_seconds:g})"
            return exceeded("working_seconds", f"The turn has worked for longer than {limit}.")
        if self._deadline and self._deadline <= self._clock.now():
            limit = f"policy.deadline_seconds ({policy.deadline_seconds:g})"
            return exceeded("deadline", f"The turn had not finished within {limit}.")
        return None

    async def wait(self, seen: int) -> None:
        """Until the state has changed since `seen`, or something has fallen due."""
        turn = self._turn
        if is_working(turn):
            self._working_since = self._clock.now()
        stalls = {timer.at for timer in turn.state.timers.values() if timer.stalls}
        dues = list(self._due())
        due = min(dues) - self._clock.ahead if dues else None
        # A timer that is no longer needed is left to fire. Cancelling it would add to history.
        if due and not any(at <= due + timedelta(milliseconds=50) for at in self._set_for):
            self._set_for.add(due)
            self._sleepers.add(sleeper := asyncio.create_task(self._wake_at(due)))
            sleeper.add_done_callback(self._sleepers.discard)
        # A test's clock does not stop for a stall, which would only find the same again.
        with self._clock.waiting(min((at for at in dues if at not in stalls), default=None)):
            await workflow.wait_condition(lambda: turn.changes != seen or bool(turn.ending))

    async def _wake_at(self, due: datetime) -> None:
        seconds = max((due - workflow.now()).total_seconds(), 0.001)
        await workflow.sleep(seconds, summary="The next retry, expiry or time limit")
        self._set_for.discard(due)
        self._clock.note_fired(due)
        self._turn.mark_changed()

    @property
    def _deadline(self) -> datetime | None:
        seconds = self._turn.state.policy.deadline_seconds
        return self._turn.state.started_at + timedelta(seconds=seconds) if seconds else None

    def _due(self) -> Iterator[datetime]:
        state, now = self._turn.state, self._clock.now()
        tried = min(self._reached, self._clock.reached())
        yield from (timer.at for timer in state.timers.values() if timer.at > tried)
        for request in (pending.request for pending in state.pending_requests().values()):
            escalation = None if request.escalated else request.escalates_at
            yield from filter(None, (request.expires_at, escalation))
        if (due_at := state.background and state.background.due_at) and due_at > self._checked_at:
            yield due_at
        if self._deadline:
            yield self._deadline
        if self._working_since and (limit := state.policy.max_working_seconds) is not None:
            yield now + timedelta(seconds=min(limit - state.working_seconds, YEARS_100))
