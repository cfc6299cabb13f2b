"""The calls that may have to be undone, one row each.

A row is `started` while nobody knows whether its call took effect, and `due` once it has. Then it
is `undone` or `skipped`. Rows belong to calls and not to runs, so they survive a Temporal reset.
Those who write hold the turn's lock.
"""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field
from sqlalchemy import bindparam, delete, insert, or_, select, update

from agentturn.contract.base import JsonObject
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.internal.payloads import NextUndo, Undoing
from agentturn.contract.turn import Usage
from agentturn.contract.undo import Undo
from agentturn.journal.db import tables
from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.tables import undos
from agentturn.journal.db.transaction import AnyRow, Transaction
from agentturn.journal.turns import turns
from agentturn.journal.turns.turns import StoredTurn

STARTED, DUE, UNDONE, SKIPPED = "started", "due", "undone", "skipped"
UNKNOWN = "unknown"  # whether the call took effect, or was undone, is not known
_IS_OPEN = undos.c.state.in_([STARTED, DUE])
_ANY = Prepared(select(undos.c.key).where(undos.c.root == bindparam("root")).suffix_with("LIMIT 1"))


class Returned(Internal):
    """What came of a call that took effect."""

    value: Any = None
    fault: str | None = None
    """Why the value could not be kept."""


class UndoableCall(Internal):
    """All that an undo needs to know of its call."""

    arguments: JsonObject
    written: JsonObject | None = None
    """The arguments before they were completed, where that made a difference."""
    is_complete: bool = False
    """Earlier releases recorded the arguments only as they were written."""
    source: str | None = None
    handoff: str | None = None
    """The turn's handoff to the agent that made the call."""
    made_by: tuple[str, str] | None = None
    """That agent's name and version, for a call that a restore lost, perhaps with its handoff."""
    changed: JsonObject = Field(default_factory=dict)
    """The arguments that ran with other values than the recorded ones give."""
    role: str | None = None
    approved_by: tuple[str, ...] = ()
    timeout: float
    task_queue: str | None = None
    step: int
    usage: Usage = Usage()
    patches: list[str] = Field(default_factory=list)
    attempts: int = 0
    """Those that began, and are not known to have failed."""
    returned: Returned | None = None


@dataclass(frozen=True)
class StoredUndo:
    call_id: str
    tool: str
    turn: int
    state: str
    result: str | None
    began_at: float | None
    call: UndoableCall


def find(tx: Transaction, call_id: str) -> StoredUndo | None:
    row = tx.execute(select(undos).where(undos.c.call_id == call_id)).first()
    return _stored(tx, row) if row else None


def owner_of(tx: Transaction, undo: StoredUndo) -> StoredTurn | None:
    """The turn that made the call, with the agent that had it then."""
    turn = turns.at(tx, undo.turn)
    turn = turn and turn.after(undo.call.handoff)
    if turn and (made_by := undo.call.made_by):
        return replace(turn, agent=made_by[0], version=made_by[1])
    return turn


def result_of(tx: Transaction, call_id: str) -> str | None:
    """The entry of the call's result, if the call took effect."""
    return tx.execute(select(undos.c.result).where(undos.c.call_id == call_id)).scalar()


def put(
    tx: Transaction,
    turn: StoredTurn,
    call_id: str,
    tool: str,
    call: UndoableCall,
    result: str | None = None,
) -> None:
    """Write the call's row anew, which makes it the newest."""
    remove(tx, call_id)
    call = call.model_copy(update={"handoff": turn.handoff})
    row = {"call_id": call_id, "tool": tool, "turn": turn.key, "root": turn.root_key}
    row |= {"path": _path(tx, turn), "state": DUE if call.returned else STARTED, "result": result}
    tx.execute(insert(undos), row | tx.encode(call.dump()))


