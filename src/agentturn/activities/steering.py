"""The activities that take messages for a turn, and that put them into its transcript."""

from agentturn.activities.runtime.agents import AnyAgent
from agentturn.activities.runtime.chat_memory import save_messages
from agentturn.activities.runtime.runtime import Runtime, current_run
from agentturn.agents.agent import Agent
from agentturn.agents.person import Person
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Retracted
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Receipt, ReceiveInput, StepInput, StepOutcome
from agentturn.contract.requests import refused
from agentturn.contract.turn import STEERED
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.turns import entries, files, sent_messages, turns
from agentturn.journal.turns.entries import Announced, Entry
from agentturn.journal.turns.turns import StoredTurn


def is_steerable(agent: AnyAgent) -> bool:
    return isinstance(agent, Person) or (isinstance(agent, Agent) and not agent.function)


async def receive(runtime: Runtime, params: ReceiveInput) -> Receipt:
    turn = await runtime.turn(params.turn_ref)
    if turn.parent_id:
        reason = f"A child turn takes no messages. Send it to the root turn, {turn.root_id}."
        return Receipt(refusal=refused("not_steerable", reason))
    if turn.setup.background_of:
        reason = "A background call or a reminder takes no messages. Write to its conversation."
        return Receipt(refusal=refused("not_steerable", reason))
    if params.message and not is_steerable((await runtime.hosted(params.turn_ref)).agent):
        reason = "Teams and function agents take no messages. Start a new turn after this one."
        return Receipt(refusal=refused("not_steerable", reason))
    return await runtime.journal.write(_receive, turn, params, current_run())


def _receive(tx: Transaction, turn: StoredTurn, params: ReceiveInput, run: str) -> Receipt:
    turn.lock(tx)
    if not sent_messages.has(tx, turn.id, params.key):
        # The workflow may not know of the ending: the task that closed the turn can be lost, and
        # Temporal itself drops that task if a signal comes while it runs.
        message, stored = params.message, turns.run_state(tx, turn)
        if message is None or stored.status == STEERED or not stored.is_open(run):
            record = turns.record_of(tx, turn.id)
            into = record.result.into if record and record.result else None
            return Receipt(refusal=refused("turn_ended", "The turn has ended.", turn_id=into))
        try:
            files.check(tx, turn.scope, [message.input])
        except AgentTurnError as error:
            if error.code != "invalid_input":
                raise
            return Receipt(refusal=refused("invalid_command", str(error)))
        sent_messages.add(tx, turn, params.key, message.input, message.by, message.interrupt)
    return sent_messages.receipt(tx, turn)


async def join(runtime: Runtime, params: ReceiveInput) -> Receipt:
    turn, room = await runtime.turn(params.turn_ref), params.room
    if turn.setup.first_agent and not is_steerable((await runtime.hosted(params.turn_ref)).agent):
        room = 0  # the starts name an agent that has handed off to a team or a function
    return await runtime.journal.write(_join, turn, room)


def _join(tx: Transaction, turn: StoredTurn, room: int) -> Receipt:
    joined = sent_messages.join(tx, turn, room)
    return sent_messages.receipt(tx, turn).model_copy(update={"joined": joined})


async def read(runtime: Runtime, params: StepInput) -> StepOutcome:
    """Adds the unread messages to the transcript, under the id of the next step.

    If an attempt at that step was recorded first, this returns that attempt's outcome instead.
    """
    hosted = await runtime.hosted(params.turn_ref)
    await save_messages(hosted, params.head[1:])
    outcome = await runtime.journal.write(_read, hosted.turn, params, current_run())
    await save_messages(hosted, outcome.head)
    return outcome


def _read(tx: Transaction, turn: StoredTurn, params: StepInput, run: str) -> StepOutcome:
    turn.lock(tx)
    if recorded := entries.find(tx, params.step_id):
        return StepOutcome.model_validate(recorded.outcome)
    stored = turns.require_open(tx, turn, run)
    if stored.streaming_attempt:  # a model call is dropped, and may write no more
        turns.change(tx, turn, streaming_attempt=None)
        events.emit(tx, turn, *([Retracted()] if turn.setup.streaming else []))
        entries.add_missing(tx, turn, Entry(id=ids.cancel_note(run), kind="value"))
    unread = sent_messages.take(tx, turn, params.read)
    outcome = StepOutcome(
        head=[params.step_id, *unread],
        patches=params.patches,
        counts=False,
        read=params.read + len(unread),
    )
    was_tried = bool(stored.streaming_attempt or params.retries)
    link = Entry(
        id=params.step_id,
        kind="link",
        after=params.head,
        outcome=outcome.dump(),
        spent=params.usage,
        announced=_announced(entries.get(tx, params.head[0]), was_tried),
    )
    entries.add(tx, turn, link)
    return outcome


def _announced(last: Entry, was_tried: bool) -> Announced | None:
    if was_tried or last.cut:
        return "step_started"
    return "step_completed" if (last.outcome or {}).get("ending") else last.announced
