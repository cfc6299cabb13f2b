"""Signing in to an MCP server: a real authorization server, console, worker and browser."""

import asyncio
import json
import logging
from contextlib import AsyncExitStack
from dataclasses import replace

import httpx2
import pytest
from mcp.client.oauth import RegisteredClient
from playwright.async_api import expect

from agentturn import Agent, AgentTurnError, DefinitionError, tool
from agentturn.console import create_app, serving
from agentturn.mcp import HttpServer, OAuth
from agentturn.replay import check
from agentturn.testing import ScriptedModel, call, context
from agentturn.toolsets import ToolSearch
from tests.mcp.mcp_calendar import Calendar
from tests.support.dumps import journal_bytes, runs_of
from tests.support.pages import press, say
from tests.support.site import pending

CUSTOMER = {"staff": False, "scope": "acme", "agents": ["planner"]}
TOKENS = {
    "ada-token": {"name": "ada", **CUSTOMER},
    "bob-token": {"name": "bob", **CUSTOMER},
    "maria-token": {"name": "maria", "roles": ["admin"]},
}


def reply(request):
    """The input names a tool, and the answer is its result."""
    last = request.messages[-1]
    if last.role == "tool" or not request.tools:
        return last.text if request.tools else request.instructions
    return call("add_event", title="Lunch") if last.text == "add" else call("whoami")


class Office:
    def __init__(self, site, calendar, url, http):
        self.site, self.turns, self.calendar = site, site.turns, calendar
        self.url, self.http, self.authority = url, http, calendar.authority
        options = {"add_event": {"approval": True}}
        self.source = HttpServer("calendar", calendar.url, oauth=OAuth(url), options=options)
        self.agent = Agent(
            name="planner", model=ScriptedModel.answering(reply), tools=[self.source]
        )

    async def start(self, text="who", person="ada", scope="acme"):
        return await self.turns.start(self.agent, text, started_by=person, scope=scope)

    async def post(self, person, request, path, **body):
        url = f"{self.url}/api/requests/{request.request_id}/{path}"
        headers = {"Authorization": f"Bearer {person}-token"}
        return await self.http.post(url, headers=headers, json=body or None)

    async def callback(self, request, person="ada"):
        """Where the authorization server sends the person back to."""
        started = await self.post(person, request, "sign-in")
        assert started.status_code == 200, started.text
        link = started.json()
        assert (await self.http.get(link["url"])).status_code == 302
        return self.authority.consent(link["state"], f"{person}@calendar")

    async def sign_in(self, handle, person="ada"):
        [request] = await pending(handle)
        assert request.kind == "sign_in"
        url = await self.callback(request, person)
        finished = await self.post(person, request, "sign-in/callback", url=url)
        assert finished.status_code == 200, finished.text
        return request


@pytest.fixture
async def office(site, monkeypatch):
    monkeypatch.setenv("AGENTTURN_SECRET_KEY", "6b1f0e7c9a2d4358" * 4)
    monkeypatch.setenv("AGENTTURN_CONSOLE_TOKENS", json.dumps(TOKENS))
    async with AsyncExitStack() as stack:
        calendar = stack.enter_context(Calendar(oauth=True))
        url = await stack.enter_async_context(serving(create_app(site.turns), "127.0.0.1", 0))
        http = await stack.enter_async_context(httpx2.AsyncClient(timeout=60, trust_env=False))
        yield Office(site, calendar, url.rstrip("/"), http)


async def test_only_the_starter_signs_in_once_and_no_token_is_left_readable(office, caplog):
    caplog.set_level(logging.WARNING, "uvicorn.access")  # the test's server logs its URLs
    caplog.set_level(logging.INFO)
    site = office.site
    async with site.worker(office.agent):
        handle, beside = await office.start(), await office.start()
        [request], _ = await asyncio.gather(pending(handle), pending(beside))
        assert (request.kind, request.only_for) == ("sign_in", "ada")
        assert request.url == f"{office.url}/#/requests/{request.request_id}"
        assert await check(office.turns, office.agent) == []
    async with site.worker(office.agent):  # a deploy
        url = await office.callback(request)
        for path in ("sign-in", "sign-in/callback"):
            others = [await office.post(name, request, path, url=url) for name in ("bob", "maria")]
            assert [answer.status_code for answer in others] == [404, 403]
        bobs = await office.start(person="bob")
        [own] = await pending(bobs)
        assert (await office.post("bob", own, "sign-in/callback", url=url)).status_code == 422
        assert (await office.post("ada", request, "sign-in/callback", url=url)).status_code == 200
        assert (await office.post("ada", request, "sign-in/callback", url=url)).status_code == 409
        await office.sign_in(bobs, "bob")
        later = await office.start()
        said = [(await turn.result()).output for turn in (handle, beside, later, bobs)]
        assert said == [f"{name}@calendar Bearer [redacted]" for name in ("ada",) * 3 + ("bob",)]
        assert (await pending(await office.start(scope="acme/other")))[0].kind == "sign_in"
        assert (await office.turns.export(handle.id)).turn_id == handle.id

        stored = await journal_bytes(site.url) + caplog.text.encode()
        for run in await runs_of(site.temporal, handle.id):
            stored += b"".join(event.SerializeToString() for event in run.events)
        secrets = [*office.authority.issued]
        secrets += filter(None, (c.client_secret for c in office.authority.clients.values()))
        assert secrets and not any(secret.encode() in stored for secret in secrets)
        assert b"agentturn/oauth/" in stored
        await office.turns.scoped("acme").erase()
        assert b"agentturn/oauth/" not in await journal_bytes(site.url)
        assert (await pending(await office.start()))[0].kind == "sign_in"