def make_due(tx: Transaction, undo: StoredUndo, returned: Returned) -> None:
    """A person has said that the call took effect. It keeps its place among the others."""
    body = tx.encode(undo.call.model_copy(update={"returned": returned}).dump())
    tx.execute(update(undos).where(undos.c.call_id == undo.call_id), {"state": DUE} | body)


def remove(tx: Transaction, call_id: str) -> None:
    tx.execute(delete(undos).where(undos.c.call_id == call_id))


def begin(tx: Transaction, call_id: str) -> None:
    tx.execute(update(undos).where(undos.c.call_id == call_id).values(began_at=tx.now))


def finish(tx: Transaction, turn: StoredTurn, call_id: str, outcome: str) -> None:
    change = update(undos).where(undos.c.call_id == call_id)
    tx.execute(change.values(state=outcome, finished_by=turn.key))


def has_any(tx: Transaction, turn: StoredTurn) -> bool:
    """Whether any turn under the same root has an undoable call. It is quick."""
    return tx.first(_ANY, root=turn.root_key) is not None


def newest_due(tx: Transaction, turn: StoredTurn) -> NextUndo | None:
    """A call with an unknown outcome is among them, since a person is asked about it."""
    query = select(undos).where(turn.own_undos, _IS_OPEN)
    if (row := tx.execute(query.order_by(undos.c.key.desc()).limit(1)).first()) is None:
        return None
    call = _stored(tx, row).call
    return NextUndo(
        call_id=row.call_id, tool=row.tool, timeout=call.timeout, task_queue=call.task_queue
    )


def open_under(tx: Transaction, roots: list[int]) -> list[tuple[int, StoredUndo]]:
    """The calls that these root turns may yet undo, each after its root's key."""
    query = select(undos).where(undos.c.root.in_(roots), _IS_OPEN).order_by(undos.c.key)
    return [(row.root, _stored(tx, row)) for row in tx.execute(query).all()]


def still_to_do(tx: Transaction, turn: StoredTurn) -> Undoing | None:
    """What must happen before a turn that undoes its calls may end."""
    if running := _running_descendants(tx, turn):
        return Undoing(waits_for=running[0], progress=turns.undo_progress(tx, turn))
    if due := newest_due(tx, turn):
        return Undoing(next=due, progress=turns.undo_progress(tx, turn))
    return None


def outcomes(tx: Transaction, turn: StoredTurn, *, own_only: bool = False) -> list[Undo]:
    """Newest call first. `own_only` leaves out what descendants undid themselves."""
    query = select(*undos.c["tool", "call_id", "state"]).where(turn.own_undos, ~_IS_OPEN)
    if own_only:
        query = query.where(or_(undos.c.finished_by == turn.key, undos.c.turn == turn.key))
    rows = tx.execute(query.order_by(undos.c.key.desc()))
    return [Undo(tool=row.tool, call_id=row.call_id, outcome=row.state) for row in rows]


def _running_descendants(tx: Transaction, turn: StoredTurn) -> list[str]:
    """Those that may yet undo calls themselves. A terminated child does not wait for its own."""
    paths = tx.execute(select(undos.c.path).where(turn.own_undos, _IS_OPEN).distinct()).scalars()
    below = {key for path in paths for key in path.partition(f"/{turn.key}/")[2].split("/")}
    column = tables.turns.c
    query = select(column.key, column.id).where(
        column.root_id == turn.root_id, column.ended_at.is_(None)
    )
    return [row.id for row in tx.execute(query.order_by(column.key)) if str(row.key) in below]


def _path(tx: Transaction, turn: StoredTurn) -> str:
    above = _path(tx, turns.get(tx, turn.parent_id)) if turn.parent_id else "/"
    return f"{above}{turn.key}/"


def _stored(tx: Transaction, row: AnyRow) -> StoredUndo:
    call = UndoableCall.model_validate(tx.decode(row))
    return StoredUndo(row.call_id, row.tool, row.turn, row.state, row.result, row.began_at, call)
