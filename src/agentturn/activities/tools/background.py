"""In place of running a background call, starts its turn and tells the model so."""

from agentturn.activities.follow_ups.schedule import CallScheduler
from agentturn.activities.runtime.runtime import HostedTurn, current_run
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.agents.follow_ups import Refused
from agentturn.contract.internal.payloads import CallOutcome
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups.rows import StoredFollowUp
from agentturn.journal.requests import claims
from agentturn.journal.turns import turns
from agentturn.journal.turns.turns import StoredTurn


async def hand_over(hosted: HostedTurn, call: RecordedCall) -> CallOutcome:
    """Each part can be repeated, so it takes no claim."""
    turn, result_id = hosted.turn, call.params.result_id
    if dropped := await hosted.runtime.journal.read(_if_dropped, call):
        return dropped
    try:
        row = await CallScheduler(hosted, call.params, call.asked).hand_over()
    except Refused as refusal:
        code = None if refusal.code == "already_pending" else refusal.code
        entry, outcome = call.failure(turn, result_id, str(refusal), code)
    else:
        entry, outcome = call.result(result_id, _told(row), is_error=bool(row.cancelled_by))

    def record(tx: Transaction, turn: StoredTurn, run: str) -> CallOutcome:
        turn.lock(tx)
        if recorded := call.outcome(tx):
            return recorded
        turns.require_open(tx, turn, run)
        return call.write_result(tx, turn, entry, outcome)

    return await hosted.runtime.journal.write(record, turn, current_run())


def _if_dropped(tx: Transaction, call: RecordedCall) -> CallOutcome | None:
    return call.outcome(tx) if claims.result_of(tx, call.params.call_id) else None


def _told(row: StoredFollowUp) -> str:
    """Only a run after a reset can find the call cancelled."""
    if row.cancelled_by:
        return f"This call was started earlier as {row.id}, and was cancelled."
    return (
        f"The call is under way in the background, with the id {row.id}. It may have to wait for "
        "approval. Its outcome will come as a follow-up, so do not call it again."
    )
