"""Keeps a query from moving a workflow on, which would make its history impossible to replay.

A worker that does not have a workflow in memory replays it to answer a query. If events came while
the query waited for a worker, Temporal's SDK gives the workflow those too, outside any workflow
task and with the last task's clock. It then keeps that workflow in memory, and the next task
records what it did. So such a query fails, which makes the SDK forget the workflow.
"""

from collections.abc import Callable

from temporalio.bridge.proto.workflow_activation import WorkflowActivation, WorkflowActivationJob
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion

from agentturn.contract.internal.names import ASK_AGAIN

Activate = Callable[[WorkflowActivation], WorkflowActivationCompletion]


class LateQueryGuard:
    def __init__(self, activate: Activate) -> None:
        self._activate = activate
        self._task_size = self._events = -1
        self._is_ahead = False

    def __call__(self, activation: WorkflowActivation) -> WorkflowActivationCompletion:
        if self._is_ahead and any(map(_is_query_outside_a_task, activation.jobs)):
            refusal = WorkflowActivationCompletion(run_id=activation.run_id)
            refusal.failed.failure.message = ASK_AGAIN
            return refusal
        # Only the start of a workflow task gives the history's size anew.
        if activation.history_size_bytes != self._task_size:
            self._is_ahead = False
        elif activation.history_length != self._events and activation.is_replaying:
            self._is_ahead |= any(map(_is_from_history, activation.jobs))
        self._task_size, self._events = activation.history_size_bytes, activation.history_length
        return self._activate(activation)


def _is_query_outside_a_task(job: WorkflowActivationJob) -> bool:
    return job.query_workflow.query_id == "legacy_query"


def _is_from_history(job: WorkflowActivationJob) -> bool:
    is_own = job.WhichOneof("variant") in ("query_workflow", "notify_has_patch")
    return not (is_own or job.resolve_activity.is_local)
