"""Turns what a tool returned, asked for or raised into what is recorded for the call."""

from dataclasses import dataclass, field
from typing import Any

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.activities.runtime.storable import (
    as_content,
    as_json,
    as_plain_data,
    checked_state,
    child_of,
)
from agentturn.activities.step import sign_ins
from agentturn.activities.step.answers import as_output
from agentturn.activities.step.check_calls import seconds_in
from agentturn.activities.tools import deferred
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.activities.tools.undo_records import Effect, as_data
from agentturn.agents.approval import Deny
from agentturn.agents.context import Call, ToolContext
from agentturn.agents.control import Delegate, StopTurn
from agentturn.agents.invoke import invoke
from agentturn.agents.tools.client_tools import ClientMustRun
from agentturn.agents.tools.deferred import Deferred
from agentturn.agents.tools.errors import OutcomeUnknown, ToolError
from agentturn.agents.tools.forms import FormRequired
from agentturn.agents.tools.interruptions import PausedForForm, SignInRequired
from agentturn.agents.tools.tool import Tool
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallOutcome
from agentturn.contract.limits import INLINE_BYTES
from agentturn.journal.requests import new
from agentturn.journal.turns.entries import Entry
from agentturn.log import log
from agentturn.redaction import describe, redact

RESULT_OF = "The tool {} ran, but its result"


@dataclass
class ToolOutput:
    outcome: CallOutcome
    result: Entry | None = None
    entries: list[Entry] = field(default_factory=list)
    progress: list[Event] = field(default_factory=list)
    unknown: str | None = None
    """Why the outcome is unknown, so that only a person can settle it."""
    effect: Effect | None = None


class FinalFailure(AgentTurnError):
    """A failure that is reported at once, since a retry would not help."""


def of_value(
    hosted: HostedTurn,
    call: RecordedCall,
    tool: Tool | None,
    value: Any,
    *,
    final: bool,
    has_run: bool,
) -> ToolOutput:
    result_id, what = call.params.result_id, RESULT_OF.format(call.asked.name)
    if isinstance(value, Deny):
        note = "" if has_run else ", and did not run"
        text = f"The call was denied{note}. {value.reason}"
        entry, outcome = call.result(result_id, as_content(text, what), is_error=True)
        return ToolOutput(outcome, entry)
    if isinstance(value, Deferred):
        # The claim needs a result entry, or another attempt would start the job again.
        pending, large = deferred.request_for(hosted.turn, call, tool, value)
        return ToolOutput(CallOutcome(pending=pending), Entry(id=result_id, kind="value"), large)
    if isinstance(value, Delegate):
        child, spec = child_of(hosted.turn, ids.part(result_id, "child"), value)
        child.final = final
        handed_on = Entry(id=result_id, kind="value")
        return ToolOutput(CallOutcome(child=child), handed_on, [spec])
    try:
        value = as_plain_data(value, what) if final else value  # an answer is read twice
        entry, outcome = call.result(result_id, as_content(value, what), is_error=False)
        if final:
            entry.value, outcome.final = as_output(value, hosted.output_shape, what), True
    except AgentTurnError as error:
        raise FinalFailure(str(error), code=error.code) from None
    entry.ephemeral = tool.ephemeral if tool else None
    return ToolOutput(outcome, entry)


def add_state_changes(
    call: RecordedCall, output: ToolOutput, before: JsonObject, ctx: ToolContext
) -> None:
    try:
        after = checked_state(ctx)
    except AgentTurnError as error:
        raise FinalFailure(f"The tool ran, but {error}", code=error.code) from None
    if after == before:
        return
    patch = {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}
    output.outcome.patch = ids.part(call.params.result_id, "state")
    output.entries.append(Entry(id=output.outcome.patch, kind="value", value=patch))


def of_form(hosted: HostedTurn, call: RecordedCall, needed: FormRequired) -> ToolOutput:
    place = call.next_place(hosted.turn.id)
    if isinstance(needed, SignInRequired):
        asked = sign_ins.for_call(hosted.turn, place, call.asked.name, needed)
        return ToolOutput(CallOutcome(pending=asked))
    for_client = needed if isinstance(needed, ClientMustRun) else None
    arguments = as_data(for_client.arguments) if for_client else call.arguments
    pending = new.request(
        place,
        kind=needed.kind,
        message=str(needed),
        role=needed.form.role,
        tool=call.asked.name,
        arguments=None if call.planned.free else arguments,
        schema=needed.form._request_schema(),
        only_for=hosted.turn.started_by if for_client else None,
    )
    pending.form, pending.expires_in = needed.form.name, seconds_in(needed.form.expires_in)
    large = new.move_out_large_fields(pending)
    if isinstance(needed, PausedForForm):
        pending.resumes, entry_id = True, ids.part(pending.request.request_id, "progress")
        large.append(Entry(id=entry_id, kind="value", value=needed.progress))
    return ToolOutput(CallOutcome(pending=pending), entries=large)


async def error_text(hosted: HostedTurn, tool: Tool | None, call: Call, error: Exception) -> str:
    """What the model is told of an exception."""
    formatter = getattr(hosted.agent, "format_error", None)
    if isinstance(error, FinalFailure | StopTurn) or (
        tool is None and isinstance(error, AgentTurnError)
    ):
        return redact(str(error))
    if formatter is None:
        text = describe(error)
        if isinstance(error, ToolError | OutcomeUnknown):  # these are written for the model
            text = text.removeprefix(f"{type(error).__name__}: ")
        return preview(text, 4 * INLINE_BYTES)
    try:
        text = await invoke(formatter, call, error)
        return redact(as_json(str(text), "The formatted error"))
    except Exception as fault:  # the formatter was there to hide something, so say nothing
        log.warning("format_error failed", error=describe(fault))
        return f"The tool {call.tool} failed."
