"""A customer whose conversation is handed on, and the staff who take it over."""

import pytest
from playwright.async_api import expect

from tests.console.conftest import _office
from tests.support.pages import press, say
from tests.support.site import Site, events_of, pending
from tests.workflows.handoffs.cast import AGENTS

TOKENS = {
    "ana": {"name": "ana", "scope": "acme/ana", "staff": False, "agents": ["triage"]},
    "maria-token": {"name": "maria", "roles": ["support"]},
    "omar-token": {"name": "omar", "roles": ["manager"]},
}
ANA = {"Authorization": "Bearer ana"}


@pytest.fixture(scope="module")
async def office(server, temporal, tmp_path_factory):
    async with Site(temporal, server.address, tmp_path_factory.mktemp("desk")) as site:
        await site.host(*AGENTS)
        async with _office(site, TOKENS) as made:
            yield made


async def test_a_customer_reaches_other_agents_only_through_handoffs(office):
    http = office.nobody

    def start(agent, text):
        body = {"agent": agent, "input": text, "conversation_id": "api"}
        return http.post("/api/turns", json=body, headers=ANA)

    turn = office.turns.get((await start("triage", "charged, a human please")).json()["turn_id"])
    [request] = await pending(turn)
    for agent in ("billing", "staff", "faq"):
        assert (await start(agent, "Let me in")).status_code == 404
    path = f"/api/requests/{request.request_id}/decide"
    reply = {"action": "submit", "values": {"text": "Refunded.", "hand_back": True}}
    assert (await http.post(path, json=reply, headers=ANA)).status_code == 404
    assert (await office.omar.post(path, json=reply)).status_code == 403
    assert (await office.maria.post(path, json=reply)).status_code == 200
    await events_of(turn)

    paths = ["conversations?conversation_id=api", "conversations/api/timeline"]
    paths += [f"turns/{turn.id}", f"turns/{turn.id}/events"]
    seen = [await http.get(f"/api/{path}", headers=ANA) for path in paths]
    [conversation] = seen[0].json()["items"]
    assert (conversation["first_agent"], conversation["agent"]) == ("triage", "billing")
    said = {"role": "assistant", "content": "Refunded.", "person": "staff"}
    assert seen[1].json()["items"][-1]["message"] == said
    assert seen[3].text.count('"to_person"') == 3
    for private in ("maria", "A double charge", "They ask for a human"):
        assert not any(private in answer.text for answer in seen)


async def test_staff_see_a_message_that_was_queued_just_before_the_handoff(page, office):
    chat = {"conversation_id": "quick", "on_busy": "queue"}
    request = await office.parked("I was charged twice, a human please", "triage", **chat)
    queued = await office.start("It is order B-2", "triage", **chat)
    await page.goto(f"#/requests/{request['request_id']}")
    await expect(page.locator(".unread q")).to_have_text("It is order B-2")
    for turn_id in (queued, request["turn_id"]):
        await office.turns.get(turn_id).cancel()
        await office.ended(turn_id)


async def test_staff_take_over_a_customers_chat_and_hand_it_back(browser, home, page):
    async with await browser.new_context(base_url=home) as context:
        await context.request.post("api/session", data={"token": "ana"})
        chat = await context.new_page()

        async def write(text):
            await say(chat, text)
            await expect(chat.locator(".bubble.user").last).to_contain_text(text)

        await chat.goto("#/chat")
        await expect(chat.get_by_role("heading", name="Talk to triage")).to_be_visible()
        await write("I was charged twice")
        await expect(chat.locator(".holder")).to_have_text("Now with billing")
        await write("Get me a human")
        await expect(chat.get_by_text("Waiting for a person to reply")).to_be_visible()
        await expect(chat.locator(".holder")).to_have_text("Now with staff")

        await page.goto("#/inbox")
        card = page.locator(".request[data-status=open]")
        await expect(card).to_contain_text("billing: I was charged twice")
        await card.get_by_label("Reply", exact=True).fill("I have refunded it.")
        await write("It is order A-1")
        await expect(card.locator(".said", has_text="It is order A-1")).to_be_visible()
        await expect(page.locator(".request")).to_have_count(1)
        await expect(card.get_by_label("Reply", exact=True)).to_have_value("I have refunded it.")
        await card.get_by_label("Hand the conversation back to billing").check()
        await press(card, "Send reply")

        reply = chat.locator(".bubble.person")
        await expect(reply).to_have_text("A person from staffI have refunded it.")
        await expect(chat.locator(".holder")).to_have_text("Now with billing")
        await chat.reload()
        await expect(chat.locator(".holder")).to_have_text("Now with billing")
        await write("Thanks")
        await expect(chat.locator(".bubble.assistant").last).to_have_text("billing: Thanks")
        await expect(reply).to_have_count(1)
