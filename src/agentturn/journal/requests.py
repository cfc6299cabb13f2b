"""Requests to people, and their answers."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import func, insert, or_, select, update

from agentturn.contract.events import CommandRefused, RequestClosed, RequestOpened
from agentturn.contract.internal.payloads import Answer, Internal, PendingRequest, Verdict
from agentturn.contract.records import Page, RequestRecord
from agentturn.contract.requests import Decision, refused
from agentturn.journal import entries, events, tables, turns
from agentturn.journal.entries import Entry
from agentturn.journal.paging import page
from agentturn.journal.scopes import by_index
from agentturn.journal.tables import requests
from agentturn.journal.transaction import AnyRow, Transaction, moment
from agentturn.journal.turns import StoredTurn


class _Queued(Internal):
    decision: Decision
    cursor: int
    """Of the last event before it. A refusal after that is the worker's verdict on it."""


class _Body(Internal):
    pending: PendingRequest
    preview: str = ""
    queued: _Queued | None = None
    decision: Decision | None = None
    answer: Answer | None = None


@dataclass(frozen=True)
class StoredRequest:
    record: RequestRecord
    pending: PendingRequest
    answer: Answer | None
    closed_run: str | None


def open_request(tx: Transaction, turn: StoredTurn, pending: PendingRequest, run: str) -> None:
    """Does nothing if this run has been here. A Temporal reset reopens what another run closed."""
    request = pending.request
    known = find(tx, request.request_id)
    if known and (known.record.status == "open" or known.closed_run == run):
        return
    whole = request.model_copy(
        update={
            "arguments": entries.resolved(tx, request.arguments),
            "schema_": entries.resolved(tx, request.schema_),
        }
    )
    root = turns.at(tx, turn.root_key) or turn
    row = {"status": "open", "role": request.role, "closed_run": None, "closed_at": None}
    asked = pending.model_copy(update={"request": whole})
    body = tx.encode(_Body(pending=asked, preview=root.setup.preview).dump())
    if known:
        tx.execute(update(requests).where(requests.c.id == request.request_id), row | body)
    else:
        about = {"id": request.request_id, "kind": request.kind}
        owner = {
            "turn": turn.key,
            "root_id": turn.root_id,
            "agent": turn.agent,
            "scope": turn.scope,
        }
        tx.execute(insert(requests), row | body | about | owner | {"opened_at": tx.now})
        # A descendant's card shows on the root's timeline.
        entries.add(tx, root, Entry(id=request.request_id, kind="card"))
    events.emit(tx, turn, RequestOpened(request=request))


def close_request(
    tx: Transaction,
    turn: StoredTurn,
    known: StoredRequest,
    answer: Answer,
    decision: Decision | None,
    run: str | None,
) -> None:
    request_id = known.record.request_id
    body = _Body(
        pending=known.pending, preview=known.record.preview, decision=decision, answer=answer
    )
    row = {"status": answer.status, "closed_run": run, "closed_at": tx.now}
    tx.execute(update(requests).where(requests.c.id == request_id), row | tx.encode(body.dump()))
    events.emit(tx, turn, RequestClosed(request_id=request_id, status=answer.status, by=answer.by))


def note_queued(tx: Transaction, turn_id: str, decision: Decision) -> None:
    """Let others see that a decision waits for a worker. Only the first is noted."""
    if (turn := turns.find(tx, turn_id)) is None:
        return
    turn.lock(tx)
    known = find(tx, decision.request_id)
    if known and known.record.status == "open" and not known.record.queued:
        last = select(func.max(tables.events.c.cursor)).where(tables.events.c.root == turn.root_key)
        queued = _Queued(decision=decision, cursor=tx.execute(last).scalar() or 0)
        body = _Body(pending=known.pending, preview=known.record.preview, queued=queued)
        mine = requests.c.id == decision.request_id
        tx.execute(update(requests).where(mine), tx.encode(body.dump()))


def _unjudged(tx: Transaction, row: AnyRow, queued: _Queued | None) -> Decision | None:
    if queued is None or (turn := turns.at(tx, row.turn)) is None:
        return None
    since = events.after(tx, turn, queued.cursor)
    was_refused = any(isinstance(e, CommandRefused) and e.request_id == row.id for e in since)
    return None if was_refused else queued.decision


def verdict_on(known: StoredRequest | None, decision: Decision) -> Verdict:
    """The reply to a decision on a request that is not open. Only a repeat of the winner passes."""
    if known is None or known.answer is None:
        reason = f"This turn has no open request {decision.request_id!r}. See its snapshot."
        return Verdict(refusal=refused("unknown_request", reason))
    answer = known.answer
    winner = known.record.decision
    same = winner and (winner.command_id, winner.action) == (decision.command_id, decision.action)
    if decision.command_id and same:
        return Verdict(answer=answer)
    if answer.by:
        reason = f"The request was already {answer.status} by {answer.by}."
        return Verdict(answer=answer, refusal=refused("already_decided", reason, answer.by))
    reason = {
        "expired": "The request has expired, so its call was rejected.",
        "settled": "The call's own result has arrived, so there is nothing to decide.",
    }.get(answer.status, "The request was withdrawn, as the turn no longer needs an answer.")
    return Verdict(answer=answer, refusal=refused(answer.status, reason))


def find(tx: Transaction, request_id: str) -> StoredRequest | None:
    return many(tx, [request_id]).get(request_id)


def many(tx: Transaction, ids: Collection[str]) -> dict[str, StoredRequest]:
    rows = tx.execute(select(requests).where(requests.c.id.in_(ids))).all() if ids else []
    return {row.id: _stored(tx, row) for row in rows}


def still_open(tx: Transaction, turn: StoredTurn) -> list[StoredRequest]:
    # Filtered here: given the status, SQLite would walk every open request in the journal.
    rows = tx.execute(select(requests).where(requests.c.turn == turn.key)).all()
    return [_stored(tx, row) for row in rows if row.status == "open"]


def listing(
    tx: Transaction,
    /,
    cursor: str | None,
    limit: int,
    roles: Collection[str] | None = None,
    **wanted: str | None,
) -> Page[RequestRecord]:
    """Open requests come oldest first, and others newest first."""
    query = select(requests).where(
        *(requests.c[name] == value for name, value in wanted.items() if value is not None)
    )
    if wanted.get("root_id") is None:
        query = query.where(by_index(requests, tx.scope, tx.postgres))
    if roles is not None:
        query = query.where(or_(requests.c.role.is_(None), requests.c.role.in_(roles)))
    newest_first = wanted.get("status") != "open"
    rows, more = page(tx, query, [requests.c.key], cursor, limit, newest_first=newest_first)
    return Page(items=[_stored(tx, row).record for row in rows], next=more)


def _stored(tx: Transaction, row: AnyRow) -> StoredRequest:
    body = _Body.model_validate(tx.decode(row))
    record = RequestRecord(
        **dict(body.pending.request),
        root_id=row.root_id,
        scope=row.scope,
        agent=row.agent,
        preview=body.preview,
        status=row.status,
        decision=body.decision,
        queued=_unjudged(tx, row, body.queued),
        opened_at=moment(row.opened_at),
        closed_at=moment(row.closed_at) if row.closed_at else None,
    )
    return StoredRequest(record, body.pending, body.answer, row.closed_run)
