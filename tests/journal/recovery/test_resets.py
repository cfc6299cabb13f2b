"""After a restore and its recovery, a workflow is reset to a run from before them."""

import uuid

import pytest
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from agentturn.workflow_status import status_of
from tests.activities.follow_ups.cast import Desk, order, say
from tests.journal.recovery.shop import asked, backup, clerk, ran
from tests.journal.recovery.test_restored_journal import CONFIRM, PAY, approve
from tests.support.site import snapshot_where, until


async def parked_run(site, turn_id):
    """Its id, and the ids of its completed workflow tasks."""

    async def is_parked():
        status = await status_of(site.temporal, turn_id)
        return status.is_idle and status.description.run_id

    run = await until(is_parked)
    history = await site.temporal.get_workflow_handle(turn_id, run_id=run).fetch_history()
    done = "workflow_task_completed_event_attributes"
    return run, [event.event_id for event in history.events if event.HasField(done)]


async def reset(site, turn_id, run, task):
    request = ResetWorkflowExecutionRequest(
        namespace=site.temporal.namespace,
        workflow_execution={"workflow_id": turn_id, "run_id": run},
        workflow_task_finish_event_id=task,
        request_id=str(uuid.uuid4()),
    )
    await site.temporal.workflow_service.reset_workflow_execution(request)


async def settle(site, turn_id):
    """As an operator and the people who are asked would, until the workflow has closed."""

    async def has_closed():
        await site.turns.recover(turn_id, settle=True)
        for card in (await site.turns.inbox(root_id=turn_id)).items:
            if card.kind == "approval":
                await site.turns.decide(card.request_id, "approve", by="maria")
            else:
                await site.turns.decide(
                    card.request_id, "submit", by="sam", values={"result": "Ok"}
                )
        return not (await status_of(site.temporal, turn_id)).is_open

    await until(has_closed, 40)


@pytest.mark.parametrize("is_in_backup", [True, False])
async def test_a_turn_is_settled_again_and_pays_no_second_time(site, is_in_backup):
    turns = await site.host(agent := clerk(PAY, CONFIRM))
    restore = await backup(site)
    turn = await turns.start(agent, "Go.")
    await asked(turns, turn.id, "approval")
    restore = await backup(site) if is_in_backup else restore
    await approve(turns, turn.id)
    await snapshot_where(turn, lambda now: [r.tool for r in now.pending] == ["confirm"])
    run, tasks = await parked_run(site, turn.id)
    await restore()
    await settle(site, turn.id)

    for task in tasks[1:]:  # after the first, the model would make new calls
        await reset(site, turn.id, run, task)
        await settle(site, turn.id)
        assert (task, (await turn.result()).status, ran) == (task, "completed", [("pay", 9000)])


@pytest.mark.parametrize("wish", [order("refund", amount=5), order("later", seconds=1000)])
async def test_a_lost_background_call_or_reminder_ends_again(site, wish):
    turns = await site.host((desk := Desk()).agent)
    restore = await backup(site)
    [turn_id] = (await say(turns, wish)).background
    await snapshot_where(turns.get(turn_id), lambda now: now.pending or now.status == "scheduled")
    run, tasks = await parked_run(site, turn_id)
    await restore()
    await settle(site, turn_id)

    for task in tasks:
        await reset(site, turn_id, run, task)
        await settle(site, turn_id)
        assert (task, (await turns.get(turn_id).result()).code, desk.paid) == (task, "restored", [])
