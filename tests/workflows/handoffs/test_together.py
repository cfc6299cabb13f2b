"""Handoffs, people, background calls, toolsets and files in one conversation, under a codec."""

import json
from dataclasses import replace

import pytest
from temporalio.client import Client
from temporalio.converter import DataConverter

from agentturn import Agent, Allow, Ask, Media, Person, Price, SpendLimit, ToolContext, tool
from agentturn.journal.db import tables
from agentturn.replay import Case, check, replay
from agentturn.testing import ScriptedModel, serve
from agentturn.toolsets import Notes, Reminders, ToolSearch
from tests.activities.follow_ups.cast import follow_up_of, follow_ups_in, obey, order, waiting
from tests.journal.db.test_codecs import Keyring
from tests.support.site import Site, until

CHAT = {"conversation_id": "c", "on_busy": "steer", "started_by": "ada"}
STAFF = Person("staff", role="support")
REMIND = ["remind", {"text": "Hi", "in_minutes": 999}]


class Shop:
    def __init__(self, approval=Ask(role="manager"), has_refund=True):  # noqa: B008
        self.paid = []
        self.model = ScriptedModel.answering(obey)
        self.model.name = "clerk"

        @tool(background=True, approval=approval, undo=lambda *_: self.paid.pop())
        async def refund(ctx: ToolContext, amount: int) -> str:
            """Pay money back."""
            files = [file for message in await ctx.history() for file in message.media]
            self.paid.append((amount, [await ctx.read_file(file) for file in files]))
            await ctx.store.put("refunded", amount)
            return f"Secretly paid {amount}"

        search = ToolSearch([refund] if has_refund else [])
        self.billing = Agent(
            name="billing",
            model=self.model,
            tools=[search, Notes(), Reminders()],
            handoffs=[STAFF, "triage"],
        )
        self.triage = Agent(
            name="triage", model=self.model, tools=[Notes()], handoffs=[self.billing, STAFF]
        )


@pytest.fixture
async def site(server, tmp_path):
    converter = replace(DataConverter.default, payload_codec=Keyring(7, {7}))
    temporal = await Client.connect(server.address, data_converter=converter)
    async with Site(temporal, server.address, tmp_path) as made:
        yield made


async def ask_for_a_refund(turns, amount=40):
    await turns.run("triage", order("transfer_to_billing"), **CHAT)
    await turns.run("triage", order("search_tools", query="refund"), **CHAT)
    await turns.run("triage", order("refund", amount=amount), **CHAT)
    [item] = await waiting(turns)
    return item


async def reply_request(turns, text=""):
    """The open request for a person's reply, once its last message has `text`."""

    async def look():
        found = (await turns.inbox(kind="reply")).items
        return [each for each in found if text in each.arguments["messages"][-1]["text"]]

    [request] = await until(look, 30)
    return request


async def answer(turns, request, text, **more):
    await turns.decide(request.request_id, "submit", values={"text": text} | more, by="maria")
    return await turns.get(request.turn_id).result()


async def missing(turns, agent):
    """The open turns that need an agent which a worker with only this one would lack."""
    return {each.turn_id for each in await check(turns, agent) if each.code == "agent_missing"}


async def test_a_refund_outlasts_a_deploy_while_a_person_has_the_conversation(site, tmp_path):
    turns = site.turns.scoped("acme/ada")
    async with site.worker(Shop().triage):
        photo = await turns.upload(b"Secret dent", "image/png", name="dent.png")
        await turns.run("triage", ["Look", photo], **CHAT)
        await turns.run("triage", order("remember", text="Secretly works nights"), **CHAT)
        item = await ask_for_a_refund(turns)
        both = json.dumps([REMIND, ["transfer_to_staff", {}]])
        await turns.run("triage", both, **CHAT)
        reminder_id = (await waiting(turns, 2))[1].turn_id
        await turns.start("triage", ["And this", photo], **CHAT)
        request = await reply_request(turns, "And this")
        said = request.arguments["messages"][-1]
        [file] = (await turns.message(said["id"])).media
        assert await turns.read_file(file) == b"Secret dent"

    shop = Shop()
    assert await check(turns, shop.triage) == []
    [problem] = await check(turns, Shop(has_refund=False).triage)
    assert (problem.turn_id, problem.code) == (item.turn_id, "tool_missing")
    only_triage = replace(shop.triage, handoffs=[STAFF])
    assert await missing(turns, only_triage) == {item.turn_id, request.turn_id}
    only_billing = replace(shop.billing, handoffs=[STAFF])
    assert await missing(turns, only_billing) == {item.turn_id, reminder_id}

    await site.host(shop.triage)
    await turns.decide(item.pending[0].request_id, "approve", by="omar", arguments={"amount": 30})
    request = await reply_request(turns, "Secretly paid 30")
    assert shop.paid == [(30, [b"Secret dent"])]
    assert (await answer(turns, request, "Paid.", hand_back=True)).output == "Paid."
    assert (await turns.run("triage", "Thanks", **CHAT)).output == "Thanks"
    last = shop.model.requests[-1]
    assert len(follow_ups_in(last)) == 1 and "works nights" in last.messages[0].text
    assert [spec.name for spec in last.tools][-1] == "refund"

    cases = []
    for record in (await turns.turns()).items:
        if record.status != "steered" and record.kind in (None, "follow_up"):
            (await turns.export(record.turn_id)).save(tmp_path / "case.json")
            cases.append(Case.load(tmp_path / "case.json"))
    for live in (False, True):
        report = await replay(cases, Shop().triage, live=live)
        assert report.differences == [], str(report)
    [found] = (await replay(cases, Shop(Allow()).triage)).regressions
    assert (found.tool, found.before, found.after) == ("refund", "asked", "allowed")
    assert all(b"Secret" not in file.read_bytes() for file in tmp_path.glob("journal.db*"))


