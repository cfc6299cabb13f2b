import gc

import pytest
from temporalio.client import Client

from agentturn.embedded.server import temporal_server
from tests.support.site import Site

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


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk all the SDKs' classes


@pytest.fixture(autouse=True)
def no_provider_settings(monkeypatch):
    for name in PROVIDER_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
async def server():
    async with temporal_server(ui=False) as running:
        yield running


@pytest.fixture(scope="session")
async def temporal(server):
    return await Client.connect(server.address)


@pytest.fixture
async def site(server, temporal, tmp_path):
    async with Site(temporal, server.address, tmp_path) as made:
        yield made
