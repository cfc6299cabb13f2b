import gc
import os
import signal

import pytest
import structlog
from hypothesis import HealthCheck, settings
from playwright.async_api import async_playwright, expect
from temporalio.client import Client

from agentturn.embedded.server import temporal_server
from tests.support.browser import chromium_path
from tests.support.postgres import postgres_server
from tests.support.site import Site
from tests.support.temporal import write_temporal_command

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
expect.set_options(timeout=60_000)
# A shell's background job ignores these signals, and so would the programs that tests send them to.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)

SLOW = ("tests/chaos/", "tests/cli/", "tests/console/", "tests/deployment/", "tests/test_")
FAST = ("tests/agents/", "tests/contract/", "tests/models/")
PROVIDER_VARIABLES = (
    "AGENTTURN_MODEL",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_BASE_URL",
    "GOOGLE_API_KEY",
    "GEMINI_API_KEY",
    "GOOGLE_GEMINI_BASE_URL",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from walking all the SDKs' classes again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def pytest_collection_modifyitems(items):
    """Begins with the slow tests, so that no core is idle while the last of them waits."""
    items.sort(key=lambda item: (item.nodeid.startswith(FAST), not item.nodeid.startswith(SLOW)))


@pytest.fixture(scope="session", autouse=True)
async def cheaper_temporal(tmp_path_factory):
    """Serves every server that a test or its programs start. Yields PATH as it was."""
    directory, path = tmp_path_factory.mktemp("bin"), os.environ["PATH"]
    await write_temporal_command(directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(directory), prepend=os.pathsep)
        yield path


@pytest.fixture
def plain_temporal(cheaper_temporal, monkeypatch):
    """For a test of how the product itself finds and starts the server."""
    monkeypatch.setenv("PATH", cheaper_temporal)


@pytest.fixture(autouse=True)
def no_provider_settings(monkeypatch):
    for name in PROVIDER_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(autouse=True)
def unconfigured_log():
    """`capture_logs` leaves structlog configured, and later tests' lines would miss `caplog`."""
    yield
    structlog.reset_defaults()


@pytest.fixture(scope="session")
async def server():
    async with temporal_server(ui=False) as running:
        yield running


@pytest.fixture(scope="session")
async def temporal(server):
    return await Client.connect(server.address)


@pytest.fixture(scope="session")
async def postgres():
    async with postgres_server() as running:
        yield running


@pytest.fixture(scope="session")
async def browser():
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=chromium_path())
        yield launched
        await launched.close()


@pytest.fixture
def site_url():
    """None gives `site` a SQLite file of its own."""


@pytest.fixture
async def site(server, temporal, tmp_path, site_url):
    async with Site(temporal, server.address, tmp_path, site_url) as made:
        yield made
