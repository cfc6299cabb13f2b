"""Judges a person's decision, and closes its request. Of two decisions, the journal keeps one."""

from dataclasses import dataclass, field

from agentturn.activities import completions
from agentturn.activities.asking import Subject, approval
from agentturn.activities.edits import rule_on_edit, successor
from agentturn.activities.runtime.runtime import Runtime, current_run
from agentturn.agents.forms import shape_of_form
from agentturn.agents.shape import Invalid
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import MessageAdded
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import (
    Answer,
    CallInput,
    DecideInput,
    PendingRequest,
    Stage,
    Terms,
    Verdict,
)
from agentturn.contract.limits import SHOWN_BYTES
from agentturn.contract.messages import UserMessage
from agentturn.contract.records import DecisionRecord
from agentturn.contract.requests import Decision, DecisionOutcome, refused, with_edits
from agentturn.journal import approvers, entries, events, requests, verdicts
from agentturn.journal.entries import Entry
from agentturn.journal.requests import StoredRequest
from agentturn.journal.transaction import Transaction, moment
from agentturn.journal.turns import StoredTurn
from agentturn.redaction import describe, redact

_STATUS = {"approve": "approved", "reject": "rejected", "submit": "submitted"}


class _Refused(Exception):
    def __init__(self, outcome: DecisionOutcome) -> None:
        self.outcome = outcome


@dataclass
class _Checked:
    """What was learnt of a decision outside the transaction, where users' code may run."""

    written: list[Entry] = field(default_factory=list)
    message: str | None = None
    edit: tuple[Subject, list[Stage]] | None = None
    remembered_from: str | None = None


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
    if known is None and ids.split_deferred(params.request_id):
        return await runtime.journal.read(completions.look_up, turn, params.decision)
    return verdicts.verdict_on(known, params.decision)


async def decide(runtime: Runtime, params: DecideInput) -> Verdict:
    turn, decision = await runtime.turn(params.turn_ref), params.decision
    checked = _Checked()
    try:
        if decision and (decision.arguments or decision.values is not None):
            known = await runtime.journal.read(_known, params.request_id)
            if decision.values is not None:
                checked = _check_values(known, decision)
            elif params.call:
                checked = await _check_edits(runtime, params.call, known, decision)
    except _Refused as refusal:
        if decision:
            await runtime.journal.write(requests.end_queued, turn, decision, refusal.outcome)
        return Verdict(refusal=refusal.outcome)
    return await runtime.journal.write(_judge, turn, params, checked, current_run())


async def recall(runtime: Runtime, params: DecideInput) -> Verdict:
    """Open and approve a request at once, if an approval is remembered for it."""
    turn = await runtime.turn(params.turn_ref)
    return await runtime.journal.write(_recall, turn, params, current_run())


def _recall(tx: Transaction, turn: StoredTurn, params: DecideInput, run: str) -> Verdict:
    assert params.pending
    turn.lock(tx)
    request = params.pending.request
    if (known := requests.find(tx, params.request_id)) and known.closed_run == run:
        return Verdict(answer=known.answer)
    for earlier in approvers.remembered(tx, turn, request):
        decision = Decision(
            action="approve", request_id=params.request_id, by=earlier.approved_by[-1]
        )
        if not approvers.refusal_of(tx, turn, request, decision):
            requests.open_request(tx, turn, params.pending, run, waits=False)
            params = params.model_copy(update={"decision": decision})
            return _judge(tx, turn, params, _Checked(remembered_from=earlier.request_id), run)
    return Verdict()


async def escalate(runtime: Runtime, params: DecideInput) -> Verdict:
    assert params.pending and params.pending.request.escalate_to
    turn, role = await runtime.turn(params.turn_ref), params.pending.request.escalate_to
    await runtime.journal.write(requests.escalate, turn, params.request_id, role)
    return Verdict()


def _known(tx: Transaction, request_id: str) -> StoredRequest:
    if known := requests.find(tx, request_id):
        return known
    raise AgentTurnError(f"The journal has lost the request {request_id}.", code="not_found")


def _check_values(known: StoredRequest, decision: Decision) -> _Checked:
    values = decision.values or {}
    try:
        shape_of_form(known.pending.form, known.record.schema_ or {}).parse(values)
    except Exception as error:
        raise _invalid("invalid_values", "values", error) from None
    if known.record.tool:
        return _Checked()
    message = ids.answer(decision.request_id, current_run())  # it answers a `pause`
    return _Checked([Entry(id=message, message=UserMessage(content=values["text"]))], message)


