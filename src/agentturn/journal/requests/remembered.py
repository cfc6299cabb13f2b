"""The approvals that people have asked to be remembered for a conversation."""

from sqlalchemy import CompoundSelect, select, update

from agentturn.contract.internal import ids
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import Request
from agentturn.journal.db import tables
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups import rows as follow_ups
from agentturn.journal.requests import store
from agentturn.journal.turns import turns
from agentturn.journal.turns.turns import StoredTurn


def find(tx: Transaction, turn: StoredTurn, request: Request) -> list[RequestRecord]:
    """Those for this request's tool, key and role, latest first."""
    root, rows = turns.at(tx, turn.root_key) or turn, tables.requests.c
    roots = _roots_in(root.serves) if root.serves else [root.id]
    query = select(tables.requests).where(
        rows.root_id.in_(roots), rows.remembered_as == ids.remembered(request.remember_as or "")
    )
    found = [known.record for known in store.parse(tx, tx.execute(query).all())]
    wanted = (request.tool, request.role, "approved")
    same = [record for record in found if (record.tool, record.role, record.status) == wanted]
    return sorted(same, key=lambda record: record.opened_at, reverse=True)


def forget(tx: Transaction, conversation: ids.ConversationKey, key: str) -> int:
    rows = tables.requests.c
    change = update(tables.requests).where(
        rows.root_id.in_(_roots_in(conversation)), rows.remembered_as == ids.remembered(key)
    )
    return len(tx.execute(change.values(remembered_as=None).returning(rows.id)).all())


def _roots_in(conversation: ids.ConversationKey) -> CompoundSelect[str]:
    """With the turns of its background calls."""
    own = select(tables.turns.c.id).where(tables.turns.c.conversation_key == conversation)
    return own.union(follow_ups.turn_ids(conversation))
