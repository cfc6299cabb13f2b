"""The undo activity: undo one call, or record what a person has decided about it."""

import asyncio

import structlog
from temporalio import activity

from agentturn.activities.runtime.crash_count import KilledWorker
from agentturn.activities.runtime.runtime import HostedTurn, Runtime, current_run
from agentturn.activities.runtime.storable import delay, retry_event
from agentturn.activities.step.stream import Stream
from agentturn.activities.undo.run import Failure, run_undo
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.events import Event, UndoEnded, UndoStarted
from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.internal.payloads import ActivityInput, Backoff, UndoInput, UndoResult
from agentturn.contract.internal.pending import PendingRequest
from agentturn.contract.requests import OUTCOME_SCHEMA, UNDONE_SCHEMA, Request
from agentturn.journal import requests
from agentturn.journal.db.outages import wait_out_outage
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.requests import new
from agentturn.journal.turns import entries, turns, undos
from agentturn.journal.turns.turns import StoredTurn
from agentturn.journal.turns.undos import Returned, StoredUndo
from agentturn.log import log


async def undo_call(runtime: Runtime, params: UndoInput) -> UndoResult:
    structlog.contextvars.bind_contextvars(call_id=params.call_id)
    turn, run, write = await runtime.turn(params.turn_ref), current_run(), runtime.journal.write
    if params.answer or params.given_up:
        failure = Failure(params.given_up) if params.given_up else None
        return await write(_record, turn, run, params, failure, [])
    async with runtime.tools.slot():
        if (begun := await write(_begin, turn, run, params)) is None:
            return await write(_record, turn, run, params, None, [])
        undo, owner, state = begun
        agent = await runtime.registry.get(owner.agent, owner.version, pinned=True)
        stream = Stream(HostedTurn(runtime, turn, agent), lambda state: state.is_open(run))
        runs = runtime.runs(turn, ids.undo_runs(undo.call_id, params.asked))
        try:
            async with runs.counted("its undo"):
                failure = await run_undo(HostedTurn(runtime, owner, agent), undo, state, stream.add)
            await asyncio.sleep(0)  # lets the last reports of progress reach the stream
        except KilledWorker as error:
            failure = Failure(str(error))
        finally:
            progress = await stream.close()
    pause = None
    if failure:
        log.warning("undo failed", tool=undo.tool, error=preview(failure.reason, 500))
        if params.retries < failure.retry.retries:
            pause = delay(failure.retry, params.retries)  # random, so not in the transaction
    return await wait_out_outage(
        lambda: write(_record, turn, run, params, failure, progress, pause)
    )


def _begin(
    tx: Transaction, turn: StoredTurn, run: str, params: UndoInput
) -> tuple[StoredUndo, StoredTurn, JsonObject] | None:
    """The call, its turn and its `ctx.state`, unless it has been dealt with."""
    turn.lock(tx)
    turns.require_open(tx, turn, run)
    undo = undos.find(tx, params.call_id)
    if undo is None or undo.state != undos.DUE:
        return None
    if undo.began_at is None:
        undos.begin(tx, undo.call_id)
    events.emit(
        tx, turn, UndoStarted(call_id=undo.call_id, tool=undo.tool, **dict(params.progress))
    )
    return undo, undos.owner_of(tx, undo) or turn, entries.merged(tx, undo.call.patches)


def _record(
    tx: Transaction,
    turn: StoredTurn,
    run: str,
    params: UndoInput,
    failure: Failure | None,
    progress: list[Event],
    pause: float | None = None,
) -> UndoResult:
    turn.lock(tx)
    undo, found = undos.find(tx, params.call_id), list(progress)
    is_open = turns.run_state(tx, turn).is_open(run)
    result = UndoResult()
    if undo and (undo.state == undos.STARTED or (params.answer and params.asks_outcome)):
        return _learn_outcome(tx, turn, undo, params)
    if undo is None or undo.state != undos.DUE:
        result.next = undos.newest_due(tx, turn)
    elif failure is None:
        answer = params.answer
        outcome = undos.SKIPPED if answer and answer.status == "rejected" else undos.UNDONE
        undos.finish(tx, turn, undo.call_id, outcome)
        about: JsonObject = dict(params.progress) | {"done": params.progress.done + 1}
        by = answer.by if answer else None
        found.append(
            UndoEnded(call_id=undo.call_id, tool=undo.tool, outcome=outcome, by=by, **about)
        )
        result.next = undos.newest_due(tx, turn)
    elif pause is not None:
        reason = preview(f"Undoing {undo.tool}: {failure.reason}", 1000)
        result.backoff = Backoff(seconds=pause, reason=reason)
        found.append(retry_event(result.backoff, params.retries, undo.call_id))
    else:
        result.pending = _failure_request(tx, turn, undo, params, failure)
    if is_open:
        events.emit(tx, turn, *found)
    return result


def _learn_outcome(
    tx: Transaction, turn: StoredTurn, undo: StoredUndo, params: UndoInput
) -> UndoResult:
    """Only a call that took effect is undone, so a person says whether this one did."""
    request_id = ids.outcome_request(undo.call_id, turn.key)
    if undo.state == undos.STARTED:  # or else its own result has come meanwhile
        known = requests.find(tx, request_id)
        if (decision := known.record.decision if known else None) is None:
            message = (
                f"{undo.tool} may or may not have taken effect, and the turn is undoing its calls. "
                "Check, then record its result so that it is undone, or report it as failed."
            )
            asked = _request(tx, turn, undo, request_id, "unknown_outcome", message)
            asked.update(actions=["submit", "reject"], schema_=OUTCOME_SCHEMA)
            return UndoResult(pending=asked)
        if decision.values is None:
            undos.remove(tx, undo.call_id)
        else:
            undos.make_due(tx, undo, Returned(value=decision.values["result"]))
    return UndoResult(next=undos.newest_due(tx, turn), progress=turns.undo_progress(tx, turn))


def _failure_request(
    tx: Transaction, turn: StoredTurn, undo: StoredUndo, params: UndoInput, failure: Failure
) -> PendingRequest:
    result = entries.find(tx, undo.result) if undo.result else None
    message = (
        f"{undo.tool} could not be undone. {preview(failure.reason, 1000).rstrip('.')}. "
        "Try again, undo it by hand and say so, or skip it."
    )
    if result and result.message:
        message += f" Its result was: {preview(result.message.text, 500)}"
    request_id = ids.undo_request(undo.call_id, turn.key, params.asked)
    return _request(tx, turn, undo, request_id, "undo_failed", message)


def _request(
    tx: Transaction, turn: StoredTurn, undo: StoredUndo, request_id: str, kind: str, message: str
) -> PendingRequest:
    request = Request(
        request_id=request_id,
        kind=kind,
        turn_id=turn.id,
        message=message,
        role=undo.call.role,
        tool=undo.tool,
        arguments=undo.call.arguments,
        schema=UNDONE_SCHEMA,
    )
    pending = PendingRequest(request=request)
    entries.add_missing(tx, turn, *new.move_out_large_fields(pending))
    return pending


async def cancel_run(runtime: Runtime, params: ActivityInput) -> Internal:
    """Temporal does not carry a cancel over to a new run, and a workflow cannot cancel itself."""
    turn_id = activity.info().workflow_id or ""
    handle = activity.client().get_workflow_handle(turn_id, run_id=current_run())
    await handle.cancel()  # the turn has the reason, which Temporal would store as plain text
    return Internal()
