"""Which parts of the deployment do not answer."""

import asyncio
import time
from contextlib import suppress

from fastapi import Request
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.service import RPCError

from agentturn.client.client import TurnClient
from agentturn.console.answers import Health
from agentturn.console.customers import for_customers
from agentturn.console.routing import api_router
from agentturn.contract.errors import AgentTurnError

router = api_router("Session")
_PATIENCE_SECONDS = 3
_FRESH_SECONDS = 1
_POLL_SECONDS = 70  # an idle worker asks Temporal for work once a minute
_BACKLOG_SECONDS = 5


@router.get("/health")
@for_customers
async def read_health(request: Request) -> Health:
    """What is down: the journal, Temporal, or the workers of the console's task queue."""
    checks: Checks = request.app.state.health
    return await checks.latest()


class Checks:
    """One check serves all who ask within a second of it."""

    def __init__(self, turns: TurnClient) -> None:
        self._turns = turns
        self._last: asyncio.Task[Health] | None = None
        self._stale_at = 0.0

    async def latest(self) -> Health:
        if self._last is None or (self._last.done() and time.monotonic() > self._stale_at):
            self._last = asyncio.create_task(self._check())
        return await asyncio.shield(self._last)

    async def _check(self) -> Health:
        found = await asyncio.gather(self._journal(), self._temporal())
        self._stale_at = time.monotonic() + _FRESH_SECONDS
        return Health.model_validate({"down": [part for part in found if part]})

    async def _journal(self) -> str | None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await self._turns.agents()
        except AgentTurnError as error:
            return None if error.code == "no_journal" else "journal"  # the first worker makes it
        except TimeoutError:
            return "journal"
        return None

    async def _temporal(self) -> str | None:
        temporal = self._turns.temporal
        question = DescribeTaskQueueRequest(
            namespace=temporal.namespace,
            task_queue=TaskQueue(name=self._turns.task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
            report_stats=True,
        )
        with suppress(RPCError, TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                queue = await temporal.workflow_service.describe_task_queue(question)
            last_poll = max((p.last_access_time.seconds for p in queue.pollers), default=0)
            is_behind = queue.stats.approximate_backlog_age.seconds >= _BACKLOG_SECONDS
            return "workers" if is_behind or time.time() - last_poll > _POLL_SECONDS else None
        return "temporal"
