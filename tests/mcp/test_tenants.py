"""Each tenant's own credentials, and tools of one name."""

import asyncio
import logging
import sys
from datetime import timedelta
from pathlib import Path

import psutil
import pytest

from agentturn import Agent, ToolGroup
from agentturn.mcp import HttpServer, StdioServer
from agentturn.replay import check
from agentturn.testing import ScriptedModel, call, context
from tests.mcp.mcp_calendar import Calendar
from tests.support.dumps import journal_bytes, runs_of
from tests.support.site import until

LEGACY = [sys.executable, Path(__file__).with_name("mcp_legacy.py")]
KEYS = {"acme": "acme-key-4f9a71c2e0b3", "bolt": "bolt-key-77d0c1e95a42"}


@pytest.fixture(scope="module")
def calendar():
    with Calendar() as running:
        yield running


async def test_two_tenants_at_once_each_send_their_own_and_store_none(site, calendar, caplog):
    async def headers(ctx):
        return {"Authorization": f"Bearer {KEYS[ctx.scope]}", "X-Tenant": ctx.scope}

    def echo(request):
        return request.messages[-1].text if len(request.messages) > 1 else call("whoami")

    caplog.set_level(logging.WARNING, "uvicorn.access")  # the test's server logs its URLs
    caplog.set_level(logging.INFO)
    source = HttpServer(
        "calendar",
        lambda ctx: f"{calendar.url}?api_key={KEYS[ctx.scope]}",
        headers=headers,
        use_instructions=True,
    )
    model = ScriptedModel.answering(echo)
    agent = Agent(name="a", model=model, tools=[source])
    async with site.worker(agent):
        scopes = [*KEYS, *KEYS]
        results = await asyncio.gather(*(site.turns.run(agent, "Go", scope=s) for s in scopes))
    assert {result.output for result in results} == {"None Bearer [redacted]"}
    assert model.requests[0].instructions == "Weeks start on Monday."
    assert all(h["authorization"] == f"Bearer {KEYS[h['x-tenant']]}" for h in calendar.seen)
    for tenant in KEYS:
        sent = [h["mcp-method"] for h in calendar.seen if h["x-tenant"] == tenant]
        assert (sent.count("server/discover"), sent.count("tools/call")) == (1, 2)
        assert "tools/list" in sent
    stored = await journal_bytes(site.url) + caplog.text.encode()
    for result in results:
        for run in await runs_of(site.temporal, result.turn_id):
            stored += b"".join(event.SerializeToString() for event in run.events)
    assert b"api_key=[redacted]" in stored
    assert not any(key.encode() in stored for key in KEYS.values())


async def test_many_tenants_hold_few_processes_and_idle_ones_stop():
    def running():
        children = psutil.Process().children()
        return sorted(p.environ().get("TENANT") or "" for p in children if is_server(p))

    def is_server(process):
        try:
            return str(LEGACY[1]) in process.cmdline() and "TENANT" in process.environ()
        except psutil.Error:
            return False

    source = StdioServer("old", LEGACY, env=lambda ctx: {"TENANT": ctx.scope}, max_connections=2)
    for scope in "abcad":
        await source.tools(context(scope=scope))
    await until(lambda: running() == ["a", "d"])
    await source.aclose()
    source.idle_timeout = timedelta(seconds=0.1)
    assert await source.tools(context(scope="e"))
    await until(lambda: not running())
    assert await source.tools(context(scope="e"))
    await source.aclose()


@pytest.mark.parametrize(
    ("headers", "advice"),
    [(lambda ctx: None, "needs a dict as headers"), (lambda ctx: {"A": "k\ney"}, "one line")],
)
async def test_a_function_that_returns_a_mistake_fails_the_turn(desk, calendar, headers, advice):
    source = HttpServer("calendar", calendar.url, headers=headers)
    result = await desk.run(desk.agent("Done.", tools=[source]))
    assert result.code == "invalid_definition" and advice in result.reason


async def test_one_name_on_two_servers_fails_the_turn_and_the_check(site, calendar):
    work, home = HttpServer("work", calendar.url), HttpServer("home", calendar.url)
    prefixed = HttpServer("home", calendar.url, prefix="home_")
    clashing, mended, apart = (
        Agent(name="a", model=ScriptedModel("Done."), tools=tools)
        for tools in (
            [work, home],
            [work, prefixed],
            [ToolGroup([work], when="work"), ToolGroup([home], when="home")],
        )
    )
    async with site.worker(clashing):
        result = await site.turns.run(clashing, "Go")
        [problem] = await check(site.turns, clashing)
        assert await check(site.turns, mended) == await check(site.turns, apart) == []
    await prefixed.aclose()
    assert result.code == "invalid_definition" and "`prefix`" in result.reason
    assert (problem.turn_id, problem.code) == (None, "tool_conflict")
    assert problem.message == result.reason
