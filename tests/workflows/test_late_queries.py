"""Queries wait for a worker, and decisions come before one takes them."""

import asyncio
from datetime import UTC, datetime

from agentturn import Agent, tool
from agentturn.testing import ScriptedModel, call
from agentturn.workflow_status import status_of
from tests.support.site import until


@tool(approval=True, final=True)
def pay() -> str:
    return "Paid."


async def test_a_query_does_not_take_a_decision_at_an_earlier_time(site):
    agent = Agent(name="payer", model=ScriptedModel.answering(lambda _: call("pay")), tools=[pay])
    async with site.worker(agent):
        waiting = await asyncio.gather(*(site.turns.run(agent, "Pay.") for _ in range(8)))
        for turn in waiting:

            async def is_parked(turn_id=turn.turn_id):
                return (await status_of(site.temporal, turn_id)).is_idle

            await until(is_parked)
    handles = [site.turns.get(turn.turn_id) for turn in waiting]
    snapshots = asyncio.gather(*(handle.snapshot() for handle in handles))
    for turn in waiting * 3:  # meanwhile the queries reach the task queue
        await status_of(site.temporal, turn.turn_id)
    sent_at = datetime.now(UTC)
    for turn in waiting:
        decision = {"request_id": turn.pending[0].request_id, "by": "maria"}
        await site.temporal.get_workflow_handle(turn.turn_id).signal("approve", decision)

    await site.host(agent)

    assert len(await snapshots) == 8
    assert [(await handle.result()).output for handle in handles] == ["Paid."] * 8
    assert [record.decided_at >= sent_at async for record in site.turns.audit()] == [True] * 8
