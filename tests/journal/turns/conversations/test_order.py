"""Queued turns run in the order sent, and do not wait for one that is gone."""

import asyncio
from contextlib import suppress
from datetime import timedelta

import pytest
from temporalio.service import RPCError

from agentturn import Agent
from agentturn.activities.lifecycle import backlog
from agentturn.journal.turns import turns as journal_turns
from agentturn.testing import ScriptedModel
from tests.journal.turns.conversations.test_turns import queued, seen
from tests.support.site import pending, until


async def test_messages_sent_while_no_worker_runs_keep_their_order(site, desk):
    async def send(text, **fields):
        body = {"agent": "desk", "input": text, "conversation_id": "c", "on_busy": "queue"} | fields
        turn_id = f"{site.queue}-{text}"
        await site.temporal.start_workflow("AgentTurn", body, id=turn_id, task_queue=site.queue)
        return site.turns.get(turn_id)

    handles = [await site.turns.start("desk", "0", conversation_id="c")]
    await send("unknown", agent="nobody")
    await send("malformed", nonsense=1)
    await (await send("withdrawn")).cancel()
    for n in range(1, 8, 2):
        handles.append(await send(str(n)))
        handles.append(
            await site.turns.start("desk", str(n + 1), conversation_id="c", on_busy="queue")
        )

    async def all_are_listed():
        return (await site.temporal.count_workflows(f"TaskQueue='{site.queue}'")).count == 12

    await until(all_are_listed)
    await site.host(agent := desk())
    assert {(await handle.result()).status for handle in handles} == {"completed"}
    assert seen(agent)[::2] == list("012345678")


async def test_a_new_worker_lists_turns_only_back_to_where_the_wait_began(site, monkeypatch):
    async def counted(*args, **options):
        async for page in pages(*args, **options):
            listed.extend(page)
            yield page

    async def all_are_listed():
        return (await site.temporal.count_workflows(f"TaskQueue='{site.queue}'")).count == 13

    listed, pages = [], backlog.pages
    monkeypatch.setattr(backlog, "pages", counted)
    monkeypatch.setattr(backlog, "_PAGE", 2)
    monkeypatch.setattr(backlog, "_LATE", timedelta(minutes=1))  # also on a slow machine
    echo = Agent(name="echo", model=ScriptedModel.answering(lambda r: r.messages[-1].text))
    async with site.worker(echo):
        for _ in range(8):
            await site.turns.run(echo, "Parked", paused=True)
    body = {"agent": "echo", "conversation_id": "c", "on_busy": "queue"}
    for text in "01234":
        await site.temporal.start_workflow(
            "AgentTurn", body | {"input": text}, id=site.queue + text, task_queue=site.queue
        )
    await until(all_are_listed)

    turns = await site.host(echo)

    await asyncio.gather(*(turns.get(site.queue + text).result() for text in "01234"))
    assert seen(echo)[::2] == list("01234")
    assert 0 < len({turn.id for turn in listed}) <= 8


@pytest.mark.parametrize("gone", ["active", "queued"])
async def test_a_turn_that_has_waited_long_goes_on_when_one_ahead_is_terminated(
    site, desk, monkeypatch, gone
):
    monkeypatch.setattr("agentturn.workflows.turn.pause_after", lambda stalls: 3600)
    turns = await site.host(desk())
    parked = await turns.start("desk", "Refund", conversation_id="c")
    [request] = await pending(parked)
    lost, last = [await queued(turns, text) for text in ("No", "Last")]
    await site.temporal.get_workflow_handle(lost.id).terminate()
    if gone == "active":
        await site.temporal.get_workflow_handle(parked.id).terminate()
    else:
        await parked.approve(request, by="maria")
    assert (await asyncio.wait_for(last.result(), 30)).output == "Re: Last"


@pytest.mark.parametrize("together", [False, True])
async def test_messages_that_one_client_queues_quickly_keep_their_order(
    site, monkeypatch, together
):
    monkeypatch.setattr("agentturn.workflows.turn.pause_after", lambda stalls: 3600)
    echo = Agent(name="echo", model=ScriptedModel.answering(lambda r: r.messages[-1].text))
    turns, texts = await site.host(echo), [str(n) for n in range(20 if together else 200)]
    gate = await turns.start(echo, "Wait.", conversation_id="c", paused=True)
    starts = [turns.start(echo, text, conversation_id="c", on_busy="queue") for text in texts]
    handles = await asyncio.gather(*starts) if together else [await start for start in starts]

    async def line():
        await asyncio.sleep(0.2)
        found = (await turns._journal.read(journal_turns.roots, None, 500)).items
        return len(found) > len(texts) and [record.preview for record in reversed(found)]

    assert await until(line) == ["Wait.", *texts]
    await gate.resume()
    assert (await handles[0].result()).output == "0"
    for handle in reversed(handles[1:]):
        with suppress(RPCError):  # it has ended
            await site.temporal.get_workflow_handle(handle.id).terminate()
