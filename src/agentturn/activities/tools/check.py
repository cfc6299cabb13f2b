"""Checks a call that has waited again, by today's code. A deploy may have changed its tool."""

import time
from dataclasses import dataclass, replace
from itertools import pairwise

from temporalio import activity

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.step import sign_ins
from agentturn.activities.step.check_calls import form_request, ruling_on
from agentturn.activities.tools.recorded_call import RecordedCall, tool_of
from agentturn.agents.agent import Agent
from agentturn.agents.approval import Deny
from agentturn.agents.schema.shape import Invalid
from agentturn.agents.tools.interruptions import SignInRequired
from agentturn.agents.tools.tool import Tool
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.payloads import CallInput
from agentturn.contract.internal.pending import PendingRequest
from agentturn.contract.requests import DecisionOutcome, refused
from agentturn.journal.requests.judge import Check
from agentturn.journal.turns import entries
from agentturn.journal.turns.entries import Entry
from agentturn.redaction import redact

_FRESH_SECONDS = 1  # no deploy comes between a step and a call that starts so soon after it


@dataclass(frozen=True)
class Checked:
    """What today's code makes of a call.

    `check` is `None` if the call needed no second check, or if a `form` must be filled in first.
    """

    tool: Tool | None = None
    check: Check | None = None
    form: PendingRequest | None = None


def _has_waited(call: RecordedCall) -> bool:
    if call.answers:  # a client's tool has run already, and only its result is left to pass on
        return call.answers[-1].record.kind != "client_tool"
    ahead = (other for other in call.plan[: call.params.index] if not other.result)
    was_behind = any(o.pending or not (o.parallel and call.planned.parallel) for o in ahead)
    is_old = abs(time.time() - call.reply.at) > _FRESH_SECONDS
    is_repeat = call.params.retries or activity.info().attempt > 1
    return was_behind or is_old or bool(is_repeat) or not call.planned.is_complete


def fresh_call(params: CallInput, reply: Entry | None) -> RecordedCall | None:
    """A call that follows its reply at once has nothing else in the journal, and needs no read."""
    if reply is None or params.answers or params.approved:
        return None
    call = RecordedCall.as_planned(params, reply)
    return None if _has_waited(call) else call


async def check_before_start(hosted: HostedTurn, call: RecordedCall) -> Checked:
    """Checks the call again if it has waited.

    If a source of tools is down, an approved call raises and is retried, so that its approval is
    not lost. Any other call is refused.
    """
    has_waited = bool(hosted.turn.setup.background_of) or _has_waited(call)
    try:
        return await check_again(hosted, call) if has_waited else Checked()
    except SignInRequired as needed:
        place = call.next_place(hosted.turn.id)
        return Checked(form=sign_ins.for_call(hosted.turn, place, call.asked.name, needed))
    except AgentTurnError as error:
        is_first_ruling = bool(call.answers and call.answers[-1].pending.parameter)
        codes = ["tool_source_error", "invalid_definition", *["policy_error"] * is_first_ruling]
        if call.last_approval or error.code not in codes:
            raise
        return Checked(check=Check(refusal=refused(error.code, redact(str(error)))))


async def check_again(
    hosted: HostedTurn, call: RecordedCall, edits: JsonObject | None = None
) -> Checked:
    """Raises if a source of tools is down, or a policy fails."""
    params, agent = call.params, hosted.agent
    state = await hosted.runtime.journal.read(entries.merged, params.patches)
    # The policy gets the transcript and usage from before the call, as it did the first time, so
    # that it does not count the call itself. Only the state is up to date.
    ctx = hosted.context(call.reply.after, params.step, call.reply.spent or params.usage, state)
    try:
        tool = await tool_of(hosted, call, ctx)
    except AgentTurnError as error:
        if error.code != "unknown_tool":
            raise
        return Checked(check=Check(refusal=refused("tool_missing", str(error))))
    assert isinstance(agent, Agent)
    if form := form_request(call.next_place(ctx.turn_id), tool, call.written):
        if call.last_approval is None or call.last_approval.answer:
            return Checked(tool, form=form)
        return Checked(tool)  # the open approval is judged as it stands, and the form follows
    try:
        check = _completed(tool, call, edits)
        arguments = tool._arguments.load(check.written or call.written, check.arguments)
    except Invalid as error:
        what = "edited arguments are not" if edits else f"arguments for {tool.name} are no longer"
        return Checked(tool, Check(refusal=invalid("invalid_arguments", what, error)))
    ruling = await ruling_on(ctx, agent, tool, arguments)
    if isinstance(ruling, Deny):
        return Checked(tool, replace(check, denial=preview(ruling.reason, 2000)))
    return Checked(tool, replace(check, stages=ruling))


def _completed(tool: Tool, call: RecordedCall, edits: JsonObject | None) -> Check:
    written = call.written
    try:
        if call.completed is None:
            today = tool._arguments.complete(written)
        else:
            today = tool._arguments.complete_again(written, call.completed, _replaced(call))
    except Invalid:
        if not edits:
            raise
        today = call.arguments  # the edit may mend what a deploy has made invalid
    if not edits:
        return Check(arguments=today, schema=tool._arguments.full_schema)
    edit = tool._arguments.edit(written, today, edits)
    return Check(
        arguments=edit.completed,
        schema=tool._arguments.full_schema,
        written=edit.written,
        is_as_typed=edit.as_typed,
    )


def _replaced(call: RecordedCall) -> JsonObject | None:
    """The values of the last request that was replaced for having other values.

    If they change yet again, the cause is no deploy but a validator that reads the clock.
    """
    asked = [answer for answer in call.answers if answer.record.kind == "approval"]
    pairs = [pair for pair in pairwise(asked) if pair[1].pending.is_for_other_values]
    return pairs[-1][0].state.values[0] if pairs else None


def invalid(code: str, what: str, error: Invalid) -> DecisionOutcome:
    return refused(code, preview(f"The {what} valid: {error}", 2000), errors=error.errors)
