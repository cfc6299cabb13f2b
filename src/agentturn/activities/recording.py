"""Bookkeeping: what a turn waits for, and how it ended."""

import structlog

from agentturn.activities.remembering import remember_the_end
from agentturn.activities.runtime import Runtime, current_run
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import StatusChanged, parse_event
from agentturn.contract.protocol import Closed, CloseInput, Internal, RecordInput
from agentturn.journal import closing, entries, events, requests, turns
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import Turn

log = structlog.get_logger("agentturn")


async def record(runtime: Runtime, given: RecordInput) -> Internal:
    await runtime.journal.write(_record, await runtime.turn(given.turn), given, current_run())
    for asking in given.opened:
        log.info(
            "waiting for a person", kind=asking.request.kind, request_id=asking.request.request_id
        )
    return Internal()


def _record(tx: Transaction, turn: Turn, given: RecordInput, run: str) -> None:
    turn.lock(tx)
    if turns.is_closed(tx, turn, run):
        return
    for asking in given.opened:
        requests.open_request(tx, turn, asking, run)
    news = [parse_event(event) for event in given.events]
    if given.changed:
        turns.change(tx, turn, status=given.status, ended_at=None, closed_run=None)
        news.append(StatusChanged(status=given.status, reason=given.reason))
    if entries.add_missing(tx, turn, Entry(id=given.note, kind="value")):
        events.emit(tx, turn, *news)


async def close_turn(runtime: Runtime, given: CloseInput) -> Closed:
    turn = await runtime.turn(given.turn)
    closed = await runtime.journal.write(closing.close, turn, given, current_run())
    if turn.conversation_id and closed.result.status != "completed":
        try:
            await remember_the_end(await runtime.scene(given.turn))
        except AgentTurnError as error:  # it can be cancelled with its version or its memory gone
            log.warning("the turn's last messages reach no ChatMemory", error=str(error))
    if given.head and not turn.conversation_id:
        runtime.transcripts.forget(given.head[0])
    log.info("turn ended", status=closed.result.status, code=closed.result.code)
    return closed
