"""Erases turns from Temporal and from the journal.

The journal goes last, so that after a failure it still lists what a second call must erase.
"""

import asyncio
import json
import math
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.history.v1 import WorkflowExecutionStartedEventAttributes as Started
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.client import Client

from agentturn.client.errors import explained
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.contract.internal import ids
from agentturn.contract.internal.ids import ConversationKey
from agentturn.contract.internal.malformed_input import ReadableStart
from agentturn.contract.records import Erased
from agentturn.contract.scopes import contains
from agentturn.journal import pairing
from agentturn.journal.db.transaction import AnyRow
from agentturn.journal.events import deliveries
from agentturn.journal.retention import erasure, uploads
from agentturn.journal.workflow_history import start_of
from agentturn.retrying import unless_gone
from agentturn.workflow_status import LIST_LAG, pages, status_of, turns_query

_IsOurs = Callable[[Started], bool]
_IDS_IN_A_QUERY = 100


class Erasure:
    """Erases the turns in the journal's scope, or one conversation there."""

    def __init__(
        self,
        temporal: Client,
        journal: ScopedJournal,
        conversation: ConversationKey | None,
    ) -> None:
        self._temporal, self._journal = temporal, journal
        self._conversation = conversation
        self._at_once = asyncio.Semaphore(8)
        self._turns = self._terminated = 0
        self._deleted: set[str] = set()

    async def run(self, task_queue: str) -> Erased:
        whole, listed_by = await self._journal.whole(), time.monotonic() + LIST_LAG.seconds
        with explained():
            await pairing.check_paired(whole, self._temporal)
            conversations = await self._journal.read(erasure.conversations_of, self._conversation)
            await self._erase_recorded()
            await asyncio.sleep(listed_by - time.monotonic())
            for queue in await pairing.task_queues(whole, self._temporal, task_queue):
                await self._erase_unrecorded(queue, conversations)
            await self._erase_recorded()  # those that a worker has opened meanwhile
        values = 0
        if self._conversation is None:
            while await self._journal.write(uploads.delete_before, math.inf):
                pass
            values = await self._journal.write(erasure.delete_scope_rows)
        await whole.scrub()
        return Erased(
            turns=self._turns, terminated=self._terminated, runs=len(self._deleted), values=values
        )

    async def _erase_recorded(self) -> None:
        journal, conversation = self._journal, self._conversation
        # Children are terminated first. Otherwise they would be cancelled, and undo their calls.
        for row in await journal.write(erasure.stop, conversation):
            self._terminated += await self._terminate(row.id, row.first_run)
        while rows := await journal.read(erasure.batch, conversation):
            sent = await journal.read(deliveries.of_turns, [row.key for row in rows])
            for workflow_id in (notices := list(map(ids.delivery_workflow, sent))):
                await self._terminate(workflow_id)
            await self._delete_all(dict.fromkeys(notices, lambda run: True))
            await self._delete_all({row.id: _is_one_of(rows, row.id) for row in rows})
            await journal.write(erasure.delete, rows)
            self._turns += len(rows)

    async def _erase_unrecorded(self, queue: str, conversations: Collection[str]) -> None:
        """A turn that is delayed or awaits a worker is only in Temporal, as some refused are."""
        whole = await self._journal.whole()
        async for page in pages(self._temporal, turns_query(queue)):
            closed = {run.id for run in page} - {run.id for run in page if not run.close_time}
            known = await whole.read(erasure.known, [run.id for run in page], closed)
            for listed in page:
                if listed.id in known or listed.run_id in self._deleted:
                    continue
                run = await unless_gone(partial(start_of, self._temporal, listed.id, listed.run_id))
                if run and self._is_to_be_erased(run.state or run.input, conversations):
                    first = run.started.first_execution_run_id
                    if await self._terminate(listed.id, first):  # a closed one may be half erased
                        self._turns, self._terminated = self._turns + 1, self._terminated + 1
                    await whole.write(uploads.forget_input, ReadableStart.model_validate(run.input))
                    await self._delete(listed.id, partial(_begins_with, {first}), [listed.run_id])

    def _is_to_be_erased(self, body: Mapping[str, object], conversations: Collection[str]) -> bool:
        start = ReadableStart.model_validate(body)
        if self._conversation is None:
            return contains(self._journal.scope, start.scope)
        name = start.conversation_id
        return name is not None and ids.conversation(start.scope, name) in conversations

    async def _terminate(self, workflow_id: str, first_run: str | None = None) -> bool:
        workflow = self._temporal.get_workflow_handle(workflow_id, first_execution_run_id=first_run)

        async def terminate() -> bool:
            await workflow.terminate(reason="Erased.")
            return True

        return bool(await unless_gone(terminate))

    async def _delete_all(self, workflows: Mapping[str, _IsOurs]) -> None:
        """Temporal allows few lists a second, so each asks for many workflows' runs."""
        names = list(workflows)
        listed: dict[str, list[str]] = {name: [] for name in names}
        for first in range(0, len(names), _IDS_IN_A_QUERY):
            some = json.dumps(names[first : first + _IDS_IN_A_QUERY], ensure_ascii=False)
            async for page in pages(self._temporal, f"WorkflowId IN ({some[1:-1]})"):
                for run in page:
                    listed[run.id].append(run.run_id)

        async def delete(name: str) -> None:
            async with self._at_once:
                await self._delete(name, workflows[name], listed[name], leaving=workflows)

        await asyncio.gather(*map(delete, names))

    async def _delete(
        self, workflow_id: str, is_ours: _IsOurs, listed: list[str], leaving: Collection[str] = ()
    ) -> None:
        """Children are found in the histories, because the journal lacks those not yet open."""
        runs, children = await self._find(workflow_id, is_ours, listed)
        for child in children.difference(leaving):
            await self._delete(
                child, lambda run: run.parent_workflow_execution.workflow_id == workflow_id, []
            )
        service = self._temporal.workflow_service
        for run_id in reversed(runs):
            execution = WorkflowExecution(workflow_id=workflow_id, run_id=run_id)
            request = DeleteWorkflowExecutionRequest(
                namespace=self._temporal.namespace, workflow_execution=execution
            )
            if await unless_gone(partial(service.delete_workflow_execution, request, retry=True)):
                self._deleted.add(run_id)

    async def _find(
        self, workflow_id: str, is_ours: _IsOurs, listed: list[str]
    ) -> tuple[list[str], set[str]]:
        """Its runs and children. Temporal's list may lag, so the runs' own links are followed."""
        latest = await unless_gone(partial(status_of, self._temporal, workflow_id))
        known = list(dict.fromkeys([latest.description.run_id, *listed] if latest else listed))
        runs, children = [], set()
        for run_id in known:  # it grows meanwhile
            run = self._temporal.get_workflow_handle(workflow_id, run_id=run_id)
            history = await unless_gone(partial(run.fetch_history, skip_archival=True))
            events = history.events if history else []
            if events and is_ours(events[0].workflow_execution_started_event_attributes):
                runs.append(run_id)
                known += {r for e in events for r in _linked_runs(e)} - {"", *known}
                children |= {
                    e.start_child_workflow_execution_initiated_event_attributes.workflow_id
                    for e in events
                }
        return runs, children - {""}


def _is_one_of(rows: Collection[AnyRow], turn_id: str) -> _IsOurs:
    """Whether a run belongs to one of the rows with this id, which pruned turns may share."""
    return partial(_begins_with, {row.first_run for row in rows if row.id == turn_id})


def _begins_with(first_runs: set[str], run: Started) -> bool:
    """Ids can be used again, so a workflow is a turn's only if their first runs are the same."""
    return run.first_execution_run_id in first_runs


def _linked_runs(event: HistoryEvent) -> tuple[str, ...]:
    return (
        event.workflow_execution_started_event_attributes.continued_execution_run_id,
        event.workflow_execution_continued_as_new_event_attributes.new_execution_run_id,
        event.workflow_task_failed_event_attributes.base_run_id,  # of a reset
    )
