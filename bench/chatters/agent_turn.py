"""An AgentTurn worker with default settings. Its viewers use Temporal and the journal."""

import asyncio
import os

import structlog
from temporalio.client import Client
from temporalio.worker import Worker

from agentturn import Agent, AgentTurnPlugin, tool
from bench.chatters import until_input_closes
from bench.workloads import INSTRUCTIONS, read_page


async def serve() -> None:
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    agent = Agent(
        name="reader", model="openai-chat:paced", instructions=INSTRUCTIONS, tools=[tool(read_page)]
    )
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    queue = os.environ["AGENTTURN_TASK_QUEUE"]
    async with Worker(client, task_queue=queue, plugins=[AgentTurnPlugin([agent])]) as worker:
        while not worker.is_running:
            await asyncio.sleep(0.01)
        await until_input_closes("temporal")
