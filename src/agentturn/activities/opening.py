"""Opening a turn: pin its agent, record its input and take its place in the conversation."""

from collections.abc import Sequence
from itertools import takewhile
from operator import eq

import structlog
from temporalio import activity

from agentturn.activities.registry import Hosted
from agentturn.activities.remembering import MemoryDown, recall, remember
from agentturn.activities.runtime import Runtime, Scene
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.events import TurnStarted
from agentturn.contract.messages import Message, UserMessage
from agentturn.contract.protocol import Ending, Lineage, Opened, OpenInput
from agentturn.contract.turn import TurnInput
from agentturn.journal import conversations, entries, events, transcripts, turns
from agentturn.journal.abandoned import end_if_abandoned
from agentturn.journal.entries import Entry
from agentturn.journal.transaction import Transaction
from agentturn.journal.turns import Setup, Turn
from agentturn.models.base import Model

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
    waiting = f"Queued behind the turn {behind}." if behind else None
    if not waiting:
        try:
            head = head or await _enter_with_memory(scene)
            await remember(scene, [turn.question])
            log.info("turn opened", agent=turn.agent, version=turn.version)
        except MemoryDown as error:
            head, waiting = None, preview(str(error), 1000)
    return Opened(
        turn=runtime.address(turn),
        version=turn.version,
        model=preview(model.name if isinstance(model, Model) else model or turn.agent, 60),
        policy=turn.setup.policy,
        tuning=runtime.tuning,
        head=[head] if head else [],
        waiting=waiting,
    )


async def _clear(runtime: Runtime, turn_id: str) -> bool:
    """End a turn that holds a conversation although its workflow is gone."""
    return await end_if_abandoned(runtime.journal, activity.client(), turn_id)


async def _admit(
    runtime: Runtime, given: OpenInput, turn_id: str
) -> tuple[Scene, str | None, str | None]:
    """The turn, with what `_enter` says of it."""
    journal = runtime.journal
    if given.start is None:
        if (queued := await journal.read(turns.find, turn_id)) is None:
            raise _Taken
        agent = await runtime.registry.get(queued.agent, queued.version, pinned=True)
    else:
        start = TurnInput.model_validate(given.start)
        agent = await runtime.registry.get(start.agent, start.version)
    parent = await runtime.turn(given.lineage.parent) if given.lineage else None

    def admit(tx: Transaction) -> tuple[Turn, str | None, str | None]:
        if given.start is None and queued:
            return queued, *_enter(tx, queued, agent, None)
        conversations.lock(tx, start.conversation_id)
        tx.lock(f"turn {parent.root_id if parent else turn_id}")
        turn = turns.find(tx, turn_id) or _create(tx, turn_id, given, start, agent, parent)
        if turn.first_run != given.first_run:
            raise _Taken
        return turn, *_enter(tx, turn, agent, None)

    turn, head, behind = await journal.write(admit)
    return Scene(runtime, turn, agent), head, behind


async def _enter_with_memory(scene: Scene) -> str | None:
    turn, agent = scene.turn, scene.agent
    assert agent.memory is not None and turn.conversation_id
    remembered = await recall(agent.memory, turn.conversation_id)
    head, _ = await scene.runtime.journal.write(_enter, turn, agent, remembered)
    return head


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
        id=f"{_prefix(given.first_run)}.input", message=UserMessage(content=start.input), opens=True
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
        if not turn.setup.own_history:
            earlier = [head] if (head := conversations.head(tx, conversation)) else []
            if agent.memory is not None:
                if remembered is None:
                    return None, None
                earlier = _as_remembered(tx, turn, earlier, remembered)
            anchor.after = [*earlier, turn.question]
        conversations.enter(tx, turn, conversation)
    entries.add(tx, turn, anchor)
    turns.change(tx, turn, status="running")
    return anchor.id, None


def _as_remembered(
    tx: Transaction, turn: Turn, head: list[str], remembered: Sequence[Message]
) -> list[str]:
    """Entries for a memory's messages. Those that the journal has are not stored a second time.

    A memory that gives back all it was given leads on from `head`, and so keeps the window's cut.
    """
    had = [e for e in transcripts.load(tx, head, whole=True) if e.listed or e.given]
    same = len(list(takewhile(bool, map(eq, (e.message for e in had), remembered))))
    entries.add(tx, turn, *(new := _history(turn.first_run, remembered[same:])))
    kept = head if same == len(had) else [entry.id for entry in had[:same]]
    return [*kept, *(entry.id for entry in new)]


def _prefix(first_run: str) -> str:
    return first_run.replace("-", "")[-20:]


def _history(first_run: str, messages: Sequence[Message]) -> list[Entry]:
    return [
        Entry(
            id=f"{_prefix(first_run)}.h{index}",
            message=message,
            given=True,
            opens=message.role == "user" and not message.hidden,
        )
        for index, message in enumerate(messages)
    ]
