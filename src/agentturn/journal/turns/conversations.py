"""Conversations: root turns that follow one another, one active at a time."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Select,
    and_,
    bindparam,
    func,
    insert,
    literal_column,
    select,
    true,
    update,
)

from agentturn.contract.internal import ids
from agentturn.contract.internal.ids import ConversationKey
from agentturn.contract.messages import Message
from agentturn.contract.records import ConversationRecord, MessageRecord, Page, TimelineItem
from agentturn.journal import requests
from agentturn.journal.db import tables
from agentturn.journal.db.paging import ALL, page
from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.scopes import by_index
from agentturn.journal.db.tables import conversations, turns
from agentturn.journal.db.transaction import AnyRow, Transaction, moment
from agentturn.journal.turns import entries
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn

_BY_ID = Prepared(select(conversations).where(conversations.c.id == bindparam("id")))
_QUEUE = Prepared(
    select(turns.c.id)
    .where(turns.c.conversation_key == bindparam("conversation"), turns.c.ended_at.is_(None))
    .order_by(turns.c.key)
)
_UPDATE = update(conversations).where(conversations.c.id == bindparam("conversation"))
_IF_LATEST = _UPDATE.where(conversations.c.latest_turn == bindparam("turn"))


def lock(tx: Transaction, key: ConversationKey | None) -> None:
    """Take this before a turn's lock, never after."""
    if key:
        tx.lock(f"conversation {key}")


def find(tx: Transaction, key: ConversationKey) -> AnyRow | None:
    return tx.first(_BY_ID, id=key)


def queue(tx: Transaction, key: ConversationKey) -> list[str]:
    """The open turns: the active one, and then the others in the order in which they queued."""
    found: list[str] = [row.id for row in tx.all(_QUEUE, conversation=key)]
    if len(found) > 1 and (row := find(tx, key)):  # a Temporal reset can reopen an older turn
        found.sort(key=lambda turn_id: turn_id != row.active_turn)
    return found


def first_in_queue(tx: Transaction, key: ConversationKey) -> str | None:
    return next(iter(queue(tx, key)), None)


def queue_fronts(tx: Transaction) -> dict[str, bool]:
    """The first turn of each conversation that has one queued, and whether it is active yet."""
    query = (
        select(turns.c.conversation_key, conversations.c.active_turn)
        .outerjoin(conversations, conversations.c.id == turns.c.conversation_key)
        .where(
            turns.c.status
            == literal_column("'ready'"),  # not a parameter, so that its index is used
            turns.c.parent_id.is_(None),
            turns.c.conversation_key.is_not(None),
            turns.c.id.is_distinct_from(conversations.c.active_turn),
        )
    )
    queues = tx.execute(query.distinct()).all()
    return {first: first == active for key, active in queues if (first := first_in_queue(tx, key))}


def head(tx: Transaction, key: ConversationKey) -> str | None:
    """Where the next turn goes on from."""
    row = find(tx, key)
    return row.head if row else None


def enter(tx: Transaction, turn: StoredTurn, key: ConversationKey) -> None:
    """Make `turn` the active one."""
    row = {"active_turn": turn.id, "latest_turn": turn.key, "updated_at": tx.now}
    row |= _handoff_columns(turn, turn.agent)
    if find(tx, key):
        tx.execute(_UPDATE, row | {"conversation": key})
    else:
        tx.execute(insert(conversations), row | {"id": key})


def hand_to(tx: Transaction, turn: StoredTurn, agent: str) -> None:
    """Only the latest turn can, so resetting an older one changes nothing."""
    if turn.conversation_key:
        this = {"conversation": turn.conversation_key, "turn": turn.key}
        tx.execute(_IF_LATEST, _handoff_columns(turn, agent) | this)


def _handoff_columns(turn: StoredTurn, agent: str) -> dict[str, str | None]:
    first, earlier = turn.first_agent, turn.setup.handed_from
    columns = {"handed_to": agent, "first_agent": first, "handed_from": earlier}
    return dict.fromkeys(columns) if agent == first else columns


