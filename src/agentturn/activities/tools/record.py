"""Records what came of a call."""

from agentturn.activities.runtime.storable import retry_event
from agentturn.activities.tools import undo_records, unknown_outcome
from agentturn.activities.tools.output import ToolOutput
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.agents.planning import PlanProgress
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event, PlanChanged
from agentturn.contract.internal import ids
from agentturn.contract.internal.names import PROGRESS_KEY
from agentturn.contract.internal.payloads import CallOutcome
from agentturn.contract.messages import ToolMessage
from agentturn.contract.records import LateResult
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.requests import answers, claims, early_results
from agentturn.journal.requests.answers import WaitingAnswer
from agentturn.journal.turns import entries, turns
from agentturn.journal.turns.closing import result_event
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn


class StateConflict(Exception):
    """A call that ran beside this one has changed the same key of `ctx.state`."""


def record(
    tx: Transaction, turn: StoredTurn, run: str, call: RecordedCall, output: ToolOutput
) -> tuple[CallOutcome, bool]:
    """The first recorded outcome, and whether a person has been asked about it meanwhile."""
    params, outcome, result = call.params, output.outcome, output.result
    turn.lock(tx)
    if turns.run_state(tx, turn).status == turns.DELETED:
        raise AgentTurnError("The turn has been deleted.", code="not_found")
    _check_state(tx, call, output)
    if output.effect:
        undo_records.note_attempt(tx, turn, call, output.effect, outcome)
    found: list[Event] = list(output.progress)
    late = False
    if result is None:
        if backoff := outcome.backoff:
            found.append(retry_event(backoff, params.retries, params.call_id))
        claims.release(tx, params.call_id, call.round)
        entries.add_missing(tx, turn, *output.entries)
    elif first := entries.find(tx, result.id):
        if call.is_guarded and claims.is_unknown(tx, params.call_id, call.round):
            _keep_late(tx, turn, call, result)  # it was run again, and that run ended first
        return CallOutcome.model_validate(first.outcome), False
    else:
        if outcome.pending and outcome.pending.request.kind == "deferred":
            request = outcome.pending.request
            outcome.has_early_result, refusals = early_results.release_held(
                tx, turn, request, result.id
            )
            found += refusals
        result.outcome = outcome.dump()
        if call.takes_claim:
            late = claims.fulfil(tx, params.call_id, call.round, result.id)
        if late:
            _keep_late(tx, turn, call, result)
            result.superseded = _was_given_a_result(tx, result.id)
        entries.add(tx, turn, result, *output.entries)
        if isinstance(result.message, ToolMessage) and not result.superseded:
            found.append(result_event(params.call_id, result.id, result.message))
            found += _new_plan(output)
    if turns.run_state(tx, turn).is_open(run):
        events.emit(tx, turn, *found)
    return outcome, late


def patches_beside(tx: Transaction, call: RecordedCall) -> list[Entry]:
    """The changes to `ctx.state` by its reply's other calls that it has not seen, oldest first."""
    params = call.params
    others = (index for index in range(len(call.plan)) if index != params.index)
    wanted = {ids.part(ids.result(params.step_id, index), "state") for index in others}
    found = entries.many(tx, wanted - set(params.patches))
    return sorted(found.values(), key=lambda patch: patch.key)


def _own_patch(output: ToolOutput) -> Entry | None:
    return next((entry for entry in output.entries if entry.id == output.outcome.patch), None)


def _new_plan(output: ToolOutput) -> list[Event]:
    """A plan is announced when its call makes it, since the turn may pause before any task runs."""
    patch = _own_patch(output)
    made = patch and patch.value.get(PROGRESS_KEY)
    return [PlanChanged(plan=PlanProgress.model_validate(made).shown())] if made else []


def _check_state(tx: Transaction, call: RecordedCall, output: ToolOutput) -> None:
    own = _own_patch(output)
    if own is None or not call.planned.parallel:
        return
    if any(own.value.keys() & other.value.keys() for other in patches_beside(tx, call)):
        raise StateConflict


def _was_given_a_result(tx: Transaction, result_id: str) -> bool:
    """By a person's answer, or by the turn's ending."""
    return any(entries.exists(tx, ids.part(result_id, how)) for how in ("settled", "closed"))


def _keep_late(tx: Transaction, turn: StoredTurn, call: RecordedCall, result: Entry) -> None:
    """Keep the result for the request that asks what became of the call."""
    request_id = unknown_outcome.request(turn, call, "").request.request_id
    if isinstance(message := result.message, ToolMessage):
        late = LateResult(text=preview(message.text, 2000), is_error=message.is_error)
        answers.add(tx, turn, request_id, WaitingAnswer(status="late", result=late))
