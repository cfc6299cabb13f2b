"""A Temporal client to which the turns outside a scope do not exist.

Every call that names a workflow first reads the scope from that workflow's own input. So it holds
for a turn that any Temporal client started, and needs neither a worker nor the journal.
"""

from contextlib import suppress
from typing import Any, NoReturn

from temporalio import client
from temporalio.client import Client, WorkflowHistoryEventAsyncIterator
from temporalio.service import RPCError, RPCStatusCode

from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.scopes import checked_scope, contains
from agentturn.journal.db.errors import CodecMissing
from agentturn.journal.workflow_history import start_of

_REMEMBERED_RUNS = 1000


def confined(temporal: Client, scope: str) -> Client:
    config = temporal.config(active_config=True)
    config["plugins"] = []  # the active configuration has what they added
    config["interceptors"] = [*config["interceptors"], _Confinement(temporal, scope)]
    return Client(**config)


async def scope_of(temporal: Client, turn_id: str, run_id: str | None = None) -> str:
    """The empty scope if the workflow is no turn, or its scope is malformed."""
    body = await input_of(temporal, turn_id, run_id)
    with suppress(AgentTurnError):
        return checked_scope(body.get("scope"))
    return ""


async def input_of(temporal: Client, turn_id: str, run_id: str | None = None) -> JsonObject:
    """A turn's input, or the state that its run carried over. Empty if the workflow is no turn."""
    with suppress(CodecMissing):
        run = await start_of(temporal, turn_id, run_id)
        return run.state or run.input
    return {}


class _Confinement(client.Interceptor):
    def __init__(self, temporal: Client, scope: str) -> None:
        self.temporal, self._scope = temporal, scope
        self._own_runs: set[tuple[str, str | None]] = set()

    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _Calls(next, self)

    async def check(self, turn_id: str, run_id: str | None) -> None:
        """Only a run is remembered: a deleted turn's id may become another tenant's."""
        if (turn_id, run_id) in self._own_runs:
            return
        if not contains(self._scope, await scope_of(self.temporal, turn_id, run_id)):
            raise RPCError(f"workflow not found for ID: {turn_id}", RPCStatusCode.NOT_FOUND, b"")
        if len(self._own_runs) >= _REMEMBERED_RUNS:
            self._own_runs.clear()
        if run_id:
            self._own_runs.add((turn_id, run_id))


class _Calls(client.OutboundInterceptor):
    def __init__(self, next: client.OutboundInterceptor, confinement: _Confinement) -> None:
        super().__init__(next)
        self._confinement = confinement

    async def cancel_workflow(self, input: client.CancelWorkflowInput) -> None:
        await self._confinement.check(input.id, input.run_id)
        await self.next.cancel_workflow(input)

    async def describe_workflow(
        self, input: client.DescribeWorkflowInput
    ) -> client.WorkflowExecutionDescription:
        described = await self.next.describe_workflow(input)
        await self._confinement.check(input.id, described.run_id)
        return described

    async def query_workflow(self, input: client.QueryWorkflowInput) -> Any:
        await self._confinement.check(input.id, input.run_id)
        return await self.next.query_workflow(input)

    async def signal_workflow(self, input: client.SignalWorkflowInput) -> None:
        await self._confinement.check(input.id, input.run_id)
        await self.next.signal_workflow(input)

    async def terminate_workflow(self, input: client.TerminateWorkflowInput) -> None:
        await self._confinement.check(input.id, input.run_id)
        await self.next.terminate_workflow(input)

    async def start_workflow_update(
        self, input: client.StartWorkflowUpdateInput
    ) -> client.WorkflowUpdateHandle[Any]:
        await self._confinement.check(input.id, input.run_id)
        return await self.next.start_workflow_update(input)

    def fetch_workflow_history_events(
        self, input: client.FetchWorkflowHistoryEventsInput
    ) -> WorkflowHistoryEventAsyncIterator:
        return _History(self._confinement, input)

    async def start_workflow(
        self, input: client.StartWorkflowInput
    ) -> client.WorkflowHandle[Any, Any]:
        if input.start_signal:
            self._refuse(input)
        return await self.next.start_workflow(input)

    def _refuse(self, input: object) -> NoReturn:
        raise TypeError(f"{type(input).__name__} cannot be confined to a scope.")

    list_workflows = count_workflows = start_update_with_start_workflow = _refuse


class _History(WorkflowHistoryEventAsyncIterator):
    def __init__(
        self, confinement: _Confinement, input: client.FetchWorkflowHistoryEventsInput
    ) -> None:
        super().__init__(confinement.temporal, input)
        self._confinement, self._run = confinement, (input.id, input.run_id)

    async def fetch_next_page(self, *, page_size: int | None = None) -> None:
        await self._confinement.check(*self._run)
        await super().fetch_next_page(page_size=page_size)
