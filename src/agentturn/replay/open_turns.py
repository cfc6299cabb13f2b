"""Reads the open turns, a batch at a time, with the calls and undos that they have yet to run."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlalchemy import func, select

from agentturn.activities.tools.recorded_call import RecordedCall
from agentturn.contract.base import JsonObject
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import CallInput
from agentturn.contract.turn import Usage
from agentturn.journal.db import tables
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups import rows as follow_ups
from agentturn.journal.follow_ups.outcome import agent_to_tell
from agentturn.journal.requests import StoredRequest, approvers, store
from agentturn.journal.turns import entries, progress, turns, undos
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import StoredTurn
from agentturn.journal.turns.undos import StoredUndo


@dataclass
class OpenTurn:
    turn: StoredTurn
    head: list[str] = field(default_factory=list)
    step: int = 0
    usage: Usage = field(default_factory=Usage)
    state: JsonObject = field(default_factory=dict)
    starters: list[str] = field(default_factory=list)
    calls: list[tuple[RecordedCall, StoredRequest | None]] = field(default_factory=list)
    """Those without a result, each with its open request."""
    undos: list[tuple[StoredUndo, StoredTurn]] = field(default_factory=list)
    """A root's, each with the turn that made the call."""
    agent_to_tell: str | None = None
    """The agent that a background call's or a reminder's follow-up will name."""


def keys(tx: Transaction) -> list[int]:
    column = tables.turns.c
    query = select(column.key).where(column.ended_at.is_(None), column.status != turns.DELETED)
    return list(tx.execute(query.order_by(column.key)).scalars())


def read(tx: Transaction, batch: list[int]) -> list[OpenTurn]:
    """Rows are fetched for the whole batch, so that a codec decodes them together."""
    column = tables.entries.c
    is_link = column.turn.in_(batch), column.kind == "link"
    newest = select(func.max(column.key)).where(*is_link).group_by(column.turn)
    links = tx.execute(select(tables.entries).where(column.key.in_(newest))).all()
    asked = select(tables.requests).where(tables.requests.c.turn.in_(batch))
    rows = tx.execute(asked.order_by(tables.requests.c.key)).all()
    still_open = tables.turns.c.key.in_(batch), tables.turns.c.ended_at.is_(None)
    found = {turn.key: OpenTurn(turn.current) for turn in turns.where(tx, *still_open)}
    requests = defaultdict(list)
    for known in store.parse(tx, rows):
        requests[ids.call_of(known.record.request_id)].append(known)
    for row in links:
        if row.turn in found:
            _add_last_step(tx, found[row.turn], entries.parse(tx, row), requests)
    for root, undo in undos.open_under(tx, list(found)):
        if found[root].turn.setup.policy.undo_on and (owner := undos.owner_of(tx, undo)):
            found[root].undos.append((undo, owner))
    for waiting in found.values():
        if waiting.turn.setup.background_of and (own := follow_ups.find(tx, waiting.turn.id)):
            waiting.agent_to_tell = agent_to_tell(tx, own)
    return list(found.values())


def _add_last_step(
    tx: Transaction, waiting: OpenTurn, link: Entry, requests: dict[str, list[StoredRequest]]
) -> None:
    outcome = progress.outcome_of(link)
    patches = progress.patches_after(tx, link)
    waiting.head, waiting.step = outcome.head, _steps_up_to(tx, link)
    waiting.usage = (link.spent or Usage()) + outcome.usage
    waiting.state = entries.merged(tx, patches)
    for index, planned in enumerate(() if outcome.ending else outcome.calls):
        if planned.result or any(entries.exists(tx, name) for name in _results(link, index)):
            continue
        known = requests.get(ids.call(link.id, index), [])
        params = CallInput(
            turn_ref="",
            step_id=link.id,
            reply=link.id,
            index=index,
            step=waiting.step,
            patches=patches,
            answers=[each.record.request_id for each in known if each.answer],
        )
        request = next((each for each in known if not each.answer), None)
        waiting.calls.append((RecordedCall.read(tx, params, link), request))
    if waiting.calls:
        waiting.starters = approvers.starters(tx, waiting.turn)


def _results(link: Entry, index: int) -> Iterator[str]:
    yield (own := ids.result(link.id, index))
    yield ids.part(own, "settled")
    yield ids.part(own, "closed")


def _steps_up_to(tx: Transaction, link: Entry) -> int:
    """Only the workflow keeps the number, so this counts the links that count as steps."""
    count = 0
    while link.outcome is not None:
        count += link.outcome.get("counts", True)
        link = entries.get(tx, link.after[0])
    return count
