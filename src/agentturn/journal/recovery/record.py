"""Brings a turn's record up to date, as one step whose calls are those that may have run."""

from contextlib import suppress
from typing import NamedTuple

from pydantic import ValidationError
from pydantic_core import to_json

from agentturn.contract.base import Reference, preview
from agentturn.contract.events import MessageAdded, TurnStarted
from agentturn.contract.internal import ids
from agentturn.contract.internal.malformed_input import ReadableStart
from agentturn.contract.internal.names import OPEN
from agentturn.contract.internal.payloads import (
    CloseInput,
    Ending,
    Opened,
    StepOutcome,
)
from agentturn.contract.messages import AssistantMessage, UserMessage
from agentturn.contract.steering import Send
from agentturn.contract.turn import TurnInput, TurnResult, Usage
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.follow_ups import cancelling
from agentturn.journal.recovery import runtime_turns
from agentturn.journal.recovery.calls import Call, calls_of, undos_of
from agentturn.journal.recovery.step import LostStep
from agentturn.journal.recovery.survey import Survey
from agentturn.journal.turns import (
    closing,
    conversations,
    entries,
    forks,
    progress,
    sent_messages,
    turns,
    undos,
)
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import Setup, StoredTurn

MOST_ASKED = 128  # as many as one reply may have
INPUT_LOST = Ending(
    code="restored", reason="It cannot go on after a restore, because what it began with is lost."
)

_NOTE = (
    "[The record of this turn was restored from a backup, and part of it was lost. Any calls that "
    "follow this note may have run in that part. Do not repeat one that took effect.]"
)
_NO_RESULT = (
    "The record was restored from a backup, and has no result for this call. "
    "Whether it took effect is unknown, unless it is listed again below."
)
_STOPPED = Ending(
    status="terminated", code="restored", reason="It was stopped to recover from a restore."
)


class Written(NamedTuple):
    outcome: StepOutcome
    read: int
    """How many of the messages that were sent to the turn its transcript has."""


def start_of(found: Survey) -> TurnInput | None:
    """`None` for a fork, whose copy is lost, and if Temporal has deleted the first run."""
    with suppress(ValidationError):
        return TurnInput.model_validate(found.runs[0].input)
    return None


def create(tx: Transaction, found: Survey) -> StoredTurn:
    """Record a root turn that began after the backup. It may get another key than it had."""
    first, start = found.runs[0], start_of(found)
    facts, first_run = (
        ReadableStart.model_validate(first.state or first.input),
        first.started.first_execution_run_id,
    )
    key = ids.conversation(facts.scope, facts.conversation_id) if facts.conversation_id else None
    conversations.lock(tx, key)
    tx.lock(f"turn {found.turn_id}")
    if turn := turns.find(tx, found.turn_id):
        return turn
    opened = Opened.model_validate(next(iter(first.outcomes(OPEN)), None) or first.state or {})
    message = UserMessage(content=facts.input or "[The input was lost in a restore.]")
    question = Entry(id=ids.opening(first_run, "input"), message=message, opens=True)
    inputs = [*conversations.imported(first_run, (start and start.history) or ()), question]
    setup = Setup(
        preview=preview(message.text), inputs=[e.id for e in inputs], policy=opened.policy
    )
    if start:
        kept = ("streaming", "variables", "metadata", "client_tools")
        setup = setup.model_copy(update={name: getattr(start, name) for name in kept})
        setup.own_history = start.history is not None
    key = runtime_turns.describe(first, setup, question, key)
    turn = turns.create(
        tx,
        setup,
        message.text,
        id=found.turn_id,
        root_id=found.turn_id,
        conversation_key=key,
        scope=facts.scope,
        started_by=facts.started_by,
        agent=opened.agent or facts.agent,
        version=opened.version,
        first_run=first_run,
        started_at=first.began_at,
    )
    entries.add(tx, turn, *inputs)
    runtime_turns.add_row(tx, turn, first, opened)
    events.emit(tx, turn, TurnStarted(preview=setup.preview))
    return turn


def end(tx: Transaction, found: Survey, step_id: str, result: TurnResult) -> None:
    """Record a root turn whose workflow has closed, with the result that its caller got."""
    turn = found.turn or create(tx, found)
    conversations.lock(tx, turn.conversation_key)
    turn.lock(tx)
    ending = Ending(**result.model_dump(include=set(Ending.model_fields)))
    if has_lost_output(tx, ending):
        ending.output, ending.reason = None, "Its output was lost in a restore of the journal."
    params = CloseInput(turn_ref="", step_id=step_id, head=[], ending=ending, usage=result.usage)
    has_begun = any(
        o.get("head") for run in found.runs for o in [run.state or {}, *run.outcomes(OPEN)]
    )
    if has_begun and not sent_messages.has_begun(tx, turn):
        _begin(tx, turn)
    if sent_messages.has_begun(tx, turn):
        written = write_step(tx, turn, found, step_id, Usage(), ending)
        params.reply, params.read = written.outcome.head[0], written.read
        params.head, params.calls = written.outcome.head, written.outcome.calls
    if turn.setup.background_of:  # its workflow has started the follow-up already
        cancelling.silence(tx, turn.id)
    closing.close(tx, turn, params, None)


