"""Wraps the SDK's workflow runner, where the SDK would let a turn and its replay differ."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from temporalio.bridge.proto.workflow_activation import WorkflowActivation
from temporalio.bridge.proto.workflow_completion import WorkflowActivationCompletion
from temporalio.worker import WorkflowInstance, WorkflowInstanceDetails, WorkflowRunner

from agentturn.contract.turn import WORKFLOW
from agentturn.workflows.late_queries import Activate, LateQueryGuard


class TurnRunner(WorkflowRunner):
    def __init__(self, runner: WorkflowRunner) -> None:
        self._runner = runner

    def prepare_workflow(self, defn: Any) -> None:
        self._runner.prepare_workflow(defn)

    def set_worker_level_failure_exception_types(
        self, types: Sequence[type[BaseException]]
    ) -> None:
        self._runner.set_worker_level_failure_exception_types(types)

    def create_instance(self, det: WorkflowInstanceDetails) -> WorkflowInstance:
        instance = self._runner.create_instance(det)
        if det.defn.name == WORKFLOW:
            activate = LateQueryGuard(partial(_noticing_resets, instance.activate))
            instance.activate = activate  # type: ignore[method-assign, assignment]
        return instance


def _noticing_resets(
    activate: Activate, activation: WorkflowActivation
) -> WorkflowActivationCompletion:
    """After a reset to a run's first task, the SDK tells of it before the workflow is constructed.

    But it constructs the workflow first if the task has a patch, as this task will on replay.
    """
    kinds = {job.WhichOneof("variant") for job in activation.jobs}
    if {"initialize_workflow", "update_random_seed"} <= kinds and not activation.is_replaying:
        activation.jobs.add().notify_has_patch.patch_id = "publish-after-reset"
    return activate(activation)
