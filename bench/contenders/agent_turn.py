"""AgentTurn with its journal on SQLite, sending the model the whole transcript as peers do."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from temporalio.client import Client
from temporalio.worker import Worker

from agentturn import Agent, AgentTurnPlugin, TurnClient, tool
from bench.contenders import RunTurn, Setup
from bench.workloads import INSTRUCTIONS, MAX_MODEL_CALLS, Task, read_page


@asynccontextmanager
async def start(setup: Setup) -> AsyncIterator[RunTurn]:
    as_tool = tool(read_only=True, local=True) if setup.contender.local_tools else tool
    agent = Agent(
        name="reader",
        model="openai-chat:scripted",
        instructions=INSTRUCTIONS,
        tools=[as_tool(read_page)],
    )
    client = await Client.connect(setup.address)
    turns = TurnClient(client, task_queue=setup.task_queue)

    async def run_turn(task: Task) -> object:
        result = await turns.run("reader", task.prompt, policy={"max_iterations": MAX_MODEL_CALLS})
        return result.output if result.status == "completed" else result.reason

    plugin = AgentTurnPlugin(agents=[agent], database_url=f"sqlite:///{setup.store}/journal.db")
    async with Worker(client, task_queue=setup.task_queue, plugins=[plugin]):
        yield run_turn
