"""State that this worker cannot read is left for one that can."""

import pytest
from temporalio import workflow
from temporalio.client import WorkflowExecutionStatus

from agentturn.workflows.state import FORMAT
from tests.support.site import until


@workflow.defn(sandboxed=False)
class OtherRelease:
    @workflow.run
    async def run(self, carried: dict) -> None:
        workflow.continue_as_new(carried, workflow="AgentTurn")


@pytest.mark.parametrize(
    ("carried", "fault"),
    [
        ({"$state": {}, "$format": FORMAT + 1}, "Upgrade AgentTurn"),
        ({"$state": {"agent": 7}}, "validation error"),
    ],
)
async def test_unreadable_state_fails_the_workflow_task_and_not_the_turn(site, carried, fault):
    await site.host(workflows=[OtherRelease])
    await site.temporal.start_workflow(
        OtherRelease.run, carried, id=site.queue, task_queue=site.queue
    )
    latest = site.temporal.get_workflow_handle(site.queue)

    async def failure():
        async for event in latest.fetch_history_events():
            assert not event.HasField("workflow_execution_failed_event_attributes"), event
            if message := event.workflow_task_failed_event_attributes.failure.message:
                return message
        return None

    assert fault in await until(failure)
    assert (await latest.describe()).status == WorkflowExecutionStatus.RUNNING
    await latest.terminate()
