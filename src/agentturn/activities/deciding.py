"""Checks a person's decision, and closes its request. Of two decisions, the journal keeps one."""

from agentturn.activities.offering import find_tool
from agentturn.activities.runtime import Runtime, current_run
from agentturn.activities.screening import approval, ruling_on
from agentturn.agents.agent import Agent
from agentturn.agents.approval import Ask, Deny
from agentturn.agents.forms import shape_of_form
from agentturn.agents.shape import Invalid
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import MessageAdded
from agentturn.contract.limits import SHOWN_BYTES
from agentturn.contract.messages import UserMessage
from agentturn.contract.protocol import Answer, CallInput, DecideInput, Verdict
from agentturn.contract.requests import Decision, DecisionOutcome, refused, with_edits
from agentturn.journal import entries, events, requests
from agentturn.journal.entries import Entry
from agentturn.journal.requests import StoredRequest
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import Turn
from agentturn.redaction import describe, redact

_STATUS = {"approve": "approved", "reject": "rejected", "submit": "submitted"}


class _Refused(Exception):
    def __init__(self, outcome: DecisionOutcome) -> None:
        self.outcome = outcome


async def look_up(runtime: Runtime, given: DecideInput) -> Verdict:
    """For a request that the workflow does not have open."""
    turn = await runtime.turn(given.turn)
    known = await runtime.journal.read(requests.find, given.request_id)
    if known and known.record.root_id != turn.root_id:
        known = None
    if known and known.record.status == "open":
        if known.record.turn_id != turn.id:
            return Verdict(owner=known.record.turn_id)
        return Verdict(refusal=refused("turn_ended", "The turn no longer waits for this request."))
    assert given.decision
    return requests.verdict_on(known, given.decision)


async def decide(runtime: Runtime, given: DecideInput) -> Verdict:
    turn, decision = await runtime.turn(given.turn), given.decision
    answer, written = Answer(status=given.status), []
    if decision:
        answer = Answer(status=_STATUS[decision.action], by=decision.by)
    try:
        if decision and (decision.arguments or decision.values is not None):
            known = await runtime.journal.read(_known, given.request_id)
            if decision.values is not None:
                written = _check_values(known, decision, answer, is_pause=not known.record.tool)
            elif given.call:
                written = await _check_edits(runtime, given.call, known, decision, answer)
    except _Refused as refusal:
        return Verdict(refusal=refusal.outcome)
    return await runtime.journal.write(_close, turn, given, answer, written, current_run())


def _known(tx: Transaction, request_id: str) -> StoredRequest:
    if known := requests.find(tx, request_id):
        return known
    raise AgentTurnError(f"The journal has lost the request {request_id}.", code="not_found")


def _check_values(
    known: StoredRequest, decision: Decision, answer: Answer, *, is_pause: bool
) -> list[Entry]:
    values = decision.values or {}
    try:
        shape_of_form(known.asking.form, known.record.schema_ or {}).parse(values)
    except Exception as error:
        raise _invalid("invalid_values", "values", error) from None
    if not is_pause:
        return []
    answer.message = f"{decision.request_id}.{current_run()[-8:]}"
    return [Entry(id=answer.message, message=UserMessage(content=values["text"]))]


async def _check_edits(
    runtime: Runtime, given: CallInput, known: StoredRequest, decision: Decision, answer: Answer
) -> list[Entry]:
    """Edited arguments must be valid, and go before the policy again."""
    request = known.record
    if request.kind != "approval":
        raise _Refused(refused("invalid_command", "Only an approval's arguments can be edited."))
    edited = with_edits(request.arguments, decision.arguments)
    if edited == request.arguments:
        return []
    scene = await runtime.scene(given.turn)
    state = await runtime.journal.read(entries.merged, given.patches)
    ctx = scene.context([given.reply], given.step, given.usage, state)
    try:
        tool = await find_tool(scene.agent, request.tool or "", ctx)
        assert isinstance(scene.agent, Agent)
        ruling = await ruling_on(ctx, scene.agent, tool, tool._parse(edited))
    except AgentTurnError as error:
        raise _Refused(refused(error.code, redact(str(error)))) from None
    except Exception as error:
        raise _invalid("invalid_arguments", "edited arguments", error) from None
    if isinstance(ruling, Deny):
        raise _Refused(refused("denied", f"The policy denies the edited call. {ruling.reason}"))
    if not isinstance(ruling, Ask) or ruling.role in (None, request.role):
        return []
    follow_up = f"{given.call_id}-{len(given.answers) + 1}"
    answer.follow_up, large = approval(follow_up, ctx.turn_id, tool, edited, ruling, SHOWN_BYTES)
    return large


def _invalid(code: str, what: str, error: Exception) -> _Refused:
    errors = error.errors if isinstance(error, Invalid) else {}
    reason = f"The {what} are not valid: {error if errors else describe(error)}"
    return _Refused(refused(code, preview(reason, 2000)).model_copy(update={"errors": errors}))


def _close(
    tx: Transaction, turn: Turn, given: DecideInput, answer: Answer, written: list[Entry], run: str
) -> Verdict:
    turn.lock(tx)
    known = _known(tx, given.request_id)
    if known.answer and known.closed_run == run:  # an attempt whose outcome Temporal lost
        if given.decision in (None, known.record.decision):
            return Verdict(answer=known.answer)
        assert given.decision
        return requests.verdict_on(known, given.decision)
    requests.close_request(tx, turn, known, answer, given.decision, run)
    for entry in entries.add_missing(tx, turn, *written):
        if entry.message:
            events.emit(
                tx, turn, MessageAdded(message_id=entry.id, preview=preview(entry.message.text))
            )
    return Verdict(answer=answer)
