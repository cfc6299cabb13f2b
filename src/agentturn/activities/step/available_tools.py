"""The instructions and tools that a model is given in one step."""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from agentturn.activities.step.context import Step
from agentturn.agents.agent import Agent, by_name
from agentturn.agents.context import TurnContext
from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.agents.definition import AgentTool, Definition
from agentturn.agents.handoffs import TransferTool
from agentturn.agents.templates import render
from agentturn.agents.tools import client_tools
from agentturn.agents.tools.cancel_pending import CANCEL_PENDING
from agentturn.agents.tools.interruptions import SignInRequired
from agentturn.agents.tools.sources import ToolSource
from agentturn.agents.tools.tool import Tool
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.contract.messages import UserMessage
from agentturn.journal.db.errors import JournalDown
from agentturn.models.base import ModelError
from agentturn.redaction import describe

_DECLINED = "The user declined to sign in to {}, so you lack its tools."


@dataclass(frozen=True)
class Offer:
    instructions: str
    tools: dict[str, Tool]
    sources: dict[str, str]
    """For each tool that a source supplied, where the agent lists that source."""
    context: list[UserMessage]
    """The sources' data, which goes ahead of the conversation."""


async def offer(step: Step, agent: Agent) -> Offer:
    ctx = step.ctx
    said = (entry.message for entry in reversed(step.transcript))
    latest = next((m for m in said if isinstance(m, UserMessage) and not m.hidden), None)
    topic = latest or step.question.message
    texts, tools = [render(agent.instructions, ctx.variables), str(agent.profile)], []
    sources: dict[str, str] = {}
    data: list[str] = []
    last: set[str] = set()
    for number, group in enumerate(agent._groups):
        if await group._shows(ctx, topic.text if topic else ""):
            texts.append(render(group.instructions, ctx.variables))
            for index, item in enumerate(group.tools):
                if isinstance(item, Tool):
                    tools.append(item)
                    continue
                try:
                    tools += (supplied := await _supplied(item, ctx))
                except SignInRequired as needed:
                    if not await ctx._has_declined(needed.arguments["account"]):
                        raise
                    texts.append(_DECLINED.format(needed.arguments["server"]))
                    continue
                sources |= {tool.name: _source_position(agent, number, index) for tool in supplied}
                last |= {tool.name for tool in supplied if item.offered_last}
                texts.append(await _text_from(item.instructions, ctx))
                data.append(await _text_from(item.context_message, ctx))
    own = by_name([*agent._tools.values(), *tools], agent.name)  # a hidden tool's name is taken too
    tools += client_tools.as_tools(ctx._client_tools, own)
    if step.pending:
        data.append(step.pending)
        is_taken = CANCEL_PENDING.name in {*own, *(tool.name for tool in tools)}
        tools += [] if is_taken else [CANCEL_PENDING]
    if agent.require_done and step.hosted.output_shape and not agent._output_shape:
        wanted = json.dumps(step.hosted.output_shape.schema)
        texts.append(f"Your final answer must be JSON that matches this schema: {wanted}")
    tools.sort(key=lambda tool: tool.name in last)
    shown = {tool.name: await _described(tool, step) for tool in tools}
    context = [UserMessage(content=text, hidden=True) for text in data if text]
    return Offer("\n\n".join(filter(None, texts)), shown, sources, context)


async def find_tool(agent: Definition, name: str, ctx: TurnContext, place: str | None) -> Tool:
    """A tool that a recorded reply calls, from the source at `place` if one supplied it."""
    if isinstance(agent, Agent):
        if name in agent._tools:
            return agent._tools[name]
        if declared := next((tool for tool in ctx._client_tools if tool.name == name), None):
            return client_tools.as_tool(declared)
        if name == CANCEL_PENDING.name and place is None:
            return CANCEL_PENDING
        failures: list[ModelError] = []
        for source in await _sources_to_ask(agent, ctx, place):
            try:
                if found := [tool for tool in await _supplied(source, ctx) if tool.name == name]:
                    return by_name(found, agent.name)[name]
            except ModelError as error:
                failures.append(error)
        if failures:
            raise failures[0]
    raise AgentTurnError(
        f"The agent {agent.name!r} no longer has the tool {name!r}, so the call did not run.",
        code="unknown_tool",
    )


def _source_position(agent: Agent, group: int, index: int) -> str:
    return f"{group}.{index} of {len(agent._groups)}.{len(agent._groups[group].tools)}"


async def _sources_to_ask(agent: Agent, ctx: TurnContext, place: str | None) -> list[ToolSource]:
    """The sources to look for a tool in: the one that supplied it, else those that this turn sees.

    A deploy may have moved the source. Other hidden groups are not asked, since their sources may
    be another tenant's servers.
    """
    listed = {
        _source_position(agent, number, index): (group, item)
        for number, group in enumerate(agent._groups)
        for index, item in enumerate(group.tools)
        if isinstance(item, ToolSource)
    }
    topic = ""
    if any(group.when is not None for group, _ in listed.values()):
        said = [m for m in await ctx.history() if isinstance(m, UserMessage) and not m.hidden]
        topic = said[-1].text if said else ""
    first = [listed[place][1]] if place in listed else []
    if place in listed and await listed[place][0]._shows(ctx, topic):
        return first
    return [item for group, item in listed.values() if await group._shows(ctx, topic)] + first


async def _supplied(source: ToolSource, ctx: TurnContext) -> list[Tool]:
    with _source_errors():
        return list(await source.tools(ctx))


async def _text_from(method: Callable[[TurnContext], Awaitable[str]], ctx: TurnContext) -> str:
    with _source_errors():
        if not (callable(method) and isinstance(text := await method(ctx), str)):
            raise DefinitionError(
                "A tool source's `instructions` and `context_message` must be async methods that "
                "return text."
            )
        return text


@contextmanager
def _source_errors() -> Iterator[None]:
    """A source that fails is retried like a provider."""
    try:
        yield
    except (StopTurn, TaskComplete, JournalDown, SignInRequired):
        raise
    except AgentTurnError as error:
        if error.code == "invalid_definition":
            raise
        raise ModelError(str(error), code="tool_source_error", retryable=True) from None
    except Exception as error:
        fault = f"A tool source raised {describe(error)}"
        raise ModelError(fault, code="tool_source_error", retryable=True) from error


async def _described(tool: Tool, step: Step) -> Tool:
    """An agent's description is a template, also when the agent is a tool."""
    ctx = step.ctx
    if isinstance(tool, TransferTool):
        target = tool.target
        with suppress(AgentTurnError):  # if this worker lacks the agent, the handoff says so
            target = target or await step.hosted.runtime.registry.get(tool.to, None)
        about = render(target.description, ctx.variables) if target else ""
        return replace(tool, description=f"{tool.description} {about}".strip())
    if not isinstance(tool, AgentTool):
        return tool
    text = render(tool.description, ctx.variables)
    return tool if text == tool.description else replace(tool, description=text)