def has_lost_output(tx: Transaction, ending: Ending) -> bool:
    reference = Reference.within(ending.output)
    return bool(reference and not entries.exists(tx, reference.id))


def _begin(tx: Transaction, turn: StoredTurn) -> None:
    """It becomes part of its conversation's history, unless another turn is under way there."""
    anchor = Entry(id=ids.opening(turn.first_run, "0"), kind="link", after=turn.setup.inputs)
    if turn.setup.forked_from:
        anchor.after = forks.opening(tx, turn)
    if (key := turn.conversation_key) and conversations.first_in_queue(tx, key) == turn.id:
        if not turn.setup.own_history and (head := conversations.head(tx, key)):
            anchor.after = [head, turn.question]
        conversations.enter(tx, turn, key)
    entries.add(tx, turn, anchor)


def write_step(
    tx: Transaction,
    turn: StoredTurn,
    found: Survey,
    step_id: str,
    spent: Usage,
    ending: Ending | None,
) -> Written:
    """Without an `ending`, a person is asked about each call. With one, history is taken as is."""
    turn.lock(tx)
    if link := entries.find(tx, ids.part(step_id, "output")) or entries.find(tx, step_id):
        return Written(progress.outcome_of(link), sent_messages.last_taken(tx, turn))
    calls = calls_of(tx, found)
    _move_undos(tx, turn, found, calls)
    for member in list(found.family())[:-1]:
        if member.is_open_in_journal:
            closing.close_terminated(tx, member.turn_id, _STOPPED, unrecorded=_NO_RESULT)
    if ending is None:
        _add_lost_messages(tx, turn, found)
    last = entries.last_link(tx, turn)
    assert last
    head, patches = closing.close_step(tx, turn, last, _NO_RESULT), progress.patches_after(tx, last)
    note = Entry(id=ids.part(step_id, "note"), message=UserMessage(content=_NOTE, hidden=True))
    link = Entry(id=step_id, kind="link", after=[*head, note.id], spent=spent)
    step = LostStep(turn, step_id, patches, asks=ending is None)
    for call in calls:
        step.add(tx, call)
    link.message = AssistantMessage(content="", tool_calls=step.asked) if calls else None
    outcome = StepOutcome(head=[step_id], calls=step.planned, patches=patches, counts=False)
    link.outcome = outcome.dump()
    entries.add(tx, turn, note, link, *step.entries)
    added = MessageAdded(message_id=note.id, preview=preview(_NOTE), hidden=True)
    events.emit(tx, turn, added, *step.events)
    if ending and ending.status == "completed" and ending.output is not None:
        outcome = _write_answer(tx, turn, link, ending.output)
    return Written(outcome, sent_messages.last_taken(tx, turn))


def _write_answer(tx: Transaction, turn: StoredTurn, link: Entry, output: object) -> StepOutcome:
    before, output = progress.outcome_of(link), entries.resolved(tx, output)
    answer = Entry(
        id=ids.part(link.id, "output"),
        kind="link",
        after=[link.id, *(call.result for call in before.calls if call.result)],
        message=AssistantMessage(
            content=output if isinstance(output, str) else to_json(output).decode()
        ),
    )
    outcome = StepOutcome(head=[answer.id], patches=before.patches)
    answer.outcome = outcome.dump()
    entries.add(tx, turn, answer)
    return outcome


def _move_undos(tx: Transaction, turn: StoredTurn, found: Survey, calls: list[Call]) -> None:
    """An undo that ran must not run again, and a call that is asked about gets a new row."""
    for call_id, outcome in undos_of(found).items():
        undos.finish(tx, turn, call_id, outcome)
    for call in calls:
        if (known := undos.find(tx, call.call_id)) and known.state == undos.STARTED:
            undos.remove(tx, call.call_id)


def _add_lost_messages(tx: Transaction, turn: StoredTurn, found: Survey) -> None:
    for name, body in (command for run in found.runs for command in run.commands):
        if name == "send" and body.get("command_id"):
            with suppress(ValidationError):
                message = Send.model_validate(body)
                key = ids.sent_message(message.by, message.command_id)
                if not sent_messages.has(tx, turn.id, key):
                    sent_messages.add(tx, turn, key, message.input, message.by, False)
