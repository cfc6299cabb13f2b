"""Compares a turn's history in Temporal with its record in the journal. It changes neither."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import select
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from agentturn.contract.base import JsonObject
from agentturn.contract.internal.encoding import Position
from agentturn.contract.internal.names import (
    CLOSE,
    LINEAGE,
    OPEN,
    OUTSIDE_RESULT,
    READ_MESSAGES,
    STEP,
    TOOL,
)
from agentturn.contract.turn import STEERED
from agentturn.journal.db import tables
from agentturn.journal.db.errors import JournalBehind
from agentturn.journal.db.transaction import Transaction, moment
from agentturn.journal.events.detect_restore import Tracker
from agentturn.journal.journal import Journal
from agentturn.journal.turns import entries, turns
from agentturn.journal.turns.turns import StoredTurn
from agentturn.journal.workflow_history import Run, run_of
from agentturn.workflow_status import WorkflowStatus, find_status

_REPORTED_WITHIN = 30  # seconds from an activity's commit until Temporal has its result


@dataclass
class Survey:
    turn_id: str
    status: WorkflowStatus | None
    runs: list[Run] = field(default_factory=list)
    """Oldest first, from one whose beginning the journal has, or else from the first."""
    is_complete: bool = True
    """False if Temporal has deleted a run that should be among them."""
    turn: StoredTurn | None = None
    started_at: datetime = field(default_factory=lambda: moment(0))
    is_open_in_journal: bool = False
    is_behind: bool = False
    """The history names something that the journal lacks."""
    is_ahead: bool = False
    """The journal has steps or an ending that the open workflow lacks."""
    has_lost_decision: bool = False
    """The journal has a decision that the open workflow still waits for."""
    is_settled: bool = False
    """It has been told to recover, and will as it opens. It may be queued until then."""
    children: list["Survey"] = field(default_factory=list)

    def family(self) -> Iterator["Survey"]:
        """Descendants come before their parents."""
        for child in self.children:
            yield from child.family()
        yield self

    @property
    def turn_ref(self) -> str | None:
        return next(filter(None, (run.turn_ref for run in reversed(self.runs))), None)

    @property
    def is_child(self) -> bool:
        return any(LINEAGE in run.input or "lineage" in (run.state or {}) for run in self.runs)


async def survey(
    journal: Journal, client: Client, turn_id: str, run_id: str | None = None
) -> Survey:
    """With its descendants. The journal is read last, so that a live turn's is never behind."""
    found = Survey(turn_id, status := await find_status(client, turn_id, run_id))
    earlier = status.description.run_id if status else ""
    while earlier:
        try:
            run = await run_of(client, turn_id, earlier, status if not found.runs else None)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            found.is_complete = False
            break
        found.runs.insert(0, run)
        is_known = await journal.read(_has_beginning_of, run)
        earlier = "" if is_known or not run.state else run.started.continued_execution_run_id
    open_children = await journal.read(_compare, found)
    if found.is_ahead or found.has_lost_decision:  # unless it has only moved on meanwhile
        now = await find_status(client, turn_id, run_id)
        if not (now and status and now.last_event == status.last_event):
            found.is_ahead = found.has_lost_decision = False
    started = (child for run in found.runs for child in run.children)
    for child in dict.fromkeys([*started, *open_children]):
        found.children.append(await survey(journal, client, child))
    return found


async def stop_descendants(client: Client, found: Survey) -> None:
    for member in list(found.family())[:-1]:
        if member.status and member.status.is_open:
            try:
                await client.get_workflow_handle(member.turn_id).terminate(reason="Restored.")
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:
                    raise


def _has_beginning_of(tx: Transaction, run: Run) -> bool:
    state = run.state or {}
    if "recovery" in state:  # it begins with what its opening wrote
        state = next((opened for opened in run.outcomes(OPEN) if opened.get("head")), {})
    carried = filter(None, (state.get("position"), *state.get("other_positions", ())))
    return bool(state.get("head")) and _has(tx, _entries_in(state), [Position(*p) for p in carried])


