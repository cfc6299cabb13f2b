"""A call that started and has no result may have taken effect, so it is not simply run again."""

from agentturn.activities.tools import deferred, undo_records
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.contract.internal.payloads import CallOutcome
from agentturn.contract.internal.pending import PendingRequest
from agentturn.contract.requests import OUTCOME_SCHEMA
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.requests import claims, early_results, new
from agentturn.journal.turns import entries
from agentturn.journal.turns.turns import StoredTurn


def record(tx: Transaction, turn: StoredTurn, call: RecordedCall, cause: str) -> CallOutcome:
    """Ask a person if the call has an approval rule. Otherwise tell the model."""
    params = call.params
    turn.lock(tx)
    if recorded := call.outcome(tx):
        return recorded
    if call.is_guarded:
        claims.mark_unknown(tx, params.call_id, call.round)
        pending = request(turn, call, cause)
        entries.add_missing(tx, turn, *new.move_out_large_fields(pending))
        return CallOutcome(pending=pending)
    if made := early_results.accepted(tx, params.call_id):
        entry, outcome = deferred.given(turn, call, params.result_id, made.decision, None)
        undo_records.note_decision(tx, turn, call, made.decision, outcome)
    else:
        text = f"The call started and {cause}. Whether it took effect is unknown."
        entry, outcome = call.failure(turn, params.result_id, text, "tool_error")
    claims.close(tx, turn, params.call_id, entry.id)
    return call.write_result(tx, turn, entry, outcome)


def request(turn: StoredTurn, call: RecordedCall, cause: str) -> PendingRequest:
    roles = [a.record.role for a in call.answers if a.record.role and not a.pending.form]
    pending = new.request(
        call.next_place(turn.id),
        kind="unknown_outcome",
        message=(
            f"{call.asked.name} started. It {cause}, so it may or may not have taken effect. "
            "Check, then record what happened, run it again, or report it as failed."
        ),
        role=roles[-1] if roles else None,
        tool=call.asked.name,
        arguments=call.arguments,
        schema=OUTCOME_SCHEMA,
    )
    if approval := call.last_approval:
        new.require_approvals(
            pending, len(call.approved_by), allow_starter=approval.record.allow_starter
        )
    return pending
