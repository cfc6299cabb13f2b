"""An agent's step: call its model, and make sense of the reply."""

from functools import partial

from agentturn.activities import moves, view
from agentturn.activities.offering import Offer, offer
from agentturn.activities.planning import plan_move
from agentturn.activities.screening import screen
from agentturn.activities.step import Move, Step
from agentturn.activities.view_refusal import find_accepted_view, may_be_the_view
from agentturn.agents.agent import Agent
from agentturn.agents.control import Delegate, StopTurn, TaskComplete
from agentturn.agents.invoke import invoke
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_CALLS_PER_REPLY
from agentturn.contract.messages import AssistantMessage, Media, Message
from agentturn.contract.protocol import Ending
from agentturn.journal.entries import Entry
from agentturn.models.base import ModelError, ModelReply, ModelRequest
from agentturn.redaction import describe

BLOCKED = "The provider refused to answer, or its content filter stopped the reply."


async def agent_move(step: Step) -> Move:
    agent = step.scene.agent
    assert isinstance(agent, Agent)
    if agent.function:
        return await _call_function(step, agent)
    if agent.planning:
        return await plan_move(step, agent.planning, partial(_model_move, step, agent))
    return await _model_move(step, agent)


async def _model_move(step: Step, agent: Agent) -> Move:
    if cut := await view.cut_if_full(step, agent.window):
        return cut
    offered = await offer(step, agent)
    ask = partial(_ask, step, agent, offered)
    try:
        return await _interpret(step, agent, offered, await ask(view.messages(step, agent.window)))
    except ModelError as error:
        if error.code == "context_overflow":
            return await view.cut_after_overflow(step, agent.window, error)
        if error.code == "invalid_reply":
            return moves.repair(step, None, str(error), "Try again.", error.code)
        if not may_be_the_view(error):
            raise
        cutting, reply = await find_accepted_view(step, agent.window, error, ask)
    if agent.window.compressor and cutting.leaving:  # ask again, once there is a summary
        return await view.cut_move(step, agent.window, cutting)
    move = await _interpret(step, agent, offered, reply)
    move.before.append(Entry(id=f"{step.given.slot}.cut", cut=cutting.cut))
    return move


async def _ask(step: Step, agent: Agent, offered: Offer, messages: list[Message]) -> ModelReply:
    shape = None if agent.require_done else step.output_shape
    request = ModelRequest(
        messages=messages,
        instructions=offered.instructions,
        tools=[tool.spec for tool in offered.tools.values()],
        output_schema=shape.schema if shape else None,
        options=agent.model_options,
    )
    has_media = agent.media_model and any(isinstance(p, Media) for m in messages for p in m.parts)
    reply = await step.ask(request, agent.media_model if has_media else None, live=True)
    if reply.finish == "blocked" and not reply.message.text.strip():
        raise ModelError(BLOCKED, code="content_blocked")
    return reply


async def _interpret(step: Step, agent: Agent, offered: Offer, reply: ModelReply) -> Move:
    message = reply.message
    # Reasoning state belongs to the reply as the provider wrote it, so it goes with the calls.
    wordy = AssistantMessage(content=message.content) if message.text.strip() else None
    if reply.finish == "blocked":
        return Move(message=wordy, ending=Ending(code="content_blocked", reason=BLOCKED))
    if reply.finish == "truncated":
        fault = "The reply was cut off at the output limit (`max_tokens`), so no tool in it ran."
        return moves.repair(step, wordy, fault, "Reply again, more briefly.", "truncated")
    if len(message.tool_calls) > MAX_CALLS_PER_REPLY:
        fault = f"A reply may have {MAX_CALLS_PER_REPLY} tool calls at most, so none of these ran."
        return moves.repair(step, wordy, fault, "Make fewer at a time.", "too_many_calls")
    if message.tool_calls:
        return await screen(step, agent, offered.tools, message)
    if not message.text.strip():
        return moves.repair(step, None, "The reply was empty.", "Go on.", "empty_reply")
    if agent.require_done:
        note = "Plain text does not end the task. Go on, or call the `done` tool if it is finished."
        return Move(message=message, note=note)
    return moves.answer(step, message.text, message)


async def _call_function(step: Step, agent: Agent) -> Move:
    assert agent.function and step.question.message
    try:
        output = await invoke(agent.function, step.ctx, step.question.message.text)
    except (StopTurn, TaskComplete):
        raise
    except Exception as error:
        reason = f"The function of the agent {agent.name!r} raised {describe(error)}"
        raise AgentTurnError(reason, code="function_error") from None
    if isinstance(output, Delegate):
        reason = f"The function of the agent {agent.name!r} returned a Delegate. Only a tool can."
        raise AgentTurnError(reason, code="function_error")
    return moves.answer(step, output)
