"""What a root turn's middleware must be told. It is written in the change's own transaction."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import insert, select

from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import RequestChange
from agentturn.contract.turn import TurnResult
from agentturn.journal.db.tables import deliveries
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import turns
from agentturn.journal.turns.turns import StoredTurn


class Notice(Internal):
    """A request as a change left it, or else the turn's result."""

    at: datetime
    request: RequestRecord | None = None
    change: RequestChange | None = None
    result: TurnResult | None = None
    handoff: str | None = None
    """The root's handoff to the agent whose middleware is told."""

    @property
    def method(self) -> str:
        return "on_request" if self.request else "after_turn"


def wanted(turn: StoredTurn, method: str) -> bool:
    return bool(turn.setup.audience and method in turn.setup.audience.methods)


def add(tx: Transaction, turn: StoredTurn, notice: Notice) -> None:
    """Call it just after emitting the change's event, whose cursor names the delivery."""
    _, cursor, _ = tx.emitted[-1]
    notice.handoff = turn.setup.audience.handoff if turn.setup.audience else None
    delivery_id = ids.delivery(turn.first_run, cursor, tx.now)
    row = {"id": delivery_id, "turn": turn.root_key, "started": False}
    tx.execute(insert(deliveries), row | tx.encode(notice.dump()))


def find(tx: Transaction, delivery_id: str) -> tuple[StoredTurn, Notice] | None:
    """The root turn, and what its middleware is to be told."""
    row = tx.execute(select(deliveries).where(deliveries.c.id == delivery_id)).first()
    if row and (root := turns.at(tx, row.turn)):
        notice = Notice.model_validate(tx.decode(row))
        return root.after(notice.handoff), notice
    return None


def of_turns(tx: Transaction, keys: Sequence[int]) -> list[str]:
    return list(tx.execute(select(deliveries.c.id).where(deliveries.c.turn.in_(keys))).scalars())