async def test_an_approved_call_runs_once_through_a_wider_scope_and_revocations(office):
    authority = office.authority
    async with office.site.worker(office.agent):
        handle = await office.start("add")
        await office.sign_in(handle)
        [approval] = await pending(handle)
        await authority.revoke_token(None)  # found when the tools are listed before the call
        await handle.approve(approval, by="maria")
        await office.sign_in(handle)
        [wider] = await pending(handle)
        assert wider.message == "Sign in to calendar again, to allow more: write."
        office.calendar.revokes_at = "add_event"  # found by the call itself, as a 401
        await office.sign_in(handle)
        for _ in range(2):  # the revoked grant may have taken the wider scope with it
            if (await handle.wait()).pending:
                assert office.calendar.ran == []
                await office.sign_in(handle)
        assert ((await handle.result()).output, office.calendar.ran) == ("Added.", ["Lunch"])
        assert len((await office.turns.inbox(status=None, kind="approval")).items) == 1

        # Each copy of the source is as another worker's: it shares only the journal.
        copies = [replace(office.source) for _ in range(3)]
        ctx = replace(
            context(scope="acme", started_by="ada"), store=office.turns.scoped("acme").store
        )
        before = authority.refreshes
        authority.access.clear()
        with pytest.raises(AgentTurnError, match="Sign in"):
            await copies[0].tools(replace(ctx, is_replay=True))
        assert authority.refreshes == before
        assert all(await asyncio.gather(*(copy.tools(ctx) for copy in copies)))
        assert authority.refreshes == before + 1
        await asyncio.gather(*(copy.aclose() for copy in copies))


async def test_a_turn_goes_on_without_a_server_or_a_scope_that_was_declined(office):
    async with office.site.worker(office.agent):
        handle = await office.start()
        [request] = await pending(handle)
        assert (await handle.reject(request, by="maria")).code == "not_starter"
        await handle.submit(request, by="ada", values={})  # saying so signs nobody in
        [again] = await pending(handle)
        assert again.kind == "sign_in" and again.request_id != request.request_id
        await handle.reject(again, by="ada")
        assert "declined to sign in to calendar" in (await handle.result()).output

        office.authority.withheld = {"write"}  # so asking for it a second time would not help
        handle = await office.start("add")
        await office.sign_in(handle)
        await handle.approve((await pending(handle))[0], by="maria")
        await office.sign_in(handle)
        assert "requires more scopes" in (await handle.result()).output
        assert office.calendar.ran == []

        nobodys = await office.turns.run(office.agent, "who")
        assert nobodys.status == "failed" and "`started_by`" in nobodys.reason


async def test_a_tool_search_asks_at_its_first_search_and_works_on_after_a_refusal(office):
    @tool(name="whoami_here")
    def local() -> str:
        return "Nobody."

    def search(request):
        """Searches until it finds something, calls the first of that, and gives the result."""
        last = request.messages[-1]
        if last.role != "tool" or last.is_error:
            return call("search_tools", query="whoami")
        found = sorted(offered.name for offered in request.tools if "whoami" in offered.name)
        return call(found[0]) if last.name == "search_tools" else last.text

    tools = [ToolSearch([local, office.source])]
    agent = Agent(name="planner", model=ScriptedModel.answering(search), tools=tools)
    async with office.site.worker(agent):
        adas, bobs = await office.start(), await office.start(person="bob")
        await office.sign_in(adas)
        await bobs.reject((await pending(bobs))[0], by="bob")
        assert (await adas.result()).output.startswith("ada@calendar")
        assert not (await bobs.wait()).pending
        assert (await bobs.result()).output == "Nobody."


async def test_the_chat_has_a_button_that_leads_there_and_back(office, browser):
    async with (
        office.site.worker(office.agent),
        await browser.new_page(base_url=office.url) as page,
    ):
        await page.request.post("/api/session", data={"token": "ada-token"})
        await page.goto("/#/chat")
        await say(page, "Whose calendar is this?")
        await press(page, "Sign in to calendar")
        await page.get_by_role("link", name="Allow").click()
        await expect(page.get_by_text("ada@calendar Bearer")).to_be_visible()
        assert "#/chat/" in page.url


async def test_a_worker_without_the_key_refuses_to_start(site, monkeypatch):
    monkeypatch.delenv("AGENTTURN_SECRET_KEY", raising=False)
    source = HttpServer("calendar", "http://calendar.test", oauth=OAuth("https://desk.test"))
    with pytest.raises(AgentTurnError, match="AGENTTURN_SECRET_KEY"):
        async with site.worker(Agent(name="a", model=ScriptedModel(), tools=[source])):
            pass


@pytest.mark.parametrize(
    ("define", "advice"),
    [
        (lambda: OAuth("http://desk.test"), "console's https"),
        (lambda: OAuth("https://desk.test", client="id"), RegisteredClient.__name__),
        (lambda: OAuth("https://desk.test", client_metadata_url="/x"), "must be HTTPS"),
        (lambda: HttpServer("s", "https://s.test", oauth=True), "needs OAuth"),
        (
            lambda: HttpServer(
                "s", "https://s.test", headers={"authorization": "x"}, oauth=OAuth("https://d.test")
            ),
            "not both",
        ),
    ],
)
def test_a_mistake_shows_at_definition(define, advice):
    with pytest.raises(DefinitionError, match=advice):
        define()
