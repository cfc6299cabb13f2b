"""The pages in Chromium, mounted under a prefix."""

import json
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from agentturn.console import serving
from tests.console.desk import calls, gates, refund_of, refunds
from tests.support.pages import card_of, press, say
from tests.support.ports import reserved_port
from tests.support.site import until


async def test_sign_in_and_approve_by_keyboard(page, office, home):
    await page.context.clear_cookies()
    await page.goto(home.rstrip("/"))
    await page.get_by_label("Access token").fill("wrong")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_have_text("That token is not valid.")
    await page.get_by_label("Access token").fill("maria-token")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="Inbox")).to_be_visible()

    turn_id = await office.start(refund_of("p1"))
    await office.start(refund_of("p2", 900))
    card = card_of(page, "Refund p1?")
    await expect(card).to_contain_text("Expires in 3 hours")
    await expect(card_of(page, "Refund p2?")).to_contain_text("Only someone with the role director")
    await card.locator("summary").focus()
    await page.keyboard.press("Tab")
    await press(card, "Approve", by_keyboard=True)

    await expect(card).to_contain_text("Approved by maria")
    await office.ended(turn_id)
    assert refunds["p1"] == [100]
    await press(page, "Sign out")
    await expect(page.get_by_label("Access token")).to_be_visible()


async def test_an_edit_survives_the_live_list_and_sends_only_what_changed(page, office):
    request = await office.parked(refund_of("p3", account=2**63 + 1))
    await page.goto("#/inbox")
    card = card_of(page, "Refund p3?")
    await expect(card).to_contain_text(str(2**63 + 1))
    await press(card, "Edit")
    await card.get_by_label("Amount").fill("40,5")
    await office.start(refund_of("p4"))
    await expect(card_of(page, "Refund p4?")).to_be_visible()
    await expect(card.get_by_label("Amount")).to_be_focused()
    await expect(card).to_contain_text("Read as 40.5")
    await press(card, "Approve with changes")

    await office.ended(request["turn_id"])
    decided = await office.turns.request(request["request_id"])
    assert (decided.decision.arguments, refunds["p3"]) == ({"amount": 40.5}, [40.5])

    other = card_of(page, "Refund p4?")
    await press(other, "Reject")
    await other.get_by_label("Reason").fill("Too late.")
    await press(other, "Reject")
    await expect(other).to_contain_text("Rejected by maria")
    await press(page, "Clear decided")
    await expect(other).to_have_count(0)
    await page.get_by_label("Status").select_option("Rejected")
    await expect(other).to_contain_text("Rejected by maria")
    await expect(other).to_contain_text("Too late.")


async def test_a_form_is_drawn_from_its_schema_with_errors_by_the_field(page, office):
    request = await office.parked(calls(("request_form", {"form": "pickup", "message": "When?"})))
    await page.goto("#/inbox?kind=form")
    card = card_of(page, "When?")
    order = ["Day", "Slot", "Parcels", "Fragile", "Street", "Postcode", "Note"]
    await expect(card.locator("label")).to_contain_text(order)
    await card.get_by_label("Postcode").fill("abc")
    await card.get_by_label("Fragile").check()
    await press(card, "Submit")

    await expect(card.get_by_label("Day")).to_have_accessible_description("Fill this in.")
    await expect(card.get_by_label("Postcode")).to_have_attribute("aria-invalid", "true")
    await expect(card.get_by_label("Parcels")).to_have_attribute("aria-invalid", "false")
    await card.get_by_label("Day").fill("2030-01-31")
    await card.get_by_label("Slot").select_option("morning")
    await card.get_by_label("Street").fill("1 Quay Road")
    await card.get_by_label("Postcode").fill("01234")
    await press(card, "Add")
    await page.keyboard.type("555")
    await press(card, "Submit")

    told = (await office.ended(request["turn_id"]))["output"]
    assert json.loads(told.removeprefix("Heard: ")) == {
        "day": "2030-01-31",
        "slot": "morning",
        "parcels": 1,
        "fragile": True,
        "address": {"street": "1 Quay Road", "postcode": "01234"},
        "phones": ["555"],
        "note": None,
    }


async def test_an_unknown_outcome_is_explained_and_recorded(page, office):
    request = await office.parked(calls(("wire", {"order": "p5"})))
    await page.goto(f"#/turns/{request['turn_id']}")
    await press(page, "Approve")
    card = card_of(page, "Did wire go through?")
    await expect(card).to_contain_text("may or may not have taken effect")
    await press(card, "It went through")
    await card.get_by_label("What happened").fill("It is in the ledger.")
    await press(card, "Record it")
    await expect(card).to_contain_text("Went through by maria")
    assert "It is in the ledger." in (await office.ended(request["turn_id"]))["output"]


