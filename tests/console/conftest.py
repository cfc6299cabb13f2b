import json
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
import pytest
from fastapi import FastAPI
from starlette.datastructures import MutableHeaders

from agentturn.console import create_app, serving
from tests.console.desk import AGENTS, TOKENS, gates
from tests.support.site import Site, until

DESKTOP = {"width": 1280, "height": 720}


class Office:
    """A served console, and a signed-in HTTP client for each person."""

    def __init__(self, site, app, url, clients):
        self.site, self.turns, self.app, self.url = site, site.turns, app, url
        self.maria, self.omar, self.lee, self.nobody = clients

    async def start(self, text, agent="desk", **fields):
        started = await self.maria.post("/api/turns", json={"agent": agent, "input": text} | fields)
        assert started.status_code == 201, started.text
        return started.json()["turn_id"]

    async def read(self, turn_id, check):
        """The turn, once it passes `check`."""

        async def look():
            turn = (await self.maria.get(f"/api/turns/{turn_id}")).json()
            return check(turn) and turn

        return await until(look)

    async def parked(self, text, agent="desk", **fields):
        """The first request of a new turn."""
        turn_id = await self.start(text, agent, **fields)
        return (await self.read(turn_id, lambda turn: turn["pending"]))["pending"][0]

    async def ended(self, turn_id):
        return (await self.read(turn_id, lambda turn: turn["result"]))["result"]


@asynccontextmanager
async def _office(site, tokens=TOKENS, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTTURN_CONSOLE_TOKENS", json.dumps(tokens) if tokens else "")
        app = create_app(site.turns, **options)
    async with AsyncExitStack() as stack:
        url = await stack.enter_async_context(serving(app, "127.0.0.1", 0))
        clients = [
            await stack.enter_async_context(
                httpx2.AsyncClient(
                    base_url=url, headers=headers, timeout=60, trust_env=False, verify=False
                )
            )
            for headers in [*({"Authorization": f"Bearer {token}"} for token in TOKENS), {}]
        ]
        yield Office(site, app, url, clients)


@pytest.fixture
def open_office():
    """For a test that needs a console of its own."""
    return _office


@pytest.fixture(scope="module")
async def office(server, temporal, tmp_path_factory):
    """One worker and one console for a whole module."""
    async with Site(temporal, server.address, tmp_path_factory.mktemp("office")) as site:
        await site.host(*AGENTS)
        async with _office(site, temporal_ui_url="http://localhost:8233/") as made:
            yield made


def _with_cached_files(app):
    """Lets the browser keep the scripts and styles, which do not change during a run."""

    async def serve(scope, receive, send):
        async def cached(message):
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Cache-Control"] = "max-age=3600"
            await send(message)

        await app(scope, receive, cached if "/static/" in scope["path"] else send)

    return serve


@pytest.fixture(scope="module")
def host(office):
    app = FastAPI()
    app.mount("/back/office", _with_cached_files(office.app))
    return app


@pytest.fixture(scope="module")
async def home(host):
    async with serving(host, "127.0.0.1", 0) as url:
        yield f"{url}/back/office/"


@asynccontextmanager
async def _tab(browser, home):
    """A page, and a list of its scripts' errors and its requests to other hosts."""
    async with await browser.new_context(base_url=home, viewport=DESKTOP) as context:
        context.set_default_timeout(90_000)
        opened, faults = await context.new_page(), []
        opened.on("pageerror", lambda error: faults.append(error))
        opened.on("console", lambda said: "Security Policy" in said.text and faults.append(said))
        opened.on("request", lambda r: "//127.0.0.1:" in r.url or faults.append(r.url))
        yield opened, faults


@pytest.fixture(scope="module")
async def shared_tab(browser, home):
    """The console loads for a third of the CPU in a tab that has loaded it before."""
    async with _tab(browser, home) as made:
        yield made


async def _reset(page):
    await page.unroute_all(behavior="ignoreErrors")
    await page.goto("static/icon.svg")  # the console's origin, with no script running
    await page.evaluate("localStorage.clear(), sessionStorage.clear()")
    await page.context.clear_cookies()
    await page.set_viewport_size(DESKTOP)
    await page.emulate_media(color_scheme="light")
    await page.mouse.move(0, 0)
    for popup in page.context.pages[1:]:
        await popup.close()


@pytest.fixture
async def page(request, browser, home, shared_tab):
    """Signed in as maria. A script's error, or a request to another host, fails the test."""
    async with AsyncExitStack() as stack:
        if "clock" in request.fixturenames:
            opened, faults = await stack.enter_async_context(_tab(browser, home))
        else:
            opened, faults = shared_tab
            faults.clear()
            stack.push_async_callback(_reset, opened)
        await opened.request.post("api/session", data={"token": "maria-token"})
        yield opened
    assert faults == []


@pytest.fixture
def clock(page):
    """The page's clock. It cannot be put back, so a test that uses it gets a tab of its own."""
    return page.clock


@pytest.fixture(autouse=True)
def closed_gates():
    """Tests of different files may give a gate the same name."""
    for name in [name for name, gate in gates.items() if gate.is_set()]:
        del gates[name]
