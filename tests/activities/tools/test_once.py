"""A tool's body starts once for a call, also without an approval, unless it may repeat."""

import asyncio
from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio import activity

from agentturn import Agent, OutcomeUnknown, Retry, StopTurn, ToolContext, tool
from agentturn.testing import ScriptedModel, call
from tests.support.site import pending, until

AT_ONCE = Retry(retries=2, initial_seconds=0.01)


def echo(request):
    return request.messages[-1].text


@pytest.mark.parametrize("idempotent", [False, True])
@pytest.mark.parametrize("raises", [False, True])
async def test_only_a_tool_that_may_repeat_is_retried_after_a_time_out(site, idempotent, raises):
    booked = []

    @tool(timeout=timedelta(seconds=1), retry=AT_ONCE, idempotent=idempotent)
    async def book() -> str:
        booked.append(1)
        if len(booked) > 1:
            return "Booked."
        if not raises:
            await asyncio.Event().wait()
        raise TimeoutError("The airline did not answer.")

    agent = Agent(name="a", model=ScriptedModel(call("book"), echo), tools=[book])
    result = await (await site.host(agent)).run(agent, "Go")

    assert len(booked) == 1 + idempotent
    assert ("Whether it took effect is unknown" in result.output) == (not (idempotent or raises))


async def test_a_call_is_not_repeated_once_a_deploy_says_that_it_may_not(site):
    sent = []

    def agent(idempotent):
        @tool(idempotent=idempotent)
        async def mail() -> None:
            sent.append(1)
            await asyncio.Event().wait()

        return Agent(name="a", model=ScriptedModel(call("mail"), echo), tools=[mail])

    async with site.worker(agent(True)):
        handle = await site.turns.start("a", "Go")
        await until(lambda: sent)
    await site.host(replace(agent(False), model=ScriptedModel(echo)))

    assert "Whether it took effect is unknown" in (await handle.result()).output
    assert sent == [1]


@pytest.mark.parametrize("approval", [False, True])
async def test_a_drain_lets_a_plain_or_an_approved_call_finish(site, approval):
    sent = []

    @tool(approval=approval)
    async def mail() -> str:
        sent.append(1)
        await activity.wait_for_worker_shutdown()
        await until(activity.cancellation_details)
        return "Sent."

    agent = Agent(name="a", model=ScriptedModel(call("mail"), echo), tools=[mail])
    async with site.worker(agent):
        handle = await site.turns.start(agent, "Go")
        if approval:
            await handle.approve((await pending(handle))[0], by="maria")
        await until(lambda: sent)
    await site.host(agent)

    assert ((await handle.result()).output, sent) == ("Sent.", [1])


@pytest.mark.parametrize("took_effect", [True, False])
@pytest.mark.parametrize("in_a_child", [False, True])
async def test_an_unknown_outcome_is_put_to_a_person_before_undoing(site, took_effect, in_a_child):
    undone = []

    @tool(undo=lambda ctx, call, result: undone.append(result))
    def book(seat: str) -> str:
        if seat == "2B":
            raise OutcomeUnknown("The line dropped.")
        return seat

    @tool
    def give_up() -> None:
        raise StopTurn("No hotel.")

    model = ScriptedModel(call("book", seat="1A"), call("book", seat="2B"), call("give_up"))
    agent = Agent(name="a", model=model, tools=[book, give_up])
    if in_a_child:
        model = ScriptedModel(call("a", input="Go"), "Sorry.")
        agent = Agent(name="boss", model=model, tools=[agent.as_tool()])
    handle = await (await site.host(agent)).start(agent, "Go")

    [request] = await pending(handle)
    assert (request.kind, request.arguments, undone) == ("unknown_outcome", {"seat": "2B"}, [])
    assert (await handle.approve(request, by="maria")).code == "wrong_action"
    if took_effect:
        await handle.submit(request, {"result": "2B"}, by="maria")
    else:
        await handle.reject(request, by="maria")

    result = await handle.result()
    assert undone == (["2B", "1A"] if took_effect else ["1A"])
    assert [undo.outcome for undo in result.undos] == ["undone"] * len(undone)


async def test_parallel_calls_that_change_one_key_of_the_state_lose_nothing(site):
    together = asyncio.Barrier(5)
    runs = []

    @tool(read_only=True)
    async def count(ctx: ToolContext) -> int:
        runs.append(1)
        if len(runs) <= 5:
            await together.wait()
        ctx.state["n"] = ctx.state.get("n", 0) + 1
        return ctx.state["n"]

    @tool
    def total(ctx: ToolContext) -> int:
        return ctx.state["n"]

    model = ScriptedModel([call("count")] * 5, call("total"), echo)
    agent = Agent(name="a", model=model, tools=[count, total])

    assert (await (await site.host(agent)).run(agent, "Go")).output == "5"
    assert sorted(message.text for message in model.requests[1].messages[2:]) == list("12345")
    assert len(runs) == 9
