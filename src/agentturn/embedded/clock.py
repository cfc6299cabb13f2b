"""Moves the clock of the turns on `local`, from each thing that falls due to the next."""

import asyncio
from datetime import timedelta
from typing import Any

from temporalio.client import (
    Interceptor,
    OutboundInterceptor,
    StartWorkflowInput,
    WorkflowExecutionStatus,
    WorkflowHandle,
    WorkflowQueryRejectedError,
)
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from agentturn.client.client import TurnClient
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.clock import ClockReading, MoveClock
from agentturn.contract.internal.names import CLOCK_QUERY, DELIVERY_WORKFLOW, MOVE_CLOCK_SIGNAL
from agentturn.contract.turn import WORKFLOW
from agentturn.retrying import query

_POLL_SECONDS = 0.02


class StartedWorkflows(Interceptor):
    """Notes the workflows that a client starts, since Temporal lists them only a moment later."""

    def __init__(self) -> None:
        self.ids: dict[str, set[str]] = {WORKFLOW: set(), DELIVERY_WORKFLOW: set()}

    def intercept_client(self, next: OutboundInterceptor) -> OutboundInterceptor:
        ids = self.ids

        class Noting(OutboundInterceptor):
            async def start_workflow(self, input: StartWorkflowInput) -> WorkflowHandle[Any, Any]:
                handle = await super().start_workflow(input)
                if input.workflow in ids:
                    ids[input.workflow].add(handle.id)
                return handle

        return Noting(next)


class LocalClock:
    def __init__(self, turns: TurnClient, started: StartedWorkflows) -> None:
        self._temporal, self._queue = turns._unscoped_temporal, turns.task_queue
        self._turn_ids, self._delivery_ids = started.ids[WORKFLOW], started.ids[DELIVERY_WORKFLOW]
        self.busy: list[str] = []
        """The workflows that were at work at the latest look."""

    async def advance(self, left: timedelta, patience: timedelta) -> None:
        """`TimeoutError` if work goes on for longer than `patience` between two moves."""
        while True:
            async with asyncio.timeout(patience.total_seconds()):
                readings = await self._settled()
            if not left:
                return
            step = min([left, *(r.due_in for r in readings.values() if r.due_in)])
            await asyncio.gather(*(self._move(*each, step) for each in readings.items()))
            left -= step

    async def _move(self, turn_id: str, reading: ClockReading, step: timedelta) -> None:
        if not reading.is_open:
            return
        if not reading.can_move:
            raise AgentTurnError(
                f"The turn {turn_id} was not opened by `local`, so its clock cannot move. "
                "Cancel it, or use another directory.",
                code="invalid_input",
            )
        move = MoveClock(ahead=reading.ahead + step)
        try:
            await self._temporal.get_workflow_handle(turn_id).signal(MOVE_CLOCK_SIGNAL, move.raw())
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # it has just ended
                raise

    async def _settled(self) -> dict[str, ClockReading]:
        """One turn can wake another, so all must be idle in two looks, with no change between."""
        running = f"WorkflowType='{WORKFLOW}' AND ExecutionStatus='Running'"
        async for found in self._temporal.list_workflows(running):
            if found.task_queue == self._queue:
                self._turn_ids.add(found.id)
        before = None
        while True:
            readings = await self._look()
            changes = {turn_id: reading.changes for turn_id, reading in readings.items()}
            if not self.busy and changes == before:
                return readings
            before = None if self.busy else changes
            await asyncio.sleep(_POLL_SECONDS if self.busy else 0)

    async def _look(self) -> dict[str, ClockReading]:
        turn_ids = sorted(self._turn_ids)
        found = zip(turn_ids, await asyncio.gather(*map(self._read, turn_ids)), strict=True)
        readings = {turn_id: reading for turn_id, reading in found if reading}
        for reading in readings.values():
            self._turn_ids.update(reading.children)
        idle = {i for i, r in readings.items() if r.is_idle and readings.keys() >= set(r.children)}
        await asyncio.gather(*map(self._forget_if_tried, list(self._delivery_ids)))
        self.busy = sorted((self._turn_ids - idle) | self._delivery_ids)
        return readings

    async def _read(self, turn_id: str) -> ClockReading | None:
        """A turn that has ended is forgotten, and so is a child that is yet to start."""
        try:
            workflow = self._temporal.get_workflow_handle(turn_id)
            answer = await query(
                workflow, CLOCK_QUERY, reject_condition=QueryRejectCondition.NOT_OPEN
            )
            return ClockReading.model_validate(answer)
        except WorkflowQueryRejectedError as error:
            if error.status == WorkflowExecutionStatus.CONTINUED_AS_NEW:
                return None
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                return None  # it counts as busy, and is asked again
        self._turn_ids.discard(turn_id)
        return None

    async def _forget_if_tried(self, delivery_id: str) -> None:
        """Temporal itself retries a notice that has failed, in real time."""
        try:
            about = await self._temporal.get_workflow_handle(delivery_id).describe()
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:  # erased
                self._delivery_ids.discard(delivery_id)
            return
        pending = about.raw_description.pending_activities
        if about.close_time or (pending and all(each.attempt > 1 for each in pending)):
            self._delivery_ids.discard(delivery_id)
