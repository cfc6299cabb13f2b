"""The instructions and tools that a model is given in one step."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace

from agentturn.activities.step.context import Step
from agentturn.agents import client_tools
from agentturn.agents.agent import Agent, by_name
from agentturn.agents.context import TurnContext
from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.agents.definition import AgentTool, Definition
from agentturn.agents.sources import ToolGroup, ToolSource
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
    own = by_name([*agent._tools.values(), *tools], agent.name)  # a hidden tool's name is taken too
    tools += client_tools.as_tools(ctx._client_tools, own)
    if agent.require_done and step.output_shape and not agent._output_shape:
        wanted = json.dumps(step.output_shape.schema)
        texts.append(f"Your final answer must be JSON that matches this schema: {wanted}")
    shown = [_described(tool, ctx) for tool in tools]
    return Offer("\n\n".join(filter(None, texts)), {tool.name: tool for tool in shown})


async def find_tool(agent: Definition, name: str, ctx: TurnContext) -> Tool:
    """A tool that a recorded reply calls. A deploy may have removed it since."""
    if isinstance(agent, Agent):
        if name in agent._tools:
            return agent._tools[name]
        if declared := next((tool for tool in ctx._client_tools if tool.name == name), None):
            return client_tools.as_tool(declared)
        failures: list[ModelError] = []
        # Nothing records which groups showed, so only one of their tools may have this name.
        for is_topical in (False, True):
            claims = []
            for source in _sources(g for g in agent._groups if (g.when is not None) == is_topical):
                try:
                    claims += [tool for tool in await _supplied(source, ctx) if tool.name == name]
                except ModelError as error:
                    failures.append(error)
                if claims and not is_topical:
                    break
            if claims:
                return by_name(claims, agent.name)[name]
            if failures:
                raise failures[0]
    raise AgentTurnError(
        f"The agent {agent.name!r} no longer has the tool {name!r}, so the call did not run.",
        code="unknown_tool",
    )


def _sources(groups: Iterable[ToolGroup]) -> list[ToolSource]:
    return [item for group in groups for item in group.tools if isinstance(item, ToolSource)]


async def _supplied(source: ToolSource, ctx: TurnContext) -> list[Tool]:
    try:
        return list(await source.tools(ctx))
    except (StopTurn, TaskComplete):
        raise
    except AgentTurnError as error:
        if error.code == "invalid_definition":
            raise
        fault = str(error)
    except Exception as error:
        fault = f"A tool source raised {describe(error)}"
    raise ModelError(fault, code="tool_source_error", retryable=True)  # retried like a provider


def _described(tool: Tool, ctx: TurnContext) -> Tool:
    """An agent's description is a template, also when the agent is a tool."""
    if not isinstance(tool, AgentTool):
        return tool
    text = render(tool.description, ctx.variables)
    return tool if text == tool.description else replace(tool, description=text)
