"""Priorities, and clients in sync code and in threads."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from inspect import signature

import httpx2
import pytest
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import Priority
from temporalio.worker import Worker

from agentturn import (
    Agent,
    AgentTurnError,
    AgentTurnPlugin,
    SyncTurnClient,
    SyncTurnHandle,
    TurnClient,
    TurnHandle,
    run_agent,
    tool,
)
from agentturn.client import stream
from agentturn.console import User, create_app
from agentturn.testing import ScriptedModel, call

URGENT = {"priority_key": 1, "fairness_key": "acme", "fairness_weight": 2.0}


@workflow.defn(sandboxed=False)
class Caller:
    @workflow.run
    async def run(self) -> str:
        return (await run_agent("lead", "Go", priority=Priority(**URGENT))).status


async def test_a_priority_reaches_activities_and_children_by_every_way_in(site):
    seen = []

    def replying(first):
        def answer(request):
            seen.append(activity.info().priority)
            return first if len(request.messages) == 1 else "Done."

        return ScriptedModel.answering(answer)

    helper = Agent(name="helper", description="Helps.", model=replying("Helped."))
    lead = Agent(
        name="lead", model=replying(call("helper", input="Help")), tools=[helper.as_tool()]
    )
    turns = site.turns
    # An activity that is handed straight to its worker waits in no queue, and is told no priority.
    async with Worker(
        site.temporal,
        task_queue=site.queue,
        workflows=[Caller],
        plugins=[AgentTurnPlugin([lead], database_url=site.url)],
        disable_eager_activity_execution=True,
    ):
        await turns.run("lead", "Go", priority=Priority(**URGENT))
        await site.temporal.execute_workflow(Caller.run, id=site.queue, task_queue=site.queue)
        app = create_app(turns, authenticate=lambda _: User("staff", staff=True))
        transport = httpx2.ASGITransport(app)
        async with httpx2.AsyncClient(transport=transport, base_url="http://127.0.0.1") as http:
            sent = await http.post(
                "/api/turns", json={"agent": "lead", "input": "Go", "priority": URGENT}
            )
        await turns.get(sent.json()["turn_id"]).result()

    assert seen == [Priority(**URGENT)] * 9


@pytest.mark.parametrize(
    "priority", [1, Priority(fairness_key="é" * 33), Priority(fairness_weight=-1), Priority(2**31)]
)
async def test_a_bad_priority_is_refused(site, priority):
    with pytest.raises(AgentTurnError, match="priority") as raised:
        await site.turns.start("lead", "Go", priority=priority)
    assert raised.value.code == "invalid_input"


async def test_threads_start_follow_and_approve_through_one_sync_client(site):
    @tool(approval=True)
    def pay() -> str:
        return "Paid."

    model = ScriptedModel.answering(lambda r: call("pay") if len(r.messages) == 1 else "Done.")
    await site.host(Agent(name="desk", model=model, tools=[pay]))

    async def connect():
        temporal = await Client.connect(site.address)
        return TurnClient(temporal, task_queue=site.queue, database_url=site.url)

    def visit(turns):
        handle = turns.start("desk", "Pay")
        request = next(e for e in handle.events() if e.type == "request_opened").request
        with pytest.raises(TimeoutError):
            handle.result(timeout=0.01)
        assert [item.turn_id for item in turns.inbox().items] == [handle.id]
        assert handle.send("Today", by="ann").outcome == "accepted"
        handle.approve(request, by="manager")
        assert list(handle.events())[-1].result.output == "Done."
        assert [(row.turn_id, row.by) for row in turns.audit()] == [(handle.id, "manager")]
        assert turns.fork(handle.id, input="Thanks").result().output == "Done."
        return handle.id

    def serve():
        with SyncTurnClient(connect) as turns, ThreadPoolExecutor() as threads:
            first, _ = threads.map(visit, [turns.scoped("a"), turns.scoped("b")])
            assert turns.get(first).result().status == "completed"
            with pytest.raises(AgentTurnError) as raised:
                turns.scoped("b").get(first).result()
            assert raised.value.code == "not_found"
        with pytest.raises(AgentTurnError, match="closed"):
            turns.inbox()

    await asyncio.to_thread(serve)


@pytest.mark.parametrize(
    ("awaiting", "blocking"), [(TurnClient, SyncTurnClient), (TurnHandle, SyncTurnHandle)]
)
def test_the_sync_classes_have_every_method_and_argument(awaiting, blocking):
    for name in (name for name in vars(awaiting) if not name.startswith("_")):
        members = (getattr(cls, name) for cls in (awaiting, blocking))
        theirs, ours = (signature(getattr(each, "fget", each)).parameters for each in members)
        assert list(theirs) == [parameter for parameter in ours if parameter != "timeout"], name


async def test_threads_with_loops_of_their_own_share_a_client(site, monkeypatch):
    monkeypatch.setattr(stream, "_QUIET_SECONDS", 3600)  # so only a write can wake a viewer
    following = threading.Barrier(4, timeout=60)

    async def answer(request):
        await release.wait()
        return request.messages[0].text

    async def visit(text):
        async for event in (await turns.start("desk", text)).events():
            if event.type == "model_started":
                await asyncio.to_thread(following.wait)
        return event.result.output

    release = asyncio.Event()
    turns = await site.host(Agent(name="desk", model=ScriptedModel.answering(answer)))
    visits = asyncio.gather(*(asyncio.to_thread(asyncio.run, visit(text)) for text in "abc"))
    await asyncio.to_thread(following.wait)
    release.set()

    assert await visits == ["a", "b", "c"]
