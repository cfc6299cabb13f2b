"""When a remote agent's turn ends early, tells the other system to stop."""

from agentturn.activities.runtime.runtime import Runtime
from agentturn.agents.remote import Remote
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.internal.payloads import CloseInput
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import entries, progress
from agentturn.journal.turns.turns import StoredTurn


async def stop_remote_work(runtime: Runtime, turn: StoredTurn, params: CloseInput) -> CloseInput:
    """If the other system cannot be told, the turn still ends, and its reason says so."""
    if params.ending.status == "completed" or not params.head:
        return params
    try:
        hosted = await runtime.hosted(params.turn_ref)
    except Exception:  # a turn can be cancelled with its version gone, or its loader failing
        return params
    if not isinstance(hosted.agent, Remote):
        return params
    state = await runtime.journal.read(_last_state, turn)
    fault = await hosted.agent._stop(hosted.context(params.head, 0, params.usage, state))
    if fault is None:
        return params
    reason = f"{params.ending.reason} {preview(fault, 1000)}"
    return params.model_copy(update={"ending": params.ending.model_copy(update={"reason": reason})})


def _last_state(tx: Transaction, turn: StoredTurn) -> JsonObject:
    link = entries.last_link(tx, turn)
    if link and progress.outcome_of(link).ending:  # a step that fails keeps no state
        link = entries.get(tx, link.after[0])
    return entries.merged(tx, progress.patches_after(tx, link)) if link else {}
