"""Checks a reply's calls before any runs: each is refused, allowed, or put to a person."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from pydantic_core import to_json

from agentturn.activities.step.available_tools import Offer
from agentturn.activities.step.context import Step, StepAction
from agentturn.agents import context
from agentturn.agents.agent import Agent
from agentturn.agents.approval import Ask, Deny, rule
from agentturn.agents.handoffs import TransferTool
from agentturn.agents.schema.shape import Invalid
from agentturn.agents.tools.tool import Tool
from agentturn.contract.base import JsonObject, nested_deeper, preview
from agentturn.contract.events import ToolCalled
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallOutcome, CallState, Ending
from agentturn.contract.internal.pending import PendingRequest, Stage
from agentturn.contract.limits import INLINE_BYTES, KB, MAX_NESTING, SHOWN_BYTES
from agentturn.contract.messages import AssistantMessage, ToolCall, ToolMessage
from agentturn.journal.requests import new
from agentturn.journal.turns.closing import result_event
from agentturn.journal.turns.entries import Entry, referenced

_SHOWN_PER_REPLY = 512 * KB  # all its requests together must fit in one Temporal payload


class _Refusal(Exception):
    def __init__(self, text: str, code: str | None = None) -> None:
        super().__init__(text)
        self.code = code  # set when it is the model's mistake


async def check_calls(
    step: Step, agent: Agent, offered: Offer, message: AssistantMessage
) -> StepAction:
    step_id, tools = step.params.step_id, offered.tools
    calls = [
        _with_parsed_arguments(_within_limits(call, n), tools)
        for n, call in enumerate(message.tool_calls)
    ]
    action = StepAction(message=message.model_copy(update={"tool_calls": calls}))
    room = min(SHOWN_BYTES, _SHOWN_PER_REPLY // len(calls))
    for index, asked in enumerate(calls):
        call_id = ids.call(step_id, index)
        arguments, large = referenced(ids.part(call_id, "arguments"), asked.arguments, INLINE_BYTES)
        action.entries += large
        action.events.append(
            ToolCalled(call_id=call_id, tool=preview(asked.name), arguments=arguments)
        )
        place = new.Place(step.ctx.turn_id, call_id, 0)
        try:
            tool = _tool_for(asked, tools)
            if isinstance(tool, TransferTool):
                _check_transfer(action, [tools.get(call.name) for call in calls], tools)
            completed, pending = await _check_call(step, agent, tool, asked, place)
        except _Refusal as refusal:
            _refuse(step, action, index, asked, refusal)
            continue
        action.calls.append(_planned(tool, asked, pending, is_complete=completed is not None))
        action.entries += new.move_out_large_fields(pending, room) if pending else []
        if completed is not None and to_json(completed) != to_json(asked.arguments):
            action.completed[index] = completed
        if tool._origin:
            action.origins[tool.name] = tool._origin
        if source := offered.sources.get(tool.name):
            action.sources[tool.name] = source
    return action


def _within_limits(call: ToolCall, index: int) -> ToolCall:
    changes: dict[str, Any] = {} if call.id else {"id": f"call_{index}"}
    if nested_deeper(call.arguments, MAX_NESTING):
        changes |= {"arguments": {}, "malformed": f"nested deeper than {MAX_NESTING} levels"}
    return call.model_copy(update=changes) if changes else call


def _with_parsed_arguments(call: ToolCall, tools: Mapping[str, Tool]) -> ToolCall:
    """Parsed before it is recorded, so the policy, the approver and the tool see one value."""
    if call.malformed or call.name not in tools:
        return call
    return call.model_copy(update={"arguments": tools[call.name]._shape.read(call.arguments)})


def _tool_for(asked: ToolCall, tools: Mapping[str, Tool]) -> Tool:
    if tool := tools.get(asked.name):
        return tool
    there = ", ".join(tools) or "none"
    text = f"There is no tool named {preview(asked.name)!r}. The tools: {there}."
    raise _Refusal(text, "unknown_tool")


def _check_transfer(
    action: StepAction, beside: list[Tool | None], tools: Mapping[str, Tool]
) -> None:
    """A handoff comes after the reply's other calls, so none of them may decide what comes next."""
    if any(isinstance(tools.get(c.tool), TransferTool) and not c.result for c in action.calls):
        raise _Refusal("This transfer was not made, because the reply has an earlier one.")
    for tool in filter(None, beside):
        if tool.final or (tool._free and tool.name in ("create_plan", "revise_plan")):
            raise _Refusal(f"A transfer cannot be made in the same reply as {tool.name}.")


