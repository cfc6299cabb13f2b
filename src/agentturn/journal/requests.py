"""Requests to people, and their answers."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field
from sqlalchemy import ColumnElement, Select, func, insert, or_, select, update

from agentturn.contract.audit import audit_records
from agentturn.contract.base import JsonObject
from agentturn.contract.events import (
    ApprovalCounted,
    CommandRefused,
    RequestClosed,
    RequestEscalated,
    RequestOpened,
)
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import (
    FOR_ANY_RELEASE,
    Answer,
    Internal,
    PendingRequest,
)
from agentturn.contract.records import (
    AuditRecord,
    DecisionRecord,
    LateResult,
    Page,
    RefusedDecision,
    RequestRecord,
)
from agentturn.contract.requests import (
    Decision,
    DecisionOutcome,
    RequestChange,
    refused,
)
from agentturn.journal import deliveries, entries, events, tables, turns, words
from agentturn.journal.entries import Entry
from agentturn.journal.paging import ALL, page
from agentturn.journal.scopes import by_index
from agentturn.journal.tables import requests
from agentturn.journal.transaction import AnyRow, Transaction, moment
from agentturn.journal.turns import StoredTurn

_AUDIT_BATCH = 100
_IS_FOR_ANYONE = requests.c.role.is_(None) & (requests.c.kind != "deferred")


class _Queued(Internal):
    decision: Decision
    cursor: int
    """Of the last event before it. A refusal after that is the worker's verdict on it."""
    refusal: DecisionOutcome | None = None
    """With the fault of each value, which that event lacks."""


class _Body(Internal):
    """Clients of the first release read it too."""

    pending: PendingRequest
    preview: str = ""
    started_by: str | None = None
    queued: _Queued | None = None
    decision: Decision | None = None
    answer: Answer | None = None
    decisions: list[DecisionRecord] = Field(default_factory=list)
    opened_run: str | None = None
    before_reset: list[AuditRecord] = Field(default_factory=list)

    def dump(self) -> JsonObject:
        return self.model_dump(
            mode="json", exclude_defaults=True, by_alias=True, context=FOR_ANY_RELEASE
        )

    def words(self) -> str:
        request = self.pending.request
        made = filter(None, [self.decision, *(each.decision for each in self.decisions)])
        said = [[d.by, d.comment, d.reason, d.arguments, d.values] for d in made]
        about = [request.message, request.tool, self.preview, self.started_by]
        return words.of(about, said, request.arguments)


@dataclass(frozen=True)
class StoredRequest:
    record: RequestRecord
    closed_run: str | None
    body: _Body

    @property
    def pending(self) -> PendingRequest:
        return self.body.pending

    @property
    def answer(self) -> Answer | None:
        return self.body.answer


