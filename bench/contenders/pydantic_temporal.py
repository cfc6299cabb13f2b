"""pydantic-ai with its Temporal capability: model and tool calls are activities."""

from contextlib import AbstractAsyncContextManager

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
from pydantic_ai.models.openai import OpenAIChatModel
from temporalio import workflow

from bench.contenders import RunTurn, Setup
from bench.contenders.on_temporal import hosting
from bench.workloads import INSTRUCTIONS, MAX_MODEL_CALLS, read_page

agent = Agent(
    OpenAIChatModel("scripted"),  # an instance, so that all turns share one HTTP client
    name="reader",
    instructions=INSTRUCTIONS,
    tools=[read_page],
    capabilities=[TemporalDurability()],
)


@workflow.defn
class Reader:
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, prompt: str) -> str:
        result = await agent.run(prompt, usage_limits=UsageLimits(request_limit=MAX_MODEL_CALLS))
        return result.output


def start(setup: Setup) -> AbstractAsyncContextManager[RunTurn]:
    return hosting(setup, Reader, plugins=[PydanticAIPlugin()])
