"""What a turn costs, in counts that the machine's speed does not change."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest
from temporalio import activity
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client, Interceptor, OutboundInterceptor
from temporalio.worker import Worker

from agentturn import Agent, AgentTurnPlugin, TurnClient, tool
from agentturn.activities.runtime import attempts
from agentturn.activities.step import stream
from agentturn.client import handle as handles
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.testing import ScriptedModel, call
from tests.support.commits import counting_commits
from tests.support.site import events_of, snapshot_where, until


@tool(read_only=True)
async def look_up() -> str:
    return "Found."


@tool(approval=True)
async def refund() -> str:
    return "Refunded."


class Counting(Interceptor):
    def __init__(self):
        self.calls, self.eager = Counter(), []

    def intercept_client(self, next):
        counting = self

        class Calls(OutboundInterceptor):
            async def start_workflow(self, input):
                counting.eager.append(input.request_eager_start)
                return await super().start_workflow(input)

            async def describe_workflow(self, input):
                counting.calls["describe"] += 1
                return await super().describe_workflow(input)

            def fetch_workflow_history_events(self, input):
                counting.calls["history"] += 1
                return super().fetch_workflow_history_events(input)

        return Calls(next)


@pytest.fixture
async def counted(site):
    """A client on the workers' connection, and the count of its calls to Temporal."""
    counting = Counting()
    temporal = Client(**site.temporal.config() | {"interceptors": [counting]})
    async with TurnClient(temporal, task_queue=site.queue, database_url=site.url) as turns:
        yield turns, counting


async def test_a_quick_step_commits_once_and_keeps_its_events(site, monkeypatch):
    monkeypatch.setattr(stream, "_OPENING_SECONDS", 60)  # so that it is quick on a slow machine too
    agent = Agent(name="a", model=ScriptedModel(call("look_up"), "Done."), tools=[look_up])
    turns = await site.host(agent)

    with counting_commits(site.directory / "journal.db") as commits:
        handle = await turns.start(agent, "Go")
        await handle.result()
        assert commits() == 6  # opening, two replies, the call's start and result, and closing

    assert " ".join(event.type for event in await events_of(handle)) == (
        "turn_started step_started model_started model_completed tool_called tool_started "
        "tool_result step_completed step_started model_started text_delta model_completed "
        "step_completed turn_ended"
    )


async def test_a_slow_step_is_announced_while_its_model_works(site):
    seen = asyncio.Event()

    async def answer(request):
        await seen.wait()
        return "Done."

    turns = await site.host(Agent(name="a", model=ScriptedModel(answer)))

    kinds = []
    async for event in (await turns.start("a", "Go")).events():
        kinds.append(event.type)
        if event.type == "model_started":
            seen.set()

    assert kinds.count("step_started") == kinds.count("model_started") == 1


async def test_an_interrupt_stops_a_model_call_that_was_not_announced_yet(site, monkeypatch):
    monkeypatch.setattr(attempts, "_ASKED_PER_POLL", 0)  # as on a worker with very many calls
    held, seen = [], []
    monkeypatch.setattr(stream.Stream, "_write_with_next_batch", lambda s, **_: held.append(s))

    async def endless(request):
        seen.append("asked")
        try:
            await asyncio.Event().wait()
        finally:
            seen.append("dropped")

    async def answer(request):
        held[0]._start_writing()
        await until(lambda: "dropped" in seen)
        return "Done."

    agent = Agent(name="a", model=ScriptedModel(endless, answer))
    turns = await site.host(agent, heartbeat_timeout=timedelta(hours=1))
    handle = await turns.start(agent, "Go")
    await until(lambda: seen)

    await handle.send("No, stop.", by="ann", interrupt=True)

    assert (await handle.result()).output == "Done."
    assert len(await events_of(handle, "step_started")) == 1


async def test_a_caller_asks_temporal_nothing_while_its_turn_works(site, counted, monkeypatch):
    async def counting_looks(journal, turn_id):
        looks.append(await look(journal, turn_id))
        return looks[-1]

    async def answer(request):
        looks.append("asked")
        await until(lambda: looks.count(True) >= 2)
        return call("refund")

    (turns, counting), looks, look = counted, [], ScopedJournal.goes_on_by_itself
    monkeypatch.setattr(ScopedJournal, "goes_on_by_itself", counting_looks)
    monkeypatch.setattr(handles, "_ASK_SECONDS", 3600)
    await site.host(Agent(name="a", model=ScriptedModel(answer), tools=[refund]))
    handle = await turns.start("a", "Go")
    await until(lambda: looks)

    assert (await handle.wait()).status == "waiting_for_approval"
    assert counting.calls["describe"] == looks.count(False)


async def test_a_scoped_client_reads_a_runs_scope_once(site, counted):
    turns, counting = counted
    handle = await (tenant := turns.scoped("acme")).start("a", "Go")

    for _ in range(3):
        await tenant.temporal.get_workflow_handle(handle.id).describe()

    assert counting.calls == {"describe": 3, "history": 1}


async def test_only_a_running_worker_is_handed_a_turn_whose_place_does_not_matter(site, counted):
    turns, counting = counted
    await turns.start("a", "No worker runs.")
    async with site.worker(Agent(name="a", model=ScriptedModel.answering(lambda _: "Done."))):
        assert (await turns.run("a", "Go")).output == "Done."
        await turns.run("a", "Go", conversation_id="c", on_busy="queue")
        await turns.run("a", "Go", priority={"priority_key": 5})
    await turns.start("a", "The worker has stopped.")

    assert counting.eager == [False, True, False, False, False]


async def test_a_worker_that_drains_is_handed_no_turn(site):
    async def was_handed_over(handle):
        first, *_ = (await site.temporal.get_workflow_handle(handle.id).fetch_history()).events
        return first.workflow_execution_started_event_attributes.eager_execution_accepted

    async def answer(request):
        asked.set()
        await activity.wait_for_worker_shutdown()
        late.append(await site.turns.start("a", "Too late."))
        return "Done."

    asked, late = asyncio.Event(), []
    plugins = [
        AgentTurnPlugin([Agent(name="a", model=ScriptedModel(answer))], database_url=site.url)
    ]
    drain = {"graceful_shutdown_timeout": timedelta(minutes=1)}
    async with Worker(site.temporal, task_queue=site.queue, plugins=plugins, **drain) as worker:
        await until(lambda: worker.is_running)
        early = await site.turns.start("a", "Go")
        await asked.wait()

    assert await was_handed_over(early) and not await was_handed_over(late[0])


async def test_a_turn_far_back_in_a_queue_sleeps_until_it_is_woken(site):
    turns = await site.host(Agent(name="a", model=ScriptedModel.answering(lambda _: "Done.")))
    first = await turns.start("a", "Go", conversation_id="c", paused=True)
    *_, last = [await turns.start("a", "Go", conversation_id="c", on_busy="queue") for _ in "1234"]
    await snapshot_where(last, lambda now: "Queued behind" in (now.reason or ""))

    await first.resume()

    assert (await last.result()).output == "Done."
    history = await site.temporal.get_workflow_handle(last.id).fetch_history()
    timers = [e for e in history.events if e.event_type == EventType.EVENT_TYPE_TIMER_STARTED]
    assert timers[0].timer_started_event_attributes.start_to_fire_timeout.seconds >= 50
