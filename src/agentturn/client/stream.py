"""Reads a turn's events from the journal, live."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import NamedTuple

from agentturn.client.errors import bad_input
from agentturn.client.lists import family_of
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event, TurnEnded
from agentturn.contract.turn import TERMINAL, TurnResult
from agentturn.journal.db.outages import wait_out_outage
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.journal import JournalDown
from agentturn.journal.turns import progress, sent_messages, turns
from agentturn.journal.turns.turns import StoredTurn

_QUIET_SECONDS = 3  # after this long without events, see whether the workflow was terminated
_TIMER_SLACK = 0.05  # a timer may fire a little early
_OUTAGE_SECONDS = 60
_FIRST_WORKER_SECONDS = 5
_LATE_PAUSE_SECONDS = (
    0.15  # the pauses grow to this in a third of a second, and then a turn is late
)

Ended = Callable[[], Awaitable[TurnResult | None]]


async def follow(
    journal: ScopedJournal, turn_id: str, after: int, last_steps: int | None, ended: Ended
) -> AsyncGenerator[Event, None]:
    if type(after) is not int or not 0 <= after < 2**63:
        raise bad_input("after must be the cursor of an event, which is a whole number, or 0.")
    if last_steps is not None and (type(last_steps) is not int or not 0 < last_steps <= 2**62):
        raise bad_input("last_steps must be a whole number, 1 or more.")
    turn = await _opened(journal, turn_id, ended)
    while isinstance(turn, StoredTurn) and turn.setup.steers:
        if (receiver := await _steered_into(journal, turn)).id == turn.id:
            break
        turn = receiver
    if isinstance(turn, TurnResult):  # it was refused before it had a record
        if after < 1:
            yield TurnEnded(cursor=1, turn_id=turn_id, root_id=turn_id, result=turn)
        return
    if last_steps and not after:
        after, plan = await journal.read(_before_last_steps, turn.id, last_steps)
        if plan:
            yield plan
    async with aclosing(_live(journal, turn, after)) as live:
        async for event in live:
            yield event


def _before_last_steps(tx: Transaction, turn_id: str, steps: int) -> tuple[int, Event | None]:
    """The cursor to read on from, and the turn's latest plan if that was made before it."""
    family = [member.turn_id for member in family_of(tx, turn_id)]
    cursor = progress.before_last_steps(tx, family, steps)
    plan = progress.last_plan(tx, turn_id) if cursor and len(family) > 1 else None
    return cursor, plan if plan and plan.cursor <= cursor else None


async def _live(
    journal: ScopedJournal, turn: StoredTurn, after: int
) -> AsyncGenerator[Event, None]:
    loop = asyncio.get_running_loop()
    clock = loop.time
    with (await journal.whole()).watcher.watch(turn.root_key) as changed:
        check_at, wake_at, was_open = clock() + _QUIET_SECONDS, 0.0, False
        while True:
            changed.clear()
            batch = await _read(journal, turn, after, was_open)
            after, was_open = batch.cursor, not batch.is_full
            for event in batch.events:
                yield event
                check_at = clock() + _QUIET_SECONDS
            if batch.is_last:
                return
            if clock() >= check_at:  # other turns' writes wake it too, so a time-out may never come
                with suppress(JournalDown):
                    await journal.reconcile([turn.id])
                check_at = clock() + _QUIET_SECONDS
            elif not batch.is_full:
                if wake_at <= clock() + _TIMER_SLACK:  # one timer serves many waits
                    loop.call_at(wake_at := check_at, changed.set)
                await changed.wait()


