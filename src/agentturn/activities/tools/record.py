"""Records what came of running a call."""

from agentturn.activities.tools import effects
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.activities.tools.run import ToolOutput
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event, RetryScheduled
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallOutcome
from agentturn.contract.messages import ToolMessage
from agentturn.journal import claims, entries, events, held_results, turns
from agentturn.journal.closing import result_event
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn


def record(
    tx: Transaction, turn: StoredTurn, run: str, call: RecordedCall, output: ToolOutput
) -> tuple[CallOutcome, bool]:
    """The first recorded outcome, and whether a person has been asked about it meanwhile."""
    params, outcome, result = call.params, output.outcome, output.result
    turn.lock(tx)
    if turns.run_state(tx, turn).status == turns.DELETED:
        raise AgentTurnError("The turn has been deleted.", code="not_found")
    if output.effect:
        effects.note_attempt(tx, turn, call, output.effect, outcome)
    found: list[Event] = list(output.progress)
    late = False
    if result is None:
        if backoff := outcome.backoff:
            wait: JsonObject = {"delay_seconds": backoff.seconds, "reason": backoff.reason}
            found.append(RetryScheduled(call_id=params.call_id, retry=params.retries + 1, **wait))
        claims.release(tx, params.call_id, call.round)
        entries.add_missing(tx, turn, *output.entries)
    elif first := entries.find(tx, result.id):
        if call.planned.guarded and claims.is_unknown(tx, params.call_id, call.round):
            _keep_late(tx, turn, call, result)  # it was run again, and that run ended first
        return CallOutcome.model_validate(first.outcome), False
    else:
        if outcome.pending and outcome.pending.request.kind == "deferred":
            outcome.kept, refusals = held_results.judge(
                tx, turn, outcome.pending.request, result.id
            )
            found += refusals
        result.outcome = outcome.dump()
        if call.planned.guarded:
            late = claims.fulfil(tx, params.call_id, call.round, result.id)
        if late:
            _keep_late(tx, turn, call, result)
            result.superseded = _was_given_a_result(tx, result.id)
        entries.add(tx, turn, result, *output.entries)
        if isinstance(result.message, ToolMessage) and not result.superseded:
            found.append(result_event(params.call_id, result.id, result.message))
    if turns.run_state(tx, turn).is_open(run):
        events.emit(tx, turn, *found)
    return outcome, late


def _was_given_a_result(tx: Transaction, result_id: str) -> bool:
    """By a person's answer, or by the turn's ending."""
    return any(entries.exists(tx, ids.part(result_id, how)) for how in ("settled", "closed"))


def _keep_late(tx: Transaction, turn: StoredTurn, call: RecordedCall, result: Entry) -> None:
    """Keep the result for the request that asks what became of the call."""
    if isinstance(message := result.message, ToolMessage):
        value = {"text": preview(message.text, 2000), "is_error": message.is_error}
        late = Entry(id=ids.part(call.next_request_id, "late"), kind="value", value=value)
        entries.add_missing(tx, turn, late)