def _entries_in(outcome: JsonObject) -> set[str]:
    """Those that a carried state, or the outcome of a step or a call, names."""
    results = (call.get("result") for call in [outcome, *outcome.get("calls", ())])
    return {*outcome.get("head", ()), *filter(None, results)}


def _has(tx: Transaction, entry_ids: set[str], positions: list[Position]) -> bool:
    """The histories of earlier releases have no positions, and so only their entries tell."""
    try:
        Tracker("", None, positions).check(tx)
    except JournalBehind:
        return False
    return all(entries.exists(tx, entry_id) for entry_id in entry_ids)


def _compare(tx: Transaction, found: Survey) -> list[str]:
    """Fills in `found`, and returns the children that the journal has open."""
    turn, column = turns.find(tx, found.turn_id), tables.turns.c
    if turn and found.runs and turn.first_run != found.runs[-1].started.first_execution_run_id:
        found.status, found.runs = None, []  # the workflow is another, which was given the same id
    record = turns.record_of(tx, found.turn_id)
    found.turn, found.is_open_in_journal = turn, bool(record and not record.ended_at)
    if found.runs or record:
        found.started_at = record.started_at if record else moment(found.runs[0].began_at)
    outcomes = [
        o
        for run in found.runs
        for o in run.outcomes(OPEN, STEP, READ_MESSAGES, TOOL, OUTSIDE_RESULT)
    ]
    carried = [run.state for run in found.runs if run.state and "recovery" not in run.state]
    named = {entry_id for outcome in [*carried, *outcomes] for entry_id in _entries_in(outcome)}
    positions = [position for run in found.runs for position in run.positions]
    has_closed = any("undoing" not in o for run in found.runs[-1:] for o in run.outcomes(CLOSE))
    is_running = bool(found.status and found.status.is_open)
    if found.turn_ref and (is_running or found.is_open_in_journal or not turn):
        is_unclosed = has_closed and found.is_open_in_journal
        found.is_behind = not turn or is_unclosed or not _has(tx, named, positions)
    if (
        turn
        and is_running
        and found.runs
        and "recovery" in ((latest := found.runs[-1]).state or {})
    ):
        has_opened = any(opened.get("head") for opened in latest.outcomes(OPEN))
        found.is_settled = not has_opened and _has(tx, set(), list(latest.positions))
    if turn and record and found.status and found.status.is_open and not found.is_behind:
        # What the journal got before this moment, the workflow should have heard of by now.
        due = time.time() - (0 if found.status.is_idle else _REPORTED_WITHIN)
        if record.ended_at:  # a reset reopens a turn, and a steered one ends by itself
            ended = record.ended_at.timestamp()
            is_told = has_closed or record.status == STEERED
            found.is_ahead = found.runs[-1].reset_at < ended < due and not is_told
        else:
            found.is_ahead = _has_later_step(tx, turn, named, found.runs[-1].reset_at, due)
            found.has_lost_decision = _has_decision(tx, turn, _last_heard(found), due)
    below = select(column.id).where(column.root_id == (turn.root_id if turn else found.turn_id))
    below = below.where(column.parent_id == found.turn_id, column.ended_at.is_(None))
    return list(tx.execute(below.order_by(column.key)).scalars())


def _last_heard(found: Survey) -> float:
    """The time up to which the workflow knows what the journal has."""
    latest, times = found.runs[-1], [p.at for run in found.runs for p in run.positions]
    if not times and not any(isinstance(each.result, list) for each in latest.activities):
        return latest.last_event_at  # an earlier release's activities report no positions
    return max([*times, latest.reset_at])


def _has_later_step(
    tx: Transaction, turn: StoredTurn, named: set[str], since: float, until: float
) -> bool:
    link = entries.last_link(tx, turn)
    return bool(link and link.outcome and link.id not in named and since < link.at < until)


def _has_decision(tx: Transaction, turn: StoredTurn, since: float, until: float) -> bool:
    column = tables.requests.c
    query = select(column.key).where(column.turn == turn.key, column.closed_at > since)
    return tx.execute(query.where(column.closed_at < until).limit(1)).first() is not None
