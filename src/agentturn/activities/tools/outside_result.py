"""Gives a call the result that someone else has decided: a person, the clock or a child turn."""

from temporalio import activity

from agentturn.activities.runtime.runtime import Runtime, current_run
from agentturn.activities.runtime.storable import as_content, as_text
from agentturn.activities.tools import deferred, undo_records
from agentturn.activities.tools.recorded_call import RecordedCall, after_an_attempt
from agentturn.contract.base import preview
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallInput, CallOutcome, Child, Ending
from agentturn.contract.internal.pending import Answer
from agentturn.contract.messages import restore_media
from agentturn.contract.requests import RUN_ELSEWHERE
from agentturn.contract.turn import TurnResult
from agentturn.journal import requests
from agentturn.journal.db.errors import JournalBehind
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.requests import StoredRequest, claims, early_results
from agentturn.journal.turns import abandoned, closing, entries, turns, undo_notes
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn


async def record_outside_result(runtime: Runtime, params: CallInput) -> CallOutcome:
    turn = await runtime.turn(params.turn_ref)
    if params.child and params.child_result and params.child_result.status == "terminated":
        child_id = params.child.turn_id
        if await abandoned.waits_for_recovery(runtime.journal, activity.client(), child_id):
            raise JournalBehind("it lacks part of a child's record")
    return await runtime.journal.write(_record, turn, params, current_run())


def _record(tx: Transaction, turn: StoredTurn, params: CallInput, run: str | None) -> CallOutcome:
    turn.lock(tx)
    call, entry_id = RecordedCall.read(tx, params), ids.part(params.result_id, "settled")
    if first := entries.find(tx, entry_id):
        return CallOutcome.model_validate(first.outcome)
    if closed := closing.closed_in(tx, params.result_id, run):
        return CallOutcome(result=closed)
    last = call.answers[-1] if call.answers else None
    if params.child and params.child_result:
        entry, outcome = _from_child(tx, turn, call, entry_id, params.child, params.child_result)
    elif (own := call.outcome(tx)) and (own.result or (own.child and not params.skipped)):
        return own  # the call's own late result replaces a person's answer
    elif params.has_early_result and (made := early_results.accepted(tx, params.call_id)):
        entry, outcome = deferred.given(turn, call, entry_id, made.decision, None)
        undo_records.note_decision(tx, turn, call, made.decision, outcome)
    elif own and own.pending and last and last.record.status == "settled" and not params.skipped:
        return own  # the tool has returned after all, and deferred its result
    elif last and last.record.kind in RUN_ELSEWHERE:
        entry, outcome = deferred.result_of(turn, call, entry_id, last)
        undo_records.note_decision(tx, turn, call, last.record.decision, outcome)
    elif params.interrupted and (params.skipped or call.answers[-1].record.status == "cancelled"):
        text = "This call was dropped, because a message from the user interrupted the step."
        entry, outcome = call.result(entry_id, text, is_error=True)
    elif params.skipped:
        text = "This call did not run, because an earlier one had finished the task."
        entry, outcome = call.result(entry_id, text, is_error=True)
    else:
        entry, outcome = _from_last_answer(tx, turn, call, entry_id)
    if params.skipped:
        _close_requests(tx, turn, params.call_id, run)
    # So that no attempt can run it now, even after a reset or the loss of this workflow task.
    if params.skipped or claims.started(tx, params.call_id):
        claims.close(tx, turn, params.call_id, entry_id)
    return call.write_result(tx, turn, entry, outcome)


def _close_requests(tx: Transaction, turn: StoredTurn, call_id: str, run: str | None) -> None:
    """The workflow does not know of a request that a lost workflow task has opened."""
    for request in requests.of_call(tx, turn, call_id):
        if not request.answer:
            requests.close_request(tx, turn, request, Answer(status="cancelled"), None, run)


def _from_last_answer(
    tx: Transaction, turn: StoredTurn, call: RecordedCall, entry_id: str
) -> tuple[Entry, CallOutcome]:
    last = call.answers[-1]
    if last.record.kind == "reply":  # the person's next step reads the request itself
        return call.result(entry_id, f"The request was {last.record.status}.", is_error=False)
    text, is_error = _result_text(last)
    if last.record.kind == "approval" and claims.started(tx, call.params.call_id):
        # An earlier attempt started and may have taken effect, so its undo record is kept.
        text = after_an_attempt(text)
        return call.result(entry_id, text, is_error=True)
    entry, outcome = call.result(entry_id, text, is_error=is_error)
    undo_records.note_decision(tx, turn, call, last.record.decision, outcome)
    return entry, outcome


def _result_text(answer: StoredRequest) -> tuple[str, bool]:
    request, decision = answer.record, answer.record.decision
    if decision is None and request.kind == "unknown_outcome":
        return "The call started, but whether it took effect is unknown.", True
    if request.status == "denied":
        return f"The call was denied, and did not run. {request.reason}", True
    if decision is None:
        return f"The call was rejected, and did not run: its request {request.status}.", True
    if decision.values is not None:
        return as_text(decision.values["result"]), False
    what = {
        "approval": f"{decision.by} rejected this call, so it did not run.",
        "unknown_outcome": f"The call was interrupted, and {decision.by} reports that it failed.",
        "sign_in": f"{decision.by} declined to sign in, so the call did not run.",
    }.get(request.kind, f"{decision.by} declined to answer.")
    why = decision.reason or decision.comment
    return f"{what} Reason: {why}" if why else what, True


def _from_child(
    tx: Transaction,
    turn: StoredTurn,
    call: RecordedCall,
    entry_id: str,
    child: Child,
    seen: TurnResult,
) -> tuple[Entry, CallOutcome]:
    if seen.status == "terminated":
        closing.close_terminated(tx, child.turn_id)
    record = turns.record_of(tx, child.turn_id)
    result = (record.result if record and record.parent_id == turn.id else None) or seen
    completed = result.status == "completed"
    output = entries.resolved(tx, result.output)
    failure = f"The agent {child.agent} ended as {result.status}. {result.reason}"
    failure += f" {undo_notes.describe_undos(tx, result.undos)}".rstrip() if result.undos else ""
    content = as_content(restore_media(output), "The child's output") if completed else failure
    entry, outcome = call.result(entry_id, content, is_error=not completed)
    if completed:
        undo_records.note_outside_result(tx, turn, call, output, outcome)
    else:
        undo_records.note_failure(tx, call)
    outcome.usage = result.usage._beyond(seen.usage)
    if call.hidden_from_model:
        ran = record and record.ended_at and record.ended_at - record.started_at
        entry.value = result.model_dump(exclude={"output", "undos"}) | {
            "turn_id": child.turn_id,
            "seconds": ran.total_seconds() if ran else 0,
            "is_text": isinstance(output, str),
        }
    elif completed and child.final:
        entry.value, outcome.final = output, True
    elif not completed and turn.setup.policy.on_tool_error == "fail_turn":
        outcome.ending = Ending(code=result.code or result.status, reason=preview(failure, 2000))
    return entry, outcome
