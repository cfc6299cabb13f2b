"""How far a turn has come, worked out from what it has recorded so far."""

from collections.abc import Collection, Iterator
from itertools import islice

from sqlalchemy import select

from agentturn.contract.base import JsonObject
from agentturn.contract.events import Event
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallOutcome, CallState, StepOutcome
from agentturn.contract.records import TurnRecord
from agentturn.contract.turn import Usage
from agentturn.journal.db import tables
from agentturn.journal.db.tables import events
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events.events import after
from agentturn.journal.requests import claims
from agentturn.journal.turns import entries, turns
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn

_BEGIN_OR_END_A_REPLY = {
    "step_started", "step_completed", "model_started", "model_completed", "retry_scheduled",
    "message_added",
}  # fmt: skip


def spent(tx: Transaction, record: TurnRecord) -> Usage:
    """With its descendants, and counted as its result will be."""
    if record.result:
        return record.result.usage
    link = entries.last_link(tx, turns.get(tx, record.turn_id))
    return spent_around(tx, link) + outcome_of(link).usage if link else Usage()


def spent_around(tx: Transaction, link: Entry) -> Usage:
    """What was spent before a step, and by its calls. Only its own model call is left out."""
    usage = link.spent or Usage()
    for index, call in enumerate(outcome_of(link).calls):
        result_id = ids.result(link.id, index)
        usage += Usage(tool_calls=int(not call.free and has_started(tx, result_id, call)))
        if child := child_of(tx, result_id, call):
            usage += spent(tx, child)
    return usage


def outcome_of(link: Entry) -> StepOutcome:
    return StepOutcome.model_validate(link.outcome or {"head": [link.id]})


def has_started(tx: Transaction, result_id: str, call: CallState) -> bool:
    """Whether a call's tool was run. The id of a run includes how many requests came before it."""
    most = 10 if call.guarded else 0
    series = (ids.tool_runs(result_id, 0, answers) for answers in range(most + 1))
    return any(entries.find(tx, ids.numbered_run(runs, 0)) for runs in series)


def child_of(tx: Transaction, result_id: str, call: CallState) -> TurnRecord | None:
    """The turn that a call has started, itself or through its tool."""
    child = call.child
    if child is None and (result := entries.find(tx, result_id)) and result.outcome:
        child = CallOutcome.model_validate(result.outcome).child
    return turns.record_of(tx, child.turn_id) if child else None


def stopped_text(tx: Transaction, turn: StoredTurn) -> str:
    """What a turn had streamed of the reply that its ending cut off."""
    pieces: list[str] = []
    for _, event in _newest_first(tx, turn, [turn.id]):
        if event["type"] in _BEGIN_OR_END_A_REPLY or (pieces and event["type"] == "retracted"):
            break
        if event["type"] == "text_delta":
            pieces.append(event["text"])
    return "".join(reversed(pieces))


def traceback_of(tx: Transaction, turn: StoredTurn) -> str | None:
    """Of the exception with which the turn's last step failed it."""
    link = entries.last_link(tx, turn)
    if link and ids.is_part(link.id, "end"):
        link = entries.find(tx, link.after[0])
    return link.traceback if link else None


def before_last_steps(tx: Transaction, family: list[str], steps: int) -> int:
    """The cursor after which the last steps of a turn and its descendants begin."""
    found = _newest_first(tx, turns.get(tx, family[0]), family)
    starts = (cursor for cursor, event in found if event["type"] == "step_started")
    last = list(islice(starts, steps + 1))
    return last[-2] - 1 if len(last) > steps else 0


def last_plan(tx: Transaction, turn_id: str) -> Event | None:
    turn = turns.get(tx, turn_id)
    for cursor, event in _newest_first(tx, turn, [turn_id]):
        if event["type"] == "plan_changed":
            return after(tx, turn, cursor - 1)[0]
    return None


def _newest_first(
    tx: Transaction, turn: StoredTurn, of: Collection[str]
) -> Iterator[tuple[int, JsonObject]]:
    keys = select(tables.turns.c.key).where(tables.turns.c.id.in_(of))
    query = select(events).where(events.c.root == turn.root_key, events.c.turn.in_(keys))
    query = query.order_by(events.c.cursor.desc())
    earlier = query.limit(20)  # most readers stop within these
    while rows := tx.execute(earlier).all():
        yield from ((row.cursor, tx.decode(row)) for row in rows)
        earlier = query.where(events.c.cursor < rows[-1].cursor).limit(500)


def patches_after(tx: Transaction, link: Entry) -> list[str]:
    """The entries that add up to `ctx.state`, after a step and those of its calls that finished."""
    outcome = outcome_of(link)
    if link.outcome is None:  # the first link, where only a fork has state
        return list(entries.many(tx, [ids.part(link.id, "state")]))
    calls = [(ids.call(link.id, n), ids.result(link.id, n)) for n in range(len(outcome.calls))]
    results = entries.many(tx, [claims.recorded_result(tx, *call) or "" for call in calls])
    wanted = {ids.part(result_id, "state") for _, result_id in calls}
    wanted |= {CallOutcome.model_validate(e.outcome or {}).patch or "" for e in results.values()}
    changes = sorted(entries.many(tx, wanted).values(), key=lambda entry: entry.key)
    return [*outcome.patches, *(entry.id for entry in changes)]
