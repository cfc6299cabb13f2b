"""Searching, paging, scopes, the audit, usage and erasing, in Chromium and on PostgreSQL."""

import csv
import re
from typing import get_args

import pytest
from playwright.async_api import expect
from sqlalchemy import text

from agentturn import Price
from agentturn.contract.requests import RequestStatus
from agentturn.journal.db import tables
from bench.search import FIRST_ORDER, seed
from tests.console.conftest import _office
from tests.console.desk import AGENTS, calls, refund_of
from tests.support.pages import card_of, press, say
from tests.support.site import Site

PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
async def office(server, temporal, postgres, tmp_path_factory):
    """With 120 ended turns in 60 conversations."""
    url = await postgres.create_database()
    async with Site(temporal, server.address, tmp_path_factory.mktemp("lists"), url) as site:
        await site.host(*AGENTS, prices={"scripted": Price(input=100_000, output=100_000)})
        await site.turns._journal.write(seed, range(120))
        onwards = text("SELECT setval(pg_get_serial_sequence(:name, 'key'), 1000)")
        names = [{"name": tables.turns.name}, {"name": tables.requests.name}]
        await site.turns._journal.write(lambda tx: tx.execute(onwards, names))
        async with _office(site) as made:
            yield made


async def switch(page, scope):
    await page.get_by_label("Scope", exact=True).fill(scope)
    await page.keyboard.press("Enter")


async def fits(page):
    return await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def test_the_inbox_counts_pages_and_finds_one_of_sixty(page, office):
    refunds = [("refund", {"order": f"B-{n:02}", "amount": 5}) for n in range(60)]
    turn_id = await office.start(calls(*refunds), scope="shop")
    await office.read(turn_id, lambda turn: len(turn["pending"]) == 60)
    await page.set_viewport_size(PHONE)
    await page.goto("#/inbox")
    await expect(page).to_have_title("(60) Inbox · AgentTurn")
    await expect(page.get_by_text("Page 1 of 2")).to_be_visible()
    await press(page, "Next")
    await expect(page.get_by_role("article")).to_have_count(10)
    await expect(page.get_by_text("60 waiting")).to_be_in_viewport()
    assert await fits(page)
    name = page.get_by_role("banner").get_by_text("maria")
    assert await name.evaluate("name => name.scrollWidth <= name.clientWidth")

    await page.keyboard.press("Tab")
    await page.keyboard.type("b-57")
    await expect(page.get_by_role("article")).to_have_count(1)
    await expect(page.get_by_label("Search requests")).to_be_focused()
    await expect(card_of(page, "Refund B-57?")).to_be_visible()

    await office.maria.post(f"/api/turns/{turn_id}/cancel")
    await office.ended(turn_id)
    await page.reload()
    await page.get_by_role("link", name="Search decided ones too").click()
    await page.get_by_label("Status").select_option("Withdrawn")
    await expect(page.get_by_text("1 request, newest first")).to_be_visible()
    statuses = page.get_by_label("Status").locator("option")
    offered = await statuses.evaluate_all("all => all.map((each) => each.value || 'open')")
    assert set(offered) == {*get_args(RequestStatus), "all"}


async def test_the_list_of_turns_keeps_its_place(page):
    await page.goto("#/turns?q=order")
    await page.get_by_label("Search turns").fill("refund 1000")
    await expect(page).to_have_url(re.compile("q=refund"))
    await expect(page.get_by_text("120 turns")).to_be_visible()
    await press(page, "Next")
    row = page.get_by_role("link", name=str(FIRST_ORDER + 25))
    for back in (page.go_back, page.get_by_role("link", name="Turns").first.click):
        await row.click()
        await expect(page.get_by_label("Search turns")).to_be_hidden()
        await back()
        await expect(row).to_be_in_viewport()
        await expect(row).to_be_focused()
    await expect(page.get_by_text("Page 2 of 3")).to_be_visible()
    await press(page, "Previous")
    await expect(page.get_by_role("link", name=str(FIRST_ORDER + 119))).to_be_in_viewport()


