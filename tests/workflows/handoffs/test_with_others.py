"""Handoffs beside background calls, the command line, a codec, pruning and erasing."""

from dataclasses import replace
from datetime import timedelta

from agentturn import Agent
from agentturn.testing import ScriptedModel, call
from tests.cli.running import Shell
from tests.journal.db.test_codecs import Keyring, with_codec
from tests.support.dumps import journal_bytes
from tests.support.site import Site, pending, until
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


async def test_staff_reply_on_the_command_line(site):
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
    assert (await turns.conversations(**CHAT)).items[0].agent == "billing"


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
