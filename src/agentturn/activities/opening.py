"""Opening a turn: pin its agent, record its input and take its place in the conversation."""

from collections.abc import Sequence

import structlog
from pydantic import TypeAdapter
from temporalio import activity

from agentturn.activities.recording import remember
from agentturn.activities.registry import Hosted
from agentturn.activities.runtime import Runtime, Scene
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.events import TurnStarted
from agentturn.contract.messages import Message, UserMessage
from agentturn.contract.protocol import Ending, Lineage, Opened, OpenInput
from agentturn.contract.turn import TurnInput
from agentturn.journal import closing, conversations, entries, events, turns
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import Setup, Turn
from agentturn.models.base import Model

_MESSAGES = TypeAdapter(list[Message])
log = structlog.get_logger("agentturn")


class _Busy(Exception):
    def __init__(self, active: str) -> None:
        self.active = active


class _Taken(Exception):
    pass


async def open_turn(runtime: Runtime, given: OpenInput) -> Opened:
    turn_id = activity.info().workflow_id or ""
    while True:
        try:
            scene, head, behind = await _admit(runtime, given, turn_id)
        except _Taken:
            reason = f"The turn id {turn_id!r} has been used. Start the turn under a new id."
            return Opened(ending=Ending(code="turn_exists", reason=reason))
        except _Busy as busy:
            if await _clear(runtime, busy.active):
                continue
            reason = (
                f"The conversation is busy with the turn {busy.active}. "
                'Wait for that turn, or start this one with on_busy set to "queue".'
            )
            return Opened(ending=Ending(code="conversation_busy", reason=reason))
        if not (behind and await _clear(runtime, behind)):
            break
    turn, model = scene.turn, scene.agent.model
    if head:
        await remember(scene, [turn.question])
        log.info("turn opened", agent=turn.agent, version=turn.version)
    return Opened(
        turn=runtime.address(turn),
        version=turn.version,
        model=preview(model.name if isinstance(model, Model) else model or turn.agent, 60),
        policy=turn.setup.policy,
        tuning=runtime.tuning,
        head=[head] if head else [],
        behind=behind,
    )


async def _clear(runtime: Runtime, turn_id: str) -> bool:
    """End a turn that holds a conversation although its workflow is gone."""
    if gone := await closing.is_gone(activity.client(), turn_id):
        await runtime.journal.write(closing.close_terminated, turn_id)
    return gone


async def _admit(
    runtime: Runtime, given: OpenInput, turn_id: str
) -> tuple[Scene, str | None, str | None]:
    """The turn, and either its head or the turn that it is queued behind."""
    journal = runtime.journal
    if given.start is None:
        if (queued := await journal.read(turns.find, turn_id)) is None:
            raise _Taken
        agent = await runtime.registry.get(queued.agent, queued.version, pinned=True)
    else:
        start = TurnInput.model_validate(given.start)
        agent = await runtime.registry.get(start.agent, start.version)
    parent = await runtime.turn(given.lineage.parent) if given.lineage else None

    def admit(
        tx: Transaction, history: Sequence[Message] | None
    ) -> tuple[Turn, str | None, str | None]:
        if given.start is None and queued:
            return queued, *_enter(tx, queued, agent, history)
        conversations.lock(tx, start.conversation_id)
        tx.lock(f"turn {parent.root_id if parent else turn_id}")
        turn = turns.find(tx, turn_id) or _create(tx, turn_id, given, start, agent, parent)
        if turn.first_run != given.first_run:
            raise _Taken
        return turn, *_enter(tx, turn, agent, history)

    turn, head, behind = await journal.write(admit, None)
    if not (head or behind) and agent.memory and turn.conversation_id:
        loaded = _MESSAGES.validate_python(list(await agent.memory.load(turn.conversation_id)))
        turn, head, behind = await journal.write(admit, loaded)
    return Scene(runtime, turn, agent), head, behind


def _create(
    tx: Transaction,
    turn_id: str,
    given: OpenInput,
    start: TurnInput,
    agent: Hosted,
    parent: Turn | None,
) -> Turn:
    active = start.conversation_id and conversations.first_in_line(tx, start.conversation_id)
    if active and start.on_busy == "reject":
        raise _Busy(active)
    inherited: JsonObject = {}
    if given.lineage and parent:
        start, inherited = _as_child(tx, start, agent, given.lineage, parent)
    question = Entry(
        id=f"{_prefix(given.first_run)}.input", message=UserMessage(content=start.input)
    )
    inputs = [*_history(given.first_run, start.history or ()), question]
    setup = Setup(
        preview=preview(UserMessage(content=start.input).text),
        inputs=[entry.id for entry in inputs],
        policy=agent.policy.overridden(start.policy),
        streaming=start.streaming,
        variables=start.variables,
        metadata=start.metadata,
        own_history=start.history is not None,
        **inherited,
    )
    turn = turns.create(
        tx,
        setup,
        id=turn_id,
        root_id=parent.root_id if parent else turn_id,
        parent_id=parent.id if parent else None,
        conversation_id=start.conversation_id,
        agent=agent.name,
        version=agent.version,
        first_run=given.first_run,
    )
    entries.add(tx, turn, *inputs)
    events.emit(tx, turn, TurnStarted(preview=setup.preview))
    return turn


def _as_child(
    tx: Transaction, start: TurnInput, agent: Hosted, lineage: Lineage, parent: Turn
) -> tuple[TurnInput, JsonObject]:
    spec = entries.get(tx, lineage.spec).value
    own = {name: getattr(agent.policy, name) for name in lineage.allowance}
    child = TurnInput(
        agent=start.agent,
        input=spec["input"],
        streaming=parent.setup.streaming,
        metadata=parent.setup.metadata,
        variables=parent.setup.variables | spec["variables"],
        policy={n: c if own[n] is None else min(c, own[n]) for n, c in lineage.allowance.items()},
    )
    return child, {"output_schema": spec["output_schema"]}


def _enter(
    tx: Transaction, turn: Turn, agent: Hosted, remembered: Sequence[Message] | None
) -> tuple[str | None, str | None]:
    """Its head, else the turn ahead of it. Neither, if it needs the `remembered` messages."""
    conversations.lock(tx, turn.conversation_id)
    turn.lock(tx)
    anchor = Entry(id=f"{_prefix(turn.first_run)}.0", kind="link", after=turn.setup.inputs)
    if entries.find(tx, anchor.id):
        return anchor.id, None
    if conversation := turn.conversation_id:
        if (first := conversations.first_in_line(tx, conversation)) not in (None, turn.id):
            return None, first
        earlier = conversations.enter(tx, turn, conversation)
        if agent.memory and not turn.setup.own_history:
            if remembered is None:
                return None, None
            entries.add(tx, turn, *(history := _history(turn.first_run, remembered)))
            anchor.after = [*(entry.id for entry in history), turn.question]
        elif earlier and not turn.setup.own_history:
            anchor.after = [earlier, turn.question]
    entries.add(tx, turn, anchor)
    turns.change(tx, turn, status="running")
    return anchor.id, None


def _prefix(first_run: str) -> str:
    return first_run.replace("-", "")[-20:]


def _history(first_run: str, messages: Sequence[Message]) -> list[Entry]:
    return [
        Entry(id=f"{_prefix(first_run)}.h{index}", message=message, given=True)
        for index, message in enumerate(messages)
    ]
