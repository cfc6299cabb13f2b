"""The client: all that a caller can do. Longer work is in the file for its topic."""

import copy
from collections.abc import AsyncIterator, Callable, Collection
from datetime import date, datetime, timedelta
from os import PathLike
from typing import Any, Self, Unpack

from temporalio.client import Client

from agentturn.agents.definition import Definition
from agentturn.agents.schema.shape import Shape
from agentturn.agents.store import Store
from agentturn.cases.case import Case
from agentturn.cases.export import export
from agentturn.cases.redact import redacted
from agentturn.client import (
    deferred_results,
    files,
    follow_ups,
    lists,
    messages,
    pruning,
    reports,
    workers,
)
from agentturn.client.decisions import Decisions
from agentturn.client.erasure import Erasure
from agentturn.client.errors import bad_input
from agentturn.client.handle import TurnHandle
from agentturn.client.overview import overview
from agentturn.client.recovery import Recovery
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.client.scoped_temporal import confined
from agentturn.client.send_order import SendOrder
from agentturn.client.starting import Starter
from agentturn.client.unopened import unopened
from agentturn.client.views import Found, MessageDetails, TurnOverview, UnopenedTurn, UnreadMessage
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal import ids
from agentturn.contract.messages import Media, Message
from agentturn.contract.records import (
    AgentRecord,
    AuditRecord,
    ConversationRecord,
    Erased,
    GroupBy,
    Page,
    PendingFollowUp,
    RequestRecord,
    TimelineItem,
    TurnRecord,
    UsageRecord,
)
from agentturn.contract.recovery import AffectedTurn
from agentturn.contract.requests import DecisionFields, DecisionOutcome, Request
from agentturn.contract.scopes import narrowed
from agentturn.contract.start import Input, StartOptions, checked_turn_id
from agentturn.contract.store import StoreRecord
from agentturn.contract.turn import Output, RunResult
from agentturn.journal import requests, store
from agentturn.journal.db import tables
from agentturn.journal.reports.search import CONVERSATIONS, REQUESTS, TURNS, scopes
from agentturn.journal.requests import remembered
from agentturn.journal.turns import conversations, hosted_agents, model_requests, transcripts, turns
from agentturn.models.base import ModelRequest
from agentturn.settings import Settings
from agentturn.teams import trace
from agentturn.teams.assignments import Report


