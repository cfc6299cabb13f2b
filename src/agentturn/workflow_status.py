"""Asks Temporal for a workflow's status. No other module interprets Temporal's statuses."""

import json
import math
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.service import RPCError, RPCStatusCode

from agentturn.contract.turn import WORKFLOW
from agentturn.retrying import retry_if_busy

LIST_LAG = timedelta(seconds=2)
"""How long a new workflow may take to show in Temporal's list."""

State = Literal["running", "paused", "continued", "completed", "failed", "cancelled", "terminated"]

_CLOSED: dict[Status | None, State] = {
    Status.COMPLETED: "completed",
    Status.FAILED: "failed",
    Status.CANCELED: "cancelled",
    Status.TERMINATED: "terminated",
    Status.TIMED_OUT: "terminated",
}


@dataclass(frozen=True)
class WorkflowStatus:
    state: State
    """`paused` is Temporal's own Workflow Pause. Only a run asked for by its id is `continued`."""
    description: WorkflowExecutionDescription

    @property
    def is_open(self) -> bool:
        return self.state in ("running", "paused")

    @property
    def cancel_requested(self) -> bool:
        return self.description.raw_description.workflow_extended_info.cancel_requested

    @property
    def is_called_off(self) -> bool:
        """Whether it was stopped from outside, or has been asked to stop."""
        return self.cancel_requested or self.state in ("cancelled", "terminated")

    @property
    def last_event(self) -> tuple[str, int | None]:
        """Its run and that run's length, which change whenever anything happens to the workflow."""
        return self.description.run_id, self.description.history_length

    @property
    def is_idle(self) -> bool:
        """Whether it has no work for a worker, and so waits for a signal, a timer or a child."""
        raw = self.description.raw_description
        return not (raw.pending_activities or raw.HasField("pending_workflow_task"))


async def status_of(
    client: Client, workflow_id: str, run_id: str | None = None, timeout: timedelta | None = None
) -> WorkflowStatus:
    """Of the latest run, unless `run_id` names one. Raises `RPCError` if there is none."""
    handle = client.get_workflow_handle(workflow_id, run_id=run_id)
    described = await handle.describe(rpc_timeout=timeout)
    if described.status == Status.PAUSED:
        return WorkflowStatus("paused", described)
    if described.status == Status.CONTINUED_AS_NEW and run_id:
        return WorkflowStatus("continued", described)
    # A status that a later server adds counts as open, so that nothing is ended on a guess.
    return WorkflowStatus(_CLOSED.get(described.status, "running"), described)


async def find_status(
    client: Client, workflow_id: str, run_id: str | None = None, timeout: timedelta | None = None
) -> WorkflowStatus | None:
    """Like `status_of`, but `None` if Temporal has no such workflow."""
    try:
        return await status_of(client, workflow_id, run_id, timeout)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None


def turns_query(task_queue: str | None = None, *, only_open: bool = False) -> str:
    """For `list_workflows`. It names no status, since servers differ in those that they know."""
    terms = [f"WorkflowType = '{WORKFLOW}'"]
    terms += [f"TaskQueue = {json.dumps(task_queue, ensure_ascii=False)}"] if task_queue else []
    terms += ["CloseTime IS NULL"] if only_open else []
    return " AND ".join(terms)


async def pages(
    client: Client, query: str, *, size: int = 1000, most: float = math.inf
) -> AsyncIterator[list[WorkflowExecution]]:
    """The runs that match, newest first. It waits whenever Temporal limits its listing."""
    listing = client.list_workflows(query, page_size=size)
    while most > 0:
        most -= size
        await retry_if_busy(listing.fetch_next_page)
        yield list(listing.current_page or ())
        if not listing.next_page_token:
            return
