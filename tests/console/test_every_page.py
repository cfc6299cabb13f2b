"""Every page, with every kind of card, for staff and for a customer: can all people use it?"""

import asyncio
from dataclasses import replace
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from agentturn import Agent
from agentturn.mcp import HttpServer, OAuth
from agentturn.testing import ScriptedModel
from tests.activities.follow_ups.cast import Desk, order, waiting
from tests.console.conftest import _office
from tests.console.desk import calls, desk, refund_of
from tests.console.studio import PICTURE, clerk
from tests.console.treasury import treasury
from tests.mcp.mcp_calendar import Calendar
from tests.support.axe import serious_findings
from tests.support.site import Site, pending
from tests.workflows.handoffs.cast import triage

ANA = {"scope": "shop/ana", "started_by": "ana"}
TOKENS = {
    "maria-token": {"name": "maria", "roles": ["manager", "support", "admin"]},
    "ana-token": {
        "name": "ana",
        "scope": "shop/ana",
        "staff": False,
        "agents": ["desk", "clerk", "triage", "diary", "errands"],
    },
}
LONG = "A_word_that_is_much_wider_than_any_phone_" * 3
ANSWER = f"say # Orders\n\n| Order | State |\n|---|---|\n| {LONG} | Sent |\n\n```\n{LONG}\n```"

# Each page's address, and words that it has once it is drawn.
CUSTOMER = {
    "chat/answer": "Sent",
    "chat/diary": "Sign in to calendar",
    "chat/later": "In progress",
    "requests/{form}": "Postcode",
    "sign-in/calendar?state=lost": "Not signed in",
}
STAFF = {
    "inbox": "could not be undone",
    "turns": "What is on today?",
    "turns/waits": "What the model saw",
    "store": "Prefers email",
    "usage": "clerk",
    "chat/human?scope=shop/ana": "Now with staff",
}

# Controls that Tab should reach, and has not since `WATCH_FOCUS` ran.
UNREACHED = """() => [...(document.querySelector("dialog") ?? document)
  .querySelectorAll("a, button, input, select, textarea, summary")]
  .filter((each) => each.checkVisibility() && !each.disabled && !reached.has(each))
  .map((each) => each.outerHTML.slice(0, 120))"""
WATCH_FOCUS = """() => {
  window.reached = new Set();
  document.onkeyup = ({ target }) => void reached.add(target);
}"""


@pytest.fixture(scope="module")
async def office(server, temporal, tmp_path_factory):
    with Calendar(oauth=True) as calendar, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTTURN_SECRET_KEY", "6b1f0e7c9a2d4358" * 4)
        async with (
            Site(temporal, server.address, tmp_path_factory.mktemp("pages")) as site,
            _office(site, TOKENS) as made,
        ):
            source = HttpServer("calendar", calendar.url, oauth=OAuth(made.url))
            diary = Agent(name="diary", model=ScriptedModel("Nothing today."), tools=[source])
            errands = replace(Desk().agent, name="errands")
            async with site.worker(desk, treasury, clerk, triage, diary, errands):
                made.form = await fill_journal(site.turns)
                yield made


async def fill_journal(turns):
    """Returns the id of a request for a form."""

    async def park(agent, text, **options):
        return (await pending(await turns.start(agent, text, **ANA, **options)))[0].request_id

    async def talk(agent, conversation, *texts):
        for text in texts:
            await turns.run(agent, text, conversation_id=conversation, **ANA)

    later = [order("refund", amount=40), order("later", seconds=90_000)]
    form, *_ = await asyncio.gather(
        park("desk", calls(("request_form", {"form": "pickup"})), conversation_id="form"),
        park("desk", refund_of(LONG), turn_id="waits"),
        park("desk", calls(("ask_user", {"question": "Which order?"}))),
        park("treasury", calls(("pay", {"terms": "pair"}))),
        park("treasury", calls(("ship", {"role": "manager"}))),
        park("triage", "I was charged twice. A human, please.", conversation_id="human"),
        park("diary", "What is on today?", conversation_id="diary"),
        talk("clerk", "answer", ["say A photo", PICTURE], ANSWER),
        talk("errands", "later", *later),
        park("treasury", calls(("book", {"flight": "LH 1"}), ("give_up", {}))),
    )
    anas = turns.scoped("shop/ana")
    await waiting(anas, 2, "later")
    await anas.store.put("limits/month", {"history": list(range(20))})
    await anas.store.put("notes/1", f"Prefers email. {LONG}")
    return form


async def faults_of(page):
    """On a desktop in the light scheme, and then on a phone in the dark one."""
    found = []
    for scheme, width in [("light", 1280), ("dark", 360)]:
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size({"width": width, "height": 800})
        found += [f"{scheme}: {each}" for each in await serious_findings(page)]
    found += await page.evaluate(
        """[document.documentElement, ...document.querySelectorAll(".thread, dialog")]
          .filter((each) => each.scrollWidth > each.clientWidth)
          .map((each) => `${each.className || each.tagName} scrolls sideways`)"""
    )
    await page.evaluate(WATCH_FOCUS)
    for _ in range(30):  # a date takes several presses, as does a box that scrolls
        for _ in (left := await page.evaluate(UNREACHED)):
            await page.keyboard.press("Tab")
        if not left:
            break
    return found + [f"Tab misses {each}" for each in left]


@pytest.mark.parametrize(("who", "pages"), [("maria", STAFF), ("ana", CUSTOMER)])
async def test_every_page_is_accessible_and_fits_a_phone(page, office, who, pages):
    await page.context.request.post("api/session", data={"token": f"{who}-token"})
    faults = {}
    for address, words in pages.items():
        await page.goto(f"#/{address.format(form=quote(office.form, safe=''))}")
        await expect(page.locator("main")).to_contain_text(words)
        await page.evaluate(
            "for (const each of document.querySelectorAll('details')) each.open = true"
        )
        faults[address] = await faults_of(page)
    assert {address: found for address, found in faults.items() if found} == {}


async def test_a_tap_does_not_hit_a_button_that_has_just_come_under_it(page, office):
    tap_twice = """(button) => {
      const press = (on) => {
        on.dispatchEvent(new PointerEvent("pointerdown", { bubbles: true }));
        on.dispatchEvent(new PointerEvent("click", { bubbles: true, detail: 1 }));
      };
      press(button);
      const second = document.querySelector("dialog .danger");
      press(second);
      return second.classList.contains("pressed");
    }"""
    await page.goto("#/store")
    assert not await page.get_by_role("button", name="Delete notes/1").evaluate(tap_twice)
    assert await faults_of(page) == []

    await page.goto("#/chat/later?scope=shop/ana")
    await expect(page.get_by_role("button", name="Cancel Refund")).to_be_enabled()
    assert not await page.get_by_role("button", name="Cancel Refund").evaluate(
        """(button) => {
          button.closest("li").nextElementSibling.remove(); // as when a reminder falls due
          button.dispatchEvent(new PointerEvent("pointerdown", { bubbles: true }));
          button.dispatchEvent(new PointerEvent("click", { bubbles: true, detail: 1 }));
          return button.classList.contains("pressed");
        }"""
    )
