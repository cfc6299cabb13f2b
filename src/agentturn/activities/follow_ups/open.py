"""What a turn begins with when the runtime has started it."""

from sqlalchemy import func, select

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import ToolCalled
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Background, Ending, Opened, StepOutcome
from agentturn.contract.limits import INLINE_BYTES, MAX_UNPROMPTED_TURNS
from agentturn.contract.messages import AssistantMessage, UserMessage
from agentturn.contract.policy import Policy
from agentturn.contract.turn import RUNTIME_PREVIEWS, STEERED, RuntimeInput
from agentturn.journal.db import tables
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.follow_ups import rows
from agentturn.journal.follow_ups.rows import StoredFollowUp
from agentturn.journal.recovery.record import INPUT_LOST
from agentturn.journal.requests import approvers
from agentturn.journal.turns import entries, turns
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import Setup, StoredTurn


def runtime_beginning(
    tx: Transaction, turn_id: str, first_run: str, start: RuntimeInput, policy: Policy
) -> tuple[list[Entry], Setup]:
    """It has the settings of the turn that asked for it. `policy` is its agent's."""
    row = rows.find(tx, turn_id)
    origin = turns.at(tx, row.origin) if row and row.kind == start.kind else None
    if not (row and origin) or row.cancelled_by:
        fault = "The runtime did not start this turn, or it was cancelled or erased since."
        raise AgentTurnError(fault, code="not_found")
    kept, title = origin.setup, RUNTIME_PREVIEWS[row.kind]
    for changes in kept.overrides or ():
        policy = policy.overridden(changes)
    if row.spec.tool:  # an approver's card shows it
        title = preview(f"{title} of {row.spec.tool}, after: {kept.preview}")
    question = Entry(id=ids.opening(first_run, "input"))
    setup = Setup(
        kind=row.kind,
        preview=title,
        inputs=[question.id],
        policy=policy,
        overrides=kept.overrides,
        streaming=kept.streaming,
        variables=kept.variables,
        metadata=kept.metadata,
        earlier_starters=approvers.starters(tx, origin),
    )
    if row.kind == "follow_up":
        question.message, question.opens = entries.get(tx, row.spec.reply).message, True
        setup.steers = True
        return [question], setup
    question.message = UserMessage(content=row.spec.text, hidden=True)
    question.hidden_from_model = True
    # Its policy sees the conversation as it was when the model made the call.
    setup.inputs[:0] = entries.get(tx, row.spec.reply).after if row.spec.tool else []
    setup.background_of = row.conversation
    # A deadline is for an answer, and this turn gives none.
    setup.policy = policy.overridden({"deadline_seconds": None}) if row.spec.tool else Policy()
    return [question], setup


async def finish_opening(hosted: HostedTurn, opened: Opened, *, is_restored: bool) -> Opened:
    """Adds what the workflow must know if the runtime has started its turn."""
    turn, journal = hosted.turn, hosted.runtime.journal
    if not (turn.setup.kind and opened.head):
        return opened
    if turn.setup.kind == "follow_up":
        if await journal.read(_unprompted_before, turn) < MAX_UNPROMPTED_TURNS:
            return opened
        reason = (
            f"The conversation has had {MAX_UNPROMPTED_TURNS} turns in a row that no person "
            "started. The model reads this follow-up when a person writes again."
        )
        return opened.model_copy(update={"ending": Ending(code="follow_up_limit", reason=reason)})
    row = await journal.read(rows.find, turn.id)
    assert row
    if not (row.origin or is_restored):  # a restore has lost it, and a reset has opened it again
        return opened.model_copy(update={"ending": INPUT_LOST})
    opened.background = Background(due_at=row.spec.due_at)
    if row.spec.tool and not is_restored:
        step = await journal.write(_repeat_call, turn, row, opened.head)
        opened.head, opened.calls, opened.patches = step.head, step.calls, step.patches
    return opened


def _unprompted_before(tx: Transaction, turn: StoredTurn) -> int:
    """How many turns the runtime has started in the conversation since a person last did."""
    column = tables.turns.c
    earlier = column.conversation_key == turn.conversation_key, column.key < turn.key
    is_unprompted = column.id.in_(rows.turn_ids(ids.ConversationKey(turn.conversation_key or "")))
    prompted = tx.execute(select(func.max(column.key)).where(*earlier, ~is_unprompted)).scalar()
    since = *earlier, column.key > (prompted or 0), column.status != STEERED
    count: int = tx.execute(select(func.count(column.key)).where(*since)).scalar_one()
    return count


def _repeat_call(
    tx: Transaction, turn: StoredTurn, row: StoredFollowUp, head: list[str]
) -> StepOutcome:
    """Records the call as this turn's only step. It is checked again before it starts.

    The step's id comes from the turn's and not the run's, so no reset can run the call twice.
    """
    turn.lock(tx)
    step_id, spec = ids.background_step(turn.id), row.spec
    if recorded := entries.find(tx, step_id):
        return StepOutcome.model_validate(recorded.outcome)
    reply = entries.get(tx, spec.reply)
    assert isinstance(reply.message, AssistantMessage)
    asked = reply.message.tool_calls[spec.index]
    planned, call_id = reply.background[spec.index].model_copy(deep=True), ids.call(step_id, 0)
    if pending := planned.pending:
        request_id = ids.request(call_id, 0, pending.request.request_id)
        pending.update(request_id=request_id, turn_id=turn.id)
    state = Entry(
        id=ids.part(step_id, "state"), kind="value", value=entries.merged(tx, spec.patches)
    )
    outcome = StepOutcome(head=[step_id], calls=[planned], patches=[state.id])
    link = Entry(
        id=step_id,
        kind="link",
        after=head,
        message=AssistantMessage(tool_calls=[asked]),
        origins=reply.origins,
        sources=reply.sources,
        completed={0: reply.completed[spec.index]} if spec.index in reply.completed else {},
        outcome=outcome.dump(),
    )
    shown, large = entries.referenced(ids.part(call_id, "arguments"), asked.arguments, INLINE_BYTES)
    entries.add(tx, turn, link, state, *large)
    events.emit(tx, turn, ToolCalled(call_id=call_id, tool=preview(asked.name), arguments=shown))
    return outcome
