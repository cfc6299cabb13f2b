import json
from contextlib import AsyncExitStack, asynccontextmanager

import httpx2
import pytest

from agentturn.console import create_app, serving
from tests.console.desk import AGENTS, TOKENS
from tests.support.site import Site, until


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
