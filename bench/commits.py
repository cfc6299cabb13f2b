"""How often a turn syncs the journal to disk, with a model that answers at once."""

from agentturn import Agent, tool
from agentturn.testing import ScriptedModel, call
from bench.deployment import deployment, table
from tests.support.commits import counting_commits

TARGET = 8


@tool(read_only=True)
async def look_up() -> str:
    """Look something up."""
    return "Found."


def agent(name: str, calls: int) -> Agent:
    def answer(request):
        return call("look_up") if len(request.messages) <= 2 * calls else "Done."

    return Agent(name=name, model=ScriptedModel.answering(answer), tools=[look_up])


async def measure() -> str:
    rows = []
    async with deployment(agent("one", 1), agent("three", 3)) as (turns, directory):
        await turns.run("one", "Warm up")
        for name, title, target in [
            ("one", "Two model calls and a read-only tool", TARGET),
            ("three", "Four model calls and three read-only tools", None),
        ]:
            with counting_commits(directory / "journal.db") as commits:
                if (result := await turns.run(name, "Look it up")).status != "completed":
                    raise RuntimeError(f"The turn did not complete: {result}")
                rows.append((title, commits(), target))
    return table(rows)
