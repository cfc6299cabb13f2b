"""One row for each turn that the runtime starts, written before its workflow is.

The workflow's input has no content. It opens only if a row has its id, so no caller can forge one.
A row belongs to the turn that asked for it, and to its own turn once that has opened.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import Field
from sqlalchemy import ColumnElement, Select, bindparam, insert, select, update

from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.turn import RuntimeKind
from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.tables import follow_ups, forks, turns
from agentturn.journal.db.transaction import AnyRow, Transaction
from agentturn.journal.turns.turns import StoredTurn

CancelledBy = Literal["model", "undo", "delete"]
_IS_PENDING = (
    follow_ups.c.kind != "follow_up",
    follow_ups.c.cancelled_by.is_(None),
    turns.c.ended_at.is_(None),
    turns.c.requested.is_distinct_from("cancel"),
)
_WITH_TURNS = follow_ups.outerjoin(turns, turns.c.id == follow_ups.c.id)
_ANY = Prepared(
    select(follow_ups.c.key)
    .where(follow_ups.c.conversation == bindparam("conversation"))
    .suffix_with("LIMIT 1")
)


class Spec(Internal):
    """The body of a row. All else is read from the turn that asked for it."""

    agent: str
    version: str | None = None
    task_queue: str
    text: str = ""
    """A reminder's text, or the start of a call's arguments."""
    due_at: datetime | None = None

    tool: str | None = None
    reply: str = ""
    """The entry of the reply that made the call, or of a follow-up's message."""
    index: int = 0
    digest: str = ""
    """Of the call's tool and arguments."""
    patches: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class StoredFollowUp:
    id: str
    kind: RuntimeKind
    origin: int
    """The key of the turn that asked for it."""
    conversation: ids.ConversationKey
    cancelled_by: CancelledBy | None
    at: float
    status: str | None
    """Its turn's. `None` until that has opened."""
    has_ended: bool
    spec: Spec


def add(tx: Transaction, owner: StoredTurn, turn_id: str, kind: RuntimeKind, spec: Spec) -> None:
    """`owner` has asked for the turn. After a restore has lost that, it is the turn itself."""
    row = {"id": turn_id, "kind": kind, "turn": owner.key, "conversation": owner.serves}
    row |= {"origin": 0 if owner.id == turn_id else owner.key, "at": tx.now}
    tx.execute(insert(follow_ups), row | tx.encode(spec.dump()))


def adopt(tx: Transaction, turn: StoredTurn) -> None:
    """Give a turn its row. One outside the queue is erased with its conversation, as a fork is."""
    tx.execute(update(follow_ups).where(follow_ups.c.id == turn.id).values(turn=turn.key))
    if turn.setup.background_of:
        tx.execute(insert(forks), {"turn": turn.key, "conversation": turn.serves})


def find(tx: Transaction, turn_id: str) -> StoredFollowUp | None:
    return next(iter(where(tx, follow_ups.c.id == turn_id)), None)


def has_any(tx: Transaction, conversation: ids.ConversationKey | None) -> bool:
    """It is quick, for the many conversations that never had one."""
    return bool(conversation and tx.first(_ANY, conversation=conversation))


def pending(tx: Transaction, conversation: ids.ConversationKey | None) -> list[StoredFollowUp]:
    """A conversation's background calls and reminders that have yet to end, oldest first."""
    if not has_any(tx, conversation):
        return []
    return where(tx, follow_ups.c.conversation == conversation, *_IS_PENDING)


def where(tx: Transaction, *conditions: ColumnElement[bool]) -> list[StoredFollowUp]:
    query = select(follow_ups, turns.c.status, turns.c.ended_at).select_from(_WITH_TURNS)
    found = tx.execute(query.where(*conditions).order_by(follow_ups.c.key)).all()
    return [_stored(tx, row) for row in found]


def turn_ids(conversation: ids.ConversationKey) -> Select[Any]:
    return select(follow_ups.c.id).where(follow_ups.c.conversation == conversation)


def _stored(tx: Transaction, row: AnyRow) -> StoredFollowUp:
    return StoredFollowUp(
        id=row.id,
        kind=row.kind,
        origin=row.origin,
        conversation=row.conversation,
        cancelled_by=row.cancelled_by,
        at=row.at,
        status=row.status,
        has_ended=row.ended_at is not None,
        spec=Spec.model_validate(tx.decode(row)),
    )