def open_request(
    tx: Transaction, turn: StoredTurn, pending: PendingRequest, run: str, *, waits: bool = True
) -> None:
    """Does nothing if this run has been here. After a Temporal reset, the new run's view holds.

    Middleware is told that it opened only if it `waits` for someone.
    """
    request = pending.request
    known = find(tx, request.request_id)
    if known and run in (known.closed_run, known.body.opened_run):
        return
    asked = pending.model_copy()
    asked.update(
        arguments=entries.resolved(tx, request.arguments),
        schema_=entries.resolved(tx, request.schema_),
    )
    if known and known.record.status == "open" and known.pending == asked:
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
        body.decisions = [
            made for made in _counted(known.record) if made.decision.by in request.approved_by
        ]
        lost = audit_records(known.record)[len(body.decisions) :]
        body.before_reset = known.body.before_reset + [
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
    if not (known and known.record.status == "open"):
        events.emit(tx, turn, RequestOpened(request=request))
        if waits:
            _tell(tx, turn, request.request_id, "opened")


def _counted(record: RequestRecord) -> list[DecisionRecord]:
    """The approvals that left it open."""
    return record.decisions[:-1] if record.decision else record.decisions


def _save(tx: Transaction, body: _Body, **columns: object) -> None:
    mine = requests.c.id == body.pending.request.request_id
    tx.execute(update(requests).where(mine), columns | _content(tx, body))


def _content(tx: Transaction, body: _Body) -> dict[str, Any]:
    return tx.encode(body.dump()) | {"words": "" if tx.has_codec else body.words()}


def words_of(tx: Transaction, row: AnyRow) -> str:
    return _Body.model_validate(tx.decode(row)).words()


def as_workflow_has_it(known: StoredRequest, pending: PendingRequest) -> StoredRequest:
    """The workflow's terms and count hold. An attempt whose outcome was lost may have left more."""
    ours, names = pending.model_copy(), pending.request.approved_by
    ours.update(arguments=known.record.arguments, schema_=known.record.schema_)
    decisions = [made for made in known.record.decisions if made.decision.by in names]
    return replace(
        known,
        record=known.record.model_copy(update=dict(ours.request) | {"decisions": decisions}),
        body=known.body.model_copy(update={"pending": ours, "decisions": decisions}),
    )


def count_approval(
    tx: Transaction, turn: StoredTurn, known: StoredRequest, made: DecisionRecord
) -> None:
    """Record an approval that leaves the request open."""
    body, by = known.body.model_copy(deep=True), made.decision.by
    body.pending.count(by)
    body.decisions, body.queued = [*body.decisions, made], None
    _save(tx, body)
    request = body.pending.request
    events.emit(
        tx, turn, ApprovalCounted(request_id=request.request_id, by=by, remaining=request.remaining)
    )


def escalate(tx: Transaction, turn: StoredTurn, request_id: str, role: str) -> None:
    turn.lock(tx)
    known = find(tx, request_id)
    if known and known.record.status == "open" and not known.record.escalated:
        known.pending.update(escalated=True, escalate_to=role)
        _save(tx, known.body, escalated_to=role)
        events.emit(tx, turn, RequestEscalated(request_id=request_id, role=role))
        _tell(tx, turn, request_id, "escalated")


def close_request(
    tx: Transaction,
    turn: StoredTurn,
    known: StoredRequest,
    answer: Answer,
    made: DecisionRecord | None,
    run: str | None,
) -> None:
    request_id, key = known.record.request_id, known.record.remember_as
    body = known.body.model_copy(update={"answer": answer, "queued": None})
    if made:
        body.decision, body.decisions = made.decision, [*body.decisions, made]
    remembered = ids.remembered(key) if key and made and made.remembered else None
    _save(
        tx, body, status=answer.status, closed_run=run, closed_at=tx.now, remembered_as=remembered
    )
    events.emit(tx, turn, RequestClosed(request_id=request_id, status=answer.status, by=answer.by))
    _tell(tx, turn, request_id, "closed")


def _tell(tx: Transaction, turn: StoredTurn, request_id: str, change: RequestChange) -> None:
    if deliveries.wanted(turn, "on_request") and (known := find(tx, request_id)):
        notice = deliveries.Notice(at=moment(tx.now), request=known.record, change=change)
        deliveries.add(tx, turn, notice)


def storable(decision: Decision) -> Decision:
    """Without the field that the first release refuses to read."""
    return decision.model_copy(update={"remember": None})


def note_queued(tx: Transaction, turn: StoredTurn, decision: Decision) -> None:
    """Let others see that a decision waits for a worker. Only the first is noted."""
    turn.lock(tx)
    known = find(tx, decision.request_id)
    if known is None or known.record.status != "open" or known.record.queued:
        return
    if not any(made.decision == decision for made in known.record.decisions):
        last = select(func.max(tables.events.c.cursor)).where(tables.events.c.root == turn.root_key)
        queued = _Queued(decision=storable(decision), cursor=tx.execute(last).scalar() or 0)
        _save(tx, known.body.model_copy(update={"queued": queued}))


def end_queued(
    tx: Transaction, turn: StoredTurn, decision: Decision, refusal: DecisionOutcome | None
) -> None:
    """Note why a queued decision was refused. With no refusal, it never reached Temporal."""
    turn.lock(tx)
    known = find(tx, decision.request_id)
    if known and (queued := known.body.queued) and queued.decision == storable(decision):
        left = queued.model_copy(update={"refusal": refusal}) if refusal else None
        _save(tx, known.body.model_copy(update={"queued": left}))


def _refusal_of(tx: Transaction, row: AnyRow, queued: _Queued) -> RefusedDecision | None:
    decision = queued.decision
    if queued.refusal:
        return RefusedDecision(decision=decision, outcome=queued.refusal)
    turn, wanted = turns.at(tx, row.turn), (row.id, decision.by)
    for event in events.after(tx, turn, queued.cursor) if turn else ():
        if isinstance(event, CommandRefused) and (event.request_id, event.by) == wanted:
            return RefusedDecision(decision=decision, outcome=refused(event.code, event.reason))
    return None


def find(tx: Transaction, request_id: str) -> StoredRequest | None:
    return many(tx, [request_id]).get(request_id)


def many(tx: Transaction, ids: Collection[str]) -> dict[str, StoredRequest]:
    rows = tx.execute(select(requests).where(requests.c.id.in_(ids))).all() if ids else []
    return {row.id: _stored(tx, row) for row in rows}


def still_open(tx: Transaction, turn: StoredTurn) -> list[StoredRequest]:
    # Filtered here: given the status, SQLite would walk every open request in the journal.
    rows = tx.execute(select(requests).where(requests.c.turn == turn.key)).all()
    return [_stored(tx, row) for row in rows if row.status == "open"]


def selected(
    tx: Transaction, /, roles: Collection[str] | None = None, **wanted: str | None
) -> Select[*tuple[Any, ...]]:
    role = wanted.pop("role", None)
    query = select(requests).where(
        *(requests.c[name] == value for name, value in wanted.items() if value is not None)
    )
    if role is not None:
        query = query.where(_is_for([role]))
    if wanted.get("root_id") is None:
        query = query.where(by_index(requests, tx.scope, tx.postgres))
    if roles is not None:
        query = query.where(or_(_IS_FOR_ANYONE, _is_for(roles)))
    return query


def listing(
    tx: Transaction,
    /,
    cursor: str | None,
    limit: int,
    matching: ColumnElement[bool] = ALL,
    **wanted: Any,
) -> Page[RequestRecord]:
    """Open requests come oldest first, and others newest first."""
    query = selected(tx, **wanted).where(matching)
    newest_first = wanted.get("status") != "open"
    rows, more = page(tx, query, [requests.c.key], cursor, limit, newest_first=newest_first)
    return Page(items=[_stored(tx, row).record for row in rows], next=more)


def _is_for(roles: Collection[str]) -> ColumnElement[bool]:
    return or_(requests.c.role.in_(roles), requests.c.escalated_to.in_(roles))


def audit(
    tx: Transaction, cursor: str | None, since: float | None, until: float | None
) -> Page[AuditRecord]:
    """The decisions on a batch of requests, in the order in which those opened."""
    query = select(requests)
    if since is not None:
        query = query.where(or_(requests.c.closed_at.is_(None), requests.c.closed_at >= since - 1))
    if until is not None:
        query = query.where(requests.c.opened_at < until + 1)  # the exact times are checked below
    rows, more = page(tx, query, [requests.c.key], cursor, _AUDIT_BATCH, newest_first=False)
    found = [
        record
        for known in (_stored(tx, row) for row in rows)
        for record in (*known.body.before_reset, *audit_records(known.record))
        if (since is None or record.decided_at.timestamp() >= since)
        and (until is None or record.decided_at.timestamp() < until)
    ]
    return Page(items=found, next=more)


def _stored(tx: Transaction, row: AnyRow) -> StoredRequest:
    body = _Body.model_validate(tx.decode(row))
    request, decision, decisions = body.pending.request, body.decision, body.decisions
    if decision and not decisions:  # as the first release stored it
        decisions = [DecisionRecord(decision=decision, at=moment(row.closed_at))]
    if decision and row.status == "approved":
        names = [*request.approved_by, decision.by]
        request = request.model_copy(update={"approved_by": names, "remaining": 0})
    follow_up = body.answer.follow_up if body.answer else None
    refusal = _refusal_of(tx, row, body.queued) if body.queued else None
    late = entries.find(tx, ids.part(row.id, "late")) if row.kind == "unknown_outcome" else None
    record = RequestRecord(
        **dict(request),
        root_id=row.root_id,
        scope=row.scope,
        agent=row.agent,
        preview=body.preview,
        status=row.status,
        started_by=body.started_by,
        decision=decision,
        decisions=decisions,
        next_request_id=follow_up.request.request_id if follow_up else None,
        queued=body.queued.decision if body.queued and not refusal else None,
        refused=refusal,
        late_result=LateResult.model_validate(late.value) if late else None,
        remembered=row.remembered_as is not None,
        opened_at=moment(row.opened_at),
        closed_at=moment(row.closed_at) if row.closed_at else None,
    )
    return StoredRequest(record, row.closed_run, body)
