"""A late query could break a history on the earlier releases. docs/upgrading.md says what to do."""

import asyncio
import re
import uuid

import pytest
from temporalio.workflow import NondeterminismError

from agentturn.workflow_status import status_of
from tests.compatibility import in_flight
from tests.compatibility.releases import SECOND, old_worker
from tests.compatibility.replay import commands_of
from tests.compatibility.worker import worker
from tests.support.resets import reset
from tests.support.site import pending, until

pytestmark = pytest.mark.timeout(600)  # the first run installs the release


async def start(site, agent):
    body = {"agent": agent, "input": "Go.", "conversation_id": "c", "on_busy": "queue"}
    turn_id = str(uuid.uuid4())
    return await site.temporal.start_workflow("AgentTurn", body, id=turn_id, task_queue=site.queue)


async def timers_of(turn):
    events = (await turn.fetch_history()).events
    started = [e for e in events if e.HasField("timer_started_event_attributes")]
    return [e.timer_started_event_attributes.start_to_fire_timeout.ToSeconds() for e in started]


async def queued_and_queried_late(site):
    """Its timer fires while a query waits for a worker, which usually takes the query first."""

    async def sleeps_for_long():
        return max(await timers_of(turn), default=0) >= 3

    async def has_a_task():
        return not (await status_of(site.temporal, turn.id)).is_idle

    async def has_moved_on():
        return await timers_of(turn) != before

    async with old_worker(in_flight.__name__, site.env, SECOND):
        turn = await start(site, "checker")
        await until(sleeps_for_long)
    query = asyncio.create_task(turn.query("snapshot"))
    await until(has_a_task)
    before = await timers_of(turn)
    async with old_worker(in_flight.__name__, site.env, SECOND):
        await query
        await until(has_moved_on)
    return turn


async def event_that_fails_replay(turn):
    try:
        await commands_of([await turn.fetch_history()])
    except NondeterminismError as error:
        return int(re.search(r"HistoryEvent\(id: (\d+)", str(error))[1])
    return None


async def test_a_turn_that_a_query_broke_goes_on_after_a_reset(site, monkeypatch):
    monkeypatch.setenv("SITE", str(site.directory))
    async with old_worker(in_flight.__name__, site.env, SECOND):
        first = site.turns.get((await start(site, "cashier")).id)
        [request] = await pending(first)
    queued = await queued_and_queried_late(site)
    while not (broken := await event_that_fails_replay(queued)):
        await queued.terminate()
        queued = await queued_and_queried_late(site)

    async with worker(site.temporal, in_flight, site.env, "checkout"):
        await first.approve(request, by="maria")
        await reset(site, queued, lambda event: event.event_id == broken, reapply=True)

        assert (await site.turns.get(queued.id).result()).output == "Checked."