async def _check_call(
    step: Step, agent: Agent, tool: Tool, asked: ToolCall, place: new.Place
) -> tuple[JsonObject | None, PendingRequest | None]:
    """The completed arguments, and what a person is asked first. A form comes before the policy."""
    try:
        if asked.malformed:
            raise Invalid({"": asked.malformed})
        if tool._forms:
            tool._arguments.check(asked.arguments)
            return None, form_request(place, tool, asked.arguments)
        completed = tool._arguments.complete(asked.arguments)
        arguments = tool._arguments.load(asked.arguments, completed)
    except Invalid as error:
        text = f"The arguments for {tool.name} are not valid: {error}"
        raise _Refusal(text, "invalid_arguments") from None
    ruling = await ruling_on(step.ctx, agent, tool, arguments)
    if isinstance(ruling, Deny):
        raise _Refusal(f"The call was denied, and did not run. {ruling.reason}")
    if not ruling:
        return completed, None
    return completed, new.approval(place, tool.name, completed, tool._arguments.full_schema, ruling)


def form_request(place: new.Place, tool: Tool, written: JsonObject) -> PendingRequest | None:
    """For the first form parameter that nobody has filled in."""
    for parameter, form in tool._forms.items():
        if parameter not in written:
            pending = new.request(
                place,
                kind="form",
                message=form.description,
                role=form.role,
                tool=tool.name,
                arguments=written,
                schema=form._request_schema(),
            )
            pending.form, pending.parameter = form.name, parameter
            pending.expires_in = seconds_in(form.expires_in)
            return pending
    return None


async def ruling_on(
    ctx: context.TurnContext, agent: Agent, tool: Tool, arguments: Mapping[str, Any]
) -> Deny | list[Stage]:
    """A denial, or who must approve. With no stage, the call may run."""
    policies = [tool.approval] if tool._free else [tool.approval, agent.approval]
    ruling = await rule(ctx, context.Call(tool.name, arguments), *policies)
    return ruling if isinstance(ruling, Deny) else [_stage(ask) for ask in ruling]


def _stage(ask: Ask) -> Stage:
    return Stage(
        message=preview(str(ask.message), new.MESSAGE_CHARS) if ask.message else None,
        role=ask.role,
        expires_in=seconds_in(ask.expires_in),
        approvals=ask.approvals,
        allow_starter=ask.allow_starter,
        escalate_to=ask.escalate_to,
        escalate_after=seconds_in(ask.escalate_after),
        remember_as=ask.remember_as if ask.approvals == 1 else None,
    )


def seconds_in(duration: timedelta | None) -> float | None:
    return duration.total_seconds() if duration else None


def _planned(
    tool: Tool, asked: ToolCall, pending: PendingRequest | None, *, is_complete: bool
) -> CallState:
    return CallState(
        tool=tool.name,
        preview=preview(to_json(asked.arguments)[:500].decode(errors="ignore")),
        parallel=tool.read_only and not tool.final,
        local=tool.local,
        free=tool._free,
        guarded=bool(tool.approval or (pending and pending.request.kind == "approval")),
        repeatable=tool.idempotent or tool.read_only,
        is_complete=is_complete,
        delegates=tool._delegates,
        undoable=tool.undo is not None,
        background=tool.background,
        timeout=tool.timeout.total_seconds(),
        task_queue=tool.task_queue,
        pending=pending,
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