async def test_text_streams_and_outlives_a_restart_of_the_console(page, office, host):
    turn_id = await office.start("w1 w2 w3", "talker", streaming=True)
    text = page.locator(".reply > .text")
    port = reserved_port()
    async with serving(host, "127.0.0.1", port) as url:
        await page.goto(f"{url}/back/office/#/turns/{turn_id}")
        gates["w1"].set()
        await expect(text).to_have_text("[w1]")
    await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    gates["w2"].set()
    async with serving(host, "127.0.0.1", port):
        await expect(text).to_have_text("[w1][w2]")
        gates["w3"].set()
        await expect(page.get_by_role("heading", level=1)).to_contain_text("Completed")
        await expect(text).to_have_text("[w1][w2][w3]")
        await expect(page.get_by_role("alert")).to_have_count(0)


async def test_a_turn_shows_its_children_and_is_steered(page, office):
    turn_id = await office.start(calls(("desk", {"input": refund_of("p6")})), "boss", paused=True)
    await page.goto(f"#/turns/{turn_id}")
    await press(page, "Resume")
    await expect(card_of(page, "Refund p6?")).to_be_visible()
    child = f"desk · {refund_of('p6')}Needs approval"
    await expect(page.get_by_role("complementary")).to_contain_text(child)
    await expect(page.get_by_role("link", name="Open in Temporal")).to_be_visible()
    await press(page, "Pause")
    await press(page, "Approve")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("Paused")

    page.once("dialog", lambda dialog: dialog.accept())
    await press(page, "Cancel")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")


async def test_a_chat_streams_takes_back_and_has_cards_inline(page, office):
    replies = page.locator(".bubble.assistant")
    await page.set_viewport_size({"width": 360, "height": 700})
    await page.goto("#/chat")
    await say(page, "c1 c2", "talker")
    gates["c1"].set()
    await expect(replies).to_have_text(["[c1]"])
    gates["c2"].set()
    await say(page, "flaky c3", "desk")
    await expect(replies).to_have_text(["[c1][c2]", "Message 3: flaky c3"])
    await say(page, refund_of("p7"), "desk")
    await press(card_of(page, "Refund p7?"), "Approve")

    whole = ["[c1][c2]", "Message 3: flaky c3", "Heard: Refunded 100 for p7."]
    await expect(replies).to_have_text(whole)
    await page.reload()
    await expect(replies).to_have_text(whole)
    await expect(page.locator(".bubble.user")).to_have_count(3)
    await expect(card_of(page, "Refund p7?")).to_contain_text("Approved by maria")
    assert await page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize(("address", "late"), [("chat", "agents"), ("chat/early", "turns?*")])
async def test_nothing_is_sent_until_the_chat_knows_its_agent(page, office, address, late):
    if address != "chat":
        await office.turns.run("desk", "Hello", conversation_id="early")
    held, box = [], page.get_by_label("Message")
    await page.route(f"**/api/{late}", lambda route: held.append(route))
    await page.goto(f"#/{address}")
    await until(lambda: held)
    await box.fill("early")
    await box.press("Enter")
    await expect(page.get_by_role("button", name="Send")).to_be_disabled()

    await page.unroute(f"**/api/{late}")
    await expect(page.get_by_role("button", name="Send")).to_be_enabled()
    await expect(box).to_have_value("early")
    await expect(page.get_by_role("alert")).to_have_count(0)
    await expect(page.locator(".bubble.user")).to_have_count(int(address != "chat"))


async def test_hostile_text_stays_text(page, office):
    markup = '<img src=x onerror="window.hit=1"><script>window.hit=1</script>'
    hostile = f"{markup}\u202e\x1b[2J"
    names = {"turn_id": f"{markup}#?%", "conversation_id": f"{markup}#?%"}
    handle = await office.turns.start("desk", refund_of(hostile), **names)
    await office.read(quote(handle.id, safe=""), lambda turn: turn["pending"])

    async def check(address):
        await page.goto(address)
        await expect(page.get_by_role("main")).to_contain_text(f"{markup}\\u202e\\u001b[2J")
        assert await page.locator("main img, main script").count() == 0
        assert await page.evaluate("window.hit") is None

    await check("#/inbox")
    await press(card_of(page, markup), "Approve")
    await handle.result()
    await check(f"#/turns/{quote(handle.id, safe='')}")
    await check(f"#/chat/{quote(handle.id, safe='')}")
    with pytest.raises(Exception, match="TrustedHTML"):
        await page.evaluate("document.body.innerHTML = '<b>'")


async def test_the_reference_and_a_missing_turn(page):
    await page.goto("docs")
    await page.locator("#operations-Session-read_session .opblock-summary-control").click()
    await press(page, "Try it out")
    await press(page, "Execute")
    await expect(page.locator(".live-responses-table")).to_contain_text('"name": "maria"')
    await page.goto("#/turns/nothing")
    await expect(page.get_by_role("heading", name="No such turn")).to_be_visible()