async def _check_edits(
    runtime: Runtime, params: CallInput, known: StoredRequest, decision: Decision
) -> _Checked:
    request = known.record
    if request.kind != "approval":
        raise _Refused(refused("invalid_command", "Only an approval's arguments can be edited."))
    edited = with_edits(request.arguments, decision.arguments)
    if edited == request.arguments:
        return _Checked()
    hosted = await runtime.hosted(params.turn_ref)
    state = await runtime.journal.read(entries.merged, params.patches)
    ctx = hosted.context([params.reply], params.step, params.usage, state)
    try:
        return _Checked(edit=await rule_on_edit(ctx, hosted.agent, request, edited))
    except AgentTurnError as error:
        raise _Refused(refused(error.code, redact(str(error)))) from None
    except Exception as error:
        raise _invalid("invalid_arguments", "edited arguments", error) from None


def _invalid(code: str, what: str, error: Exception) -> _Refused:
    errors = error.errors if isinstance(error, Invalid) else {}
    reason = f"The {what} are not valid: {error if errors else describe(error)}"
    return _Refused(refused(code, preview(reason, 2000), errors=errors))


def _judge(
    tx: Transaction, turn: StoredTurn, params: DecideInput, checked: _Checked, run: str
) -> Verdict:
    turn.lock(tx)
    known, decision = _known(tx, params.request_id), params.decision
    if known.answer and known.closed_run == run:  # an attempt whose outcome Temporal lost
        if decision is None:
            return Verdict(answer=known.answer)
        if requests.storable(decision) == known.record.decision:
            return _closed(known.answer, known.record.decisions[-1])
        return verdicts.verdict_on(known, decision)
    if params.pending:
        known = requests.as_workflow_has_it(known, params.pending)
    if decision is None:
        requests.close_request(tx, turn, known, answer := Answer(status=params.status), None, run)
        return Verdict(answer=answer)
    if repeated := params.pending and verdicts.first_answer(known.record, decision):
        return Verdict(accepted=repeated)
    if refusal := approvers.refusal_of(tx, turn, known.pending.request, decision):
        return Verdict(refusal=refusal)
    return _accept(tx, turn, known, decision, checked, run)


def _accept(
    tx: Transaction,
    turn: StoredTurn,
    known: StoredRequest,
    decision: Decision,
    checked: _Checked,
    run: str,
) -> Verdict:
    pending, approves = known.pending, decision.action == "approve"
    answer = Answer(status=_STATUS[decision.action], by=decision.by, message=checked.message)
    remaining = pending.outstanding - 1 if approves and pending.terms else None
    large: list[Entry] = []
    if checked.edit:
        answer.follow_up, large = successor(tx, turn, pending.request, decision.by, *checked.edit)
        if answer.follow_up:
            answer.status, remaining = "superseded", answer.follow_up.outstanding
        elif remaining:
            remaining = 0
    made = DecisionRecord(
        decision=requests.storable(decision),
        at=moment(tx.now),
        remaining=remaining,
        remembered=bool(decision.remember),
        remembered_from=checked.remembered_from,
    )
    if approves and not checked.edit:
        if pending.request.remaining > 1:
            requests.count_approval(tx, turn, known, made)
            return Verdict(accepted=verdicts.accepted(made), counted=True)
        answer.follow_up, large = _for_next_role(pending, decision.by)
    elif answer.status == "approved":  # the others approved arguments that will not run
        pending.update(approved_by=[], approved_earlier=[])
    requests.close_request(tx, turn, known, answer, made, run)
    for entry in entries.add_missing(tx, turn, *checked.written, *large):
        if entry.message:
            events.emit(
                tx, turn, MessageAdded(message_id=entry.id, preview=preview(entry.message.text))
            )
    return _closed(answer, made)


def _for_next_role(done: PendingRequest, by: str) -> tuple[PendingRequest | None, list[Entry]]:
    if not (done.terms and done.terms.later):
        return None, []
    old = done.request
    subject = Subject(old.turn_id, old.tool, old.arguments, old.schema_)
    pending, large = approval(
        ids.next_request(old.request_id), subject, done.terms.later, SHOWN_BYTES
    )
    pending.terms = pending.terms or Terms()
    pending.update(approved_earlier=[*old.approved_earlier, *old.approved_by, by])
    return pending, large


def _closed(answer: Answer, made: DecisionRecord) -> Verdict:
    if made.remaining is None:
        return Verdict(answer=answer)
    following = answer.follow_up.request.request_id if answer.follow_up else None
    return Verdict(answer=answer, accepted=verdicts.accepted(made, following))
