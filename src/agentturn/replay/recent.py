"""Lists recent turns. `TurnClient.turns` would write to the journal if it met a terminated one."""

from datetime import datetime

from sqlalchemy import select

from agentturn.client.client import TurnClient
from agentturn.journal.db.tables import follow_ups, turns
from agentturn.journal.db.transaction import Transaction


async def started_since(client: TurnClient, start: datetime, agent: str | None) -> list[str]:
    """The ids of root turns, oldest first. A background call is replayed with its model's turn."""
    in_background = select(follow_ups.c.id).where(follow_ups.c.kind != "follow_up")
    query = select(turns.c.id).where(
        turns.c.parent_id.is_(None),
        turns.c.started_at >= start.timestamp(),
        turns.c.id.not_in(in_background),
    )
    if agent is not None:
        query = query.where(turns.c.agent == agent)

    def read(tx: Transaction) -> list[str]:
        return list(tx.execute(query.order_by(turns.c.key)).scalars())

    return await client._journal.read(read)
