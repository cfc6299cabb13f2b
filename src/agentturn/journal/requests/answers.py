"""The answers that come too early or too late to close a request. All wait in one table."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from pydantic import Field
from sqlalchemy import delete, insert, select, update

from agentturn.contract.internal.encoding import Internal
from agentturn.contract.records import LateResult
from agentturn.contract.requests import Decision, DecisionOutcome
from agentturn.journal.db.tables import answers
from agentturn.journal.db.transaction import AnyRow, Transaction, moment
from agentturn.journal.turns.turns import StoredTurn

Status = Literal[
    "queued",  # Temporal holds the decision until a worker runs
    "held",  # a deferred call's result, from a sender whose role the tool is yet to name
    "accepted",  # a deferred call's result, which closes its request once that opens
    "refused",  # it was queued or held, and did not count
    "late",  # a call's own result, which came after a person was asked what had happened
]


class WaitingAnswer(Internal):
    key: int = Field(default=0, exclude=True)
    turn: int = Field(default=0, exclude=True)
    status: Status = Field(default="queued", exclude=True)
    at: datetime | None = None
    decision: Decision | None = None
    roles: list[str] | None = None
    """The sender's, if it is held. `None` stands for every role."""
    refusal: DecisionOutcome | None = None
    result: LateResult | None = None

    def has_role(self, role: str | None) -> bool:
        return role is not None and (self.roles is None or role in self.roles)


def add(tx: Transaction, turn: StoredTurn, request_id: str, answer: WaitingAnswer) -> None:
    """The caller holds the turn's lock."""
    body = answer.model_copy(update={"at": answer.at or moment(tx.now)}).dump()
    row = {"request_id": request_id, "turn": turn.key, "status": answer.status}
    tx.execute(insert(answers), row | tx.encode(body))


def of(tx: Transaction, request_id: str, *statuses: Status) -> list[WaitingAnswer]:
    """Oldest first."""
    return [a for a in of_each(tx, [request_id]).get(request_id, ()) if a.status in statuses]


def of_each(tx: Transaction, request_ids: Collection[str]) -> dict[str, list[WaitingAnswer]]:
    if not request_ids:
        return {}
    query = select(answers).where(answers.c.request_id.in_(request_ids)).order_by(answers.c.key)
    found: dict[str, list[WaitingAnswer]] = {}
    for row in tx.execute(query).all():
        found.setdefault(row.request_id, []).append(_parse(tx, row))
    return found


def remove(tx: Transaction, request_id: str, decision: Decision | None = None) -> None:
    """Forget one queued decision, or all, and the refusals. They have nothing more to show."""
    for answer in of(tx, request_id, "queued", "refused"):
        if answer.status == "refused" or decision in (None, answer.decision):
            tx.execute(delete(answers).where(answers.c.key == answer.key))


def refuse(tx: Transaction, answer: WaitingAnswer, refusal: DecisionOutcome) -> None:
    body = answer.model_copy(update={"refusal": refusal}).dump()
    change = update(answers).where(answers.c.key == answer.key)
    tx.execute(change, {"status": "refused"} | tx.encode(body))


def refuse_queued(
    tx: Transaction, turn: StoredTurn, request_id: str, by: str | None, refusal: DecisionOutcome
) -> None:
    for answer in of(tx, request_id, "queued"):
        if answer.turn == turn.key and answer.decision and answer.decision.by == by:
            refuse(tx, answer, refusal)


def accept(tx: Transaction, answer: WaitingAnswer) -> None:
    tx.execute(update(answers).where(answers.c.key == answer.key), {"status": "accepted"})


def _parse(tx: Transaction, row: AnyRow) -> WaitingAnswer:
    body = tx.decode(row)
    if "value" in body:  # the second release kept it as the value of an entry
        body = {"result": body["value"]} if row.status == "late" else body["value"]
    columns = {"key": row.key, "turn": row.turn, "status": row.status}
    return WaitingAnswer.model_validate(body | columns)
