import pytest

from agentturn import Agent, tool
from agentturn.testing import ScriptedModel, call
from tests.support.site import Site


@pytest.fixture(params=["sqlite", "postgresql"])
async def url(request, postgres, tmp_path):
    """An empty journal, on each database in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/journal.db"
    return await postgres.create_database()


@pytest.fixture
async def site(server, temporal, tmp_path, url):
    async with Site(temporal, server.address, tmp_path, url) as made:
        yield made


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def desk(refunds):
    """Asks to refund the order that its input names, and answers with the result."""

    @tool(approval=True)
    def refund(order: str) -> str:
        refunds.append(order)
        return f"Refunded {order}"

    def answer(request):
        last = request.messages[-1]
        return last.text if last.role == "tool" else call("refund", order=last.text)

    return Agent(name="desk", model=ScriptedModel.answering(answer), tools=[refund])
