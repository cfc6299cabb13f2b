"""pydantic-ai with its DBOS capability: model and tool calls are steps recorded in SQLite."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from dbos import DBOS
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.openai import OpenAIChatModel

from bench.contenders import RunTurn, Setup
from bench.workloads import INSTRUCTIONS, MAX_MODEL_CALLS, read_page


@asynccontextmanager
async def start(setup: Setup) -> AsyncIterator[RunTurn]:
    database = f"sqlite:///{setup.store}/dbos.db"
    DBOS(config={"name": "reader", "system_database_url": database, "enable_otlp": False})
    agent = Agent(
        OpenAIChatModel("scripted"),  # an instance, so that all turns share one HTTP client
        name="reader",
        instructions=INSTRUCTIONS,
        tools=[DBOS.step()(read_page)],
        capabilities=[DBOSDurability()],
    )

    @DBOS.workflow()
    async def reader(prompt: str) -> str:
        result = await agent.run(prompt, usage_limits=UsageLimits(request_limit=MAX_MODEL_CALLS))
        return result.output

    DBOS.launch()
    try:
        yield lambda task: reader(task.prompt)
    finally:
        DBOS.destroy()
