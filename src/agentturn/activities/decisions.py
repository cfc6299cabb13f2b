"""Gathers what the judge of a decision needs, and records what it says.

`journal/requests/judge.py` has the rules. Users' code runs here, outside the transaction.
"""

from dataclasses import replace
from datetime import datetime

from agentturn.activities.decisions_before_expiry import sent_in_time
from agentturn.activities.runtime.lost_tasks import write_unless_outdated
from agentturn.activities.runtime.runtime import Runtime, current_run
from agentturn.activities.tools.check import check_again, invalid
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.agents.schema.shape import Invalid
from agentturn.agents.tools.forms import shape_of_form
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import MessageAdded
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import DecideInput, Verdict
from agentturn.contract.internal.pending import Answer
from agentturn.contract.messages import UserMessage
from agentturn.contract.requests import Decision, DecisionOutcome, changed_by, refused
from agentturn.journal import requests
from agentturn.journal.db.errors import JournalBehind, JournalDown
from agentturn.journal.db.transaction import Transaction, moment
from agentturn.journal.events import events
from agentturn.journal.events.detect_restore import rely_on_latest
from agentturn.journal.requests import (
    StoredRequest,
    answers,
    approvers,
    early_results,
    remembered,
    store,
)
from agentturn.journal.requests.judge import Check, Facts, RequestState, judge, outcome_of
from agentturn.journal.turns import entries
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn
from agentturn.log import log
from agentturn.redaction import describe, redact


async def decide(runtime: Runtime, params: DecideInput) -> Verdict:
    """Apply a decision, or close the request with a status. The workflow learns how it stands."""
    turn, run = await runtime.turn(params.turn_ref), current_run()
    if params.status == "expired":
        for decision, at in await sent_in_time(runtime, turn, params.request_id):
            in_time = {"decision": decision, "at": at, "status": ""}
            await decide(runtime, params.model_copy(update=in_time))
    check = await _check(runtime, params, params.decision) if params.decision else None

    def is_outdated(tx: Transaction) -> bool:
        turn.lock(tx)
        known = _known(tx, params.request_id)
        return bool(params.pending) and _is_closed_in_another_run(known, run)

    return await write_unless_outdated(
        runtime, lambda tx: record_decision(tx, turn, params, check, run), is_outdated
    )


async def _check(runtime: Runtime, params: DecideInput, decision: Decision) -> Check | None:
    if decision.action == "reject":
        return None
    known = await runtime.journal.read(_known, params.request_id)
    if decision.values is not None:
        return _check_values(known, decision)
    if known.record.kind != "approval" or params.call is None:
        return None
    call = (await runtime.journal.read(RecordedCall.read, params.call)).with_request(
        known.as_opened
    )
    edits = changed_by(known.record.arguments, decision.arguments)
    try:
        check = (await check_again(await runtime.hosted(params.turn_ref), call, edits)).check
    except (JournalDown, JournalBehind):
        raise
    except AgentTurnError as error:
        if error.code == "policy_error" or (edits and error.code == "tool_source_error"):
            return Check(refusal=refused(error.code, redact(str(error))))
        if edits:  # the turn waits for a worker that has the agent
            raise
        log.info("the approval is checked when its call starts", cause=redact(str(error)))
        return None
    if edits and check is None:
        reason = "The tool now takes a form as well. Approve without edits, and it is asked anew."
        return Check(refusal=refused("invalid_arguments", reason))
    return check


def _check_values(known: StoredRequest, decision: Decision) -> Check:
    try:
        shape_of_form(known.pending.form, known.record.schema_ or {}).parse_exactly(decision.values)
    except Exception as error:  # a user's validator may raise anything
        fault = error if isinstance(error, Invalid) else Invalid({"": describe(error)})
        return Check(refusal=invalid("invalid_values", "values are not", fault))
    return Check()


