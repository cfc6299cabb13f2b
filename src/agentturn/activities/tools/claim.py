"""Begins a call. An approved one first takes its claim, which only one attempt can."""

from dataclasses import dataclass

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus as Status

from agentturn.activities.asking import new_request
from agentturn.activities.tools import effects
from agentturn.activities.tools.deaths import Deaths, Runs
from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import ToolStarted
from agentturn.contract.internal.payloads import CallInput, CallOutcome, Terms
from agentturn.contract.limits import SHOWN_BYTES
from agentturn.contract.requests import OUTCOME_SCHEMA
from agentturn.journal import claims, entries, events, turns
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn

_CALLED_OFF = (Status.CANCELED, Status.TERMINATED, Status.TIMED_OUT)


@dataclass(frozen=True)
class Begun:
    call: RecordedCall
    state: JsonObject
    deaths: Deaths


def begin(
    tx: Transaction,
    turn: StoredTurn,
    run: str,
    params: CallInput,
    reply: Entry | None,
    runs: Runs,
) -> CallOutcome | Begun:
    """The call to run, or else the outcome that it already has."""
    turn.lock(tx)
    call = RecordedCall.read(tx, params, reply)
    if recorded := call.outcome(tx, params.result_id):
        return recorded
    if not turns.run_state(tx, turn).is_open(run):
        raise AgentTurnError("The turn has ended.", code="turn_ended")
    if call.planned.guarded:
        is_first = claims.take(tx, turn, params.call_id, call.round)
        if not (is_first or call.planned.repeatable):
            return unknown_outcome(tx, turn, call, "was interrupted")
    died = runs.begin(tx)
    if not died.is_to_blame:
        effects.note_start(tx, turn, call)
        events.emit(tx, turn, ToolStarted(call_id=params.call_id, tool=call.asked.name))
    return Begun(call, entries.merged(tx, params.patches), died)


def unknown_outcome(
    tx: Transaction, turn: StoredTurn, call: RecordedCall, cause: str
) -> CallOutcome:
    """Ask a person what became of a call that was claimed, and has no result."""
    turn.lock(tx)
    if recorded := call.outcome(tx, call.params.result_id):
        return recorded
    claims.mark_unknown(tx, call.params.call_id, call.round)
    approval = call.approval
    pending, large = new_request(
        call.next_request_id,
        SHOWN_BYTES,
        kind="unknown_outcome",
        turn_id=turn.id,
        message=(
            f"{call.asked.name} started. It {cause}, so it may or may not have taken effect. "
            "Check, then record what happened, run it again, or report it as failed."
        ),
        role=next(
            (a.record.role for a in reversed(call.answers) if a.record.role and not a.pending.form),
            None,
        ),
        tool=call.asked.name,
        arguments=call.arguments,
        schema=OUTCOME_SCHEMA,
    )
    if approval and (len(call.approved_by) > 1 or not approval.allow_starter):
        # Running it again takes as many people as running it did.
        count = len(call.approved_by)
        pending.update(approvals=count, remaining=count, allow_starter=approval.allow_starter)
        pending.terms = Terms()
    entries.add_missing(tx, turn, *large)
    return CallOutcome(pending=pending)


async def is_called_off(turn: StoredTurn, run: str) -> bool:
    """Temporal knows of a cancel at once. The workflow may not, if its worker is frozen or gone."""
    for turn_id in {turn.id, turn.root_id}:
        handle = activity.client().get_workflow_handle(
            turn_id, run_id=run if turn_id == turn.id else None
        )
        described = await handle.describe()
        asked = described.raw_description.workflow_extended_info.cancel_requested
        if asked or described.status in _CALLED_OFF:
            return True
    return False
