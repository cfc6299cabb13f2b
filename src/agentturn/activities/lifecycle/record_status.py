"""The activity that records what a turn waits for: its status and its new requests."""

from agentturn.activities.runtime.lost_tasks import write_unless_outdated
from agentturn.activities.runtime.runtime import Runtime, current_run
from agentturn.contract.events import CancelRequested, CommandRefused, StatusChanged, parse_event
from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.internal.payloads import RecordInput
from agentturn.contract.requests import refused
from agentturn.contract.turn import STEERED
from agentturn.journal import requests
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.requests import answers, store
from agentturn.journal.turns import conversations, entries, handoffs, turns
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn
from agentturn.log import log


async def record_status(runtime: Runtime, params: RecordInput) -> Internal:
    turn, run = await runtime.turn(params.turn_ref), current_run()
    await write_unless_outdated(
        runtime,
        lambda tx: _record(tx, turn, params, run),
        lambda tx: _is_outdated(tx, turn, params, run),
    )
    for pending in params.opened:
        log.info(
            "waiting for a person", kind=pending.request.kind, request_id=pending.request.request_id
        )
    return Internal()


def _note(params: RecordInput) -> str:
    """After a lost workflow task, the batch of the same number may have other content."""
    opened = [pending.request.request_id for pending in params.opened]
    content = [params.status, params.reason, params.events, params.pausing, opened]
    return params.note + ids.digest_of(content)[:8]


def _has_nothing_to_write(tx: Transaction, turn: StoredTurn, params: RecordInput, run: str) -> bool:
    stored = turns.run_state(tx, turn)
    is_over = stored.closed_run == run or stored.status in (STEERED, turns.DELETED)
    return is_over or entries.exists(tx, _note(params))


def _is_outdated(tx: Transaction, turn: StoredTurn, params: RecordInput, run: str) -> bool:
    """The journal has a later status than the workflow knows of, and not because of a reset."""
    if params.after_reset or not params.position:
        return False
    turn.lock(tx)
    later = events.types_after(tx, turn, params.position.cursor) & {"status_changed", "turn_ended"}
    return bool(later) and not _has_nothing_to_write(tx, turn, params, run)


def _record(tx: Transaction, turn: StoredTurn, params: RecordInput, run: str) -> None:
    conversations.lock(tx, turn.conversation_key if params.after_reset else None)
    turn.lock(tx)
    if _has_nothing_to_write(tx, turn, params, run):
        return
    entries.add(tx, turn, Entry(id=_note(params), kind="value"))
    if params.after_reset:
        handoffs.note_after_reset(tx, turn)
        store.close_others(tx, turn, {pending.request.request_id for pending in params.opened})
    for pending in params.opened:
        requests.open_request(tx, turn, pending, run)
    found = [parse_event(event) for event in params.events]
    if any(isinstance(event, CancelRequested) for event in found):  # for the running activities
        entries.add_missing(tx, turn, Entry(id=ids.cancel_note(run), kind="value"))
        turns.note_request(tx, turn.id, "cancel")
    if params.changed:
        turns.change(tx, turn, status=params.status, ended_at=None, closed_run=None)
        found.append(StatusChanged(status=params.status, reason=params.reason))
    if params.pausing is not None or params.status == "paused":
        turns.note_request(tx, turn.id, "pause" if params.pausing else None)
    events.emit(tx, turn, *found)
    for event in found:
        if isinstance(event, CommandRefused) and event.request_id:
            outcome = refused(event.code, event.reason)
            answers.refuse_queued(tx, turn, event.request_id, event.by, outcome)
