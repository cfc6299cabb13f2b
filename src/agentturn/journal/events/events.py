"""The event stream of a root turn and its descendants."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import and_, bindparam, func, or_, select

from agentturn.contract.base import JsonObject
from agentturn.contract.events import Event, event_body, parse_event
from agentturn.journal.db.prepared import Prepared, inserting
from agentturn.journal.db.tables import events, turns
from agentturn.journal.db.transaction import AnyRow, Transaction, moment
from agentturn.journal.events.watch import CHANNEL
from agentturn.journal.turns.turns import StoredTurn

Numbered = tuple[StoredTurn, int, Event]
"""An event with its turn and its cursor."""

BATCH = 500
_INSERT = inserting(events, "root", "cursor", "turn", "at", "encoding", "body")
_LAST = Prepared(
    select(func.max(events.c.cursor).label("cursor")).where(events.c.root == bindparam("root"))
)
_PLACES = 16  # how many streams one statement reads


def _reading(*places: int) -> Prepared:
    root, cursor = events.c.root, events.c.cursor
    past = (and_(root == bindparam(f"root{n}"), cursor > bindparam(f"after{n}")) for n in places)
    return Prepared(
        select(events, turns.c.id, turns.c.parent_id, turns.c.agent, turns.c.version)
        .join(turns, turns.c.key == events.c.turn)
        .where(or_(*past))
        # Sorting several streams would read the whole of each before the limit applies.
        .order_by(*([cursor] if len(places) == 1 else []))
        .suffix_with(f"LIMIT {BATCH}")
    )


_AFTER, _AFTER_EACH = _reading(0), _reading(*range(_PLACES))


class Reader(NamedTuple):
    scope: str
    turn: StoredTurn
    cursor: int


def emit(tx: Transaction, turn: StoredTurn, *new: Event) -> None:
    if not new:
        return
    turn.lock(tx)
    last = tx.first(_LAST, root=turn.root_key)
    append(tx, [(turn, n, e) for n, e in enumerate(new, ((last and last.cursor) or 0) + 1)])


def _insert_each(tx: Transaction, rows: list[JsonObject]) -> None:
    tx.apply(_INSERT, *rows)


def append(
    tx: Transaction,
    numbered: list[Numbered],
    insert: Callable[[Transaction, list[JsonObject]], None] = _insert_each,
) -> None:
    """The caller holds the turns' locks, and has seen that these cursors come next."""
    rows = [
        {"root": turn.root_key, "cursor": cursor, "turn": turn.key, "at": tx.now}
        | tx.encode(event_body(event) | _later_agent(turn))
        for turn, cursor, event in numbered
    ]
    insert(tx, rows)
    if tx.postgres and rows:
        tx.driver.notify(CHANNEL, {str(row["root"]) for row in rows})
    tx.emitted += numbered


def _later_agent(turn: StoredTurn) -> dict[str, str]:
    """The turn's row names only the agent that it began with."""
    return {"agent": turn.agent, "version": turn.version} if turn.handoff else {}


def in_envelopes(numbered: list[Numbered], at: float) -> list[Event]:
    return [
        event.model_copy(
            update={"cursor": cursor, "at": moment(at), "root_id": turn.root_id}
            | {"turn_id": turn.id, "parent_id": turn.parent_id}
            | {"agent": turn.agent, "version": turn.version}
        )
        for turn, cursor, event in numbered
    ]


def after(tx: Transaction, turn: StoredTurn, cursor: int) -> list[Event]:
    """The next few events of the stream that `turn` is part of."""
    return [_event(tx, turn, row) for row in tx.all(_AFTER, root0=turn.root_key, after0=cursor)]


def types_after(tx: Transaction, turn: StoredTurn, cursor: int) -> set[str]:
    """The types of the turn's own events that follow `cursor`."""
    own = select(events).where(events.c.root == turn.root_key, events.c.turn == turn.key)
    return {tx.decode(row)["type"] for row in tx.execute(own.where(events.c.cursor > cursor))}


def after_each(tx: Transaction, readers: list[Reader]) -> list[list[Event]]:
    """What `after` gives each reader within its scope, with one statement for many of them."""
    by_scope: dict[str, list[int]] = defaultdict(list)
    for index, reader in enumerate(readers):
        by_scope[reader.scope].append(index)
    found: dict[int, list[Event]] = {}
    for scope, indexes in by_scope.items():
        tx.scope = scope
        for start in range(0, len(indexes), _PLACES):
            some = indexes[start : start + _PLACES]
            found.update(zip(some, _read_together(tx, [readers[i] for i in some]), strict=True))
    return [found[index] for index in range(len(readers))]


def _read_together(tx: Transaction, readers: Sequence[Reader]) -> list[list[Event]]:
    if len(readers) > 1:
        values: dict[str, int] = {}
        for place in range(_PLACES):
            _, turn, cursor = readers[min(place, len(readers) - 1)]
            values |= {f"root{place}": turn.root_key, f"after{place}": cursor}
        if len(rows := tx.all(_AFTER_EACH, **values)) < BATCH:  # or else some are missing
            rows.sort(key=lambda row: row.cursor)
            return [
                [_event(tx, turn, r) for r in rows if r.root == turn.root_key and r.cursor > cursor]
                for _, turn, cursor in readers
            ]
    return [after(tx, turn, cursor) for _, turn, cursor in readers]


def _event(tx: Transaction, turn: StoredTurn, row: AnyRow) -> Event:
    return parse_event(
        {"agent": row.agent, "version": row.version}
        | tx.decode(row)
        | {"cursor": row.cursor, "at": moment(row.at), "root_id": turn.root_id}
        | {"turn_id": row.id, "parent_id": row.parent_id}
    )
