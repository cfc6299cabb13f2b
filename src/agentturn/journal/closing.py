"""Ending a turn: every call gets a result, every request closes, the conversation is freed."""

from agentturn.contract.base import preview
from agentturn.contract.events import Retracted, ToolResult, TurnEnded
from agentturn.contract.messages import AssistantMessage, ToolCall, ToolMessage
from agentturn.contract.protocol import Answer, Call, Closed, CloseInput, Ending, StepOutcome
from agentturn.contract.turn import TERMINAL, TurnResult, Usage
from agentturn.journal import claims, conversations, entries, events, requests, turns
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import Turn

TERMINATED = Ending(status="terminated", code="terminated", reason="Its workflow was terminated.")


def close(tx: Transaction, turn: Turn, given: CloseInput, run: str | None) -> Closed:
    conversations.lock(tx, turn.conversation_id)
    turn.lock(tx)
    standing = turns.standing(tx, turn)
    result = _result(given.ending, given.usage)
    if standing and not (standing.status in TERMINAL and run in (None, standing.closed_run)):
        if standing.speaker:
            events.emit(tx, turn, Retracted())
        # The workflow may have dropped a model call whose reply was recorded all the same.
        if given.reply is None and (link := entries.find(tx, given.slot)):
            given = _after(link, given.ending, given.usage)
            result = _result(given.ending, given.usage)
        _finish(tx, turn, given, result, run)
    elif standing and (ended := turns.at(tx, turn.key)) and ended.setup.result:
        result = ended.setup.result
    line = conversations.first_in_line(tx, turn.conversation_id) if turn.conversation_id else None
    return Closed(result=result, next_turn=line)


def _result(ending: Ending, usage: Usage) -> TurnResult:
    return TurnResult(**dict(ending), usage=usage)


def _after(link: Entry, ending: Ending, usage: Usage) -> CloseInput:
    """Where a turn stood just after it had recorded `link`."""
    outcome = StepOutcome.model_validate(link.outcome or {"head": [link.id]})
    return CloseInput(
        turn="",
        slot=link.id,
        head=outcome.head,
        reply=link.id,
        calls=outcome.calls,
        ending=ending,
        usage=usage + outcome.usage,
    )


def _finish(
    tx: Transaction, turn: Turn, given: CloseInput, result: TurnResult, run: str | None
) -> None:
    unanswered = requests.still_open(tx, turn)
    for request in unanswered:
        requests.close_request(tx, turn, request, Answer(status="cancelled"), None, run)
    head = list(given.head)
    if given.reply and isinstance(reply := entries.get(tx, given.reply).message, AssistantMessage):
        for index, (call, asked) in enumerate(zip(given.calls, reply.tool_calls, strict=False)):
            head.append(call.result or _close_call(tx, turn, given, index, call, asked))
    if head and (len(head) > 1 or result.status != "completed"):
        last = Entry(id=f"{given.slot}.end", kind="link", after=head)
        if result.status != "completed":
            last.message = AssistantMessage(content=f"[This turn ended early. {result.reason}]")
        entries.add_missing(tx, turn, last)
        head = [last.id]
    turns.change(
        tx,
        turn,
        status=result.status,
        ended_at=tx.now,
        closed_run=run,
        speaker=None,
        head=head[0] if head else None,
        **tx.encode(turn.setup.model_copy(update={"result": result}).dump()),
    )
    if turn.conversation_id and head:
        conversations.leave(tx, turn, head[0])
    events.emit(tx, turn, TurnEnded(result=result))


def _close_call(
    tx: Transaction, turn: Turn, given: CloseInput, index: int, call: Call, asked: ToolCall
) -> str:
    """The call's own result if it has one by now, else a closing one."""
    call_id, slot = f"{given.reply}-{index}", f"{given.slot}.{index}"
    own = [claims.result_of(tx, call_id) or "", slot, f"{slot}.settled"]
    found = entries.many(tx, own)
    if done := next((i for i in own if i in found and found[i].message), None):
        return done
    if claims.started(tx, call_id):
        text = "The turn ended after this call had started. Whether it took effect is unknown."
    elif call.guarded or not call.counted:
        text = "The turn ended before this call ran."
    else:
        text = "The turn ended before this call finished."
    message = ToolMessage(call_id=asked.id, name=asked.name, content=text, is_error=True)
    closing = Entry(id=f"{slot}.closed", message=message, offstage=_offstage(tx, given))
    closing.outcome = {"result": closing.id}
    if entries.add_missing(tx, turn, closing):
        events.emit(tx, turn, result_event(call_id, closing.id, message))
    if call.guarded and (call.asking is None or given.ending.status == "terminated"):
        claims.close(tx, turn, call_id, closing.id)
    return closing.id


def _offstage(tx: Transaction, given: CloseInput) -> bool:
    return entries.get(tx, given.reply or given.slot).offstage


def result_event(call_id: str, entry_id: str, message: ToolMessage) -> ToolResult:
    return ToolResult(
        call_id=call_id,
        tool=message.name,
        message_id=entry_id,
        preview=preview(message.text),
        is_error=message.is_error,
    )


def close_terminated(tx: Transaction, turn_id: str, ending: Ending = TERMINATED) -> None:
    """End a turn whose workflow was stopped from outside, from what the journal has of it."""
    if (turn := turns.find(tx, turn_id)) is None:
        return
    conversations.lock(tx, turn.conversation_id)
    turn.lock(tx)
    if link := entries.last_link(tx, turn):
        close(tx, turn, _after(link, ending, link.spent or Usage()), None)
    else:
        close(tx, turn, CloseInput(turn="", slot=turn.question, head=[], ending=ending), None)
