import pytest

from tests.cli.running import DESK, Shell
from tests.support.site import Site


@pytest.fixture
async def shell(site):
    """A directory with desk.py, and the variables of a deployment that has no worker yet."""
    (site.directory / "desk.py").write_text(DESK)
    async with Shell(site.directory, site.env) as made:
        yield made


@pytest.fixture(scope="module")
async def hosted(server, temporal, tmp_path_factory):
    """A shell and a client for one `agentturn worker desk.py`, which the module shares."""
    async with Site(temporal, server.address, tmp_path_factory.mktemp("hosted")) as site:
        (site.directory / "desk.py").write_text(DESK)
        async with Shell(site.directory, site.env) as shell:
            await (await shell.start("worker", "desk.py")).expect("worker ready")
            yield shell, site.turns
