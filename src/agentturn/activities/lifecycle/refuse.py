"""Records a turn that could not open, so that lists show it and say why."""

from temporalio import activity

from agentturn.activities.runtime.runtime import Runtime, current_run
from agentturn.contract.base import preview
from agentturn.contract.events import TurnEnded
from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import Internal
from agentturn.contract.internal.malformed_input import ReadableStart
from agentturn.contract.internal.payloads import RefuseInput
from agentturn.contract.messages import UserMessage
from agentturn.contract.turn import RUNTIME_KIND, TurnResult
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.follow_ups import cancelling
from agentturn.journal.turns import entries, turns
from agentturn.journal.turns.entries import Entry


async def refuse_turn(runtime: Runtime, params: RefuseInput) -> Internal:
    await runtime.journal.write(_record, activity.info().workflow_id or "", params, current_run())
    return Internal()


def _record(tx: Transaction, turn_id: str, params: RefuseInput, run: str) -> None:
    tx.lock(f"turn {turn_id}")
    if turns.find(tx, turn_id):
        return
    kind = (params.start or {}).get(RUNTIME_KIND)
    if kind in ("background_call", "reminder"):
        cancelling.drop_unopened(tx, turn_id)
        return
    start, result = (
        ReadableStart.model_validate(params.start or {}),
        TurnResult(**dict(params.ending)),
    )
    message = UserMessage(content=start.input, hidden=kind == "follow_up")
    question = Entry(id=ids.opening(params.first_run, "input"), message=message)
    name = None if "fork" in (params.start or {}) else start.conversation_id  # it may be another's
    turn = turns.create(
        tx,
        turns.Setup(
            preview=preview(message.text),
            inputs=[question.id],
            refused=True,
            result=result,
            kind="follow_up" if message.hidden else None,
        ),
        message.text,
        id=turn_id,
        root_id=turn_id,
        conversation_key=ids.conversation(start.scope, name) if name else None,
        scope=start.scope,
        started_by=start.started_by,
        agent=start.agent,
        version=start.version or "",
        status=result.status,
        first_run=params.first_run,
        closed_run=run,
        ended_at=tx.now,
    )
    entries.add(tx, turn, question)
    events.emit(tx, turn, TurnEnded(result=result))
