"""Keeps each request's state. The journal owns it, and the workflow has only a copy to show."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field
from sqlalchemy import bindparam, insert, select, update

from agentturn.contract.audit import audit_records
from agentturn.contract.events import (
    ApprovalCounted,
    RequestClosed,
    RequestEscalated,
    RequestOpened,
)
from agentturn.contract.internal import ids
from agentturn.contract.internal.pending import Answer, PendingRequest
from agentturn.contract.records import AuditRecord, DecisionRecord, RefusedDecision, RequestRecord
from agentturn.contract.requests import RequestChange
from agentturn.journal.db import search_text
from agentturn.journal.db.prepared import Prepared
from agentturn.journal.db.tables import requests
from agentturn.journal.db.transaction import AnyRow, Transaction, moment
from agentturn.journal.events import deliveries, events
from agentturn.journal.requests import answers, new
from agentturn.journal.requests.answers import WaitingAnswer
from agentturn.journal.requests.judge import RequestState
from agentturn.journal.turns import entries, turns
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn

_OF_TURN = Prepared(select(requests).where(requests.c.turn == bindparam("turn")))


class _Body(RequestState):
    preview: str = ""
    started_by: str | None = None
    opened_run: str | None = None
    before_reset: list[AuditRecord] = Field(default_factory=list)

    def searchable_text(self) -> str:
        request = self.pending.request
        made = filter(None, [self.decision, *(each.decision for each in self.decisions)])
        said = [[d.by, d.comment, d.reason, d.arguments, d.values] for d in made]
        about = [request.message, request.tool, self.preview, self.started_by]
        return search_text.of(about, said, request.arguments)


@dataclass(frozen=True)
class StoredRequest:
    record: RequestRecord
    closed_run: str | None
    state: _Body

    @property
    def pending(self) -> PendingRequest:
        return self.state.pending

    @property
    def answer(self) -> Answer | None:
        return self.state.answer

    @property
    def as_opened(self) -> "StoredRequest":
        """Without the decision that closed it, which a reset may take back."""
        undecided = {"decision": None, "answer": None, "written": None}
        record = self.record.model_copy(update={"decision": None})
        return replace(self, record=record, state=self.state.model_copy(update=undecided))


def open_request(
    tx: Transaction, turn: StoredTurn, pending: PendingRequest, run: str, *, waits: bool = True
) -> None:
    """Does nothing if this run has been here. After a Temporal reset, it goes back to `pending`.

    Middleware is told that it opened only if it `waits` for someone.
    """
    request = pending.request
    known = find(tx, request.request_id)
    if known and run in (known.closed_run, known.state.opened_run):
        return
    asked = pending.model_copy()
    asked.update(**{f: entries.resolved(tx, getattr(request, f)) for f in new.LARGE_FIELDS})
    if known and not known.answer and known.pending == asked:
        return
    root = turns.at(tx, turn.root_key) or turn
    body = _Body(
        pending=asked, preview=root.setup.preview, started_by=turn.started_by, opened_run=run
    )
    row = {
        "status": "open",
        "role": request.role,
        "escalated_to": request.escalate_to if request.escalated else None,
        "remembered_as": None,
        "closed_run": None,
        "closed_at": None,
    }
    if known:
        counted = known.state.decisions[: -1 if known.state.decision else None]
        body.decisions = [made for made in counted if made.decision.by in request.approved_by]
        lost = audit_records(known.record)[len(body.decisions) :]
        body.before_reset = known.state.before_reset + [
            record.model_copy(update={"before_reset": True}) for record in lost
        ]
        _save(tx, body, **row)
    else:
        about = {"id": request.request_id, "kind": request.kind, "opened_at": tx.now}
        owner = {
            "turn": turn.key,
            "root_id": turn.root_id,
            "agent": turn.agent,
            "scope": turn.scope,
        }
        tx.execute(insert(requests), row | _content(tx, body) | about | owner)
        # A descendant's card shows on the root's timeline.
        entries.add(tx, root, Entry(id=request.request_id, kind="card"))
    if not known or known.answer:
        events.emit(tx, turn, RequestOpened(request=request))
        if waits:
            _add_notice(tx, turn, request.request_id, "opened")


def count_approval(
    tx: Transaction, turn: StoredTurn, known: StoredRequest, made: DecisionRecord
) -> None:
    """Record an approval that leaves the request open."""
    body, by = known.state.model_copy(deep=True), made.decision.by
    body.pending.count(by)
    body.decisions.append(made)
    _save(tx, body)
    request = body.pending.request
    answers.remove(tx, request.request_id, made.decision)
    events.emit(
        tx, turn, ApprovalCounted(request_id=request.request_id, by=by, remaining=request.remaining)
    )


def escalate(tx: Transaction, turn: StoredTurn, request_id: str, role: str) -> None:
    turn.lock(tx)
    known = find(tx, request_id)
    if known and not known.answer and not known.record.escalated:
        known.pending.update(escalated=True, escalate_to=role)
        _save(tx, known.state, escalated_to=role)
        events.emit(tx, turn, RequestEscalated(request_id=request_id, role=role))
        _add_notice(tx, turn, request_id, "escalated")


def close_request(
    tx: Transaction,
    turn: StoredTurn,
    known: StoredRequest,
    answer: Answer,
    made: DecisionRecord | None,
    run: str | None,
) -> None:
    request_id, key = known.record.request_id, known.record.remember_as
    if answer.follow_up:
        entries.add_missing(tx, turn, *new.move_out_large_fields(answer.follow_up))
    body = known.state.model_copy(update={"answer": answer}, deep=True)
    if made:
        body.decision, body.decisions = made.decision, [*body.decisions, made]
    if made and made.arguments is not None and answer.status == "approved":
        body.pending.update(approved_by=[], approved_earlier=[])  # they approved other values
    is_remembered = made and made.remembered and answer.status == "approved"
    remembered = ids.remembered(key) if key and is_remembered else None
    _save(
        tx, body, status=answer.status, closed_run=run, closed_at=tx.now, remembered_as=remembered
    )
    answers.remove(tx, request_id)
    events.emit(tx, turn, RequestClosed(request_id=request_id, status=answer.status, by=answer.by))
    _add_notice(tx, turn, request_id, "closed")


def close_others(tx: Transaction, turn: StoredTurn, kept: Collection[str]) -> None:
    """After a reset, nothing waits for the requests that only the old run had open."""
    for known in still_open(tx, turn):
        if known.record.request_id not in kept:
            status = "superseded" if known.record.kind == "approval" else "cancelled"
            answer = Answer(status=status, reason="The turn was reset to an earlier point.")
            close_request(tx, turn, known, answer, None, None)


def _save(tx: Transaction, body: _Body, **columns: object) -> None:
    mine = requests.c.id == body.pending.request.request_id
    tx.execute(update(requests).where(mine), columns | _content(tx, body))


def _content(tx: Transaction, body: _Body) -> dict[str, Any]:
    return tx.encode(body.dump()) | {"words": "" if tx.has_codec else body.searchable_text()}


def _add_notice(tx: Transaction, turn: StoredTurn, request_id: str, change: RequestChange) -> None:
    if deliveries.wanted(turn, "on_request") and (known := find(tx, request_id)):
        notice = deliveries.Notice(at=moment(tx.now), request=known.record, change=change)
        deliveries.add(tx, turn, notice)


def find(tx: Transaction, request_id: str) -> StoredRequest | None:
    return many(tx, [request_id]).get(request_id)


def many(tx: Transaction, ids: Collection[str]) -> dict[str, StoredRequest]:
    rows = tx.execute(select(requests).where(requests.c.id.in_(ids))).all() if ids else []
    return {known.record.request_id: known for known in parse(tx, rows)}


def of_call(tx: Transaction, turn: StoredTurn, call_id: str) -> list[StoredRequest]:
    return parse(tx, [row for row in _rows_of(tx, turn) if ids.call_of(row.id) == call_id])


def of_kind(tx: Transaction, turn: StoredTurn, kind: str) -> list[StoredRequest]:
    return parse(tx, [row for row in _rows_of(tx, turn) if row.kind == kind])


def still_open(tx: Transaction, turn: StoredTurn) -> list[StoredRequest]:
    # Filtered here: given the status, SQLite would walk every open request in the journal.
    return parse(tx, [row for row in _rows_of(tx, turn) if row.status == "open"])


def _rows_of(tx: Transaction, turn: StoredTurn) -> Sequence[AnyRow]:
    return sorted(tx.all(_OF_TURN, turn=turn.key), key=lambda row: row.key)


def parse(tx: Transaction, rows: Sequence[AnyRow]) -> list[StoredRequest]:
    may_wait = [row.id for row in rows if row.status == "open" or row.kind == "unknown_outcome"]
    waiting = answers.of_each(tx, may_wait)
    return [_stored(tx, row, waiting.get(row.id, [])) for row in rows]


def _stored(tx: Transaction, row: AnyRow, waiting: list[WaitingAnswer]) -> StoredRequest:
    body = _Body.model_validate(tx.decode(row))
    request, decision = body.pending.request, body.decision
    if decision and not body.decisions:  # as the first release stored it
        body.decisions = [DecisionRecord(decision=decision, at=moment(row.closed_at))]
    if decision and row.status == "approved":
        names = [*request.approved_by, decision.by]
        request = request.model_copy(update={"approved_by": names, "remaining": 0})
    follow_up = body.answer.follow_up if body.answer else None
    queued = [answer.decision for answer in waiting if answer.status == "queued"]
    refusals = [
        RefusedDecision(decision=answer.decision, outcome=answer.refusal)
        for answer in waiting
        if answer.decision and answer.refusal and answer.roles is None and not queued
    ]
    record = RequestRecord(
        **dict(request),
        root_id=row.root_id,
        scope=row.scope,
        agent=row.agent,
        preview=body.preview,
        status=row.status,
        reason=body.answer.reason if body.answer else None,
        started_by=body.started_by,
        decision=decision,
        decisions=body.decisions,
        next_request_id=follow_up.request.request_id if follow_up else None,
        queued=queued[0] if queued else None,
        refused=refusals[-1] if refusals else None,
        late_result=next((answer.result for answer in waiting if answer.result), None),
        remembered=row.remembered_as is not None,
        opened_at=moment(row.opened_at),
        closed_at=moment(row.closed_at) if row.closed_at else None,
    )
    return StoredRequest(record, row.closed_run, body)
