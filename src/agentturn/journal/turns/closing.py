"""Ending a turn: every call gets a result, every request closes, the conversation is freed."""

from agentturn.contract.base import preview
from agentturn.contract.events import Retracted, ToolResult, TurnEnded
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallState, Closed, CloseInput, Ending, Undoing
from agentturn.contract.internal.pending import Answer
from agentturn.contract.limits import MAX_LISTED_UNDOS
from agentturn.contract.messages import AssistantMessage, ToolCall, ToolMessage
from agentturn.contract.requests import RUN_ELSEWHERE
from agentturn.contract.turn import STEERED, TERMINAL, TurnResult, Usage
from agentturn.journal import requests
from agentturn.journal.db.transaction import Transaction, moment
from agentturn.journal.events import deliveries, events
from agentturn.journal.follow_ups import cancelling, outcome, rows
from agentturn.journal.requests import claims
from agentturn.journal.turns import (
    conversations,
    entries,
    progress,
    sent_messages,
    turns,
    undo_notes,
    undos,
)
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn

TERMINATED = Ending(status="terminated", code="terminated", reason="Its workflow was terminated.")


def close(
    tx: Transaction, turn: StoredTurn, params: CloseInput, run: str | None, unrecorded: str = ""
) -> Closed:
    """`unrecorded` is what to say of a call without a result, if the journal may lack its start."""
    conversations.lock(tx, turn.conversation_key)
    turn.lock(tx)
    turn = turn if run else turn.current
    run_state = turns.run_state(tx, turn)
    result = _result(params.ending, params.usage)
    has_follow_ups = rows.has_any(tx, turn.serves)
    had_ended = run_state.status in TERMINAL and run in (None, run_state.closed_run)
    if not had_ended and run_state.status not in (STEERED, turns.DELETED):
        if run_state.streaming_attempt:
            events.emit(tx, turn, Retracted())
        # The workflow may have dropped a model call whose reply was recorded all the same.
        if params.reply is None and (link := entries.find(tx, params.step_id)):
            params = _after(link, params.ending, params.usage, params.read)
            result = _result(params.ending, params.usage)
        head = _close_requests_and_calls(tx, turn, params, run, unrecorded)
        must_undo = run and result.status in turn.setup.policy.undo_on
        if must_undo and (running := cancelling.for_undo(tx, turn)):
            turns.change(tx, turn, streaming_attempt=None)
            return Closed(result=result, undoing=Undoing(waits_for=running), has_follow_ups=True)
        if undos.has_any(tx, turn):
            if must_undo and (undoing := undos.still_to_do(tx, turn)):
                turns.change(tx, turn, streaming_attempt=None)
                return Closed(result=result, undoing=undoing, has_follow_ups=has_follow_ups)
            result = result.model_copy(update={"undos": undos.outcomes(tx, turn)})
        if has_follow_ups:
            result = outcome.completed(tx, turn, head, result)
        _finish(tx, turn, params, head, result, run)
    elif (ended := turns.at(tx, turn.key)) and ended.setup.result:
        result = ended.setup.result
    next_turn = (
        conversations.first_in_queue(tx, turn.conversation_key) if turn.conversation_key else None
    )
    return Closed(
        result=_within_a_payload(result), next_turn=next_turn, has_follow_ups=has_follow_ups
    )


def _within_a_payload(result: TurnResult) -> TurnResult:
    """Of many undos, those that need someone's attention are kept first."""
    if (omitted := len(result.undos) - MAX_LISTED_UNDOS) <= 0:
        return result
    kept = set(sorted(result.undos, key=lambda undo: undo.outcome == "undone")[:MAX_LISTED_UNDOS])
    listed = [undo for undo in result.undos if undo in kept]
    return result.model_copy(update={"undos": listed, "undos_omitted": omitted})


def _result(ending: Ending, usage: Usage) -> TurnResult:
    return TurnResult(**dict(ending), usage=usage)


def _after(link: Entry, ending: Ending, usage: Usage, read: int) -> CloseInput:
    """Where a turn stood just after it had recorded `link`."""
    outcome = progress.outcome_of(link)
    return CloseInput(
        turn_ref="",
        step_id=link.id,
        head=outcome.head,
        reply=link.id,
        calls=outcome.calls,
        ending=ending,
        usage=usage + outcome.usage,
        read=outcome.read or read,
    )


def _close_requests_and_calls(
    tx: Transaction, turn: StoredTurn, params: CloseInput, run: str | None, unrecorded: str
) -> list[str]:
    """Close the open requests and calls. Returns the head."""
    unanswered = requests.still_open(tx, turn)
    for request in unanswered:
        requests.close_request(tx, turn, request, Answer(status="cancelled"), None, run)
    head = list(params.head)
    if params.reply and isinstance(
        reply := entries.get(tx, params.reply).message, AssistantMessage
    ):
        for index, (call, asked) in enumerate(zip(params.calls, reply.tool_calls, strict=False)):
            head.append(call.result or _close_call(tx, turn, params, run, index, asked, unrecorded))
    unread = sent_messages.take(tx, turn, params.read)
    return head + unread if head else []