async def _opened(journal: ScopedJournal, turn_id: str, ended: Ended) -> StoredTurn | TurnResult:
    """Wait until a worker has opened the turn. If it was refused before that, give its result."""
    loop, pause = asyncio.get_running_loop(), 0.02
    give_up, result = loop.time() + _FIRST_WORKER_SECONDS, None
    while True:
        try:
            if turn := await journal.read(turns.find, turn_id):
                return turn
        except AgentTurnError as error:  # a worker may be about to create or migrate the journal
            if error.code != "no_journal" or loop.time() > give_up:
                raise
            if result and result.usage.model_calls:  # it ran, and its journal awaits a migration
                await asyncio.sleep(pause)
                continue
        if result and result.usage.model_calls:
            raise AgentTurnError(
                f"The journal at {(await journal.whole()).where} has no turn {turn_id}. It was "
                "pruned, or AGENTTURN_DATABASE_URL differs from the workers'.",
                code="not_found",
            )
        if result:
            return result
        # Temporal is asked only once the turn is late, since a worker normally opens it at once.
        if pause < _LATE_PAUSE_SECONDS or (result := await ended()) is None:
            await asyncio.sleep(pause := min(pause * 1.5, 0.5))


async def _steered_into(journal: ScopedJournal, start: StoredTurn) -> StoredTurn:
    """The turn that takes the input of a start with `on_busy="steer"`, once that is known."""

    def look(tx: Transaction) -> StoredTurn | None:
        record = turns.record_of(tx, start.id)
        if record and record.result and record.result.into:
            return turns.get(tx, record.result.into)
        return (
            start if not record or record.ended_at or sent_messages.has_begun(tx, start) else None
        )

    pause = 0.01
    while (found := await wait_out_outage(lambda: journal.read(look), _OUTAGE_SECONDS)) is None:
        await asyncio.sleep(pause := min(pause * 1.5, 0.5))
        await journal.reconcile([start.id], _QUIET_SECONDS)
    return found


class _Batch(NamedTuple):
    events: list[Event]
    """Those of the followed turn and its descendants."""
    cursor: int
    is_full: bool
    is_last: bool


async def _read(journal: ScopedJournal, turn: StoredTurn, after: int, was_open: bool) -> _Batch:
    if was_open and not turn.parent_id:  # most reads find a few events, and need nothing else
        found = await wait_out_outage(lambda: journal.events_after(turn, after), _OUTAGE_SECONDS)
        if found and not any(isinstance(event, TurnEnded) for event in found):
            return _Batch(found, found[-1].cursor, len(found) == events.BATCH, is_last=False)
    work, key = partial(_next, turn=turn, after=after), (turn.key, after)
    return await wait_out_outage(lambda: journal.read_shared(work, key), _OUTAGE_SECONDS)


def _next(tx: Transaction, turn: StoredTurn, after: int) -> _Batch:
    had_ended = turns.run_state(tx, turn).status in (*TERMINAL, turns.DELETED)
    found = events.after(tx, turn, after)
    family: dict[str | None, bool] = {None: False, turn.id: True}
    own = []
    for event in found:
        after = event.cursor
        if _is_in_family(tx, event.turn_id, family, everyone=turn.parent_id is None):
            own.append(event)
        if isinstance(event, TurnEnded) and event.turn_id == turn.id and _is_last_ending(tx, event):
            return _Batch(own, after, is_full=False, is_last=True)
    is_full = len(found) == events.BATCH
    return _Batch(own, after, is_full, is_last=had_ended and not is_full)


def _is_last_ending(tx: Transaction, ending: TurnEnded) -> bool:
    """A Temporal reset reopens a turn, and then events follow its earlier ending."""
    record = turns.record_of(tx, ending.turn_id)
    return record is None or record.ended_at == ending.at


def _is_in_family(
    tx: Transaction, turn_id: str | None, family: dict[str | None, bool], *, everyone: bool
) -> bool:
    """Whether a turn is the followed one or a descendant of it."""
    if turn_id not in family:
        other = None if everyone else turns.find(tx, turn_id or "")
        family[turn_id] = everyone or bool(
            other and _is_in_family(tx, other.parent_id, family, everyone=False)
        )
    return family[turn_id]