async def test_follow_ups_reach_a_person_and_the_agent_that_gets_the_turn_back(site):
    turns = (await site.host((shop := Shop()).triage)).scoped("acme/ada")
    item = await ask_for_a_refund(turns)
    await turns.run("triage", order("transfer_to_staff"), **CHAT)
    await answer(turns, await reply_request(turns), "I will look.")
    await turns.decide(item.pending[0].request_id, "approve", by="omar")
    request = await reply_request(turns, "Secretly paid")
    await turns.decide(request.request_id, "reject", by="maria")
    assert "handed back to billing" in (await follow_up_of(turns, item.turn_id)).output
    assert len(follow_ups_in(shop.model.requests[-1])) == 1

    await turns.run("triage", order("refund", amount=5), **CHAT)
    [item] = await waiting(turns)
    fork = await turns.fork((await turns.turns(conversation_id="c")).items[0].turn_id, input="Hi")
    assert (await fork.result()).output == "Hi"
    assert "cancel_pending" not in [spec.name for spec in shop.model.requests[-1].tools]
    await turns.run("triage", order("transfer_to_triage"), **CHAT)
    assert "refund" not in [spec.name for spec in shop.model.requests[-1].tools]
    cancelled = await turns.run("triage", order("cancel_pending", id=item.turn_id), **CHAT)
    assert "is cancelled" in cancelled.output


async def test_a_person_learns_that_a_refund_they_were_told_of_is_undone(site):
    turns = (await site.host((shop := Shop(Allow())).billing, shop.triage)).scoped("acme/ada")
    await turns.run("billing", order("search_tools", query="refund"), **CHAT)
    both = json.dumps([["refund", {"amount": 4}], ["transfer_to_staff", {}]])
    turn = await turns.start("billing", both, **CHAT)
    await reply_request(turns, "paid 4")
    await turn.cancel()
    assert ([undo.outcome for undo in (await turn.result()).undos], shop.paid) == (["undone"], [])
    [request] = (await turns.run("billing", "Well?", **CHAT)).pending
    paid, ending, _ = request.arguments["messages"][-3:]
    assert (paid["role"], ending["role"]) == ("follow_up", "ending")
    assert "were undone" in ending["text"]


async def test_a_background_result_that_the_model_cannot_read_is_still_told(site, monkeypatch):
    @tool(background=True, approval=True)
    def record_call() -> Media:
        return Media.from_bytes(b"\xff", "audio/wav")

    with serve(ScriptedModel.answering(obey)) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        model = "openai:scripted"  # the Responses API, which takes no audio
        turns = await site.host(Agent(name="desk", model=model, tools=[record_call]))
        await turns.run("desk", order("record_call"), **CHAT)
        [item] = await waiting(turns)
        await turns.decide(item.pending[0].request_id, "approve", by="omar")
        told = await follow_up_of(turns, item.turn_id)
    assert "audio/wav content, which you cannot read" in told.output


async def test_past_the_spend_limit_no_outcome_is_lost_and_erasing_leaves_nothing(site):
    most = [1000]
    limit = SpendLimit(lambda ctx: most[0])
    prices = {"clerk": Price(input=5, output=25)}
    await site.host((shop := Shop()).triage, middleware=[limit], prices=prices)
    turns = site.turns.scoped("acme/ada")
    await turns.run("triage", ["Look", await turns.upload(b"dent", "image/png")], **CHAT)
    await turns.run("triage", order("remember", text="Works nights"), **CHAT)
    item = await ask_for_a_refund(turns)

    most[0] = 0
    await turns.decide(item.pending[0].request_id, "approve", by="omar")
    assert (await follow_up_of(turns, item.turn_id)).code == "spend_limit"
    most[0] = 1000
    both = json.dumps([["refund", {"amount": 5}], REMIND])
    await turns.run("triage", both, **CHAT)
    assert "paid 40" in follow_ups_in(shop.model.requests[-1])[0]
    await turns.run("triage", order("transfer_to_staff"), **CHAT)
    most[0] = 0
    assert (await answer(turns, await reply_request(turns), "Hello.")).status == "completed"
    await turns.run("triage", "Still there?", **CHAT)
    await waiting(turns, 2)

    erased = await site.turns.scoped("acme").erase()
    assert (erased.terminated, erased.values) == (3, 2)

    def tables_with_rows(tx):
        return {t for t in tables.metadata.tables.values() if tx.execute(t.select()).first()}

    assert await site.turns._journal.read(tables_with_rows) == {tables.identity, tables.agents}
