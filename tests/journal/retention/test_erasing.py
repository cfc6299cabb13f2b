"""Erasing and deleting leave no copy: not in a fork, and not in a turn that the journal lacks."""

from datetime import timedelta

import pytest
from temporalio.client import Client
from temporalio.service import RetryConfig

from agentturn import Agent, AgentTurnError
from agentturn.embedded.server import DYNAMIC_CONFIG, temporal_server
from agentturn.testing import ScriptedModel
from agentturn.workflow_status import find_status
from tests.support.site import Site, until

ECHO = Agent(name="echo", model=ScriptedModel.answering(lambda r: r.messages[-1].text))


async def left_in_temporal(site, turn_ids):
    return {turn_id for turn_id in turn_ids if await find_status(site.temporal, turn_id)}


@pytest.mark.parametrize("conversation", [None, "c"])
async def test_erasing_takes_refused_delayed_and_unopened_turns(site, conversation):
    async def four_kinds(scope):
        turns, chat = site.turns.scoped(scope), {"conversation_id": "c"}
        async with site.worker(ECHO):
            active = await turns.start(ECHO, "Held.", paused=True, **chat)
            await active.wait()
            refused = await turns.run(ECHO, "Busy.", **chat)
            assert refused.code == "conversation_busy"
        delayed = await site.temporal.start_workflow(
            "AgentTurn",
            {"agent": "echo", "input": "Later.", "scope": scope, **chat},
            id=f"{site.queue}-{scope}",
            task_queue=site.queue,
            start_delay=timedelta(days=1),
        )
        return {active.id, refused.turn_id, delayed.id}

    erased, kept = await four_kinds("acme"), await four_kinds("acme-2")
    for scope, found in (("acme", erased), ("acme-2", kept)):
        found.add((await site.turns.scoped(scope).start(ECHO, "New.", conversation_id="c")).id)

    counts = await site.turns.scoped("acme").erase(conversation)

    assert (counts.turns, counts.terminated, counts.runs) == (4, 3, 4)

    async def only_the_others_are_left():
        return await left_in_temporal(site, erased | kept) == kept

    await until(only_the_others_are_left)


@pytest.mark.parametrize("how", ["delete_conversation", "erase"])
async def test_a_conversation_goes_with_its_forks_and_what_follows_them(site, how):
    turns = await site.host(ECHO)
    source = await turns.run(ECHO, "Secret.", conversation_id="c")
    other = await turns.run(ECHO, "Other.", conversation_id="other")
    fork = await turns.fork(source.turn_id, input="And?", conversation_id="copy")
    await fork.result()
    later = await turns.run(ECHO, "Go on.", conversation_id="copy")
    held = await turns.fork(later.turn_id, input="More?", paused=True)
    if how == "delete_conversation":
        with pytest.raises(AgentTurnError, match=f"or a fork of it, still has the turn {held.id}"):
            await turns.delete_conversation("c")
        await site.temporal.get_workflow_handle(held.id).terminate()

    gone = await getattr(turns, how)("c")

    assert getattr(gone, "turns", gone) == 4
    assert [record.turn_id for record in (await turns.turns()).items] == [other.turn_id]


async def test_erasing_keeps_within_temporals_limit_on_listing(tmp_path, monkeypatch):
    monkeypatch.setitem(DYNAMIC_CONFIG, "frontend.namespaceRPS.visibility", 1)
    async with temporal_server(ui=False) as server:
        client = await Client.connect(server.address, retry_config=RetryConfig(max_retries=1))
        async with Site(client, server.address, tmp_path) as site:
            acme = (await site.host(ECHO)).scoped("acme")
            for _ in range(8):
                await acme.run(ECHO, "Hello.")
            erased = await acme.erase()
            assert (erased.turns, erased.runs) == (8, 8)
