"""A call that may not repeat takes a claim before its body runs, and only one attempt can.

A call's first claim is round 0. Each "run it again" from a person opens the next round.
The caller holds the turn's lock.
"""

from sqlalchemy import ColumnElement, and_, bindparam, delete, insert, select, update

from agentturn.contract.internal import ids
from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.tables import claims
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import entries, undos
from agentturn.journal.turns.turns import StoredTurn

_CLOSED = -1  # the round that closing takes, which stands for all that have not started
_ROUNDS = Prepared(
    select(claims.c.round, claims.c.result).where(claims.c.call_id == bindparam("call_id"))
)
_INSERT = Prepared(insert(claims).inline())
_FULFIL = Prepared(
    update(claims)
    .where(claims.c.call_id == bindparam("its_call"), claims.c.round == bindparam("its_round"))
    .values(result=bindparam("result"))
    .returning(claims.c.unknown)
)


def result_of(tx: Transaction, call_id: str) -> str | None:
    """The entry of the call's own result if any round has one, else of its closing result."""
    rounds = sorted(tx.all(_ROUNDS, call_id=call_id), key=lambda row: row.round, reverse=True)
    return next((row.result for row in rounds if row.result), None)


def recorded_result(tx: Transaction, call_id: str, result_id: str) -> str | None:
    """The entry of a call's result, whether or not the workflow has heard of it."""
    own = [result_of(tx, call_id) or "", result_id, ids.part(result_id, "settled")]
    own += [undos.result_of(tx, call_id) or ""]
    found = entries.many(tx, own)
    return next((i for i in own if i in found and found[i].message), None)


def started(tx: Transaction, call_id: str) -> bool:
    return bool(tx.all(_ROUNDS, call_id=call_id))


def is_taken(tx: Transaction, call_id: str, round: int) -> bool:
    return any(row.round == round for row in tx.all(_ROUNDS, call_id=call_id))


def take(
    tx: Transaction, turn: StoredTurn, call_id: str, round: int, result: str | None = None
) -> bool:
    if is_taken(tx, call_id, round):
        return False
    row = {"call_id": call_id, "round": round, "turn": turn.key, "result": result}
    tx.apply(_INSERT, row | {"unknown": False})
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
    row = tx.first(_FULFIL, its_call=call_id, its_round=round, result=result)
    return bool(row and row.unknown)


def release(tx: Transaction, call_id: str, round: int) -> None:
    tx.execute(delete(claims).where(_is(call_id, round), claims.c.result.is_(None)))


def _is(call_id: str, round: int) -> ColumnElement[bool]:
    return and_(claims.c.call_id == call_id, claims.c.round == round)
