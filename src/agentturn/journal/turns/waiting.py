"""What the journal knows of turns' waits, so that Temporal need not be asked."""

from sqlalchemy import bindparam, exists, literal_column, select

from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.tables import conversations, requests, turns
from agentturn.journal.db.transaction import Transaction

_WORKING = ("running", "retry_scheduled", "waiting_for_child")
# Given the plain status, SQLite would walk every open request in the journal.
_IS_OPEN = requests.c.status.concat(literal_column("''")) == literal_column("'open'")
_STANDING = Prepared(
    select(
        turns.c.status,
        exists().where(requests.c.root_id == turns.c.root_id, _IS_OPEN).label("has_requests"),
        conversations.c.active_turn,
    )
    .outerjoin(conversations, conversations.c.id == turns.c.conversation_key)
    .where(turns.c.id == bindparam("id"))
)


def opened_at(tx: Transaction, turn_ids: list[str]) -> dict[str, float]:
    """When a worker recorded each of them. Those that still wait for one are left out."""
    query = select(turns.c.id, turns.c.started_at).where(turns.c.id.in_(turn_ids))
    return dict(tx.execute(query).all())


def goes_on_by_itself(tx: Transaction, turn_id: str) -> bool:
    """It is working or queued, and no turn of its family has an open request."""
    if (row := tx.first(_STANDING, id=turn_id)) is None or row.has_requests:
        return False
    is_queued = row.status == "ready" and row.active_turn not in (None, turn_id)
    return is_queued or row.status in _WORKING
