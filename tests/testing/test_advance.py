"""Moving the clock of `local`."""

import asyncio
from datetime import timedelta

import pytest
from temporalio.worker import Replayer

import agentturn
from agentturn import Agent, AgentTurnError, Ask, Middleware, Policy, Retry, tool
from agentturn.contract.internal.names import MOVE_CLOCK_SIGNAL
from agentturn.models import ModelError
from agentturn.testing import ScriptedModel, advance, call
from agentturn.workflows.workflow import AgentTurn
from tests.support.site import events_of, pending

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
ASK = Ask(role="manager", expires_in=3 * DAY, escalate_to="director", escalate_after=DAY)
refund = tool(name="refund", approval=ASK)(lambda: "Refunded.")


def desk(*replies, name="desk", **fields):
    return Agent(name=name, model=ScriptedModel(*replies), **{"tools": [refund]} | fields)


async def status(turns, turn_id):
    return (await turns.tree(turn_id))[0].status


async def test_an_approval_escalates_and_expires_each_at_its_time():
    changes = []

    class Told(Middleware):
        async def on_request(self, ctx, request, change):
            changes.append(change)

    async with agentturn.local(desk(call("refund"), "No."), middleware=[Told()]) as turns:
        handle = await turns.start("desk", "Go")
        await advance(turns, DAY - HOUR)
        assert (changes, (await turns.inbox(roles=["director"])).items) == (["opened"], [])
        await advance(turns, HOUR)
        assert changes == ["opened", "escalated"]
        await advance(turns.scoped("acme"), 2 * DAY - HOUR)
        assert await status(turns, handle.id) == "waiting_for_approval"
        await advance(turns, HOUR)
        assert await status(turns, handle.id) == "completed"
        assert [e.status for e in await events_of(handle, "request_closed")] == ["expired"]
        history = await turns.temporal.get_workflow_handle(handle.id).fetch_history()
    await Replayer(workflows=[AgentTurn]).replay_workflow(history)


async def test_one_move_covers_children_and_queued_turns_that_begin_on_the_way():
    child = desk(call("refund"), "No.", name="child")
    root = desk(call("refund"), call("child", input="Try"), "No.", tools=[refund, child.as_tool()])
    last = desk(call("refund"), "Done.", name="last")
    async with agentturn.local(root, last, max_history_events=20) as turns:
        first = await turns.start(root, "Go", conversation_id="c")
        await pending(first)
        queued = await turns.start(last, "Go", conversation_id="c", on_busy="queue")
        await advance(turns, 8 * DAY)
        assert [turn.status for turn in await turns.tree(first.id)] == ["completed"] * 2
        [request] = (await turns.inbox(roles=["director"])).items
        await queued.approve(request, by="dana")
        assert (await queued.result()).output == "Done."
    assert last.model.requests[1].messages[-1].text == "Refunded."


async def test_retries_wait_their_time_and_a_later_turn_has_its_whole_deadline():
    down = ModelError("Down.", retryable=True, retry_after=600)
    flaky = desk(down, down, "Up.", name="flaky", policy=Policy(max_working_seconds=None))
    async with agentturn.local(flaky, desk(call("refund"))) as turns:
        retrying = await turns.start(flaky, "Go")
        await advance(turns, timedelta(seconds=900))
        assert len(flaky.model.requests) == 2
        await advance(turns, DAY)
        assert await status(turns, retrying.id) == "completed"

        later = await turns.start("desk", "Go", policy={"deadline_seconds": 7200})
        await advance(turns, HOUR)
        assert await status(turns, later.id) == "waiting_for_approval"
        await advance(turns, HOUR)
        assert await status(turns, later.id) == "budget_exceeded"


async def test_a_retry_without_a_wait_has_run_when_it_returns():
    down, at_once = ModelError("Down.", retryable=True), Retry(retries=5, initial_seconds=0)
    flaky = desk(*[down] * 5, "Up.", policy=Policy(model_retry=at_once))
    async with agentturn.local(flaky) as turns:
        retrying = await turns.start(flaky, "Go")
        await advance(turns, timedelta(0))
        assert await status(turns, retrying.id) == "completed"


async def test_the_wait_before_an_undo_is_tried_again_is_skipped():
    tries = []

    def release(ctx, call, result):
        tries.append(result)
        if len(tries) == 1:
            raise ConnectionError

    book = tool(name="book", undo=release, retry=Retry(initial_seconds=3600, max_seconds=3600))(
        lambda: "Booked."
    )
    agent = desk(call("book"), ModelError("No."), tools=[book])
    async with agentturn.local(agent) as turns:
        handle = await turns.start(agent, "Go")
        await advance(turns, timedelta(0))
        assert (len(tries), await status(turns, handle.id)) == (1, "undoing")
        await advance(turns, DAY)
        assert (len(tries), await status(turns, handle.id)) == (2, "failed")


async def test_a_call_that_never_returns_and_a_bad_span_are_errors():
    async def never(request):
        await asyncio.Event().wait()

    async with agentturn.local(desk(never)) as turns:
        handle = await turns.start("desk", "Go")
        with pytest.raises(AgentTurnError, match="still at work"):
            await advance(turns, DAY, patience=timedelta(seconds=0.5))
        for bad in (-DAY, 5, timedelta.max):
            with pytest.raises(AgentTurnError, match="Give a timedelta"):
                await advance(turns, bad)
        await handle.cancel()
        await handle.result()


async def test_no_other_deployment_moves_its_clock(site):
    turns = await site.host(desk(call("refund"), "Done."))
    handle = await turns.start("desk", "Go")
    [request] = await pending(handle)
    with pytest.raises(AgentTurnError, match="Only the clock of"):
        await advance(turns, 4 * DAY)
    await site.temporal.get_workflow_handle(handle.id).signal(MOVE_CLOCK_SIGNAL, {"ahead": "P4D"})

    assert (await handle.approve(request, by="maria")).outcome == "accepted"
    assert [e.command for e in await events_of(handle, "command_refused")] == [MOVE_CLOCK_SIGNAL]
