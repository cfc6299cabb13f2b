"""The activity that closes a turn. `journal/turns/closing.py` has what it writes."""

from temporalio import activity

from agentturn.activities.lifecycle.stop_remote import stop_remote_work
from agentturn.activities.runtime.chat_memory import save_last_messages
from agentturn.activities.runtime.lost_tasks import write_unless_outdated
from agentturn.activities.runtime.runtime import Runtime, current_run
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.payloads import Closed, CloseInput
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups import workflows
from agentturn.journal.turns import closing, conversations, sent_messages, turns
from agentturn.journal.turns.abandoned import end_if_abandoned
from agentturn.journal.turns.turns import StoredTurn
from agentturn.log import log


async def close_turn(runtime: Runtime, params: CloseInput) -> Closed:
    turn = await runtime.turn(params.turn_ref)
    params = await stop_remote_work(runtime, turn, params)
    closed = await _close(runtime, turn, params)
    while closed.undoing:
        below = closed.undoing.waits_for
        if not (below and await end_if_abandoned(runtime.journal, activity.client(), below)):
            return closed
        closed = await _close(runtime, turn, params)
    if turn.conversation_key and (closed.result.status != "completed" or closed.result.undos):
        try:
            await save_last_messages(await runtime.hosted(params.turn_ref))
        except AgentTurnError as error:  # it can be cancelled with its version or its memory gone
            log.warning("the turn's last messages reach no ChatMemory", error=str(error))
    if params.head and not turn.conversation_key:
        runtime.transcripts.forget(params.head[0])
    log.info("turn ended", status=closed.result.status, code=closed.result.code)
    return closed


async def _close(runtime: Runtime, turn: StoredTurn, params: CloseInput) -> Closed:
    run = current_run()

    def is_outdated(tx: Transaction) -> bool:
        """A later run has ended the turn, or its answer would leave a message unread."""
        conversations.lock(tx, turn.conversation_key)
        turn.lock(tx)
        if turns.run_state(tx, turn).closed_run not in (None, run):
            return True
        has_answer = params.ending.status == "completed"
        return has_answer and sent_messages.receipt(tx, turn).received > params.read

    closed = await write_unless_outdated(
        runtime, lambda tx: closing.close(tx, turn, params, run), is_outdated
    )
    if closed.has_follow_ups:
        await workflows.after_closing(runtime.journal, activity.client(), turn)
    return closed
