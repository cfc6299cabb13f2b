"""Reads about messages: one in full, who wrote a turn's, and which it has not read yet."""

from sqlalchemy import select

from agentturn.client.views import MessageDetails, UnreadMessage
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.messages import UserMessage
from agentturn.journal.db import tables
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import entries, sent_messages, turns

_LATEST = 10
_CHARACTERS = 1000


def details(tx: Transaction, message_id: str) -> MessageDetails:
    entry = entries.find(tx, message_id)
    if not (entry and entry.message):
        raise AgentTurnError(f"There is no message {message_id}.", code="not_found")
    is_said = entry.listed and entry.message.role != "tool" and not ids.is_part(entry.id, "end")
    turn = turns.at(tx, entry.turn) if is_said else None
    in_chat = turn is not None and turn.parent_id is None
    return MessageDetails(message=entry.message, in_chat=in_chat, traceback=entry.traceback)


def authors(tx: Transaction, turn_id: str) -> dict[str, str]:
    """The name behind each user message that has one, by the message's id."""
    turn, sent = turns.get(tx, turn_id), tables.messages.c
    rows = tx.execute(select(sent.number, sent.sender).where(sent.turn == turn.key))
    names = {ids.steered(turn.first_run, row.number): row.sender for row in rows}
    # A fork's last input may be a copy of someone else's, and no person wrote a follow-up.
    if not (turn.setup.forked_from or turn.setup.kind):
        names[turn.question] = turn.started_by
    return {message_id: name for message_id, name in names.items() if name}


def unread(tx: Transaction, turn_ids: list[str]) -> list[UnreadMessage]:
    """For each turn, the latest that were sent to it, and that are queued behind it."""
    column = tables.turns.c
    query = select(column.id).where(column.id.in_(turn_ids), column.ended_at.is_(None))
    found = []
    for turn_id in tx.execute(query).scalars().all():
        turn = turns.get(tx, turn_id)
        for by, message in (*_sent_to(tx, turn), *_queued_behind(tx, turn)):
            if message.hidden:  # a follow-up
                continue
            text = preview(message.text, _CHARACTERS) or "An attachment"
            found.append(UnreadMessage(turn_id=turn_id, by=by, text=text))
    return found


def _sent_to(tx: Transaction, turn: turns.StoredTurn) -> list[tuple[str | None, UserMessage]]:
    sent = tables.messages.c
    query = select(tables.messages).where(
        sent.turn == turn.key, sent.number > sent_messages.last_taken(tx, turn)
    )
    rows = tx.execute(query.order_by(sent.number.desc()).limit(_LATEST)).all()
    return [(row.sender, UserMessage.model_validate(tx.decode(row))) for row in reversed(rows)]


def _queued_behind(tx: Transaction, turn: turns.StoredTurn) -> list[tuple[str | None, UserMessage]]:
    if turn.conversation_key is None:
        return []
    column = tables.turns.c
    query = select(column.id).where(
        column.conversation_key == turn.conversation_key,
        column.ended_at.is_(None),
        column.key != turn.key,
    )
    latest = tx.execute(query.order_by(column.key.desc()).limit(_LATEST)).scalars().all()
    queued = [turns.get(tx, turn_id) for turn_id in reversed(latest)]
    inputs = [(each.started_by, entries.get(tx, each.question).message) for each in queued]
    return [(by, message) for by, message in inputs if isinstance(message, UserMessage)]
