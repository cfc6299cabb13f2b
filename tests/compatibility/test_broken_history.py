"""A late query could break a history on the earlier releases. docs/upgrading.md says what to do."""

import asyncio
import re

import pytest

from agentturn.workflow_status import status_of
from tests.compatibility import in_flight
from tests.compatibility.releases import SECOND, old_worker, python_of
from tests.compatibility.worker import worker
from tests.support.resets import reset
from tests.support.site import pending, until

pytestmark = pytest.mark.timeout(600)  # the first run installs the release


async def start(site, agent, name):
    body = {"agent": agent, "input": name, "conversation_id": "c", "on_busy": "queue"}
    turn_id = f"{site.queue}-{name}"
    return await site.temporal.start_workflow("AgentTurn", body, id=turn_id, task_queue=site.queue)


async def timers_of(turn):
    events = (await turn.fetch_history()).events
    started = [e for e in events if e.HasField("timer_started_event_attributes")]
    return [e.timer_started_event_attributes.start_to_fire_timeout.ToSeconds() for e in started]


async def has_a_task(site, turn):
    return not (await status_of(site.temporal, turn.id)).is_idle


async def is_broken_by_a_query(site, turn):
    """The turn's timer fires while a query waits for a worker, which usually takes the query first.

    A queued turn doubles each wait. One that has acted on the old clock repeats the last.
    """
    query = asyncio.create_task(turn.query("snapshot"))
    await until(lambda: has_a_task(site, turn))
    before = await timers_of(turn)

    async def next_timers():
        return (await timers_of(turn))[len(before) :]

    async with old_worker(in_flight.__name__, site.env, SECOND):
        await query
        return (await until(next_timers))[0] == before[-1]


async def event_that_fails_replay(turn):
    for event in (await turn.fetch_history()).events:
        message = event.workflow_task_failed_event_attributes.failure.message
        if found := re.search(r"Nondeterminism.*HistoryEvent\(id: (\d+)", message):
            return int(found[1])
    return None


async def test_a_turn_that_a_query_broke_goes_on_after_a_reset(site, monkeypatch):
    monkeypatch.setenv("SITE", str(site.directory))
    await asyncio.to_thread(python_of, SECOND)

    async def sleeps_for_long():
        return max(await timers_of(queued), default=0) >= 3

    async with old_worker(in_flight.__name__, site.env, SECOND):
        first = await start(site, "cashier", "first")
        [request] = await pending(site.turns.get(first.id))
        queued = await start(site, "checker", "queued")
        await until(sleeps_for_long)
    while not await is_broken_by_a_query(site, queued):
        pass

    async with worker(site.temporal, in_flight, site.env, "checkout"):
        await site.turns.get(first.id).approve(request, by="maria")
        broken = await until(lambda: event_that_fails_replay(queued))
        await reset(site, queued, lambda event: event.event_id == broken, reapply=True)

        assert (await site.turns.get(queued.id).result()).output == "Checked."
