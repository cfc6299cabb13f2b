"""What open turns have cost so far, for a whole page of a list in one statement."""

from collections import Counter

from sqlalchemy import select

from agentturn.contract.money import in_dollars
from agentturn.journal.db.tables import turns, usage
from agentturn.journal.db.transaction import Transaction


def of(tx: Transaction, root_ids: list[str]) -> dict[str, float]:
    """In US dollars, with their descendants. One that has called no model is left out."""
    query = select(turns.c.root_id, usage.c.picos).join(usage, usage.c.turn == turns.c.key)
    picos: Counter[str] = Counter()  # added here, since a sum could overflow SQLite's integers
    for row in tx.execute(query.where(turns.c.root_id.in_(root_ids))).all() if root_ids else ():
        picos[row.root_id] += row.picos
    return {root_id: in_dollars(total) for root_id, total in picos.items()}