def record_decision(
    tx: Transaction,
    turn: StoredTurn,
    params: DecideInput,
    check: Check | None,
    run: str,
    remembered_from: str | None = None,
) -> Verdict:
    turn.lock(tx)
    rely_on_latest(tx, turn.root_key)
    known, decision = _known(tx, params.request_id), params.decision
    if params.pending and _is_closed_in_another_run(known, run):  # the workflow was reset
        requests.open_request(tx, turn, params.pending, run)
        known = _known(tx, params.request_id)
    if decision is None:
        if params.status and not known.answer:
            requests.close_request(tx, turn, known, Answer(status=params.status), None, run)
        return _verdict(tx, params, None)
    seen = params.pending.request.approved_by if params.pending else []
    for made in known.state.decisions:
        if made.decision == decision and decision.by not in seen:  # Temporal lost an attempt
            return _verdict(tx, params, outcome_of(known.state, made))
    earlier = [_known(tx, request_id) for request_id in params.call.answers] if params.call else []
    facts = Facts(
        at=params.at or _decided_at(tx, known),
        starters=approvers.starters(tx, turn),
        approvals=approvers.given([each.record for each in (*earlier, known)]),
        check=check,
        remembered_from=remembered_from,
    )
    judged = judge(known.state, decision, facts)
    if judged.answer:
        if judged.answer.status == "submitted" and _is_of_a_pause(known):
            judged.answer.message = _add_message(tx, turn, decision, run)
        if judged.made and check and check.written is not None:
            known = replace(known, state=known.state.model_copy(update={"written": check.written}))
        requests.close_request(tx, turn, known, judged.answer, judged.made, run)
    elif judged.made:
        store.count_approval(tx, turn, known, judged.made)
    elif judged.outcome.outcome == "refused":
        answers.refuse_queued(tx, turn, params.request_id, decision.by, judged.outcome)
    return _verdict(tx, params, judged.outcome)


def _is_closed_in_another_run(known: StoredRequest, run: str) -> bool:
    return bool(known.answer) and known.closed_run != run


def _decided_at(tx: Transaction, known: StoredRequest) -> datetime:
    """A time for a decision that came without one.

    The workflow has already found such a decision to be in time, so its time must not lie past the
    request's expiry.
    """
    expiry, now = known.record.expires_at, moment(tx.now)
    return known.record.opened_at if expiry and expiry <= now else now


def _verdict(tx: Transaction, params: DecideInput, outcome: DecisionOutcome | None) -> Verdict:
    known = _known(tx, params.request_id)
    verdict = _told(outcome) if outcome else Verdict()
    verdict.answer = known.answer
    verdict.approved_by = None if known.answer else known.record.approved_by
    return verdict


def _told(outcome: DecisionOutcome) -> Verdict:
    return Verdict(refusal=outcome) if outcome.outcome == "refused" else Verdict(accepted=outcome)


def _known(tx: Transaction, request_id: str) -> StoredRequest:
    if known := requests.find(tx, request_id):
        return known
    raise JournalBehind(f"it lacks the request {request_id}")


def _is_of_a_pause(known: StoredRequest) -> bool:
    return known.record.kind == "question" and not known.record.tool


def _add_message(tx: Transaction, turn: StoredTurn, decision: Decision, run: str) -> str:
    """The answer to the question of a `pause` joins the transcript."""
    message = UserMessage(content=(decision.values or {})["text"])
    entry = Entry(id=ids.answer(decision.request_id, run), message=message)
    if entries.add_missing(tx, turn, entry):
        events.emit(tx, turn, MessageAdded(message_id=entry.id, preview=preview(message.text)))
    return entry.id


async def look_up(runtime: Runtime, params: DecideInput) -> Verdict:
    """Answers a decision on a request that the workflow does not have open.

    The request may be closed, belong to another turn of the family, or not exist.
    """
    assert params.decision
    turn = await runtime.turn(params.turn_ref)
    return await runtime.journal.read(_look_up, turn, params.decision)