class TurnClient:
    """Starts turns, reads them and answers their requests.

    Only events and the methods from `fork` on need the journal. The rest need Temporal alone.
    `task_queue` and `database_url` default to `AGENTTURN_TASK_QUEUE` and `AGENTTURN_DATABASE_URL`.
    """

    def __init__(
        self, temporal: Client, *, task_queue: str | None = None, database_url: str | None = None
    ) -> None:
        settings = Settings()
        self.temporal = temporal
        """Temporal's client. In a scoped client, it finds only the workflows of that scope."""
        self.scope = ""
        """Only the turns within it exist for this client. The empty scope contains all others."""
        self.task_queue = task_queue or settings.task_queue
        """Where it starts turns."""
        self._unscoped_temporal = temporal
        self._journal = ScopedJournal(temporal, database_url or settings.database_url)
        self._send_order = SendOrder()

    def scoped(self, scope: str) -> Self:
        """A client that starts its turns in `scope`, and sees only the turns within it.

        `scope` is a whole path, within this client's own. Both clients share their connections.
        """
        twin = copy.copy(self)
        twin.scope = narrowed(self.scope, scope)
        twin.temporal = confined(self._unscoped_temporal, scope)
        twin._journal = self._journal.scoped(scope)
        return twin

    def for_polling(self, seconds: float) -> Self:
        """A client for pages that refresh often, which shares this one's connections.

        Lists ask Temporal whether each open turn was terminated. Its own ask once in `seconds`.
        """
        twin = copy.copy(self)
        twin._journal = copy.copy(self._journal)
        twin._journal.recheck_seconds = seconds
        return twin

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Close its connections to the journal."""
        await self._journal.close()

    async def start(
        self,
        agent: str | Definition[Output],
        input: Input,
        *,
        turn_id: str | None = None,
        digest: str | None = None,
        **options: Unpack[StartOptions],
    ) -> TurnHandle[Output]:
        """Start a turn. Given the agent itself, it pins that version and types the output.

        A used `turn_id` is refused. To make a retry safe, add a `digest` of what was asked for:
        the same id and digest give the first turn again, and another digest raises `key_reused`.
        """
        return await self._starter(turn_id, digest).start(agent, input, options)

    async def run(
        self,
        agent: str | Definition[Output],
        input: Input,
        *,
        turn_id: str | None = None,
        **options: Unpack[StartOptions],
    ) -> RunResult[Output]:
        """Start a turn, and wait until it ends or needs a person."""
        return await (await self.start(agent, input, turn_id=turn_id, **options)).wait()

    def get(self, turn_id: str, *, output: type[Output] | None = None) -> TurnHandle[Output]:
        """Reattach to a turn. `output` is the type to give its answer."""
        shape = Shape(output, "The output") if output else None
        return TurnHandle(self.temporal, self._journal, checked_turn_id(turn_id), shape)

    async def fork(
        self,
        turn_id: str,
        step: int | None = None,
        input: Input | None = None,
        agent: str | Definition[Output] | None = None,
        *,
        fork_id: str | None = None,
        digest: str | None = None,
        **options: Unpack[StartOptions],
    ) -> TurnHandle[Output]:
        """Start a turn from a copy of another after `step`, by default its last whole one.

        `input` follows the copy, and `agent` replaces the source's. `fork_id` is the new turn's id,
        and `digest` is as for `start`.
        """
        return await self._starter(fork_id, digest).fork(turn_id, step, input, agent, options)

    async def upload(
        self, file: bytes | PathLike[str], media_type: str | None = None, *, name: str | None = None
    ) -> Media:
        """Store a file of up to 50 MB. The result refers to it in any message of this exact scope.

        `name` defaults to a path's own, and `media_type` to that of the name's suffix.
        """
        return await files.upload(self.temporal, self._journal, file, media_type, name)

    async def read_file(self, file: Media) -> bytes:
        """The content of a message's file, whether that is stored or inline."""
        return await files.read(self._journal, file)

    async def inbox(
        self,
        *,
        status: str | None = "open",
        kind: str | None = None,
        agent: str | None = None,
        root_id: str | None = None,
        role: str | None = None,
        roles: Collection[str] | None = None,
        search: str = "",
        count: bool = False,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Found[RequestRecord]:
        """Requests across all turns. With `roles`, those that a holder of these may decide.

        `search` is an id, or words or parts of words that must all occur. It or `count` adds the
        page's `total`.
        """
        wanted = {
            "status": status,
            "kind": kind,
            "agent": agent,
            "root_id": root_id,
            "role": role,
            "roles": roles,
        }
        return await lists.find(self._journal, REQUESTS, wanted, search, count, cursor, limit)

    async def request(self, request_id: str) -> RequestRecord:
        """A request, and what became of it."""
        if known := await self._journal.read(requests.find, request_id):
            return known.record
        raise AgentTurnError(f"There is no request {request_id}.", code="not_found")

    async def decide(
        self, request_id: str, action: str, *, by: str, **fields: Unpack[DecisionFields]
    ) -> DecisionOutcome:
        """Send `approve`, `reject` or `submit`, with its fields, to whichever turn has a request.

        Unlike a handle, it queues nothing for a request that is closed or has a decision queued.
        """
        body = {**fields, "request_id": request_id, "by": by}
        return await Decisions(self.temporal, self._journal).send(None, action, body)

    async def complete(
        self,
        deferred_id: str,
        *,
        result: Any = ...,
        error: str | None = None,
        by: str = "callback",
        command_id: str | None = None,
    ) -> DecisionOutcome:
        """Give a deferred call its `result`, or an `error`.

        Only the first answer counts. It may come even before the tool has returned.
        """
        action, fields = deferred_results.as_decision(deferred_id, result, error)
        return await self.decide(deferred_id, action, by=by, command_id=command_id, **fields)

    async def request_or_hold(
        self,
        request_id: str,
        action: str,
        *,
        by: str,
        roles: Collection[str] | None,
        **fields: Unpack[DecisionFields],
    ) -> Request | DecisionOutcome:
        """The request, for a service that checks a person's roles before it calls `decide`.

        A deferred call has no request until its tool has returned. Until then the decision is
        held, and counts only if the tool names one of `roles` (`None` is all). It then gives
        the outcome.
        """
        found = None
        if ids.split_deferred(request_id):
            body = {**fields, "request_id": request_id, "action": action, "by": by}
            found = await deferred_results.hold(self._journal, body, roles)
        return found or await self.request(request_id)

    async def forget(self, conversation_id: str, key: str) -> int:
        """Revoke the approvals that a conversation remembers under a key. Returns how many."""
        return await self._journal.write(
            remembered.forget, self._conversation(conversation_id), key
        )

    def audit(
        self, *, since: datetime | None = None, until: datetime | None = None
    ) -> AsyncIterator[AuditRecord]:
        """Every decision and expiry from `since` and before `until`, oldest request first.

        It reads a batch at a time. A time without a zone is in UTC.
        """
        return reports.audit_records(self._journal, since, until)

    async def turns(
        self,
        *,
        status: str | None = None,
        agent: str | None = None,
        conversation_id: str | None = None,
        search: str = "",
        for_customer: bool = False,
        count: bool = False,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Found[TurnRecord]:
        """Root turns, newest first. `search` and `count` are as for `inbox`.

        With `for_customer`, a search leaves out who started a turn and why it failed.
        """
        key = None if conversation_id is None else self._conversation(conversation_id)
        wanted = {"status": status, "agent": agent, "conversation_key": key}
        return await lists.find(
            self._journal, TURNS, wanted, search, count, cursor, limit, for_customer
        )

    async def unopened(self) -> list[UnopenedTurn]:
        """The turns that no worker has opened, of the latest 100 that run on its task queue."""
        return await unopened(self._unscoped_temporal, self._journal, self.task_queue)

    async def overview(self, turn_id: str) -> TurnOverview:
        """Where a turn stands, with its open requests and its descendants. It needs no worker."""
        return await overview(self.temporal, self._journal, turn_id)

    async def tree(self, turn_id: str) -> list[TurnRecord]:
        """A turn and then its descendants, in the order in which they started."""
        return await lists.tree(self._journal, turn_id)

    async def trace(self, turn_id: str) -> list[Report]:
        """What a team's members were asked and what came of it, in order. Empty for an agent."""
        turn = await self._journal.read(turns.get, turn_id)
        return trace.reports(await self._journal.read(transcripts.of_turn, turn))

    async def export(self, turn_id: str, *, redact: Callable[[str], str] | None = None) -> Case:
        """A turn as a case to replay. `redact` maps each of its strings but ids and names."""
        case = await self._journal.read(export, checked_turn_id(turn_id))
        return redacted(case, redact) if redact else case

    async def timeline(
        self,
        *,
        conversation_id: str | None = None,
        turn_id: str | None = None,
        after: str | None = None,
        cursor: str | None = None,
        limit: int = 100,
    ) -> Page[TimelineItem]:
        """The latest messages and request cards, oldest first. `next` leads to earlier ones.

        For a turn, `after` leaves out the item with that id and those before it.
        """
        if turn_id is not None and conversation_id is None:
            wanted = conversations.of_turn(turn_id, after)
        elif conversation_id is not None and turn_id is None and after is None:
            wanted = tables.turns.c.conversation_key == self._conversation(conversation_id)
        else:
            raise bad_input("Give either conversation_id or turn_id. `after` needs turn_id.")
        return await self._journal.read(conversations.timeline, wanted, cursor, limit)

    async def message(self, message_id: str) -> Message:
        """The whole of a message that an event or a turn's `input_id` names."""
        return (await self.message_details(message_id)).message

    async def message_details(self, message_id: str) -> MessageDetails:
        """A message, whether a chat would show it, and the traceback of a tool that raised."""
        return await self._journal.read(messages.details, message_id)

    async def model_request(self, turn_id: str, step: int) -> ModelRequest:
        """What the model was sent in a step, after middleware. The first step is 1.

        It raises `not_recorded` if the step asked no model, or an earlier release ran it.
        """
        if type(step) is not int:
            raise bad_input(f"A step is a whole number from 1, not {step!r}.")
        return await self._journal.read(model_requests.read, checked_turn_id(turn_id), step)

    async def authors(self, turn_id: str) -> dict[str, str]:
        """Who wrote each of a turn's user messages that has a name, by the message's id."""
        return await self._journal.read(messages.authors, turn_id)

    async def unread(self, *turn_ids: str) -> list[UnreadMessage]:
        """For each open turn, the latest ten messages that it has not read, and ten queued ones."""
        return await self._journal.read(messages.unread, list(turn_ids))

    async def conversations(
        self,
        *,
        conversation_id: str | None = None,
        search: str = "",
        for_customer: bool = False,
        count: bool = False,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Found[ConversationRecord]:
        """A page of conversations, the most recently used first.

        A search finds the conversations that have a matching turn.
        """
        wanted = {"key": None if conversation_id is None else self._conversation(conversation_id)}
        return await lists.find(
            self._journal, CONVERSATIONS, wanted, search, count, cursor, limit, for_customer
        )

    async def has_conversation(self, conversation_id: str) -> bool:
        """Whether a turn has begun in it. A turn that was refused is listed, but does not count."""
        key = self._conversation(conversation_id)
        return await self._journal.read(conversations.find, key) is not None

    async def follow_ups(self, conversation_id: str) -> list[PendingFollowUp]:
        """A conversation's pending background calls and reminders, oldest first.

        To cancel one, cancel the turn that its `turn_id` names.
        """
        key = self._conversation(conversation_id)
        return await follow_ups.listing(self._unscoped_temporal, self._journal, key)

    async def delete_conversation(self, conversation_id: str) -> int:
        """Remove a conversation and its forks. Returns how many turns were removed.

        Its pending background calls and reminders are cancelled first. The audit and usage stay.
        """
        key = self._conversation(conversation_id)
        return await pruning.delete_conversation(self._unscoped_temporal, self._journal, key)

    async def prune(
        self, older_than: timedelta, *, audit_older_than: timedelta | None = None
    ) -> int:
        """Remove root turns that ended longer ago, with their descendants. Returns how many.

        Their audit and usage stay, unless they ended longer ago than `audit_older_than`.
        """
        return await pruning.prune(self._journal, older_than, audit_older_than)

    async def erase(self, conversation_id: str | None = None) -> Erased:
        """Delete this scope's turns, or one conversation's, from the journal and from Temporal.

        A scope's store goes too, and open turns are terminated.
        If it fails midway, call it again.
        """
        if conversation_id is None and not self.scope:
            fault = "To erase, give a scope or a conversation_id. The empty scope holds every turn."
            raise bad_input(fault)
        key = None if conversation_id is None else self._conversation(conversation_id)
        return await Erasure(self._unscoped_temporal, self._journal, key).run(self.task_queue)

    async def recover(self, *turn_ids: str, settle: bool = False) -> list[AffectedTurn]:
        """The turns on which Temporal and the journal disagree, after either was restored.

        It looks at the root turns that `turn_ids` names, or else at all. Only `settle` changes any.
        """
        if self.scope:
            fault = "A restore affects every scope. Recover with a client that has none."
            raise bad_input(fault)
        recovery = Recovery(self.temporal, self._journal, await self._journal.whole())
        return await recovery.run(self.task_queue, list(map(checked_turn_id, turn_ids)), settle)

    async def usage(
        self,
        group_by: GroupBy = "scope",
        *,
        since: date | None = None,
        until: date | None = None,
        agents: Collection[str] | None = None,
    ) -> list[UsageRecord]:
        """What model calls have used and cost, from the UTC day `since` to the one before `until`.

        A child's calls count under its own agent. With `agents`, only theirs count.
        """
        return await reports.usage_report(self._journal, group_by, since, until, agents)

    @property
    def store(self) -> Store:
        """The values of exactly this client's scope, which its turns have as `ctx.store`."""
        return Store(store.InJournal(self._journal, self.scope))

    async def stored(
        self, *, search: str = "", cursor: str | None = None, limit: int = 50
    ) -> Found[StoreRecord]:
        """The stores of this scope and of all within it, the newest key first.

        Each word of `search` must occur in a value's scope or key.
        """
        page, total = await self._journal.read(store.find, search, cursor, limit)
        return Found(items=page.items, next=page.next, total=total)

    async def agents(self) -> list[AgentRecord]:
        """The agents that workers have announced."""
        return await self._journal.read(hosted_agents.listing)

    async def hosted_agents(self) -> set[str] | None:
        """The names of those whose worker is polling now. `None` if Temporal does not answer."""
        return await workers.hosted_agents(self.temporal, self._journal, self.task_queue)

    async def workers_keep_up(self) -> bool:
        """Whether a worker polls its task queue, and no work has waited there for five seconds."""
        return await workers.are_keeping_up(self.temporal, self.task_queue)

    async def scopes(self, prefix: str = "") -> list[str]:
        """The first 50 scopes with turns or stored values that start with `prefix`, in order."""
        return await self._journal.read(scopes, prefix)

    def _conversation(self, conversation_id: str) -> ids.ConversationKey:
        """A start strips the id's outer spaces, so a look-up does too."""
        return ids.conversation(self.scope, str(conversation_id).strip())

    def _starter(self, turn_id: str | None, digest: str | None) -> Starter:
        return Starter(
            self.temporal, self._journal, self.task_queue, self._send_order, turn_id, digest
        )
