"""Background calls and reminders over HTTP, on the command line and in the chat."""

import re
import sys
from dataclasses import replace

from playwright.async_api import expect

from agentturn.testing import ScriptedModel, call
from tests.activities.follow_ups.cast import Desk, say, waiting
from tests.console.desk import TOKENS
from tests.support.pages import press
from tests.support.processes import start_process

KIM = {"kim-token": {"name": "kim", "staff": False, "scope": "acme/kim", "agents": ["desk"]}}


async def test_a_customer_sees_what_is_pending_and_is_told_without_a_reload(
    site, open_office, browser
):
    agent = replace(Desk().agent, model=ScriptedModel.answering(_answer))
    turns = (await site.host(agent)).scoped("acme/kim")
    async with (
        open_office(site, TOKENS | KIM) as office,
        await browser.new_context(base_url=office.url) as context,
    ):
        await context.request.post("api/session", data={"token": "kim-token"})
        page = await context.new_page()
        await page.set_viewport_size({"width": 360, "height": 700})
        await say(turns, "My money back, please", started_by="kim")
        refund, reminder = await waiting(turns, 2)
        await page.goto("#/chat/c")
        lines = page.get_by_role("region", name="Pending").get_by_role("listitem")
        await expect(lines).to_have_text(["RefundIn progressCancel", "Reminderin 1 dayCancel"])
        assert await page.evaluate("document.documentElement.scrollWidth") == 360

        staff = await office.maria.get("/api/conversations/c/follow-ups?scope=acme/kim")
        assert [item["text"] for item in staff.json()] == ['{"amount":40}', "Private"]
        listed = await _command(site, "follow-ups", "c", "--scope", "acme/kim")
        assert f"{refund.turn_id}  waiting for approval" in listed and "Private" in listed

        await turns.decide(refund.pending[0].request_id, "approve", by="dana")
        await expect(page.locator(".bubble.assistant")).to_have_text(["Noted.", "It is paid."])
        await expect(page.locator(".follow-up")).to_have_count(1)
        await expect(page.locator(".bubble.user")).to_have_count(1)
        await expect(lines).to_have_count(1)
        await press(page, "Cancel Reminder")
        await expect(lines).to_have_count(0)
        assert (await turns.get(reminder.turn_id).result()).status == "cancelled"

        for turn in (await turns.turns()).items[:3]:  # the runtime's own
            paths = [f"turns/{turn.turn_id}{part}" for part in ("", "/timeline", "/events")]
            for path in (*paths, f"messages/{turn.input_id}"):
                seen = await (await context.request.get(f"api/{path}")).text()
                assert not re.search("Paid 40|Private|amount|dana", seen), path


def _answer(request):
    last = request.messages[-1]
    if last.role == "tool":
        return "Noted."
    if last.hidden:
        return "It is paid."
    return [call("refund", amount=40), call("later", seconds=90_000, text="Private")]


async def _command(site, *arguments):
    process = await start_process(
        sys.executable, "-m", "agentturn", *arguments, cwd=site.directory, env=site.env, stdout=-1
    )
    return (await process.communicate())[0].decode()
