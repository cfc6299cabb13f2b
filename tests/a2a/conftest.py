import pytest

from agentturn.console import serving
from tests.a2a import airline as scripted
from tests.a2a.shop import AGENTS, console_of
from tests.support.site import Site


@pytest.fixture(scope="module")
async def shop(server, temporal, tmp_path_factory):
    """A deployment whose console serves its agents."""
    async with Site(temporal, server.address, tmp_path_factory.mktemp("shop")) as site:
        await site.host(*AGENTS)
        async with console_of(site.turns) as site.console:
            yield site


@pytest.fixture
async def airline():
    """The SDK's own server."""
    made = scripted.Airline()
    async with serving(made.app, "127.0.0.1", 0) as url:
        made.serve_at(url)
        yield made
        made.release.set()
        await made.handler.aclose()
