"""The step that hands a turn to another agent, once every call beside the transfer has a result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from agentturn.activities.runtime.agents import AnyAgent
from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.step.context import HandTo, Step, StepAction
from agentturn.agents.agent import Agent
from agentturn.agents.handoffs import TransferTool
from agentturn.agents.person import Person
from agentturn.contract.base import preview
from agentturn.contract.events import HandedOff
from agentturn.contract.internal.payloads import Ending, NextAgent
from agentturn.contract.messages import AssistantMessage, ToolMessage
from agentturn.contract.policy import OF_EACH_AGENT, Policy
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import Audience, Handoff, StoredTurn


def due_transfer(agent: AnyAgent, transcript: Sequence[Entry]) -> HandTo | None:
    """The transfer that the latest reply has made, if its call succeeded."""
    if not (isinstance(agent, Agent) and agent.handoffs):
        return None
    succeeded = set[str]()
    for entry in reversed(transcript):
        message = entry.message
        if entry.opens or entry.imported:
            break
        if isinstance(message, ToolMessage) and not message.is_error:
            succeeded.add(message.name)
        elif isinstance(message, AssistantMessage):
            for call in message.tool_calls:
                tool = agent._tools.get(call.name)
                if isinstance(tool, TransferTool) and call.name in succeeded:
                    reason = preview(str(call.arguments.get("reason") or ""), 1000)
                    return HandTo(tool.to, tool.version, reason or None)
            break
    return None


def hand_to(step: Step, wanted: HandTo, note: str | None = None) -> StepAction:
    turn = step.hosted.turn
    if turn.handoff_count < (limit := turn.setup.policy.max_handoffs):
        return StepAction(hand_to=wanted, note=note)
    reason = (
        f"The turn had no answer when it reached policy.max_handoffs ({limit}). "
        f"{turn.agent} was about to hand it to {wanted.agent}."
    )
    return StepAction(ending=Ending(code="max_handoffs", reason=reason))


async def find_next_agent(step: Step, action: StepAction, wanted: HandTo) -> None:
    """Completes `action`. It raises if this worker lacks the agent, so that the turn waits."""
    runtime, turn, step_id = step.hosted.runtime, step.hosted.turn, step.params.step_id
    agent = await runtime.registry.get(wanted.agent, wanted.version, pinned=True)
    audience = turn.setup.audience if turn.parent_id else runtime.audience(agent, step_id)
    action.handed = handed(turn, step_id, agent, audience, wanted.reason)
    action.next_agent = NextAgent(
        turn_ref=runtime.ref_of(action.handed),
        agent=agent.name,
        version=agent.version,
        model=HostedTurn(runtime, action.handed, agent).model_label,
        policy=action.handed.setup.policy,
    )
    if not wanted.is_announced:
        event = HandedOff(to=agent.name, to_person=isinstance(agent, Person), reason=wanted.reason)
        action.events.append(event)


def handed(
    turn: StoredTurn,
    step_id: str,
    agent: AnyAgent,
    audience: Audience | None = None,
    reason: str | None = None,
) -> StoredTurn:
    """The turn as `agent` has it. The limits stay the turn's, and the retries are the agent's."""
    own = reduce(Policy.overridden, turn.setup.overrides or (), agent.policy)
    handoff = Handoff(
        agent=agent.name,
        version=agent.version,
        handed_from=turn.agent,
        reason=reason,
        count=turn.handoff_count + 1,
        policy=turn.setup.policy.model_copy(update={n: getattr(own, n) for n in OF_EACH_AGENT}),
        audience=audience,
    )
    setup = turn.setup.model_copy(update={"handoffs": turn.setup.handoffs | {step_id: handoff}})
    return replace(turn, setup=setup).after(step_id)
