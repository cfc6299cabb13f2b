"""The OpenAI Agents SDK with Temporal's plugin: model and tool calls are activities."""

from contextlib import AbstractAsyncContextManager
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.openai_agents import ModelActivityParameters, OpenAIAgentsPlugin
from temporalio.openai_agents.workflow import activity_as_tool

from agents import Agent, OpenAIProvider, RunConfig, Runner, set_trace_processors
from bench.contenders import RunTurn, Setup
from bench.contenders.on_temporal import hosting
from bench.workloads import INSTRUCTIONS, MAX_MODEL_CALLS, read_page

TIMEOUT = timedelta(minutes=1)

read_page_activity = activity.defn(read_page)
agent = Agent(
    name="reader",
    model="scripted",
    instructions=INSTRUCTIONS,
    tools=[activity_as_tool(read_page_activity, start_to_close_timeout=TIMEOUT)],
)


@workflow.defn
class Reader:
    @workflow.run
    async def run(self, prompt: str) -> str:
        untraced = RunConfig(tracing_disabled=True)
        result = await Runner.run(agent, prompt, max_turns=MAX_MODEL_CALLS, run_config=untraced)
        return result.final_output


def start(setup: Setup) -> AbstractAsyncContextManager[RunTurn]:
    set_trace_processors([])  # the default one uploads traces
    plugin = OpenAIAgentsPlugin(
        model_params=ModelActivityParameters(start_to_close_timeout=TIMEOUT),
        model_provider=OpenAIProvider(use_responses=False),  # Chat Completions, like the others
        add_temporal_spans=False,
    )
    return hosting(setup, Reader, plugins=[plugin], activities=[read_page_activity])
