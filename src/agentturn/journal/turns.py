"""Turns: who runs them, with what settings, and how they ended."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import Field
from sqlalchemy import bindparam, insert, select, update

from agentturn.contract.base import JsonObject
from agentturn.contract.policy import Policy
from agentturn.contract.protocol import Internal
from agentturn.contract.records import Page, TurnRecord
from agentturn.contract.turn import TurnResult
from agentturn.journal.paging import page
from agentturn.journal.prepared import Prepared
from agentturn.journal.tables import events, turns
from agentturn.journal.transaction import AnyRow, Transaction, moment

_THIS = turns.c.key == bindparam("turn")
_STANDING = Prepared(select(turns.c.status, turns.c.closed_run, turns.c.speaker).where(_THIS))
_BY_ID = Prepared(select(turns).where(turns.c.id == bindparam("id")))
_CREATE = insert(turns).returning(turns)


class Setup(Internal):
    """The body of a turn's row."""

    preview: str
    inputs: list[str]
    """The entries of the history that was passed in, if any, and then of the input."""
    policy: Policy = Policy()
    streaming: bool = False
    variables: JsonObject = Field(default_factory=dict)
    metadata: JsonObject = Field(default_factory=dict)
    output_schema: JsonObject | None = None
    own_history: bool = False
    result: TurnResult | None = None


@dataclass(frozen=True, kw_only=True)
class Turn:
    """What never changes about a turn."""

    key: int
    id: str
    root_key: int
    root_id: str
    parent_id: str | None
    conversation_id: str | None
    agent: str
    version: str
    first_run: str
    setup: Setup

    @property
    def question(self) -> str:
        """The entry of its input."""
        return self.setup.inputs[-1]

    def lock(self, tx: Transaction) -> None:
        """All writes of a root turn and its descendants take turns, so events stay in order."""
        tx.lock(f"turn {self.root_id}")


def create(tx: Transaction, setup: Setup, **columns: Any) -> Turn:
    row = {"status": "ready", "started_at": tx.now, **columns, **tx.encode(setup.dump())}
    return _turn(tx, tx.execute(_CREATE, row).one())


def find(tx: Transaction, turn_id: str) -> Turn | None:
    row = tx.first(_BY_ID, id=turn_id)
    return _turn(tx, row) if row else None


def at(tx: Transaction, key: int) -> Turn | None:
    row = tx.execute(select(turns).where(turns.c.key == key)).first()
    return _turn(tx, row) if row else None


def _turn(tx: Transaction, row: AnyRow) -> Turn:
    root = select(turns.c.key).where(turns.c.id == row.root_id)
    return Turn(
        key=row.key,
        id=row.id,
        root_key=tx.execute(root).scalar_one() if row.parent_id else row.key,
        root_id=row.root_id,
        parent_id=row.parent_id,
        conversation_id=row.conversation_id,
        agent=row.agent,
        version=row.version,
        first_run=row.first_run,
        setup=Setup.model_validate(tx.decode(row)),
    )


def standing(tx: Transaction, turn: Turn) -> AnyRow | None:
    """Its `status`, `closed_run` and `speaker`. `None` once it has been deleted."""
    return tx.first(_STANDING, turn=turn.key)


def is_closed(tx: Transaction, turn: Turn, run: str) -> bool:
    """Whether this run has ended the turn. A later run, after a Temporal reset, goes on."""
    row = standing(tx, turn)
    return row is None or row.closed_run == run


def change(tx: Transaction, turn: Turn, **columns: Any) -> None:
    tx.apply(_changing(*columns), {"turn": turn.key, **columns})


@cache
def _changing(*names: str) -> Prepared:
    return Prepared(update(turns).where(_THIS).values({name: bindparam(name) for name in names}))


def final_head(tx: Transaction, turn: Turn) -> str | None:
    return tx.execute(select(turns.c.head).where(turns.c.key == turn.key)).scalar()


def record_of(tx: Transaction, turn_id: str) -> TurnRecord | None:
    row = tx.first(_BY_ID, id=turn_id)
    return _record(tx, row) if row else None


def reason_of(tx: Transaction, turn_id: str) -> str | None:
    """What a turn waits for. Little happens while it waits, so its last events say."""
    if (turn := find(tx, turn_id)) is None:
        return None
    query = select(events).where(events.c.root == turn.root_key, events.c.turn == turn.key)
    bodies = map(tx.decode, tx.execute(query.order_by(events.c.cursor.desc()).limit(100)).all())
    return next((b.get("reason") for b in bodies if b["type"] == "status_changed"), None)


def tree(tx: Transaction, root_id: str) -> list[TurnRecord]:
    rows = tx.execute(select(turns).where(turns.c.root_id == root_id).order_by(turns.c.key))
    return [_record(tx, row) for row in rows.all()]


def roots(
    tx: Transaction, /, cursor: str | None, limit: int, **wanted: str | None
) -> Page[TurnRecord]:
    query = select(turns).where(
        turns.c.parent_id.is_(None),
        *(turns.c[name] == value for name, value in wanted.items() if value is not None),
    )
    rows, more = page(tx, query, [turns.c.key], cursor, limit, newest_first=True)
    return Page(items=[_record(tx, row) for row in rows], next=more)


def _record(tx: Transaction, row: AnyRow) -> TurnRecord:
    setup = Setup.model_validate(tx.decode(row))
    return TurnRecord(
        turn_id=row.id,
        root_id=row.root_id,
        parent_id=row.parent_id,
        agent=row.agent,
        version=row.version,
        conversation_id=row.conversation_id,
        status=row.status,
        preview=setup.preview,
        input_id=setup.inputs[-1],
        metadata=setup.metadata,
        started_at=moment(row.started_at),
        ended_at=moment(row.ended_at) if row.ended_at else None,
        result=setup.result if row.ended_at else None,
    )
