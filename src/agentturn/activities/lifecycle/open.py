"""Opening a turn: pin its agent, record its input and take its place in the conversation."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from temporalio import activity

from agentturn.activities.follow_ups.open import finish_opening, runtime_beginning
from agentturn.activities.lifecycle.backlog import Backlog
from agentturn.activities.lifecycle.follow_handoff import follow_handoff
from agentturn.activities.lifecycle.fork import fork_beginning
from agentturn.activities.lifecycle.memory_overlap import Remembered, compare
from agentturn.activities.lifecycle.recover import recover
from agentturn.activities.runtime.agents import AnyAgent
from agentturn.activities.runtime.chat_memory import (
    MemoryDown,
    load_messages,
    save_for_terminated,
    save_messages,
)
from agentturn.activities.runtime.runtime import HostedTurn, Runtime
from agentturn.activities.steering import is_steerable
from agentturn.agents.agent import Agent
from agentturn.agents.tools import client_tools
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import TurnStarted
from agentturn.contract.forks import ForkInput, turn_input
from agentturn.contract.internal import ids
from agentturn.contract.internal.payloads import Ending, Lineage, Opened, OpenInput
from agentturn.contract.messages import UserMessage
from agentturn.contract.turn import RuntimeInput, TurnInput, TurnResult
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.follow_ups import rows as follow_ups
from agentturn.journal.journal import JournalDown
from agentturn.journal.retention import pruning
from agentturn.journal.turns import conversations, entries, files, forks, sent_messages, turns
from agentturn.journal.turns.abandoned import end_if_abandoned
from agentturn.journal.turns.entries import Entry
from agentturn.journal.turns.turns import Audience, Setup, StoredTurn
from agentturn.log import log

_NEAR_THE_FRONT = 4


class _Busy(Exception):
    def __init__(self, active: str) -> None:
        self.active = active


class _Joined(Exception):
    def __init__(self, result: TurnResult) -> None:
        self.ending = Ending(status=result.status, reason=result.reason, into=result.into)


class _Invalid(AgentTurnError):
    pass


class _Taken(Exception):
    pass


@contextmanager
def _as_invalid() -> Iterator[None]:
    try:
        yield
    except AgentTurnError as error:
        raise _Invalid(str(error), code=error.code) from None


async def open_turn(runtime: Runtime, params: OpenInput, *, backlog: Backlog) -> Opened:
    turn_id, start = activity.info().workflow_id or "", params.start or {}
    if start.get("on_busy") in ("queue", "steer") and start.get("conversation_id"):
        await backlog.record_earlier(
            runtime.journal, turn_id, start, partial(_record_queued, runtime)
        )
    while True:
        try:
            hosted, head, behind = await _admit(runtime, params, turn_id)
        except _Taken:
            reason = f"The turn id {turn_id!r} has been used. Start the turn under a new id."
            return Opened(ending=Ending(code="turn_exists", reason=reason))
        except _Joined as joined:
            return Opened(ending=joined.ending)
        except _Invalid as error:
            return Opened(ending=Ending(code=error.code, reason=preview(str(error), 2000)))
        except _Busy as busy:
            if await end_if_abandoned(runtime.journal, activity.client(), busy.active):
                continue
            reason = (
                f"The conversation is busy with the turn {busy.active}. "
                'Wait for that turn, or start this one with on_busy set to "queue".'
            )
            return Opened(ending=Ending(code="conversation_busy", reason=reason))
        if not (behind and await end_if_abandoned(runtime.journal, activity.client(), behind)):
            break
    waiting = f"Queued behind the turn {behind}." if behind else None
    if not waiting:
        try:
            hosted = hosted if head else await follow_handoff(hosted)
            head = head or await _enter_with_memory(hosted)
            await save_messages(hosted, await _first_messages(hosted, head))
            log.info("turn opened", agent=hosted.turn.agent, version=hosted.turn.version)
        except MemoryDown as error:
            head, waiting = None, preview(str(error), 1000)
    turn = hosted.turn
    opened = Opened(
        turn_ref=runtime.turn_ref(turn),
        agent=turn.agent if turn.setup.first_agent else "",
        version=turn.version,
        model=hosted.model_label,
        policy=turn.setup.policy,
        tuning=runtime.tuning,
        head=[head] if head else [],
        patches=[forks.state_id(turn.first_run)] if turn.setup.forked_from else [],
        waiting=waiting,
        is_far_back=bool(behind) and await _is_far_back(hosted),
        joins=behind if behind and await _may_join(hosted, behind) else None,
    )
    opened = await finish_opening(hosted, opened, is_restored=bool(params.recovery))
    if params.recovery and head:
        return await recover(hosted, params.recovery, opened, runtime.audience(hosted.agent))
    return opened


async def _first_messages(hosted: HostedTurn, head: str | None) -> list[str]:
    """A fork's conversation is new, so its ChatMemory gets the whole copy."""
    if head and hosted.turn.setup.forked_from and await hosted.memory() is not None:
        return (await hosted.runtime.journal.read(entries.get, head)).after
    return [hosted.turn.question]


