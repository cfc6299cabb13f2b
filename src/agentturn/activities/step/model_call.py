"""An agent's step: call its model, and make sense of the reply."""

from functools import partial

from agentturn.activities.runtime.lasting_results import to_keep
from agentturn.activities.step import actions
from agentturn.activities.step.available_tools import Offer, offer
from agentturn.activities.step.check_calls import check_calls
from agentturn.activities.step.context import Step, StepAction, model_name
from agentturn.activities.step.read_result import with_read_result
from agentturn.activities.window.rejected_views import find_accepted_view, may_be_the_view
from agentturn.activities.window.view import View
from agentturn.agents.agent import Agent
from agentturn.contract.base import preview
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Ending
from agentturn.contract.limits import MAX_CALLS_PER_REPLY
from agentturn.contract.messages import AssistantMessage, Message
from agentturn.journal.turns.entries import Entry
from agentturn.models.base import ModelError, ModelReply, ModelRequest
from agentturn.redaction import redact

BLOCKED = "The provider refused to answer, or its content filter stopped the reply."


async def model_action(step: Step, agent: Agent) -> StepAction:
    action = await _cut_or_reply(step, agent)
    for cut in filter(None, [action.cut, *(entry.cut for entry in action.before)]):
        lasting = [name for source in agent._sources for name in source.lasting_results]
        cut.results = to_keep(step.transcript, lasting)
    return action


async def _cut_or_reply(step: Step, agent: Agent) -> StepAction:
    view = View(step.transcript, agent.window, model_name(agent), step.question.id)
    if cutting := view.cut_if_full(is_first_step=step.params.step == 1):
        return StepAction(cut=await view.summarised(cutting, step.ask))
    offered = with_read_result(await offer(step, agent), step, agent, view)
    ask = partial(_ask, step, agent, offered)
    try:
        return await _interpret(step, agent, offered, await ask(view.messages()))
    except ModelError as error:
        if error.code == "context_overflow":
            if (cutting := view.cut_after_overflow()) is None:
                return _too_long(view, error)
            return StepAction(cut=await view.summarised(cutting, step.ask))
        if error.code == "invalid_reply":
            return actions.repair(step, None, str(error), "Try again.", error.code)
        if not may_be_the_view(error):
            raise
        view, cutting, reply = await find_accepted_view(view, error, ask)
    if cutting is None:
        return await _interpret(step, agent, offered, reply)
    if agent.window.compressor and cutting.leaving:  # ask again, once there is a summary
        return StepAction(cut=await view.summarised(cutting, step.ask))
    action = await _interpret(step, agent, offered, reply)
    cut = view.to_record(cutting.cut)
    action.before.append(Entry(id=ids.part(step.params.step_id, "cut"), cut=cut))
    return action


async def _ask(step: Step, agent: Agent, offered: Offer, messages: list[Message]) -> ModelReply:
    shape = None if agent.require_done else step.hosted.output_shape
    request = ModelRequest(
        messages=[*offered.context, *messages],
        instructions=offered.instructions,
        tools=[tool.spec for tool in offered.tools.values()],
        output_schema=shape.schema if shape else None,
        options=agent.model_options,
    )
    has_media = agent.media_model and any(m.media for m in messages if m.role != "assistant")
    reply = await step.ask(request, agent.media_model if has_media else None, live=True)
    if reply.finish == "blocked" and not reply.message.text.strip():
        raise ModelError(BLOCKED, code="content_blocked")
    return reply


async def _interpret(step: Step, agent: Agent, offered: Offer, reply: ModelReply) -> StepAction:
    message = reply.message
    # A provider accepts its signed reasoning only with the whole reply, so a reply that loses its
    # calls loses its reasoning too.
    has_content = bool(message.text.strip() or message.media)
    text_only = AssistantMessage(content=message.content) if has_content else None
    if reply.finish == "blocked":
        return StepAction(message=text_only, ending=Ending(code="content_blocked", reason=BLOCKED))
    if reply.finish == "truncated":
        fault = "The reply was cut off at the output limit (`max_tokens`), so no tool in it ran."
        return actions.repair(step, text_only, fault, "Reply again, more briefly.", "truncated")
    if len(message.tool_calls) > MAX_CALLS_PER_REPLY:
        fault = f"A reply may have {MAX_CALLS_PER_REPLY} tool calls at most, so none of these ran."
        return actions.repair(step, text_only, fault, "Make fewer at a time.", "too_many_calls")
    if message.tool_calls:
        return await check_calls(step, agent, offered, message)
    if reply.finish == "missing_call":
        fault = "The reply was to have a tool call, but none arrived, so nothing ran."
        return actions.repair(step, text_only, fault, "Make the call, or answer.", "invalid_reply")
    if not has_content:
        return actions.repair(step, None, "The reply was empty.", "Go on.", "empty_reply")
    if agent.require_done:
        note = "Plain text does not end the task. Go on, or call the `done` tool if it is finished."
        return StepAction(message=message, note=note)
    output = message.parts if message.media and not step.hosted.output_shape else message.text
    return actions.answer(step, output, message)


def _too_long(view: View, error: ModelError) -> StepAction:
    """Ends the turn, and drops the cuts that were tried, so the next turn has the full context."""
    reason = (
        "The request is too long for the model even with only the question and the latest step. "
        "Shorten the input, the instructions or the list of tools, or use a larger model. "
        f"The provider said: {preview(redact(str(error)), 1000)}"
    )
    ending = Ending(code=error.code, reason=reason)
    return StepAction(ending=ending, after=view.head_before_last_cuts())
