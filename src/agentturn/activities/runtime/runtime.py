"""What all of a worker's activities share."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import structlog
from temporalio import activity
from temporalio.service import RPCError

from agentturn.activities.runtime.agents import AnyAgent, Registry
from agentturn.activities.runtime.attempts import Attempts
from agentturn.activities.runtime.batch_schedule import BatchSchedule
from agentturn.activities.runtime.crash_count import Isolation, Runs
from agentturn.activities.runtime.lasting_results import results_of
from agentturn.agents.context import TurnContext
from agentturn.agents.memory import ChatMemory
from agentturn.agents.middleware import DELIVERED, Middleware, overrides
from agentturn.agents.schema.shape import Shape
from agentturn.agents.store import Backend, InMemory, Store
from agentturn.agents.tools.depends import Provider
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.internal.names import PROGRESS_KEY, UNDER_WAY_SIGNAL, UNKNOWN_AGENT
from agentturn.contract.internal.payloads import Tuning
from agentturn.contract.messages import Media, Message, ToolMessage
from agentturn.contract.money import Period, in_dollars
from agentturn.contract.turn import Usage
from agentturn.journal import requests
from agentturn.journal.db.errors import JournalBehind
from agentturn.journal.journal import Journal
from agentturn.journal.reports import spending
from agentturn.journal.store import InJournal
from agentturn.journal.turns import files, transcripts, turns
from agentturn.journal.turns.transcripts import TranscriptCache
from agentturn.journal.turns.turns import AT_OPENING, Audience, StoredTurn
from agentturn.models.base import Model
from agentturn.models.prices import Prices

T = TypeVar("T")
ACTIVITY_SLOTS = 2000  # a call that waits costs little but memory
_CACHED_TURNS = 256
_QUEUE_SECONDS = 30  # within the margin that the workflow adds to each activity's time-out


class ConcurrencyLimit:
    """Limits how many calls of one kind a worker has under way.

    A call that waits for its place holds an activity slot. Past `slots` it is turned away.
    """

    def __init__(self, limit: int | None, option: str, slots: int | None = None) -> None:
        self._places = asyncio.Semaphore(limit) if limit else None
        self._full = f"Waiting for room on a worker, which allows {option}={limit}."
        self._slots, self._taken = slots, 0

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        if self._taken == self._slots:
            reason = f"Waiting for room on a worker, which has {self._slots} such calls already."
            raise AgentTurnError(reason, code="worker_busy")
        self._taken += 1
        try:
            async with self._within_limit():
                yield
        finally:
            self._taken -= 1

    @asynccontextmanager
    async def _within_limit(self) -> AsyncIterator[None]:
        if self._places is None:
            yield
            return
        try:
            await asyncio.wait_for(self._places.acquire(), _QUEUE_SECONDS)
        except TimeoutError:
            raise AgentTurnError(self._full, code="worker_busy") from None
        try:
            yield
        finally:
            self._places.release()


@dataclass(kw_only=True)
class Runtime:
    journal: Journal
    registry: Registry
    middleware: Sequence[Middleware]
    overrides: Mapping[Provider, Provider]
    tuning: Tuning
    prices: Prices
    steps: ConcurrencyLimit
    tools: ConcurrencyLimit
    transcripts: TranscriptCache
    activity_slots: int
    count_given_up: Callable[[str, str], None] | None = None
    """Takes the agent and the method of a delivery."""
    delivering: Counter[str] = field(default_factory=Counter)
    """How many deliveries each layer of middleware has under way."""
    attempts: Attempts
    batch_schedule: BatchSchedule = field(default_factory=BatchSchedule)
    isolation: Isolation = field(default_factory=Isolation)
    state_locks: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary)
    """For each reply, lets one call at a time run again after a conflict over `ctx.state`."""
    is_replay: bool = False
    copied_store: Backend | None = None
    """What a replayed turn reads in place of the journal's store."""
    _turns: OrderedDict[int, StoredTurn] = field(default_factory=OrderedDict)
    _background: set[asyncio.Task[Any]] = field(default_factory=set)
    _held: set[asyncio.Task[Any]] = field(default_factory=set)

    def turn_ref(self, turn: StoredTurn) -> str:
        """Also keeps the turn at hand. Give it as it began."""
        self._turns[turn.key] = turn
        self._turns.move_to_end(turn.key)
        if len(self._turns) > _CACHED_TURNS:
            self._turns.popitem(last=False)
        return self.ref_of(turn)

    def ref_of(self, turn: StoredTurn) -> str:
        handoff = turn.handoff or (AT_OPENING if turn.setup.first_agent else None)
        return ids.turn_ref(self.journal.id, turn.key, turn.first_run, handoff)

    def audience(self, agent: AnyAgent, handoff: str | None = None) -> Audience | None:
        """Which notices the middleware of a root turn's agent wants."""
        layers = [*self.middleware, *agent.middleware]
        methods = [name for name in DELIVERED if any(overrides(layer, name) for layer in layers)]
        if not methods:
            return None
        return Audience(methods=methods, task_queue=activity.info().task_queue, handoff=handoff)

    def check_journal(self, journal_id: str) -> None:
        if journal_id != self.journal.id:
            raise AgentTurnError(
                f"This worker uses a different journal ({self.journal.where}) than the one that "
                "the turn started in. Give all workers the same AGENTTURN_DATABASE_URL.",
                code="wrong_journal",
            )

    async def turn(self, ref: str) -> StoredTurn:
        """The turn, with the agent that the workflow says has it."""
        (journal_id, key, run), handoff = ids.split_turn_ref(ref), ids.handoff_in(ref)
        self.check_journal(journal_id)
        # A journal that was restored from a backup gives its newer keys to other turns.
        turn = self._turns.get(key)
        if not (turn and turn.first_run.endswith(run) and turn.knows(handoff)):
            turn = await self.journal.read(turns.at, key)
        if not (turn and turn.first_run.endswith(run)):
            raise JournalBehind("it no longer has this turn")
        if not turn.knows(handoff):
            raise JournalBehind("it lacks a handoff of this turn")
        self.turn_ref(turn)
        turn = turn.after(handoff)
        structlog.contextvars.bind_contextvars(agent=turn.agent)
        return turn

    async def hosted(self, ref: str) -> "HostedTurn":
        turn = await self.turn(ref)
        return HostedTurn(
            self, turn, await self.registry.get(turn.agent, turn.version, pinned=True)
        )

    def runs(self, turn: StoredTurn, series: str) -> Runs:
        return Runs(self.journal, self.isolation, turn, series)

    def detach(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """A task that may outlive its activity."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    def hold(self, call: asyncio.Task[Any]) -> None:
        """For a call that waits for a person after its activity, until the worker stops."""
        self._held.add(call)
        call.add_done_callback(self._held.discard)

    async def drop_held_calls(self) -> None:
        for call in self._held:
            call.cancel()
        await asyncio.gather(*self._held, return_exceptions=True)


@dataclass(frozen=True)
class HostedTurn:
    """A turn, with the definition that it is pinned to."""

    runtime: Runtime
    turn: StoredTurn
    agent: AnyAgent

    @property
    def middleware(self) -> list[Middleware]:
        layers = [*self.runtime.middleware, *self.agent.middleware]
        return sorted(layers, key=lambda layer: layer.priority)

    @property
    def model_label(self) -> str:
        """What the Web UI calls its steps."""
        model = self.agent.model
        return preview(model.name if isinstance(model, Model) else model or self.agent.name, 60)

    async def memory(self) -> ChatMemory | None:
        """A conversation keeps its first agent's ChatMemory, whoever it is handed to."""
        turn = self.turn
        if turn.first_agent == turn.agent or not turn.conversation_key:
            return self.agent.memory
        try:
            return (await self.runtime.registry.get(turn.first_agent, None)).memory
        except AgentTurnError as error:
            if error.code != UNKNOWN_AGENT:
                raise
            return self.agent.memory

    @cached_property
    def output_shape(self) -> Shape | None:
        wanted = self.turn.setup.output_schema
        return self.agent._output_shape or (Shape(wanted, "The output") if wanted else None)

    def signal_under_way(self, index: int | None = None) -> None:
        """Tell a stalled workflow that work has begun, so that it stops reporting a wait."""
        workflow = activity.client().get_workflow_handle(self.turn.id)

        async def say() -> None:
            with suppress(RPCError):  # the activity's result will say the same
                await workflow.signal(UNDER_WAY_SIGNAL, {} if index is None else {"index": index})

        self.runtime.detach(say())

    async def _has_declined(self, account: str) -> bool:
        asked = await self.runtime.journal.read(requests.of_kind, self.turn, "sign_in")
        declined = (known.record for known in asked if known.record.status == "rejected")
        return any((request.arguments or {}).get("account") == account for request in declined)

    async def _spent(self, period: Period, level: int) -> float:
        if self.runtime.is_replay:
            return 0
        journal = self.runtime.journal
        if (picos := await journal.read(spending.total, self.turn, level, period)) is None:
            picos = await journal.write(spending.begin, self.turn, level, period)
        return in_dollars(picos)

    def context(
        self, head: Sequence[str], step: int, usage: Usage, state: JsonObject
    ) -> TurnContext:
        turn, runtime = self.turn, self.runtime
        has_client_tools = not turn.setup.first_agent or getattr(self.agent, "client_tools", False)

        async def history() -> list[Message]:
            found = await runtime.journal.read(transcripts.load, head, runtime.transcripts)
            return [
                entry.message for entry in found if entry.message and not entry.hidden_from_model
            ]

        async def read_file(file: Media) -> bytes:
            read, file_id = runtime.journal.read, file.file_id
            stored = await read(files.read, turn.scope, file_id) if file_id else None
            return files.content_of(file, stored)

        async def results(tool: str) -> list[ToolMessage]:
            found = await runtime.journal.read(transcripts.load, head, runtime.transcripts)
            return results_of(found, [tool])

        stored = runtime.copied_store or InJournal(runtime.journal, turn.scope, turn)
        return TurnContext(
            turn_id=turn.id,
            root_id=turn.root_id,
            parent_id=turn.parent_id,
            conversation_id=turn.conversation_id,
            scope=turn.scope,
            started_by=turn.started_by,
            agent=turn.agent,
            version=turn.version,
            metadata=turn.setup.metadata,
            variables=turn.setup.variables,
            step=step,
            usage=usage,
            state={name: value for name, value in state.items() if name != PROGRESS_KEY},
            is_follow_up=turn.setup.kind == "follow_up",
            store=Store(InMemory({}, stored) if runtime.is_replay else stored),
            is_replay=runtime.is_replay,
            _progress_state={name: state[name] for name in state.keys() & {PROGRESS_KEY}},
            _client_tools=turn.setup.client_tools if has_client_tools else (),
            _history=history,
            _results=results,
            _spent=self._spent,
            _has_declined=self._has_declined,
            _read_file=read_file,
        )


def current_run() -> str:
    return activity.info().workflow_run_id or ""
