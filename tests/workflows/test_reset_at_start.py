"""A turn has continued as new while it waits, and is reset to that run's first workflow task."""

import pytest
from temporalio.worker import Replayer

from agentturn import Agent, tool
from agentturn.testing import ScriptedModel, call
from agentturn.workflow_status import status_of
from agentturn.workflows.workflow import AgentTurn
from tests.support.resets import accepts_an_update, reset
from tests.support.site import pending, until


@pytest.mark.parametrize("reads_inbox", [True, False])
async def test_its_request_opens_again_and_its_history_replays(site, reads_inbox):
    paid = []

    @tool(approval=True)
    def pay() -> str:
        paid.append(1)
        return "Paid."

    async def parked_run():
        status = await status_of(site.temporal, turn.id)
        return status.is_idle and status.description.run_id

    async def inbox():
        return (await site.turns.inbox()).items

    model = ScriptedModel.answering(lambda r: "Done." if r.messages[1:] else call("pay"))
    agent = Agent(name="desk", model=model, tools=[pay])
    async with site.worker(agent, max_history_events=60):
        turn = await site.turns.start(agent, "Go")
        [card], first = await pending(turn), await until(parked_run)
        while await until(parked_run) == first:
            await turn.resume()
        await turn.reject(card, by="ann")
        await turn.result()
        await reset(site, turn, accepts_an_update)
        await until(parked_run)
        if reads_inbox:
            assert [each.request_id for each in await until(inbox, 10)] == [card.request_id]

    raw = site.temporal.get_workflow_handle(turn.id)
    async with site.worker(agent, max_history_events=60):
        approval = {"action": "approve", "request_id": card.request_id, "by": "bob"}
        assert (await raw.execute_update("decide", approval))["outcome"] == "accepted"
        assert ((await turn.result()).output, paid) == ("Done.", [1])
    await Replayer(workflows=[AgentTurn]).replay_workflow(await raw.fetch_history())
