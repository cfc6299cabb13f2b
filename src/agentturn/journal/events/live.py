"""Writes the live events of many turns with a few statements, however many turns there are."""

from collections.abc import Callable
from typing import NamedTuple

from pydantic_core import from_json, to_json

from agentturn.contract.base import JsonObject
from agentturn.contract.events import Event
from agentturn.journal.db import tables
from agentturn.journal.db.batching import ALONE
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.turns.turns import RunState, StoredTurn

_ROWS_AT_ONCE = 32  # each count is another statement for SQLite to keep prepared
_ROW = ", ".join(
    ["key", f"(SELECT max(cursor) FROM {tables.events.name} WHERE root = key)", *RunState._fields]
)
# The answer is one value, since SQLite's driver gives up the interpreter's lock for each row.
_STATES_ON_SQLITE = f"""SELECT json_group_array(json_array({_ROW})) FROM {tables.turns.name}
    WHERE key IN (SELECT value FROM json_each('[' || ? || ']'))"""
_STATES_ON_POSTGRES = f"""SELECT json_agg(json_build_array({_ROW}))::text FROM {tables.turns.name}
    WHERE key = ANY(string_to_array(%s, ',')::bigint[])"""
_INSERT_ON_POSTGRES = f"""INSERT INTO {tables.events.name}
    SELECT * FROM json_populate_recordset(NULL::{tables.events.name}, %s::json)"""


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
    tx.cursor.execute(
        _STATES_ON_POSTGRES if tx.postgres else _STATES_ON_SQLITE, [",".join(map(str, keys))]
    )
    rows = from_json(tx.cursor.fetchall()[0][0] or "[]")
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
    events.append(tx, numbered, _insert)
    return results


def _insert(tx: Transaction, rows: list[JsonObject]) -> None:
    """One statement for many rows. `write` has seen that their turns exist."""
    if tx.postgres:  # its driver takes far longer for many parameters than for a large one
        as_json = to_json([row | {"body": f"\\x{row['body'].hex()}"} for row in rows])
        tx.cursor.execute(_INSERT_ON_POSTGRES, [as_json.decode()])
        return
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        into, marks = ",".join(some[0]), f"({','.join('?' * len(some[0]))})"
        tx.cursor.execute(
            f"INSERT INTO {tables.events.name} ({into}) VALUES {','.join([marks] * len(some))}",
            [value for row in some for value in row.values()],
        )
