"""What an operator does to a deployment on purpose: deploys, resets and restores."""

import asyncio
import time
import uuid
from contextlib import nullcontext

import psycopg
from temporalio.api.enums.v1 import ResetReapplyExcludeType as Exclude
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.service import RPCError

from agentturn.workflow_status import find_status
from tests.chaos.visit import insist

_COMMANDS = [Exclude.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL, Exclude.RESET_REAPPLY_EXCLUDE_TYPE_UPDATE]


class Operator:
    def __init__(self, site, cluster):
        self._site, self.cluster = site, cluster
        self.visits = []
        self.attend = None  # the round's way to take up a visit again
        self._backed_up_at = self._recovered_at = 0

    async def any_waits(self):
        """Whether a turn of the earlier release has asked someone, or has ended.

        It sends no query, since one can break that release's history. See docs/upgrading.md.
        """
        asked = "SELECT FROM agentturn_requests"
        ended = "SELECT FROM agentturn_turns WHERE status = 'completed'"
        async with await psycopg.AsyncConnection.connect(self._site.url) as journal:
            return (await journal.execute(f"{asked} UNION {ended}")).rowcount > 0

    async def deploy(self, change):
        async with self.cluster.busy:
            await self.cluster.deploy(change)

    async def history(self, turn_id):
        """The id of the turn's latest run, and the ids of that run's completed workflow tasks."""
        return await insist(lambda: self._history(turn_id))

    async def _history(self, turn_id):
        temporal = self._site.temporal
        if not (status := await find_status(temporal, turn_id)):  # a restore has lost it
            return None, []
        run = status.description.run_id
        history = await temporal.get_workflow_handle(turn_id, run_id=run).fetch_history()
        done = "workflow_task_completed_event_attributes"
        return run, [event.event_id for event in history.events if event.HasField(done)]

    async def reset(self, turn_id, history, task, *, reapply):
        """To the end of the workflow task that `task` picks. Returns whether Temporal did it.

        The turn may have continued as new since that history was read.
        """
        run, tasks = history
        if not tasks:
            return False
        request = ResetWorkflowExecutionRequest(
            namespace=self._site.temporal.namespace,
            workflow_execution={"workflow_id": turn_id, "run_id": run},
            workflow_task_finish_event_id=task(tasks),
            request_id=str(uuid.uuid4()),
            reset_reapply_exclude_types=[] if reapply else _COMMANDS,
        )
        began = time.time()
        async with self.cluster.busy:
            try:
                await self._site.temporal.workflow_service.reset_workflow_execution(request)
            except RPCError:  # a restored Temporal may not have that task
                return False
            self.cluster.faults["workflow reset"] += 1
            if self._recovered_at > began:  # the reset may have taken the recovery back
                await insist(lambda: self._site.turns.recover(turn_id, settle=True))
        return True

    async def back_up(self, store):
        """Hold `cluster.busy` from here until it is restored."""
        self._backed_up_at = time.time()
        await self.cluster.back_up(store)

    async def restore(self, store, *, stop_workers):
        affected = [v for v in self.visits if v.has_begun and v.ended_at > self._backed_up_at]
        for visit in affected:
            visit.rewind(store)
        async with self.cluster.without_workers() if stop_workers else nullcontext():
            await self.cluster.restore(store)
        for visit in affected:
            self.attend(visit)

    async def recover(self):
        await asyncio.sleep(8)  # until the operator notices, the turns must do no harm
        async with asyncio.timeout(180):
            while await insist(lambda: self._site.turns.recover(settle=True)):
                await asyncio.sleep(2)
        self._recovered_at = time.time()
