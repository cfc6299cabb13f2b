"""The instructions and tools that a model is given in one step."""

from dataclasses import dataclass, replace

from agentturn.activities.step import Step
from agentturn.agents.agent import Agent, by_name
from agentturn.agents.context import TurnContext
from agentturn.agents.definition import Definition
from agentturn.agents.sources import ToolSource
from agentturn.agents.templates import render
from agentturn.agents.tool import Tool
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.messages import UserMessage
from agentturn.models.base import ModelError
from agentturn.redaction import describe


@dataclass(frozen=True)
class Offer:
    instructions: str
    tools: dict[str, Tool]


async def offer(step: Step, agent: Agent) -> Offer:
    ctx = step.ctx
    said = (entry.message for entry in reversed(step.transcript))
    latest = next((m for m in said if isinstance(m, UserMessage) and not m.hidden), None)
    topic = latest or step.question.message
    texts, tools = [render(agent.instructions, ctx.variables), str(agent.profile)], []
    for group in agent._groups:
        if await group._shows(ctx, topic.text if topic else ""):
            texts.append(render(group.instructions, ctx.variables))
            for item in group.tools:
                tools += [item] if isinstance(item, Tool) else await _supplied(item, ctx)
    shown = [_described(tool, ctx) for tool in by_name(tools, agent.name).values()]
    return Offer("\n\n".join(filter(None, texts)), {tool.name: tool for tool in shown})


async def find_tool(agent: Definition, name: str, ctx: TurnContext) -> Tool:
    """A tool that a recorded reply calls. A deploy may have removed it since."""
    if isinstance(agent, Agent):
        if name in agent._tools:
            return agent._tools[name]
        failure = None
        for source in agent._sources:
            try:
                if found := by_name(await _supplied(source, ctx), agent.name).get(name):
                    return found
            except ModelError as error:
                failure = error
        if failure:
            raise failure
    raise AgentTurnError(
        f"The agent {agent.name!r} no longer has the tool {name!r}, so the call did not run.",
        code="unknown_tool",
    )


async def _supplied(source: ToolSource, ctx: TurnContext) -> list[Tool]:
    try:
        return list(await source.tools(ctx))
    except AgentTurnError as error:
        if error.code == "invalid_definition":
            raise
        fault = str(error)
    except Exception as error:
        fault = f"A tool source raised {describe(error)}"
    raise ModelError(fault, code="tool_source_error", retryable=True)  # retried like a provider


def _described(tool: Tool, ctx: TurnContext) -> Tool:
    """An agent's description is a template, also when the agent is a tool."""
    text = render(tool.description, ctx.variables) if tool._runs else tool.description
    return tool if text == tool.description else replace(tool, description=text)
