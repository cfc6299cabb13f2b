"""What a person looks for on the console's pages can be found and read there."""

import re
from dataclasses import replace

import pytest
from playwright.async_api import expect

from agentturn import (
    Agent,
    Compressor,
    Hooks,
    Middleware,
    Policy,
    Price,
    Retry,
    ToolSource,
    Window,
    tool,
)
from agentturn.testing import ScriptedModel, call
from tests.console.conftest import _office
from tests.console.desk import calls, gates, refund_of
from tests.console.studio import AGENTS, TOKENS, clerk
from tests.support.axe import serious_findings
from tests.support.pages import press
from tests.support.site import Site


class Broken(Middleware):
    async def before_step(self, ctx):
        return ctx.metadata["plan"]


def look_up(ctx, text):
    return {}[text]


guarded = Agent(name="guarded", model=ScriptedModel(), middleware=[Broken()])
lookup = Agent(name="lookup", function=look_up)


def faulty(*_):
    return [][7]


class Faulty(ScriptedModel, Compressor):
    async def reply(self, request):
        return faulty()

    async def compress(self, summary, messages, ask):
        return faulty()


class FaultySource(ToolSource):
    async def tools(self, ctx):
        return faulty()


@tool(approval=faulty)
def pay() -> str:
    return "Paid."


sound = Agent(
    name="sound",
    model=ScriptedModel.answering(lambda _: call("pay")),
    policy=Policy(model_retry=Retry(retries=0)),
)
FAULTY = [
    replace(sound, name="model", model=Faulty()),
    replace(sound, name="compressor", window=Window(max_turns=1, compressor=Faulty())),
    replace(sound, name="source", tools=[FaultySource()]),
    replace(sound, name="hook", middleware=[Hooks(before_model=faulty)]),
    replace(sound, name="policy", tools=[pay]),
]


@pytest.fixture(scope="module")
async def office(server, temporal, tmp_path_factory):
    async with Site(temporal, server.address, tmp_path_factory.mktemp("finding")) as site:
        prices = {clerk.model.name: Price(input=100, output=100)}
        await site.host(*AGENTS, guarded, lookup, *FAULTY, prices=prices)
        async with _office(site, TOKENS) as made:
            yield made


async def test_a_search_shows_where_it_matched_and_finds_what_has_not_started(page, office):
    long = f"say {'Some words. ' * 40}The Café's invoice 5399 is <b>late</b>."
    for text in ("say Good morning", long, *["say Thank you"] * 11):  # more than a chat opens with
        await office.ended(await office.start(text, "clerk", conversation_id="invoice"))
    waiting = await office.start("Invoice 5399 again", "clerk", version="9")
    await office.start("Another matter", "clerk", version="9")
    said = re.compile(r"^….*The Café's invoice 5399 is <b>late</b>\.$")

    await page.goto("#/chat")
    await page.get_by_label("Search conversations").fill("#5399 cafe")
    await expect(page.locator(".excerpt")).to_have_text(said)
    await expect(page.locator("mark")).to_have_text(["Café's", "5399"])
    assert await serious_findings(page) == []
    await page.locator(".excerpt").click()
    found = page.locator(".bubble.user", has_text="invoice 5399")
    await expect(found).to_be_focused()
    await expect(page.locator(".bubble")).to_have_count(26)
    await expect(found).to_be_in_viewport()

    await page.goto("#/turns")
    await expect(page.locator(".unopened a")).to_have_count(2)
    await page.get_by_label("Search turns").fill("#5399")
    await expect(page.locator(".excerpt")).to_have_text(said)
    await expect(page.locator(".unopened a")).to_have_attribute("href", f"#/turns/{waiting}")
    await page.get_by_label("Search turns").fill("another")
    await expect(page.locator(".unopened a")).to_contain_text("Another matter")
    await expect(page.get_by_text("Nothing here")).to_be_hidden()