def is_handed_off(row: AnyRow, turn: StoredTurn) -> bool:
    """Whether a new turn goes on from a handoff. One that names a third agent takes it back."""
    return bool(row.handed_to) and turn.agent in (row.first_agent, row.handed_to)


def leave(tx: Transaction, turn: StoredTurn, head: str) -> None:
    """Only the latest turn moves the head, so resetting an older one rewinds nothing."""
    row = {"active_turn": None, "head": head, "updated_at": tx.now}
    tx.execute(_IF_LATEST, row | {"conversation": turn.conversation_key, "turn": turn.key})


def imported(first_run: str, messages: Sequence[Message]) -> list[Entry]:
    """The entries of a history that comes from the caller or a ChatMemory."""
    return [
        Entry(
            id=ids.opening(first_run, index),
            message=message,
            imported=True,
            opens=message.role == "user" and not message.hidden,
        )
        for index, message in enumerate(messages)
    ]


def selected(tx: Transaction, key: ConversationKey | None = None) -> Select[*tuple[Any, ...]]:
    query = select(conversations, *turns.c["scope", "agent", "ended_at", "encoding", "body"])
    query = query.join(turns, turns.c.key == conversations.c.latest_turn)
    return query.where(conversations.c.id == key if key else by_index(turns, tx.scope, tx.postgres))


def listing(
    tx: Transaction,
    cursor: str | None,
    limit: int,
    matching: ColumnElement[bool] = ALL,
    key: ConversationKey | None = None,
) -> Page[ConversationRecord]:
    query = selected(tx, key).where(matching)
    rows, more = page(tx, query, [conversations.c.latest_turn], cursor, limit, newest_first=True)
    titles = _titles(tx, [row.id for row in rows])
    items = [
        ConversationRecord(
            conversation_id=ids.conversation_id(row.id),
            scope=row.scope,
            agent=row.handed_to or _first_agent(tx, row),
            first_agent=row.first_agent or _first_agent(tx, row),
            preview=tx.decode(row)["preview"],
            title=titles.get(row.id, ""),
            active_turn_id=None if row.ended_at else row.active_turn,
            updated_at=moment(row.updated_at),
        )
        for row in rows
    ]
    return Page(items=items, next=more)


def _first_agent(tx: Transaction, row: AnyRow) -> str:
    """The agent that the latest turn's start named."""
    return str(tx.decode(row).get("first_agent") or row.agent)


def _titles(tx: Transaction, keys: list[str]) -> dict[str, str]:
    firsts = select(func.min(turns.c.key)).where(turns.c.conversation_key.in_(keys))
    found = tx.execute(firsts.group_by(turns.c.conversation_key)).scalars().all()
    query = select(*turns.c["conversation_key", "encoding", "body"]).where(turns.c.key.in_(found))
    return {row.conversation_key: tx.decode(row)["preview"] for row in tx.execute(query).all()}


def of_turn(turn_id: str, after: str | None) -> ColumnElement[bool]:
    """For `timeline`: a turn's items, or only those after the one whose id is `after`."""
    known = tables.entries.alias("known")
    last = select(known.c.key).where(known.c.id == after).scalar_subquery()
    return and_(turns.c.id == turn_id, tables.entries.c.key > last if after else true())


def timeline(
    tx: Transaction, of_turns: ColumnElement[bool], cursor: str | None, limit: int
) -> Page[TimelineItem]:
    """The latest messages and cards before `cursor`, oldest first."""
    query = (
        select(tables.entries, turns.c.id.label("turn_id"), turns.c.scope)
        .join(turns, turns.c.key == tables.entries.c.turn)
        .where(of_turns, tables.entries.c.listed)
    )
    keys = [tables.entries.c.turn, tables.entries.c.key]
    rows, more = page(tx, query, keys, cursor, limit, newest_first=True)
    cards = requests.many(tx, [row.id for row in rows if row.kind == "card"])
    items: list[TimelineItem] = []
    for row in reversed(rows):
        if message := entries.parse(tx, row).message:
            at = moment(row.at)
            items.append(
                MessageRecord(
                    id=row.id, turn_id=row.turn_id, scope=row.scope, at=at, message=message
                )
            )
        else:
            items.append(cards[row.id].record)
    return Page(items=items, next=more)
