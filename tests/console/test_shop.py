"""The example shop in a browser: a customer's chat, and the staff who decide and take over."""

import base64

from playwright.async_api import expect

from activities.orders import get_order
from agents.customer_chat import triage
from agentturn.testing import ScriptedModel, serve
from demo import play_the_support_desk
from tests.support.pages import press, say

PHOTO = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
TOKENS = {
    "ada": {"name": "ada", "scope": "acme/ada", "staff": False, "agents": ["triage"]},
    "maria": {"name": "maria", "scope": "acme", "roles": ["manager", "support"]},
}


async def test_a_customer_from_triage_to_a_refund_a_person_and_the_next_conversation(
    site, open_office, browser, monkeypatch
):
    monkeypatch.setenv("ORDERS_DATABASE", str(site.directory / "orders.db"))
    faults = []

    async def sign_in(context, token, place):
        await context.request.post("api/session", data={"token": token})
        page = await context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        await page.goto(place)
        return page

    async def write(text, answer=None):
        await say(ada, text)
        await expect(ada.locator(".bubble.user").last).to_contain_text(text)
        if answer:
            await expect(answers.last).to_contain_text(answer)

    with serve(ScriptedModel.answering(play_the_support_desk, record=False)) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        await site.host(triage)
        async with (
            open_office(site, TOKENS) as office,
            await browser.new_context(base_url=office.url) as at_home,
            await browser.new_context(base_url=office.url) as at_work,
        ):
            ada = await sign_in(at_home, "ada", "#/chat")
            maria = await sign_in(at_work, "maria", "#/inbox")
            answers, holder = ada.locator(".bubble.assistant"), ada.locator(".holder")
            pending = ada.get_by_role("region", name="Pending").get_by_role("listitem")
            card = maria.locator(".request[data-status=open]")

            await write("Refund order 1042", "I have asked a manager")
            await expect(holder).to_have_text("Now with billing")
            await write("Can I return a lamp?", "within 30 days")
            await write("Remember that I work nights.", "I will remember")
            await expect(pending).to_contain_text(["Refund"])
            await expect(card).to_contain_text("Refund $129.00 of order 1042?")
            assert get_order("1042").refunded == 0

            await press(card, "Approve")
            await expect(answers.last).to_contain_text("Refunded $129.00 of order 1042")
            await expect(pending).to_have_count(0)
            assert get_order("1042").refunded == 129

            await write("I want a person")
            await expect(holder).to_have_text("Now with staff")
            await expect(ada.get_by_text("Waiting for a person to reply")).to_be_visible()
            await expect(card).to_contain_text("Refunded $129.00 of order 1042")
            photo = {"name": "dent.png", "mimeType": "image/png", "buffer": PHOTO}
            await ada.locator("input[type=file]").set_input_files(photo)
            await write("Look at this dent")
            await expect(card.locator("img")).to_have_js_property("naturalWidth", 1)
            await card.get_by_label("Reply", exact=True).fill("Sorry about the grinder.")
            await card.get_by_label("Hand the conversation back to billing").check()
            await press(card, "Send reply")
            await expect(ada.locator(".bubble.person")).to_contain_text("Sorry about the grinder.")
            await expect(holder).to_have_text("Now with billing")

            await write("Remind me to order beans.", "I will write to you")
            await expect(pending).to_contain_text(["Reminder"])
            await press(ada, "Cancel Reminder")
            await expect(pending).to_have_count(0)

            await maria.goto("#/store")
            await expect(maria.get_by_text("I work nights.")).to_be_visible()
            await ada.get_by_role("link", name="New chat").click()
            await expect(answers).to_have_count(0)
            await write("Hello", "You told me: I work nights.")
            await expect(holder).to_be_hidden()
    assert faults == []