async def _is_far_back(hosted: HostedTurn) -> bool:
    """A turn that steers keeps looking, since it may join whichever turn is active by then."""
    turn = hosted.turn
    if turn.setup.steers or not turn.conversation_key:
        return False
    queue = await hosted.runtime.journal.read(conversations.queue, turn.conversation_key)
    return turn.id not in queue[:_NEAR_THE_FRONT]


async def _may_join(hosted: HostedTurn, active_id: str) -> bool:
    if not (hosted.turn.setup.steers and is_steerable(hosted.agent)):
        return False
    active = await hosted.runtime.journal.read(turns.find, active_id)
    return bool(active and sent_messages.may_join(hosted.turn, active.current))


async def _record_queued(runtime: Runtime, turn_id: str, params: OpenInput) -> None:
    """Record another turn. If it cannot open, it will say so itself."""
    try:
        await _admit(runtime, params, turn_id, enter=False)
    except JournalDown:
        raise
    except (_Busy, _Taken, AgentTurnError, ValueError):
        pass


async def _admit(
    runtime: Runtime, params: OpenInput, turn_id: str, *, enter: bool = True
) -> tuple[HostedTurn, str | None, str | None]:
    """Record the turn if it is new. Returns it, followed by what `_enter` returns."""
    journal = runtime.journal
    if params.start is None:
        if (queued := await journal.read(turns.find, turn_id)) is None:
            raise _Taken
        agent = await runtime.registry.get(queued.agent, queued.version, pinned=True)
    else:
        start = turn_input(params.start)
        is_pinned = isinstance(start, RuntimeInput) and start.version is not None
        agent = await runtime.registry.get(start.agent, start.version, pinned=is_pinned)
        _check_client_tools(start, agent)
    parent = await runtime.turn(params.lineage.parent) if params.lineage else None
    audience = parent.setup.audience if parent else runtime.audience(agent)

    def admit(tx: Transaction) -> tuple[StoredTurn, str | None, str | None]:
        if params.start is None and queued:
            return queued, *_enter(tx, queued, agent)
        conversations.lock(tx, _conversation_key(start))
        tx.lock(f"turn {parent.root_id if parent else turn_id}")
        if (turn := turns.find(tx, turn_id)) and turn.setup.refused:
            pruning.delete_roots(tx, [turn_id])
            turn = None
        turn = turn or _create(tx, turn_id, params, start, agent, parent, audience)
        if turn.first_run != params.first_run:
            raise _Taken
        return (turn, *_enter(tx, turn, agent)) if enter else (turn, None, None)

    turn, head, behind = await journal.write(admit)
    if turn.agent != agent.name:  # an earlier attempt has followed the conversation's handoff
        agent = await runtime.registry.get(turn.agent, turn.version, pinned=True)
    return HostedTurn(runtime, turn, agent), head, behind


def _check_client_tools(start: TurnInput, agent: AnyAgent) -> None:
    if not start.client_tools:
        return
    if not (isinstance(agent, Agent) and agent.client_tools):
        fault = f"{agent.name!r} takes no client_tools. Define it with Agent(client_tools=True)."
        raise _Invalid(fault, code="invalid_input")
    try:
        client_tools.as_tools(start.client_tools, agent._tools)
    except AgentTurnError as error:
        raise _Invalid(str(error), code=error.code) from None


async def _enter_with_memory(hosted: HostedTurn) -> str | None:
    turn, journal, remembered = hosted.turn, hosted.runtime.journal, None
    assert turn.conversation_key
    if (memory := await hosted.memory()) is not None and not turn.setup.own_history:
        await save_for_terminated(hosted)
        messages = await load_messages(memory, turn.conversation_key)
        remembered = await journal.read(compare, turn, messages)
    head, _ = await journal.write(_enter, turn, hosted.agent, remembered, is_prepared=True)
    return head


def _conversation_key(start: TurnInput) -> ids.ConversationKey | None:
    """Of the queue that it enters. A background call or a reminder enters none."""
    if isinstance(start, RuntimeInput) and start.kind != "follow_up":
        return None
    return ids.conversation(start.scope, start.conversation_id) if start.conversation_id else None


