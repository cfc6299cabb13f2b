"""The journal as one scope sees it. It is opened only when something needs it."""

import asyncio
import copy
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from functools import partial
from typing import Concatenate, ParamSpec, Self, TypeVar

from temporalio.client import Client
from temporalio.service import RPCError

from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event
from agentturn.contract.records import TurnRecord
from agentturn.journal import pairing
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.events import events
from agentturn.journal.journal import Journal
from agentturn.journal.turns import turns, waiting
from agentturn.journal.turns.abandoned import end_abandoned
from agentturn.journal.turns.turns import StoredTurn
from agentturn.workflow_status import find_status

P = ParamSpec("P")
T = TypeVar("T")
_CHECK_SECONDS = 2


class ScopedJournal:
    def __init__(self, temporal: Client, url: str) -> None:
        self._temporal = temporal
        self._url = url
        self.scope = ""
        self.recheck_seconds = 0.0  # see `TurnClient.for_polling`
        self._journals: list[Journal] = []  # at most one, which its scoped copies share
        self._creating = threading.Lock()  # threads with loops of their own may share a client
        self._next_check: dict[str, float] = {}  # when Temporal may next be asked about a turn
        self._paused: set[str] = set()  # the turns that Temporal last said were paused there

    def scoped(self, scope: str) -> Self:
        twin = copy.copy(self)
        twin.scope = scope
        return twin

    async def whole(self) -> Journal:
        """The journal with all its scopes. Only `read` and `write` keep to this one."""
        with self._creating:
            if not self._journals:
                codec = self._temporal.data_converter.payload_codec
                self._journals.append(Journal(self._url, codec))
        [journal] = self._journals
        if not journal.id:
            await journal.open(migrate=False)
        return journal

    async def read(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await (await self.whole()).read(lambda tx: work(self._confined(tx), *args, **kwargs))

    async def write(
        self, work: Callable[Concatenate[Transaction, P], T], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await (await self.whole()).write(
            lambda tx: work(self._confined(tx), *args, **kwargs)
        )

    async def read_shared(self, work: Callable[[Transaction], T], key: Hashable) -> T:
        """Reads that are due together share a transaction, and those with one `key` a result."""
        shared = (await self.whole()).shared_reads
        found: T = await shared.run(lambda tx: work(self._confined(tx)), (self.scope, key))
        return found

    async def events_after(self, turn: StoredTurn, cursor: int) -> list[Event]:
        """Readers that are due together share a statement."""
        shared, reader = (await self.whole()).new_events, events.Reader(self.scope, turn, cursor)
        found: list[Event] = await shared.run(reader, (self.scope, turn.root_key, cursor))
        return found

    async def goes_on_by_itself(self, turn_id: str) -> bool:
        """False if unsure, as for a client that has no journal."""
        look = partial(waiting.goes_on_by_itself, turn_id=turn_id)
        with suppress(AgentTurnError, TimeoutError):
            async with asyncio.timeout(_CHECK_SECONDS):
                return await self.read_shared(look, ("goes on", turn_id))
        return False

    def _confined(self, tx: Transaction) -> Transaction:
        tx.scope = self.scope
        return tx

    async def close(self) -> None:
        for journal in self._journals:
            await journal.close()

    async def is_id_used(self, turn_id: str) -> bool:
        """Whether any scope has such a turn, which Temporal may have forgotten. False if unsure."""
        with suppress(AgentTurnError, RPCError, TimeoutError):
            async with asyncio.timeout(_CHECK_SECONDS):
                journal = await self.whole()
                if await journal.read(turns.recorded, [turn_id]):
                    return await pairing.is_paired(journal, self._temporal)
        return False

    async def note_request(self, turn_id: str, requested: str | None) -> None:
        """Record a pause or a cancel, so that an overview shows it even while no worker runs.

        Temporal has the command already, so a failure to record it is ignored.
        """
        with suppress(AgentTurnError, TimeoutError):
            async with asyncio.timeout(_CHECK_SECONDS):
                await self.write(turns.note_request, turn_id, requested)

    async def reconcile(self, open_turns: Iterable[str], every: float = 0) -> bool:
        """A terminated workflow cannot record its end, so record it. Returns whether any had ended.

        With `every`, Temporal is asked about a turn once in that many seconds, whoever calls.
        """
        due = set(open_turns)
        if every:
            now = time.monotonic()
            for turn, until in self._next_check.copy().items():
                if until <= now:
                    self._next_check.pop(turn, None)
            due -= self._next_check.keys()
            self._next_check |= dict.fromkeys(due, now + every)
        return any(await asyncio.gather(*map(self._reconcile, due)))

    def with_temporal_pause(self, record: TurnRecord) -> TurnRecord:
        """A workflow that is paused in Temporal cannot record that, so add what `reconcile` saw."""
        is_paused = record.turn_id in self._paused and not record.ended_at
        return record.model_copy(update={"status": "paused"}) if is_paused else record

    async def _reconcile(self, turn_id: str) -> bool:
        journal = await self.whole()
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                status = await find_status(self._temporal, turn_id)
                is_paused = status and status.state == "paused"
                (self._paused.add if is_paused else self._paused.discard)(turn_id)
                if status and status.is_open:
                    return False
                return await end_abandoned(journal, self._temporal, turn_id, status)
        except (RPCError, TimeoutError):  # the journal can be read while Temporal is down
            return False
