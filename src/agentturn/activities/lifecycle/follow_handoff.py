"""Gives a new turn to the agent that its conversation was handed to."""

from dataclasses import replace
from functools import reduce

from agentturn.activities.runtime.runtime import HostedTurn, current_run
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.names import UNKNOWN_AGENT
from agentturn.contract.policy import Policy
from agentturn.journal.turns import conversations, handoffs
from agentturn.log import log


async def follow_handoff(hosted: HostedTurn) -> HostedTurn:
    """Call it once the turn is first in its queue, since the turn before may hand off."""
    runtime, turn, agent = hosted.runtime, hosted.turn, hosted.agent
    if turn.setup.first_agent or not turn.conversation_key:
        return hosted
    row = await runtime.journal.read(conversations.find, turn.conversation_key)
    if not (row and conversations.is_handed_off(row, turn)):
        return hosted
    try:
        if row.handed_to != agent.name:
            agent = await runtime.registry.get(row.handed_to, None)
    except AgentTurnError as error:
        if error.code != UNKNOWN_AGENT:
            raise
        log.warning("the conversation's agent is gone, so it is taken back", gone=row.handed_to)
        return hosted
    changes = {
        "first_agent": row.first_agent,
        "handed_from": row.handed_from,
        "policy": reduce(Policy.overridden, turn.setup.overrides or (), agent.policy),
        "audience": runtime.audience(agent),
    }
    setup = turn.setup.model_copy(update=changes)
    turn = replace(turn, agent=agent.name, version=agent.version, setup=setup)
    await runtime.journal.write(handoffs.begin_as, turn, current_run())
    return HostedTurn(runtime, turn, agent)
