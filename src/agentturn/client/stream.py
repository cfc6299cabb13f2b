"""Reads a turn's events from the journal, live."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress

from agentturn.client.records import Records
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event, TurnEnded
from agentturn.contract.turn import TERMINAL, TurnResult
from agentturn.journal import events, turns
from agentturn.journal.journal import JournalDown
from agentturn.journal.outages import outlast
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn

_QUIET_SECONDS = 3  # after this long without events, see whether the workflow was terminated
_OUTAGE_SECONDS = 60
_FIRST_WORKER_SECONDS = 5

Ended = Callable[[], Awaitable[TurnResult | None]]


async def follow(
    records: Records, turn_id: str, after: int, ended: Ended
) -> AsyncGenerator[Event, None]:
    if type(after) is not int or not 0 <= after < 2**63:
        fault = "after must be the cursor of an event, which is a whole number, or 0."
        raise AgentTurnError(fault, code="invalid_input")
    turn = await _opened(records, turn_id, ended)
    if isinstance(turn, TurnResult):  # it was refused before it had a record
        if after < 1:
            yield TurnEnded(cursor=1, turn_id=turn_id, root_id=turn_id, result=turn)
        return
    family: dict[str | None, bool] = {None: False, turn.id: True}
    clock = asyncio.get_running_loop().time
    with (await records.journal()).watcher.watch(turn.root_key) as changed:
        check_at = clock() + _QUIET_SECONDS
        while True:
            changed.clear()
            batch, is_over = await _read(records, turn, after, family)
            for event in batch:
                after = event.cursor
                if family[event.turn_id]:
                    yield event
                    check_at = clock() + _QUIET_SECONDS
            if is_over:
                return
            if clock() >= check_at:  # by the clock, because other turns' writes wake it too
                with suppress(JournalDown):
                    await records.reconcile([turn.id])
                check_at = clock() + _QUIET_SECONDS
            elif len(batch) < events.BATCH:
                with suppress(TimeoutError):
                    await asyncio.wait_for(changed.wait(), check_at - clock())


async def _opened(records: Records, turn_id: str, ended: Ended) -> StoredTurn | TurnResult:
    loop, pause = asyncio.get_running_loop(), 0.01
    give_up, result = loop.time() + _FIRST_WORKER_SECONDS, None
    while True:
        try:
            if turn := await records.read(turns.find, turn_id):
                return turn
        except AgentTurnError as error:  # the first worker may be creating the journal just now
            if error.code != "no_journal" or loop.time() > give_up:
                raise
        if result and result.usage.model_calls:
            raise AgentTurnError(
                f"The journal at {(await records.journal()).where} has no turn {turn_id}. It was "
                "pruned, or AGENTTURN_DATABASE_URL differs from the workers'.",
                code="not_found",
            )
        if result:
            return result
        if (result := await ended()) is None:
            await asyncio.sleep(pause := min(pause * 1.5, 0.5))


async def _read(
    records: Records, turn: StoredTurn, after: int, family: dict[str | None, bool]
) -> tuple[list[Event], bool]:
    """The next events, and whether the turn has none after them."""

    def read(tx: Transaction) -> tuple[list[Event], bool]:
        status = turns.run_state(tx, turn).status
        batch = events.after(tx, turn, after)
        for count, event in enumerate(batch, 1):
            _is_in_family(tx, event.turn_id, family, everyone=turn.parent_id is None)
            if (
                isinstance(event, TurnEnded)
                and event.turn_id == turn.id
                and _is_last_ending(tx, event)
            ):
                return batch[:count], True
        had_ended = status in (*TERMINAL, turns.DELETED)
        return batch, had_ended and len(batch) < events.BATCH

    return await outlast(lambda: records.read(read), _OUTAGE_SECONDS)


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