def _create(
    tx: Transaction,
    turn_id: str,
    params: OpenInput,
    start: TurnInput,
    agent: AnyAgent,
    parent: StoredTurn | None,
    audience: Audience | None,
) -> StoredTurn:
    conversation = _conversation_key(start)
    active = conversation and conversations.first_in_queue(tx, conversation)
    if active and start.on_busy == "reject":
        raise _Busy(active)
    if isinstance(start, ForkInput):
        with _as_invalid():
            inputs, setup = fork_beginning(tx, turn_id, params.first_run, start, agent)
    elif isinstance(start, RuntimeInput):
        with _as_invalid():
            inputs, setup = runtime_beginning(tx, turn_id, params.first_run, start, agent.policy)
    else:
        inputs, setup = _beginning(tx, params, start, agent, parent)
    setup.audience = (
        audience.without("after_turn") if audience and setup.background_of else audience
    )
    turn = turns.create(
        tx,
        setup,
        UserMessage(content=start.input).text if start.input else "",
        id=turn_id,
        root_id=parent.root_id if parent else turn_id,
        parent_id=parent.id if parent else None,
        conversation_key=conversation,
        scope=(parent or start).scope,
        started_by=(parent or start).started_by,
        agent=agent.name,
        version=agent.version,
        first_run=params.first_run,
    )
    entries.add(tx, turn, *inputs)
    _check_files(tx, turn, start)
    if setup.kind:
        follow_ups.adopt(tx, turn)
    if setup.forked_from:
        forks.note_origins(tx, turn, setup.forked_from.turn_id)
    events.emit(tx, turn, TurnStarted(preview=setup.preview, forked_from=setup.forked_from))
    return turn


def _check_files(tx: Transaction, turn: StoredTurn, start: TurnInput) -> None:
    """Call it once the turn uses its files, so that none can be pruned after the check."""
    try:
        files.check(tx, turn.scope, [start.input or "", *(m.content for m in start.history or ())])
    except AgentTurnError as error:
        if error.code != "invalid_input":
            raise
        raise _Invalid(str(error), code=error.code) from None


def _beginning(
    tx: Transaction, params: OpenInput, start: TurnInput, agent: AnyAgent, parent: StoredTurn | None
) -> tuple[list[Entry], Setup]:
    inherited: JsonObject = {}
    if params.lineage and parent:
        start, inherited = _as_child(tx, start, agent, params.lineage, parent)
    question = Entry(
        id=ids.opening(params.first_run, "input"),
        message=UserMessage(content=start.input),
        opens=True,
    )
    inputs = [*conversations.imported(params.first_run, start.history or ()), question]
    return inputs, Setup(
        preview=preview(UserMessage(content=start.input).text),
        inputs=[entry.id for entry in inputs],
        policy=agent.policy.overridden(start.policy),
        overrides=[start.policy] if start.policy else [],
        streaming=start.streaming,
        variables=start.variables,
        metadata=start.metadata,
        own_history=start.history is not None,
        steers=start.on_busy == "steer" and not start.policy and start.history is None,
        client_tools=start.client_tools,
        **inherited,
    )


def _as_child(
    tx: Transaction, start: TurnInput, agent: AnyAgent, lineage: Lineage, parent: StoredTurn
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
    inherited = {"earlier_starters": parent.setup.earlier_starters}
    return child, inherited | {"output_schema": spec["output_schema"]}


def _enter(
    tx: Transaction,
    turn: StoredTurn,
    agent: AnyAgent,
    remembered: Remembered | None = None,
    *,
    is_prepared: bool = False,
) -> tuple[str | None, str | None]:
    """Give the turn its first link, if it is first in its conversation's queue.

    Returns that link's id, and the id of the turn that it must wait for. Both are `None` if the
    conversation was handed off, or the agent has a ChatMemory. Then find the agent and load the
    messages outside the transaction, and call again with `is_prepared`.
    """
    conversations.lock(tx, turn.conversation_key)
    turn.lock(tx)
    record = turns.record_of(tx, turn.id) if turn.setup.steers else None
    if record and record.result and record.result.into:
        raise _Joined(record.result)
    anchor = Entry(id=ids.opening(turn.first_run, "0"), kind="link", after=turn.setup.inputs)
    if entries.find(tx, anchor.id):
        return anchor.id, None
    if turn.setup.forked_from:
        anchor.after = forks.opening(tx, turn)
    if conversation := turn.conversation_key:
        if (first := conversations.first_in_queue(tx, conversation)) not in (None, turn.id):
            return None, first
        row = conversations.find(tx, conversation)
        has_memory = agent.memory is not None and not turn.setup.own_history
        is_handed_off = turn.setup.first_agent or (row and conversations.is_handed_off(row, turn))
        if (has_memory or is_handed_off) and not is_prepared:
            return None, None
        if not turn.setup.own_history:
            earlier = [row.head] if row and row.head else []
            if remembered is not None:
                entries.add(
                    tx, turn, *(new := conversations.imported(turn.first_run, remembered.new))
                )
                earlier = [*remembered.kept, *(entry.id for entry in new)]
                anchor.loaded = remembered.loaded
            anchor.after = [*earlier, turn.question]
        conversations.enter(tx, turn, conversation)
    entries.add(tx, turn, anchor)
    turns.change(tx, turn, status="running")
    return anchor.id, None