def _look_up(tx: Transaction, turn: StoredTurn, decision: Decision) -> Verdict:
    known, facts = requests.find(tx, decision.request_id), Facts(moment(tx.now))
    if known is None and ids.split_deferred(decision.request_id):
        owner = early_results.owner(tx, decision.request_id)
        if owner is None or owner.root_id != turn.root_id:
            return _told(early_results.NOT_AWAITED)
        if early_results.accepted(tx, ids.call_of(decision.request_id)):
            return _told(early_results.judged(tx, decision).outcome)
        return _told(early_results.NOT_AWAITED) if owner.id == turn.id else Verdict(owner=owner.id)
    if known is None or known.record.root_id != turn.root_id:
        return _told(judge(None, decision, facts).outcome)
    if not known.answer and known.record.turn_id != turn.id:
        return Verdict(owner=known.record.turn_id)
    if not known.answer:
        return _told(refused("turn_ended", "The turn no longer waits for this request."))
    expiry, closed_at = known.record.expires_at, known.record.closed_at
    for made in known.state.decisions if expiry and closed_at and expiry <= closed_at else ():
        if made.decision == decision:  # it was counted when the request came to expire
            return _told(outcome_of(known.state, made))
    return _told(judge(known.state, decision, facts).outcome)


async def approve_if_remembered(runtime: Runtime, params: DecideInput) -> Verdict:
    """Open and approve a request at once, if an approval is remembered for it."""
    turn = await runtime.turn(params.turn_ref)
    return await runtime.journal.write(_approve_if_remembered, turn, params, current_run())


def _approve_if_remembered(
    tx: Transaction, turn: StoredTurn, params: DecideInput, run: str
) -> Verdict:
    assert params.pending
    turn.lock(tx)
    if (known := requests.find(tx, params.request_id)) and known.closed_run == run:
        return Verdict(answer=known.answer)
    state = RequestState(pending=params.pending)
    facts = Facts(moment(tx.now), approvers.starters(tx, turn))
    for earlier in remembered.find(tx, turn, params.pending.request):
        by = earlier.approved_by[-1]
        decision = Decision(action="approve", request_id=params.request_id, by=by)
        if judge(state, decision, facts).made:
            requests.open_request(tx, turn, params.pending, run, waits=False)
            params = params.model_copy(update={"decision": decision})
            return record_decision(tx, turn, params, None, run, earlier.request_id)
    return Verdict()


async def escalate(runtime: Runtime, params: DecideInput) -> Verdict:
    assert params.pending and params.pending.request.escalate_to
    turn, role = await runtime.turn(params.turn_ref), params.pending.request.escalate_to
    await runtime.journal.write(store.escalate, turn, params.request_id, role)
    return Verdict()


async def keep_early_result(runtime: Runtime, params: DecideInput) -> Verdict:
    """For a deferred call's result that comes before its request is open."""
    assert params.decision
    turn = await runtime.turn(params.turn_ref)
    return _told(await runtime.journal.write(early_results.keep, turn, params.decision))


async def use_early_result(runtime: Runtime, params: DecideInput) -> Verdict:
    """Close the call's request, deferred or of an unknown outcome, with the result that is kept."""
    turn = await runtime.turn(params.turn_ref)
    return await runtime.journal.write(_use_early_result, turn, params, current_run())


def _use_early_result(tx: Transaction, turn: StoredTurn, params: DecideInput, run: str) -> Verdict:
    assert params.pending
    turn.lock(tx)
    requests.open_request(tx, turn, params.pending, run)
    if (made := early_results.accepted(tx, ids.call_of(params.request_id))) is None:
        raise JournalBehind("it lacks a result that was accepted")
    if not (known := _known(tx, params.request_id)).answer:
        requests.close_request(tx, turn, known, early_results.answer_from(made), made, run)
    return _verdict(tx, params, None)
