"""The messages sent to a turn that is under way, numbered from 1 in the order in which they came.

A message becomes an entry when the turn reads it. Writers hold the turn's lock.
"""

from collections.abc import Iterator

from sqlalchemy import bindparam, case, func, insert, select, update

from agentturn.contract.base import preview
from agentturn.contract.events import MessageAdded, MessageReceived, TurnEnded
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Receipt
from agentturn.contract.messages import Content, UserMessage
from agentturn.contract.turn import STEERED, TurnResult
from agentturn.journal.db import tables
from agentturn.journal.db.tables import messages
from agentturn.journal.db.transaction import AnyRow, Transaction
from agentturn.journal.events import events
from agentturn.journal.turns import conversations, entries, files, turns
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn

_MUST_MATCH = {"metadata", "variables", "client_tools"}
_AFTER = (
    select(messages)
    .where(messages.c.turn == bindparam("turn"), messages.c.number > bindparam("after"))
    .order_by(messages.c.number)
)


def has(tx: Transaction, turn_id: str, key: str) -> bool:
    query = select(messages.c.number).join(tables.turns, tables.turns.c.key == messages.c.turn)
    found = tx.execute(query.where(tables.turns.c.id == turn_id, messages.c.id == key))
    return found.first() is not None


def receipt(tx: Transaction, turn: StoredTurn) -> Receipt:
    number = messages.c.number
    query = select(func.max(number), func.max(case((messages.c.interrupts, number))))
    received, interrupt = tx.execute(query.where(messages.c.turn == turn.key)).one()
    return Receipt(received=received or 0, interrupt=interrupt or 0)


def add(
    tx: Transaction,
    turn: StoredTurn,
    key: str,
    content: Content,
    by: str | None,
    interrupt: bool,
    *,
    hidden: bool = False,
) -> None:
    last = select(func.max(messages.c.number)).where(messages.c.turn == turn.key)
    number, message = (
        (tx.execute(last).scalar() or 0) + 1,
        UserMessage(content=content, hidden=hidden),
    )
    row = {"turn": turn.key, "number": number, "id": key, "sender": by, "interrupts": interrupt}
    tx.execute(insert(messages), row | tx.encode(message.model_dump(mode="json")))
    files.use(tx, turn, [content])
    received = MessageReceived(
        message_id=ids.steered(turn.first_run, number),
        preview=preview(message.text),
        by=by,
        interrupt=interrupt,
        hidden=hidden,
    )
    events.emit(tx, turn, received)


def take(tx: Transaction, turn: StoredTurn, after: int) -> list[str]:
    """Make entries of the messages past the number `after`, and return their ids."""
    unread = [
        Entry(id=ids.steered(turn.first_run, row.number), message=message, steers=True)
        for row, message in _messages(tx, turn, after)
    ]
    for entry in entries.add_missing(tx, turn, *unread) if unread else ():
        assert entry.message
        added = MessageAdded(
            message_id=entry.id, preview=preview(entry.message.text), hidden=not entry.listed
        )
        events.emit(tx, turn, added)
    return [entry.id for entry in unread]


def last_taken(tx: Transaction, turn: StoredTurn) -> int:
    """For a terminated turn, whose workflow cannot say how far it had read."""
    number = receipt(tx, turn).received
    while number and not entries.exists(tx, ids.steered(turn.first_run, number)):
        number -= 1
    return number


def _messages(tx: Transaction, turn: StoredTurn, after: int) -> list[tuple[AnyRow, UserMessage]]:
    rows = tx.execute(_AFTER, {"turn": turn.key, "after": after}).all()
    return [(row, UserMessage.model_validate(tx.decode(row))) for row in rows]


def may_join(start: StoredTurn, active: StoredTurn) -> bool:
    def settings(turn: StoredTurn) -> object:
        return turn.started_by, turn.setup.model_dump(include=_MUST_MATCH)

    is_for_it = start.agent in (active.agent, active.first_agent)
    fits = start.setup.kind == "follow_up" or settings(start) == settings(active)
    return start.setup.steers and is_for_it and fits


def join(tx: Transaction, turn: StoredTurn, room: int) -> list[str]:
    """End the starts that may join `turn` as steered, and give it their input.

    Returns their ids. The conversation's lock keeps them from entering meanwhile.
    """
    conversations.lock(tx, turn.conversation_key)
    turn.lock(tx)
    joined: list[str] = []
    for start in _queued_behind(tx, turn):
        if len(joined) < room and may_join(start, turn):
            _move_input(tx, start, turn)
            joined.append(start.id)
    return joined


def _queued_behind(tx: Transaction, turn: StoredTurn) -> Iterator[StoredTurn]:
    queue = conversations.queue(tx, turn.conversation_key) if turn.conversation_key else []
    for other in queue[1:] if queue[:1] == [turn.id] else ():
        if (start := turns.find(tx, other)) and not has_begun(tx, start):
            yield start


def has_begun(tx: Transaction, turn: StoredTurn) -> bool:
    return entries.exists(tx, ids.opening(turn.first_run, "0"))


def _move_input(tx: Transaction, start: StoredTurn, turn: StoredTurn) -> None:
    """What was sent to `start` while it was queued goes with it."""
    start.lock(tx)
    question = entries.get(tx, start.question).message
    assert question
    hidden = start.setup.kind == "follow_up"
    by = None if hidden else start.started_by
    add(tx, turn, start.question, question.content, by, False, hidden=hidden)
    for row, message in _messages(tx, start, 0):
        if not has(tx, turn.id, row.id):
            add(tx, turn, row.id, message.content, row.sender, row.interrupts)
    # The conversation's timeline shows it once, where the receiving turn reads it.
    its_input = tables.entries.c.id == start.question
    tx.execute(update(tables.entries).where(its_input).values(listed=False))
    result = TurnResult(status=STEERED, into=turn.id, reason=f"It joined the turn {turn.id}.")
    body = tx.encode(start.setup.model_copy(update={"result": result}).dump())
    turns.change(tx, start, status=STEERED, ended_at=tx.now, **body)
    events.emit(tx, start, TurnEnded(result=result))
