"""Makes a follow-up of what came of a background call or a reminder, as its turn ends."""

from pydantic_core import to_json

from agentturn.contract.internal import ids
from agentturn.contract.limits import MAX_PENDING
from agentturn.contract.messages import Text, ToolMessage, UserMessage
from agentturn.contract.turn import TurnResult
from agentturn.journal.db.tables import follow_ups
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups import cancelling, rows
from agentturn.journal.follow_ups.rows import Spec, StoredFollowUp
from agentturn.journal.turns import conversations, entries, turns, undo_notes, undos
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn

HEADING = "[A follow-up from the runtime. The user did not write it, and has not seen it.]"
_RESULT_CHARS = 50_000  # a window never clips a turn's input, so a larger one could fail the turn


def completed(tx: Transaction, turn: StoredTurn, head: list[str], result: TurnResult) -> TurnResult:
    """An ending turn's result, with what the turn has started. It adds its follow-up, if any."""
    own = follow_ups.c.conversation == turn.serves, follow_ups.c.origin == turn.key
    started = [row.id for row in rows.where(tx, *own, follow_ups.c.kind != "follow_up")]
    follow_up = _add(tx, turn, head, result) if turn.setup.background_of else None
    return result.model_copy(update={"background": started[-MAX_PENDING:], "follow_up": follow_up})


def _add(tx: Transaction, turn: StoredTurn, head: list[str], result: TurnResult) -> str | None:
    """Returns the id of the turn that will take it to the conversation, if there is news.

    The id comes from the text. So a run after a reset adds one only if it has other news.
    """
    if (row := rows.find(tx, turn.id)) is None or not _is_news(tx, turn, row, result):
        return None
    message = _of_call(tx, row, head, result) if row.spec.tool else _of_reminder(row)
    turn_id = ids.runtime_turn("follow_up", turn.id, message.text)
    if not rows.find(tx, turn_id):
        entry = Entry(id=ids.part(turn_id, "note"), kind="value", message=message)
        entries.add_missing(tx, turn, entry)
        spec = Spec(agent=agent_to_tell(tx, row), task_queue=row.spec.task_queue, reply=entry.id)
        rows.add(tx, turn, turn_id, "follow_up", spec)
    return turn_id


def _is_news(tx: Transaction, turn: StoredTurn, row: StoredFollowUp, result: TurnResult) -> bool:
    """The model knows what it has cancelled itself, but not what came of a call that had begun."""
    if row.kind == "reminder":
        return result.status == "completed" and not row.cancelled_by
    if row.cancelled_by == "delete" or (row.cancelled_by == "undo" and undos.has_any(tx, turn)):
        return False  # the turn that undoes the call says so itself
    return not row.cancelled_by or cancelling.has_started(tx, turn)


def _of_reminder(row: StoredFollowUp) -> UserMessage:
    text = f"{HEADING}\nThe reminder {row.id} is due. Its text: {_quoted(row.spec.text)}"
    return UserMessage(content=text, hidden=True)


def _of_call(
    tx: Transaction, row: StoredFollowUp, head: list[str], result: TurnResult
) -> UserMessage:
    last = entries.get(tx, head[-1]).message if head else None
    returned = last if isinstance(last, ToolMessage) else None
    call = f"The background call {row.id}, {row.spec.tool}({row.spec.text}),"
    if result.status != "completed":
        lines = [f"{call} ended early. {result.reason}"]
    elif returned:
        lines = [f"{call} has {'failed' if returned.is_error else 'finished'}."]
    else:
        lines = [f"{call} was lost in a restore from a backup, before it ran."]
    if returned:
        lines.append(f"Its result: {_quoted(returned.text[:_RESULT_CHARS])}")
        if (rest := len(returned.text) - _RESULT_CHARS) > 0:
            lines.append(f"The result is cut here. It has {rest:,} more characters.")
    lines += [undo_notes.describe_undos(tx, result.undos)] if result.undos else []
    text = "\n".join([HEADING, *lines])
    media = returned.media if returned else []
    return UserMessage(content=[Text(text=text), *media] if media else text, hidden=True)


def _quoted(text: str) -> str:
    """So that what a tool or a model wrote cannot pass for the runtime's own words."""
    return to_json(text).decode()


def agent_to_tell(tx: Transaction, row: StoredFollowUp) -> str:
    """The conversation's first agent. A start that names it goes to whoever has it by then."""
    found = conversations.find(tx, row.conversation)
    latest = turns.at(tx, found.latest_turn) if found else None
    return latest.first_agent if latest else row.spec.agent
