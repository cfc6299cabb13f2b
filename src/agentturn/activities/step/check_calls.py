"""Checks a reply's calls before any runs: each is refused, allowed, or put to a person."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from agentturn.activities.asking import Subject, approval, stages_of
from agentturn.activities.step.context import Step, StepAction
from agentturn.agents import context
from agentturn.agents.agent import Agent
from agentturn.agents.approval import Ask, Deny, rule
from agentturn.agents.shape import Invalid
from agentturn.agents.tool import Tool
from agentturn.contract.base import nested_deeper, preview
from agentturn.contract.events import ToolCalled
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallOutcome, CallState, Ending
from agentturn.contract.limits import INLINE_BYTES, KB, MAX_NESTING, SHOWN_BYTES
from agentturn.contract.messages import AssistantMessage, ToolCall, ToolMessage
from agentturn.journal.closing import result_event
from agentturn.journal.entries import Entry, referenced
from agentturn.redaction import describe

_SHOWN_PER_REPLY = 512 * KB  # all its requests together must fit in one Temporal payload


class _Refusal(Exception):
    def __init__(self, text: str, code: str | None = None) -> None:
        super().__init__(text)
        self.code = code  # set when it is the model's mistake


async def check_calls(
    step: Step, agent: Agent, tools: Mapping[str, Tool], message: AssistantMessage
) -> StepAction:
    step_id = step.params.step_id
    calls = [_as_read(_sane(call, n), tools) for n, call in enumerate(message.tool_calls)]
    action = StepAction(message=message.model_copy(update={"tool_calls": calls}))
    room = min(SHOWN_BYTES, _SHOWN_PER_REPLY // len(calls))
    for index, asked in enumerate(calls):
        call_id = ids.call(step_id, index)
        brief, large = referenced(ids.part(call_id, "arguments"), asked.arguments, INLINE_BYTES)
        action.entries += large
        action.events.append(ToolCalled(call_id=call_id, tool=preview(asked.name), arguments=brief))
        try:
            tool, asks = await _rule_on(step, agent, tools, asked)
        except _Refusal as refusal:
            _refuse(step, action, index, asked, refusal)
            continue
        call = _planned(tool, asked, guarded=bool(asks or tool.approval))
        if tool._origin:
            action.origins[tool.name] = tool._origin
        if asks:
            subject = Subject(step.ctx.turn_id, tool.name, asked.arguments, tool.spec.parameters)
            call.pending, large = approval(ids.request(call_id, 0), subject, stages_of(asks), room)
            action.entries += large
        action.calls.append(call)
    return action


def _sane(call: ToolCall, index: int) -> ToolCall:
    changes: dict[str, Any] = {} if call.id else {"id": f"call_{index}"}
    if nested_deeper(call.arguments, MAX_NESTING):
        changes |= {"arguments": {}, "malformed": f"nested deeper than {MAX_NESTING} levels"}
    return call.model_copy(update=changes) if changes else call


def _as_read(call: ToolCall, tools: Mapping[str, Tool]) -> ToolCall:
    """This is what gets recorded, so the policy, the approver and the tool have one value."""
    if call.malformed or call.name not in tools:
        return call
    return call.model_copy(update={"arguments": tools[call.name]._shape.read(call.arguments)})


async def _rule_on(
    step: Step, agent: Agent, tools: Mapping[str, Tool], asked: ToolCall
) -> tuple[Tool, list[Ask]]:
    if (tool := tools.get(asked.name)) is None:
        there = ", ".join(tools) or "none"
        text = f"There is no tool named {preview(asked.name)!r}. The tools: {there}."
        raise _Refusal(text, "unknown_tool")
    try:
        if asked.malformed:
            raise Invalid({"": asked.malformed})
        arguments = tool._parse(asked.arguments)
    except Exception as error:  # a user's validator may raise anything
        fault = error if isinstance(error, Invalid) else describe(error)
        text = f"The arguments for {tool.name} are not valid: {fault}"
        raise _Refusal(text, "invalid_arguments") from None
    ruling = await ruling_on(step.ctx, agent, tool, arguments)
    if isinstance(ruling, Deny):
        raise _Refusal(f"The call was denied, and did not run. {ruling.reason}")
    return tool, ruling


async def ruling_on(
    ctx: context.TurnContext, agent: Agent, tool: Tool, arguments: Mapping[str, Any]
) -> Deny | list[Ask]:
    policies = [tool.approval] if tool._free else [tool.approval, agent.approval]
    return await rule(ctx, context.Call(tool.name, arguments), *policies)


def _planned(tool: Tool, asked: ToolCall, *, guarded: bool) -> CallState:
    return CallState(
        tool=tool.name,
        preview=preview(to_json(asked.arguments)[:500].decode(errors="ignore")),
        parallel=tool.read_only and not tool.final,
        local=tool.local,
        free=tool._free,
        guarded=guarded,
        repeatable=guarded and (tool.idempotent or tool.read_only),
        undoable=tool.undo is not None,
        timeout=tool.timeout.total_seconds(),
        task_queue=tool.task_queue,
    )


def _refuse(step: Step, action: StepAction, index: int, asked: ToolCall, refusal: _Refusal) -> None:
    step_id = step.params.step_id
    message = ToolMessage(call_id=asked.id, name=asked.name, content=str(refusal), is_error=True)
    result = Entry(id=ids.result(step_id, index), message=message)
    result.outcome = CallOutcome(result=result.id).dump()
    action.entries.append(result)
    action.events.append(result_event(ids.call(step_id, index), result.id, message))
    action.calls.append(
        CallState(tool=preview(asked.name), preview=preview(message.text), result=result.id)
    )
    if refusal.code and step.hosted.turn.setup.policy.on_tool_error == "fail_turn":
        action.ending = action.ending or Ending(
            code=refusal.code, reason=preview(str(refusal), 2000)
        )