async def test_a_customers_excerpt_has_only_what_they_may_see(office):
    chat = {"conversation_id": "own", "scope": "shop/ana"}
    await office.ended(await office.start(f"{'Words ' * 3}parcel", "lookup", **chat))
    ana = {"Authorization": "Bearer ana-token"}
    for path in ("turns", "conversations"):
        found = await office.nobody.get(f"/api/{path}?q=parcel", headers=ana)
        assert [item["match"] for item in found.json()["items"]] == ["Words Words Words parcel"]
        by_id = await office.nobody.get(f"/api/{path}?q=own", headers=ana)
        assert (by_id.json()["total"], "KeyError" in by_id.text) == (1, False)


async def test_the_list_has_a_start_refused_as_busy_and_an_open_turns_cost(page, office):
    parked = (await office.parked(refund_of("f1"), "clerk", conversation_id="busy"))["turn_id"]
    refused = await office.start("say Hello?", "clerk", conversation_id="busy")
    await page.goto("#/turns")
    await expect(page.locator(f"a[href$={refused}]")).to_contain_text(
        f"busy with the turn {parked}"
    )
    cost = re.compile(r"\$\d+\.\d*[1-9]\d* so far")
    await expect(page.locator(f"a[href$={parked}]")).to_contain_text(cost)

    await page.goto("#/chat/busy")
    await expect(page.get_by_role("log")).to_contain_text("The conversation is busy")
    await expect(page.get_by_role("button", name="Stop")).to_be_visible()


async def test_a_planner_that_is_paused_before_its_first_task_shows_its_plan(page, office):
    plan = {"goal": "Go", "tasks": [{"id": "a", "title": "Price rail", "agent": "analyst"}]}
    turn_id = await office.start(calls(("create_plan", plan)), "planner", paused=True)
    await page.goto(f"#/turns/{turn_id}")
    await press(page, "One step")
    await expect(page.locator(".panel", has_text="Price rail").locator(".badge")).to_have_text(
        "Pending"
    )
    assert len((await office.read(turn_id, lambda turn: turn["status"] == "paused"))["tree"]) == 1

    gates["rail"].set()
    await press(page, "Resume")
    await expect(page.locator(".panel", has_text="Agents")).to_contain_text("analyst · Price rail")


async def test_a_fork_says_what_it_copied(page, office):
    turn_id = await office.start("count 2", "clerk")
    await office.ended(turn_id)
    fork = await office.maria.post(f"/api/turns/{turn_id}/fork", json={"step": 2})
    await page.goto(f"#/turns/{fork.json()['turn_id']}")
    await expect(page.get_by_text("The fork begins here")).to_contain_text("input and steps 1 to 2")


@pytest.mark.parametrize(
    ("agent", "line"), [("guarded", 'ctx.metadata["plan"]'), ("lookup", "{}[text]")]
)
async def test_an_exception_in_the_agents_code_has_its_traceback(page, office, agent, line):
    turn_id = await office.start("Hello", agent, scope="shop/ana")
    await page.goto(f"#/turns/{turn_id}")
    await page.get_by_text("Traceback", exact=True).click()
    await expect(page.locator(".traceback")).to_contain_text(line)
    assert await serious_findings(page) == []
    own = await office.nobody.get(
        f"/api/turns/{turn_id}", headers={"Authorization": "Bearer ana-token"}
    )
    assert (own.status_code, "KeyError" in own.text) == (200, False)


@pytest.mark.parametrize("agent", FAULTY, ids=lambda agent: agent.name)
async def test_each_part_of_an_agent_that_raises_leaves_a_traceback(office, agent):
    history = [{"role": "user", "content": "Earlier"}, {"role": "assistant", "content": "Yes."}]
    turn_id = await office.start("Hello", agent.name, history=history)
    assert (await office.ended(turn_id))["status"] == "failed"
    assert "return [][7]" in (await office.read(turn_id, bool))["traceback"]


async def test_axe_reports_a_fault(page):
    await page.goto("#/turns")
    await expect(page.get_by_role("heading", level=1)).to_be_visible()
    await page.evaluate("document.body.append(document.createElement('input'))")
    assert any(found.startswith("label at") for found in await serious_findings(page))
