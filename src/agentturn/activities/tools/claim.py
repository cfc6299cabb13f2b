"""Lets a call start: only if today's code allows it as approved, and only in one attempt."""

from dataclasses import dataclass, replace

from agentturn.activities.runtime.crash_count import Crashes, Runs
from agentturn.activities.tools import undo_records, unknown_outcome
from agentturn.activities.tools.check import Checked
from agentturn.activities.tools.recorded_call import MAY_HAVE_RUN, RecordedCall, after_an_attempt
from agentturn.contract.base import JsonObject
from agentturn.contract.events import ToolStarted
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallOutcome, Ending
from agentturn.contract.internal.pending import PendingRequest
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.follow_ups import cancelling
from agentturn.journal.requests import approvers, claims, new
from agentturn.journal.requests.judge import Check, asked_before_start
from agentturn.journal.turns import entries, turns
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn


@dataclass(frozen=True)
class Claimed:
    call: RecordedCall
    state: JsonObject
    crashes: Crashes


def begin(
    tx: Transaction, turn: StoredTurn, run: str, call: RecordedCall, checked: Checked, runs: Runs
) -> CallOutcome | Claimed:
    """The call to run, or else what comes of it without running."""
    params = call.params
    turn.lock(tx)
    if recorded := call.outcome(tx):
        return recorded
    turns.require_open(tx, turn, run)
    if turn.setup.background_of:
        cancelling.require_wanted(tx, turn)
    has_started = call.takes_claim and claims.is_taken(tx, params.call_id, call.round)
    if not (call.takes_claim and call.planned.is_complete):
        has_started |= runs.has_begun(tx)  # the code that started it may have taken no claim
    if has_started and not _may_repeat(call, checked):
        return unknown_outcome.record(tx, turn, call, "was interrupted")
    if checked.form:
        return _ask(tx, turn, checked.form)
    if check := checked.check:
        may_have_run = has_started or claims.started(tx, params.call_id)
        if pending := _approval_needed(tx, turn, call, check):
            if may_have_run:
                pending.update(message=f"{MAY_HAVE_RUN} {pending.request.message}")
            return _ask(tx, turn, pending)
        if check.refusal or check.denial is not None:
            return _refuse(tx, turn, call, check, may_have_run=may_have_run)
        call = _with_arguments(tx, turn, call, check.arguments)
    if call.takes_claim:
        claims.take(tx, turn, params.call_id, call.round)
    crashes = runs.begin(tx)
    if not crashes.killed_worker:
        undo_records.note_start(tx, turn, call)
        events.emit(tx, turn, ToolStarted(call_id=params.call_id, tool=call.asked.name))
    return Claimed(call, entries.merged(tx, params.patches), crashes)


def _may_repeat(call: RecordedCall, checked: Checked) -> bool:
    """Both the code that planned the call and today's must say so."""
    tool = checked.tool
    # Earlier releases recorded `repeatable` only for calls with an approval rule. For their other
    # calls, today's tool decides.
    was_allowed = call.may_repeat or not (call.planned.is_complete or call.is_guarded or not tool)
    return was_allowed and (tool is None or tool.read_only or tool.idempotent)


def _approval_needed(
    tx: Transaction, turn: StoredTurn, call: RecordedCall, check: Check
) -> PendingRequest | None:
    if not (check.stages or call.last_approval):
        return None
    return asked_before_start(
        call.next_place(turn.id),
        call.asked.name,
        call.last_approval.state if call.last_approval else None,
        check,
        approvers.given([answer.record for answer in call.answers]),
        approvers.starters(tx, turn),
    )


def _ask(tx: Transaction, turn: StoredTurn, pending: PendingRequest) -> CallOutcome:
    pending = pending.model_copy()
    entries.add_missing(tx, turn, *new.move_out_large_fields(pending))
    return CallOutcome(pending=pending)


def _with_arguments(
    tx: Transaction, turn: StoredTurn, call: RecordedCall, arguments: JsonObject
) -> RecordedCall:
    if arguments != call.completed:  # so that another attempt gets the same generated values
        entry_id = ids.completed(call.params.call_id, call.written)
        entries.add_missing(tx, turn, Entry(id=entry_id, kind="value", value=arguments))
    return replace(call, completed=arguments)


def _refuse(
    tx: Transaction, turn: StoredTurn, call: RecordedCall, check: Check, *, may_have_run: bool
) -> CallOutcome:
    """Today's code does not let the call start."""
    if check.refusal:
        text, code = check.refusal.reason or "", check.refusal.code
        code = "unknown_tool" if code == "tool_missing" else code
    else:
        text, code = f"The call was denied, and did not run. {check.denial}", None
    if may_have_run:
        text = after_an_attempt(text)
    entry, outcome = call.failure(turn, call.params.result_id, text, code)
    if code == "policy_error":
        outcome.ending = Ending(code=code, reason=text)
    if call.takes_claim:
        claims.close(tx, turn, call.params.call_id, entry.id)
    return call.write_result(tx, turn, entry, outcome)
