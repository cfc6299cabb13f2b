"""Records a lost background call, reminder or follow-up as one. Temporal never had its content."""

from agentturn.contract.internal.ids import ConversationKey
from agentturn.contract.internal.payloads import Opened
from agentturn.contract.messages import UserMessage
from agentturn.contract.turn import RUNTIME_KIND, RUNTIME_PREVIEWS
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.follow_ups import rows
from agentturn.journal.follow_ups.outcome import HEADING
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import Setup, StoredTurn
from agentturn.journal.workflow_history import Run

_LOST = "[This was lost in a restore from a backup.]"


def describe(
    first: Run, setup: Setup, question: Entry, key: ConversationKey | None
) -> ConversationKey | None:
    """If the runtime started the turn, changes `setup` and `question`. Returns its queue's key."""
    if (kind := first.input.get(RUNTIME_KIND)) not in RUNTIME_PREVIEWS:
        return key
    setup.kind = kind
    question.message = UserMessage(content=f"{HEADING}\n{_LOST}", hidden=True)
    if kind == "follow_up":
        return key
    setup.background_of = key
    return None


def add_row(tx: Transaction, turn: StoredTurn, first: Run, opened: Opened) -> None:
    if not turn.setup.kind:
        return
    if not rows.find(tx, turn.id):
        call = next(iter(opened.calls), None)
        spec = rows.Spec(
            agent=turn.agent,
            task_queue=first.started.task_queue.name,
            text=call.preview if call else _LOST,
            tool=call.tool if call else None,
            due_at=opened.background.due_at if opened.background else None,
        )
        rows.add(tx, turn, turn.id, turn.setup.kind, spec)
    rows.adopt(tx, turn)
