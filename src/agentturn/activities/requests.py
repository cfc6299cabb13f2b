"""Judges a person's decision, and closes its request. Of two decisions, the journal keeps one."""

from agentturn.activities.runtime.runtime import Runtime, current_run
from agentturn.activities.step.available_tools import find_tool
from agentturn.activities.step.check_calls import approval, ruling_on
from agentturn.agents.agent import Agent
from agentturn.agents.approval import Ask, Deny
from agentturn.agents.forms import shape_of_form
from agentturn.agents.shape import Invalid
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import MessageAdded
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Answer, CallInput, DecideInput, Verdict
from agentturn.contract.limits import SHOWN_BYTES
from agentturn.contract.messages import UserMessage
from agentturn.contract.requests import Decision, DecisionOutcome, refused, with_edits
from agentturn.journal import entries, events, requests
from agentturn.journal.entries import Entry
from agentturn.journal.requests import StoredRequest
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn
from agentturn.redaction import describe, redact

_STATUS = {"approve": "approved", "reject": "rejected", "submit": "submitted"}


class _Refused(Exception):
    def __init__(self, outcome: DecisionOutcome) -> None:
        self.outcome = outcome


async def look_up(runtime: Runtime, params: DecideInput) -> Verdict:
    """For a request that the workflow does not have open."""
    turn = await runtime.turn(params.turn_ref)
    known = await runtime.journal.read(requests.find, params.request_id)
    if known and known.record.root_id != turn.root_id:
        known = None
    if known and known.record.status == "open":
        if known.record.turn_id != turn.id:
            return Verdict(owner=known.record.turn_id)
        return Verdict(refusal=refused("turn_ended", "The turn no longer waits for this request."))
    assert params.decision
    return requests.verdict_on(known, params.decision)


async def decide(runtime: Runtime, params: DecideInput) -> Verdict:
    turn, decision = await runtime.turn(params.turn_ref), params.decision
    answer, written = Answer(status=params.status), []
    if decision:
        answer = Answer(status=_STATUS[decision.action], by=decision.by)
    try:
        if decision and (decision.arguments or decision.values is not None):
            known = await runtime.journal.read(_known, params.request_id)
            if decision.values is not None:
                written = _check_values(known, decision, answer, is_pause=not known.record.tool)
            elif params.call:
                written = await _check_edits(runtime, params.call, known, decision, answer)
    except _Refused as refusal:
        return Verdict(refusal=refusal.outcome)
    return await runtime.journal.write(_close, turn, params, answer, written, current_run())


def _known(tx: Transaction, request_id: str) -> StoredRequest:
    if known := requests.find(tx, request_id):
        return known
    raise AgentTurnError(f"The journal has lost the request {request_id}.", code="not_found")


def _check_values(
    known: StoredRequest, decision: Decision, answer: Answer, *, is_pause: bool
) -> list[Entry]:
    values = decision.values or {}
    try:
        shape_of_form(known.pending.form, known.record.schema_ or {}).parse(values)
    except Exception as error:
        raise _invalid("invalid_values", "values", error) from None
    if not is_pause:
        return []
    answer.message = ids.answer(decision.request_id, current_run())
    return [Entry(id=answer.message, message=UserMessage(content=values["text"]))]


async def _check_edits(
    runtime: Runtime, params: CallInput, known: StoredRequest, decision: Decision, answer: Answer
) -> list[Entry]:
    """Edited arguments must be valid, and go before the policy again."""
    request = known.record
    if request.kind != "approval":
        raise _Refused(refused("invalid_command", "Only an approval's arguments can be edited."))
    edited = with_edits(request.arguments, decision.arguments)
    if edited == request.arguments:
        return []
    hosted = await runtime.hosted(params.turn_ref)
    state = await runtime.journal.read(entries.merged, params.patches)
    ctx = hosted.context([params.reply], params.step, params.usage, state)
    try:
        tool = await find_tool(hosted.agent, request.tool or "", ctx)
        assert isinstance(hosted.agent, Agent)
        ruling = await ruling_on(ctx, hosted.agent, tool, tool._parse(edited))
    except AgentTurnError as error:
        raise _Refused(refused(error.code, redact(str(error)))) from None
    except Exception as error:
        raise _invalid("invalid_arguments", "edited arguments", error) from None
    if isinstance(ruling, Deny):
        raise _Refused(refused("denied", f"The policy denies the edited call. {ruling.reason}"))
    if not isinstance(ruling, Ask) or ruling.role in (None, request.role):
        return []
    follow_up = ids.request(params.call_id, len(params.answers) + 1)
    answer.follow_up, large = approval(follow_up, ctx.turn_id, tool, edited, ruling, SHOWN_BYTES)
    return large


def _invalid(code: str, what: str, error: Exception) -> _Refused:
    errors = error.errors if isinstance(error, Invalid) else {}
    reason = f"The {what} are not valid: {error if errors else describe(error)}"
    return _Refused(refused(code, preview(reason, 2000), errors=errors))


def _close(
    tx: Transaction,
    turn: StoredTurn,
    params: DecideInput,
    answer: Answer,
    written: list[Entry],
    run: str,
) -> Verdict:
    turn.lock(tx)
    known = _known(tx, params.request_id)
    if known.answer and known.closed_run == run:  # an attempt whose outcome Temporal lost
        if params.decision in (None, known.record.decision):
            return Verdict(answer=known.answer)
        assert params.decision
        return requests.verdict_on(known, params.decision)
    requests.close_request(tx, turn, known, answer, params.decision, run)
    for entry in entries.add_missing(tx, turn, *written):
        if entry.message:
            events.emit(
                tx, turn, MessageAdded(message_id=entry.id, preview=preview(entry.message.text))
            )
    return Verdict(answer=answer)