def _finish(
    tx: Transaction,
    turn: StoredTurn,
    params: CloseInput,
    head: list[str],
    result: TurnResult,
    run: str | None,
) -> None:
    notes = [] if result.status == "completed" else [f"This turn ended early. {result.reason}"]
    if result.undos and (notes or result.status in turn.setup.policy.undo_on):
        notes.append(undo_notes.describe_undos(tx, result.undos))
    if head and (len(head) > 1 or notes):
        last = Entry(id=ids.part(params.step_id, "end"), kind="link", after=head)
        if notes:
            last.message = AssistantMessage(content=f"[{' '.join(notes)}]")
        entries.add_missing(tx, turn, last)
        head = [last.id]
    may_be_stale = turn.handoff or run != turn.first_run  # a reset may have taken a handoff back
    setup = turns.stored_setup(tx, turn) if may_be_stale else turn.setup
    turns.change(
        tx,
        turn,
        status=result.status,
        ended_at=tx.now,
        closed_run=run,
        streaming_attempt=None,
        requested=None,
        head=head[0] if head else None,
        **turns.content(tx, setup.model_copy(update={"result": result}), turn.parent_id),
    )
    if turn.conversation_key and head:
        conversations.leave(tx, turn, head[0])
    events.emit(tx, turn, TurnEnded(result=result))
    is_told = not turn.parent_id and result.status != "terminated"
    if is_told and deliveries.wanted(turn, "after_turn"):
        deliveries.add(tx, turn, deliveries.Notice(at=moment(tx.now), result=result))


def _close_call(
    tx: Transaction,
    turn: StoredTurn,
    params: CloseInput,
    run: str | None,
    index: int,
    asked: ToolCall,
    unrecorded: str,
) -> str:
    """The call's own result if it has one by now, else a closing one."""
    call = params.calls[index]
    call_id, result_id = ids.call(params.reply or "", index), ids.result(params.step_id, index)
    if done := claims.recorded_result(tx, call_id, result_id):
        return done
    if unrecorded:
        text = unrecorded
    elif child := progress.child_of(tx, result_id, call):
        how = "had completed" if child.status == "completed" else "was working on"
        text = f"The turn ended when the agent {child.agent} {how} this."
    elif claims.started(tx, call_id) or _runs_elsewhere(tx, turn, call_id, call):
        text = "The turn ended after this call had started. Whether it took effect is unknown."
    elif call.guarded or not (call.counted or progress.has_started(tx, result_id, call)):
        text = "The turn ended before this call ran."
    else:
        text = "The turn ended before this call finished."
    message = ToolMessage(call_id=asked.id, name=asked.name, content=text, is_error=True)
    closing = Entry(
        id=ids.part(result_id, "closed"), message=message, hidden_from_model=_is_hidden(tx, params)
    )
    closing.outcome = {"result": closing.id, "closed_in": run}
    if entries.add_missing(tx, turn, closing):
        events.emit(tx, turn, result_event(call_id, closing.id, message))
    if unrecorded or (
        call.guarded and (call.pending is None or params.ending.status == "terminated")
    ):
        claims.close(tx, turn, call_id, closing.id)
    return closing.id


def closed_in(tx: Transaction, result_id: str, run: str | None) -> str | None:
    """The closing result that this run gave a call, though the workflow may not have heard of it.

    A workflow task that is lost after closing runs again, and may then meet a new decision.
    """
    found = entries.find(tx, ids.part(result_id, "closed"))
    return found.id if found and (found.outcome or {}).get("closed_in", "") == run else None


def _runs_elsewhere(tx: Transaction, turn: StoredTurn, call_id: str, call: CallState) -> bool:
    """A terminated turn's calls are as its step planned them, so its requests are read too."""
    asked = [known.pending for known in requests.of_call(tx, turn, call_id)]
    return any(p and p.request.kind in RUN_ELSEWHERE for p in (call.pending, *asked))


def _is_hidden(tx: Transaction, params: CloseInput) -> bool:
    return entries.get(tx, params.reply or params.step_id).hidden_from_model


def result_event(call_id: str, entry_id: str, message: ToolMessage) -> ToolResult:
    return ToolResult(
        call_id=call_id,
        tool=message.name,
        message_id=entry_id,
        preview=preview(message.text),
        is_error=message.is_error,
    )


def close_step(tx: Transaction, turn: StoredTurn, link: Entry, unrecorded: str) -> list[str]:
    """Close the requests and calls of a turn's last step, and not the turn. Returns the head."""
    read = sent_messages.last_taken(tx, turn)
    return _close_requests_and_calls(
        tx, turn, _after(link, TERMINATED, Usage(), read), None, unrecorded
    )


def close_terminated(
    tx: Transaction, turn_id: str, ending: Ending = TERMINATED, unrecorded: str = ""
) -> StoredTurn | None:
    """End a turn whose workflow was stopped from outside, from what the journal has of it."""
    if (turn := turns.find(tx, turn_id)) is None:
        return None
    conversations.lock(tx, turn.conversation_key)
    turn.lock(tx)
    if link := entries.last_link(tx, turn):
        read = sent_messages.last_taken(tx, turn)
        close(
            tx, turn, _after(link, ending, progress.spent_around(tx, link), read), None, unrecorded
        )
    else:
        close(
            tx, turn, CloseInput(turn_ref="", step_id=turn.question, head=[], ending=ending), None
        )
    return turn
