"""Finds tools that share a name, in agents that no open turn has shown it for."""

from agentturn.agents.agent import Agent, by_name
from agentturn.agents.tools.sources import ToolGroup, ToolSource
from agentturn.agents.tools.tool import Tool
from agentturn.contract.errors import AgentTurnError, DefinitionError
from agentturn.log import log
from agentturn.redaction import describe


async def check_names(agent: Agent) -> None:
    """Raises what the agent's first step would. Only sources that need no turn can be asked."""
    always = [*agent._tools.values()]
    for group in sorted(agent._groups, key=lambda group: group.when is not None):
        supplied = await _supplied(group)
        by_name([*always, *supplied], agent.name)
        if group.when is None:  # two others may be meant never to show together
            always += supplied


async def _supplied(group: ToolGroup) -> list[Tool]:
    tools: list[Tool] = []
    for source in (item for item in group.tools if isinstance(item, ToolSource)):
        try:
            tools += await source._tools_of_any_turn()
        except DefinitionError:
            raise
        except AgentTurnError as error:
            log.error("a source of tools was not checked", error=describe(error))
    return tools
