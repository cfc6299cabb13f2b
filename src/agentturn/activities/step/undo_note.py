"""After a Temporal reset, tells the model what an earlier run has undone."""

from agentturn.activities.runtime.runtime import HostedTurn, current_run
from agentturn.agents.agent import Agent
from agentturn.contract.base import preview
from agentturn.contract.events import MessageAdded
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import StepInput
from agentturn.contract.messages import UserMessage
from agentturn.journal import entries, events, transcripts, undo_notes, undos
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import StoredTurn


async def with_undo_note(hosted: HostedTurn, params: StepInput) -> StepInput:
    """The step's input, with a hidden message at its head if there is something to tell."""
    run, turn, agent = current_run(), hosted.turn, hosted.agent
    begins_later_run = run != turn.first_run and not ids.is_of_run(params.head[0], run)
    if params.final or not (begins_later_run and isinstance(agent, Agent)) or agent.function:
        return params
    note = await hosted.runtime.journal.write(_add_note, turn, params)
    return params.model_copy(update={"head": [*params.head, note]}) if note else params


def _add_note(tx: Transaction, turn: StoredTurn, params: StepInput) -> str | None:
    if not (outcomes := undos.outcomes(tx, turn, own_only=True)):
        return None
    text = f"[An earlier run of this turn has ended. {undo_notes.in_words(tx, outcomes)}]"
    message = UserMessage(content=text, hidden=True)
    if any(e.message == message for e in transcripts.load(tx, params.head, only_turn=turn.key)):
        return None
    note = Entry(id=ids.undo_note(params.step_id, text), message=message)
    if entries.add_missing(tx, turn, note):
        events.emit(tx, turn, MessageAdded(message_id=note.id, preview=preview(text), hidden=True))
    return note.id
