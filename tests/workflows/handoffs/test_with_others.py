"""Handoffs beside background calls, other clients, a codec, restores, pruning and erasing."""

import asyncio
from dataclasses import replace
from datetime import timedelta

from agentturn import Agent, SyncTurnClient, TurnClient, tool
from agentturn.testing import ScriptedModel, call
from tests.cli.running import Shell
from tests.journal.db.test_codecs import Keyring, with_codec
from tests.journal.recovery.shop import asked, backup
from tests.support.dumps import journal_bytes
from tests.support.site import Site, pending, snapshot_where, until
from tests.workflows.handoffs.cast import AGENTS, refund, staff, triage

CHAT = {"conversation_id": "c"}
WANTS_A_HUMAN = "I was charged twice. Get me a human"


async def test_a_background_call_keeps_its_agent_and_its_outcome_goes_to_the_person(site):
    later = replace(refund, background=True)
    model = ScriptedModel([call("refund", order="A-1"), call("transfer_to_staff")])
    billing = Agent(name="billing", model=model, tools=[later], handoffs=[staff])
    turns = await site.host(replace(triage, handoffs=[billing]))

    async def only(kind):
        async def listed():
            return (await turns.inbox(kind=kind)).items

        [request] = await until(listed)
        return request

    turn = await turns.start("triage", "I was charged twice", **CHAT)
    await turn.submit(await only("reply"), {"text": "A manager will decide."}, by="maria")
    await turn.result()
    approval = await only("approval")
    assert approval.agent == "billing"
    await turns.decide(approval.request_id, "approve", by="omar")
    request = await only("reply")
    news = request.arguments["messages"][-1]
    assert (request.agent, news["role"]) == ("staff", "follow_up")
    assert "billing refunded A-1." in news["text"]


async def test_staff_reply_on_the_command_line_and_with_the_sync_client(site):
    turns = await site.host(*AGENTS)
    turn = await turns.start("triage", WANTS_A_HUMAN, **CHAT)
    [request] = await pending(turn)
    async with Shell(site.directory, site.env) as shell:
        assert f"User: {WANTS_A_HUMAN}" in (await shell.run("inbox", "--kind", "reply")).out
        await shell.run(
            "submit", request.request_id, "Refunded.", "hand_back=true", "--by", "maria"
        )
        assert (await turn.result()).output == "Refunded."
        shown = (await shell.run("show", turn.id)).out
    assert "maria, as staff: Refunded." in shown
    assert "Handed to     staff" in shown

    async def connect():
        return TurnClient(site.temporal, task_queue=site.queue, database_url=site.url)

    def go_on():
        with SyncTurnClient(connect) as client:
            has_it = client.conversations(**CHAT).items[0].agent
            waiting = client.run("triage", "A human again", **CHAT)
            handle = client.get(waiting.turn_id)
            handle.submit(waiting.pending[0], {"text": "Yes?"}, by="maria")
            return has_it, handle.result().output

    assert await asyncio.to_thread(go_on) == ("billing", "Yes?")


async def test_after_a_restore_the_turn_goes_on_as_the_agent_that_the_journal_has(site):
    turns = await site.host(*AGENTS)
    turn = await turns.start("triage", WANTS_A_HUMAN, **CHAT)
    [first] = await pending(turn)
    restore = await backup(site)
    await turn.send("Hello?", by="ann", command_id="1")
    await snapshot_where(turn, lambda now: now.pending and now.pending[0] != first)
    await restore()
    await turns.recover(settle=True)

    async def asked_again():
        [request] = await asked(turns, turn.id, "reply")
        return request.request_id != first.request_id and request

    request = await until(asked_again)
    assert (request.agent, request.arguments["messages"][-1]["text"]) == ("staff", "Hello?")
    await turn.submit(request, {"text": "Hello.", "hand_back": True}, by="maria")
    assert (await turn.result()).output == "Hello."
    assert (await turns.run("triage", "Thanks", **CHAT)).output == "billing: Thanks"


async def test_a_lost_call_of_a_later_agent_is_not_run_or_undone_by_the_earlier_one(site):
    undone = []

    def booking(owner):
        @tool(undo=lambda ctx, call, result: undone.append((owner, ctx.agent)))
        def book() -> str:
            return f"{owner} booked."

        return book

    model = ScriptedModel(call("book"), call("refund", order="A-1"))
    billing = Agent(name="billing", version="2", model=model, tools=[booking("billing"), refund])
    turns = await site.host(replace(triage, tools=[booking("triage")], handoffs=[billing]))
    turn = await turns.start("triage", "charged", paused=True)
    await turn.wait()
    restore = await backup(site)
    await turn.resume()
    await asked(turns, turn.id, "approval")
    await restore()
    await turns.recover(settle=True)

    [request] = await asked(turns, turn.id, "unknown_outcome")
    assert (await turns.decide(request.request_id, "approve", by="sam")).code == "wrong_action"
    assert "billing made the call" in request.message
    await turn.pause()
    await turn.submit(request, {"result": "Booked."}, by="sam")
    await snapshot_where(turn, lambda now: now.status == "paused")
    await turn.cancel()
    await turn.result()
    assert undone == [("billing", "billing")]


async def test_a_turn_waits_for_a_worker_that_has_the_next_agent(site):
    known = {"triage": replace(triage, handoffs=["billing"])}
    turns = await site.host(loader=lambda name, version: known.get(name))
    turn = await turns.start("triage", "charged")
    await snapshot_where(turn, lambda now: "hosts the agent 'billing'" in (now.reason or ""))
    known["billing"] = Agent(name="billing", model=ScriptedModel("Here."))
    await turn.resume()
    assert (await turn.result()).output == "Here."


async def test_under_a_codec_on_postgresql_until_it_is_pruned_and_erased(
    server, temporal, postgres, tmp_path
):
    plain = Site(temporal, server.address, tmp_path, await postgres.create_database())
    async with with_codec(plain, Keyring(1, [1])) as site:
        turns = (await site.host(*AGENTS)).scoped("acme")
        first = await turns.start("triage", WANTS_A_HUMAN, **CHAT)
        await first.submit((await pending(first))[0], {"text": "Which order?"}, by="maria")
        await first.result()
        stored = await journal_bytes(site.url)
        assert not any(said in stored for said in (b"charged", b"ask for a", b"Which order"))

        second = await turns.start("triage", "A-1", **CHAT)
        [request] = await pending(second)
        await turns.prune(timedelta(0))
        await second.submit(request, {"text": "Done.", "hand_back": True}, by="maria")
        await second.result()
        assert (await turns.run("triage", "Thanks", **CHAT)).output == "billing: Thanks"
        await turns.erase("c")
        assert (await turns.run("triage", "Hello", **CHAT)).output == "triage: Hello"
