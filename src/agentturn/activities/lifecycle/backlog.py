"""Keeps a conversation's turns in the order in which they were sent.

Temporal hands turns to workers in no order. So a turn first records those that were sent to its
conversation before it, and that no worker has opened yet. Its client names the last of them. A
turn that opens late also looks in Temporal's list, which has those of other clients.
"""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from weakref import WeakValueDictionary

from pydantic_core import to_json
from temporalio import activity
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionDescription
from temporalio.service import RPCError

from agentturn.contract.base import JsonObject, nested_deeper
from agentturn.contract.internal import ids
from agentturn.contract.internal.names import AFTER_MEMO
from agentturn.contract.internal.payloads import OpenInput
from agentturn.contract.limits import MAX_INPUT_BYTES, MAX_NESTING
from agentturn.contract.turn import TurnInput
from agentturn.journal.journal import Journal
from agentturn.journal.turns import turns, waiting
from agentturn.journal.workflow_history import start_of
from agentturn.log import log
from agentturn.workflow_status import LIST_LAG, find_status, pages, status_of, turns_query

_LATE = timedelta(seconds=1)
_STARTING_UP = timedelta(seconds=5)
_MOST_LISTED = 5000
_PAGE = 200
_AT_ONCE = 50
_EVER = datetime.min.replace(tzinfo=UTC)


class _Unopened(NamedTuple):
    started_at: datetime
    turn_id: str
    conversation: str | None


class Backlog:
    def __init__(self) -> None:
        self._polling_by = datetime.now(UTC) + _STARTING_UP
        self._lock = asyncio.Lock()
        self._recording: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
        self._unopened: dict[str, _Unopened] = {}
        self._complete_from = self._complete_until = _EVER
        """A turn that was sent between these times finds all its earlier ones in `_unopened`."""

    async def record_earlier(
        self,
        journal: Journal,
        turn_id: str,
        start: JsonObject,
        record: Callable[[str, OpenInput], Awaitable[None]],
    ) -> None:
        """Have the conversation's earlier turns that the journal lacks recorded, oldest first."""
        client, conversation = activity.client(), _conversation(start)
        try:
            own = (await status_of(client, turn_id)).description
            is_late = own.start_time <= max(self._polling_by, datetime.now(UTC) - _LATE)
            async with self._recording.setdefault(conversation, asyncio.Lock()):
                if await journal.read(turns.recorded, [turn_id]):
                    return
                earlier = await _named_before(client, journal, own, conversation)
                earlier |= (
                    await self._listed(client, journal, own, conversation) if is_late else set()
                )
                recorded = await journal.read(turns.recorded, [other.turn_id for other in earlier])
                for other in sorted(earlier):
                    if other.turn_id in recorded:
                        continue
                    recorded.add(other.turn_id)
                    status = await find_status(client, other.turn_id)
                    if (
                        status
                        and status.is_open
                        and (params := await _input_of(client, other.turn_id))
                    ):
                        await record(other.turn_id, params)
        except RPCError as error:
            log.warning("cannot list earlier turns, so this one may pass them", error=str(error))

    async def _listed(
        self, client: Client, journal: Journal, own: WorkflowExecution, conversation: str | None
    ) -> set[_Unopened]:
        async with self._lock:
            if not self._complete_from <= own.start_time <= self._complete_until:
                await self._list(client, journal, own)
        return {
            other
            for other in self._unopened.values()
            if other.conversation == conversation and other.started_at < own.start_time
        }

    async def _list(self, client: Client, journal: Journal, own: WorkflowExecution) -> None:
        """Reads from the newest turn back, as far as an earlier listing or the start of the wait.

        A turn that opened on time shows that workers ran then, and so that the wait began later.
        """
        began, unopened, complete_from = datetime.now(UTC), [], _EVER
        query = turns_query(own.task_queue, only_open=True)
        async for page in pages(client, query, size=_PAGE, most=_MOST_LISTED):
            opened = await journal.read(waiting.opened_at, [found.id for found in page])
            unopened += (new := [found for found in page if found.id not in opened])
            oldest = min((found.start_time for found in page), default=began)
            if self._complete_from <= own.start_time and oldest < self._complete_until:
                complete_from = self._complete_from
                break
            on_time = [f.start_time for f in page if _is_on_time(f, opened.get(f.id))]
            if on_time and not new and min(on_time) < own.start_time:
                complete_from = min(on_time)
                break

        async def note(found: WorkflowExecution) -> None:
            if found.id not in self._unopened:
                params = await _input_of(client, found.id)
                conversation = _conversation(params.start) if params and params.start else None
                self._unopened[found.id] = _Unopened(found.start_time, found.id, conversation)

        for turn_id in await journal.read(turns.recorded, list(self._unopened)):
            del self._unopened[turn_id]
        for turn_id in list(self._unopened)[:-_MOST_LISTED]:  # some are never recorded
            del self._unopened[turn_id]
        for first in range(0, len(unopened), _AT_ONCE):
            await asyncio.gather(*map(note, unopened[first : first + _AT_ONCE]))
        self._complete_from, self._complete_until = complete_from, began - LIST_LAG


def _is_on_time(turn: WorkflowExecution, opened_at: float | None) -> bool:
    return abs((opened_at or 0) - turn.start_time.timestamp()) < _LATE.total_seconds()


async def _named_before(
    client: Client, journal: Journal, turn: WorkflowExecutionDescription, conversation: str | None
) -> set[_Unopened]:
    """Follows each start to the one that its client sent before, as far as a recorded one."""
    found: dict[str, _Unopened] = {}
    while (before := await turn.memo_value(AFTER_MEMO, None)) and before not in found:
        if await journal.read(turns.recorded, [before]):
            break
        if (status := await find_status(client, before)) is None:
            break
        turn = status.description
        found[before] = _Unopened(turn.start_time, before, conversation)
    return set(found.values())


def _conversation(start: JsonObject) -> str | None:
    name = start.get("conversation_id")
    return ids.conversation(start.get("scope") or "", str(name).strip()) if name else None


async def _input_of(client: Client, turn_id: str) -> OpenInput | None:
    """What the turn will open with. `None` if that cannot be read, which is its own to report."""
    try:
        run = await start_of(client, turn_id)
        TurnInput.model_validate(start := run.input)
    except RPCError:
        raise
    except Exception:  # a codec may raise anything
        return None
    if len(to_json(start)) > MAX_INPUT_BYTES or nested_deeper(start, MAX_NESTING):
        return None
    return OpenInput(first_run=run.started.first_execution_run_id, start=start)
