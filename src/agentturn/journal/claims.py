"""Claims: an approved call takes one before its body runs, and only one attempt can.

A call's first claim is round 0. Each "run it again" from a person opens the next round.
The caller holds the turn's lock.
"""

from sqlalchemy import ColumnElement, and_, delete, insert, select, update

from agentturn.journal.tables import claims
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn

_CLOSED = -1  # the round that closing takes, which stands for all that have not started


def result_of(tx: Transaction, call_id: str) -> str | None:
    """The entry of the call's own result if any round has one, else of its closing result."""
    query = select(claims.c.result).where(claims.c.call_id == call_id, claims.c.result.is_not(None))
    return tx.execute(query.order_by(claims.c.round.desc())).scalar()


def started(tx: Transaction, call_id: str) -> bool:
    return tx.execute(select(claims.c.round).where(claims.c.call_id == call_id)).first() is not None


def take(
    tx: Transaction, turn: StoredTurn, call_id: str, round: int, result: str | None = None
) -> bool:
    if tx.execute(select(claims.c.round).where(_is(call_id, round))).first():
        return False
    row = {"call_id": call_id, "round": round, "turn": turn.key, "result": result}
    tx.execute(insert(claims), row | {"unknown": False})
    return True


def close(tx: Transaction, turn: StoredTurn, call_id: str, result: str) -> None:
    take(tx, turn, call_id, _CLOSED, result)


def mark_unknown(tx: Transaction, call_id: str, round: int) -> None:
    """Note that a person is being asked what became of this round."""
    tx.execute(update(claims).where(_is(call_id, round)).values(unknown=True))


def is_unknown(tx: Transaction, call_id: str, round: int) -> bool:
    return bool(tx.execute(select(claims.c.unknown).where(_is(call_id, round))).scalar())


def fulfil(tx: Transaction, call_id: str, round: int, result: str) -> bool:
    """Returns whether the result is late: whether a person has been asked about it."""
    change = update(claims).where(_is(call_id, round)).values(result=result)
    return bool(tx.execute(change.returning(claims.c.unknown)).scalar())


def release(tx: Transaction, call_id: str, round: int) -> None:
    tx.execute(delete(claims).where(_is(call_id, round), claims.c.result.is_(None)))


def _is(call_id: str, round: int) -> ColumnElement[bool]:
    return and_(claims.c.call_id == call_id, claims.c.round == round)
