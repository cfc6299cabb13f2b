"""Detects that the journal was restored from a backup, before anything acts on its content.

An activity reports the last event that it wrote for its turn, and the workflow gives that position
to each later activity. A journal that lacks the event has lost work that Temporal knows of.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, select

from agentturn.contract.internal.encoding import Position
from agentturn.journal.db.errors import JournalBehind
from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.tables import events
from agentturn.journal.db.transaction import Transaction

_WRITTEN_AT = Prepared(
    select(events.c.at).where(
        events.c.root == bindparam("root"), events.c.cursor == bindparam("cursor")
    )
)


def rely_on_latest(tx: Transaction, root_key: int) -> None:
    """For an activity that may find its work done already, and then writes no event of its own."""
    query = select(events.c.cursor, events.c.at).where(events.c.root == root_key)
    if row := tx.execute(query.order_by(events.c.cursor.desc()).limit(1)).first():
        tx.relied_on = Position(root_key, row.cursor, row.at)


@dataclass
class Tracker:
    """The position that one activity knows the journal to have reached."""

    turn_id: str
    position: Position | None
    others: Sequence[Position | None] = ()
    """Further positions that the journal must have."""

    def check(self, tx: Transaction) -> None:
        # After a restore, other events take the lost ones' cursors, so the time must agree too.
        for position in filter(None, {self.position, *self.others}):
            row = tx.first(_WRITTEN_AT, root=position.root, cursor=position.cursor)
            if row is None or row.at != position.at:
                raise JournalBehind("it lacks what this turn has already recorded")

    def advance(self, tx: Transaction) -> None:
        """Call it once `tx` is committed."""
        self.position = Position.latest(self.position, tx.relied_on)
        for turn, cursor, _ in reversed(tx.emitted):
            if turn.id == self.turn_id:
                self.position = Position.latest(
                    self.position, Position(turn.root_key, cursor, tx.now)
                )
                self.others = ()  # a journal that has this event has all that `tx` checked
                return