async def test_conversations_keep_their_title_place_and_scope(page, office):
    await office.ended(await office.start("Of another", conversation_id="main", scope="other"))
    await office.ended(await office.start("My parcel", conversation_id="main", scope="acme/ana"))
    await page.goto("#/chat")
    chats = page.get_by_role("navigation", name="Conversations")
    await expect(chats).to_contain_text("62 conversations")
    await press(chats, "Next")
    await chats.get_by_role("link", name=str(FIRST_ORDER)).click()
    await expect(chats.locator("[aria-current]")).to_be_in_viewport()
    await expect(chats).to_contain_text("Page 2 of 2")

    await page.get_by_label("Search conversations").fill("my parcel")
    await chats.get_by_role("link", name="My parcel").click()
    await expect(page.get_by_role("log")).to_contain_text("Message 1: My parcel")
    await say(page, "Any news?")
    await expect(page.get_by_role("log")).to_contain_text("Message 3: Any news?")
    await page.get_by_label("Search conversations").fill("news")
    await expect(chats).to_contain_text("1 conversation")
    await expect(chats.get_by_role("link")).to_contain_text("My parcel")

    await press(page, "Erase this conversation…")
    await expect(page.get_by_role("dialog")).to_contain_text("2 turns of main in acme/ana")
    await page.keyboard.type("main\n")
    await expect(chats).to_contain_text("0 conversations")
    await expect(page.get_by_role("log")).to_be_empty()
    assert len((await office.turns.scoped("other").turns()).items) == 1


async def test_a_chosen_scope_holds_for_the_audit_the_usage_and_erasing(page, office):
    for scope in ("north/a", "north-2"):
        request = await office.parked(refund_of(scope), scope=scope)
        await office.turns.decide(request["request_id"], "reject", by="maria")
        await office.ended(request["turn_id"])
    await page.set_viewport_size(PHONE)
    await page.goto("#/inbox?status=rejected")
    await switch(page, "north//")
    await expect(page.locator(".toast")).to_contain_text("The scope was not changed.")
    await expect(page.locator("#scope")).to_have_value("")
    await expect(page.get_by_role("article")).to_have_count(2)
    await switch(page, "north")
    await expect(page.get_by_role("article")).to_have_count(1)

    await press(page, "Download the audit…")
    await page.get_by_label("First day").fill("2020-01-01")
    async with page.expect_download() as download:
        await page.keyboard.press("Enter")
    lines = (await (await download.value).path()).read_text("utf-8-sig").splitlines()
    assert [(row["scope"], row["by"]) for row in csv.DictReader(lines)] == [("north/a", "maria")]

    await page.get_by_role("link", name="Usage").click()
    await page.get_by_label("Table").select_option("By scope")
    await expect(page.get_by_role("row")).to_have_text([re.compile("^Scope"), "north/a$3.00220010"])
    await expect(page.get_by_role("figure")).to_contain_text("Highest: $3.00")
    await page.get_by_role("button", name="Calls").click()
    await expect(page.get_by_role("figure")).to_contain_text("Highest: 2 on")
    bars = page.get_by_role("figure").get_by_role("img").locator("span")
    assert [(await bars.nth(at).bounding_box())["height"] > 100 for at in (0, 29)] == [False, True]
    assert await fits(page)

    await page.get_by_role("link", name="Turns").click()
    opener = page.get_by_role("button", name="Erase this scope…")
    await opener.click()
    await page.keyboard.type("nort\n")
    await expect(page.get_by_role("button", name="Erase for good")).to_be_disabled()
    await page.keyboard.press("Escape")
    await expect(opener).to_be_focused()
    assert len((await office.turns.scoped("north").turns()).items) == 1
    await page.keyboard.press("Enter")
    await page.keyboard.type("north\n")
    await expect(page.get_by_text("Erased 1 turn of north.")).to_be_visible()
    await expect(page.get_by_text("0 turns")).to_be_visible()
    assert len((await office.turns.scoped("north-2").turns()).items) == 1
