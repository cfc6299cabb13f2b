"""Writes the live events of many turns with a few statements, however many turns there are."""

from collections.abc import Callable
from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from agentturn.contract.events import Event
from agentturn.journal.db import tables
from agentturn.journal.db.batching import ALONE
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.turns.turns import RunState, StoredTurn

_turns, _events = tables.turns.c, tables.events.c
_CURSORS_AND_STATES = select(
    _turns.key,
    select(func.max(_events.cursor)).where(_events.root == _turns.key).scalar_subquery(),
    *_turns[RunState._fields],
).where(_turns.key.in_(bindparam("keys", expanding=True)))


class Batch(NamedTuple):
    turn: StoredTurn
    events: list[Event]
    is_wanted: Callable[[RunState], bool]
    opening: Callable[[Transaction], None] | None = None
    """Runs first, under the turn's lock."""


def write(tx: Transaction, batches: list[Batch]) -> list[object]:
    """Returns for each batch whether it was written, or `ALONE` if another writer has its lock.

    Waiting for one turn's lock would hold up the other turns, and could deadlock.
    """
    if len(batches) == 1:
        batches[0].turn.lock(tx)
    busy = tx.lock_unless_busy({batch.turn.lock_name for batch in batches})
    for batch in batches:
        if batch.opening and batch.turn.lock_name not in busy:
            batch.opening(tx)
    keys = {key for batch in batches for key in (batch.turn.key, batch.turn.root_key)}
    rows = tx.execute(_CURSORS_AND_STATES, {"keys": list(keys)}).all()
    cursors = {key: cursor or 0 for key, cursor, *_ in rows}
    states = {key: RunState(*state) for key, _, *state in rows}
    results: list[object] = []
    numbered: list[events.Numbered] = []
    for turn, new, is_wanted, _ in batches:
        if turn.lock_name in busy:
            results.append(ALONE)
        elif {turn.key, turn.root_key} <= states.keys() and is_wanted(states[turn.key]):
            results.append(True)
            numbered += [(turn, n, e) for n, e in enumerate(new, cursors[turn.root_key] + 1)]
            cursors[turn.root_key] += len(new)
        else:
            results.append(False)
    events.append(tx, numbered)
    return results
