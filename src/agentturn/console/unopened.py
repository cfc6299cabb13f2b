"""Turns that wait in Temporal for a worker that can open them, and agents that have none."""

import asyncio
import json
import time
from contextlib import suppress

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import WorkflowExecution
from temporalio.service import RPCError

from agentturn.client.client import TurnClient
from agentturn.client.confined import input_of
from agentturn.client.errors import explained
from agentturn.console.answers import UnopenedTurn
from agentturn.contract.base import preview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.internal.names import LINEAGE
from agentturn.contract.internal.readable import ReadableStart
from agentturn.contract.messages import UserMessage
from agentturn.contract.scopes import contains
from agentturn.contract.turn import WORKFLOW
from agentturn.journal import catalogue
from agentturn.journal import turns as journal_turns

_LATEST = 100
_ANSWER_SECONDS = 1.5
_POLL_SECONDS = 75  # an idle worker polls anew each minute


async def unopened(turns: TurnClient) -> list[UnopenedTurn]:
    """Those in the client's scope, of the latest turns that are running on its task queue."""
    queue = json.dumps(turns.task_queue, ensure_ascii=False)
    query = f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus = 'Running' AND TaskQueue = {queue}"
    with explained(""):
        running = [run async for run in turns._whole_temporal.list_workflows(query, limit=_LATEST)]
    journal = await turns._records.journal()
    known = await journal.read(journal_turns.recorded, [run.id for run in running])
    found = await asyncio.gather(*(_read(turns, run) for run in running if run.id not in known))
    return [turn for turn in found if turn]


async def _read(turns: TurnClient, run: WorkflowExecution) -> UnopenedTurn | None:
    body = None
    with suppress(RPCError):  # it has just been deleted
        body = await input_of(turns._whole_temporal, run.id)
    if body is None or LINEAGE in body or "lineage" in body:
        return None
    carried = body.get("start")  # one that has waited long has continued as new
    start = ReadableStart.model_validate(carried if isinstance(carried, dict) else body)
    if not contains(turns.scope, start.scope):
        return None
    return UnopenedTurn(
        turn_id=run.id,
        preview=preview(UserMessage(content=start.input).text),
        started_at=run.start_time,
        reason=await reason_to_wait(turns, run.id, run.task_queue),
        **start.model_dump(include={"agent", "conversation_id", "scope"}),
    )


async def reason_to_wait(turns: TurnClient, turn_id: str, task_queue: str) -> str:
    """A worker that lacks the agent or its version says so. Without any, nothing answers."""
    with suppress(AgentTurnError, TimeoutError), explained(turn_id):
        async with asyncio.timeout(_ANSWER_SECONDS):
            described = await turns.temporal.get_workflow_handle(turn_id).describe()
            if described.history_length > 3 and (now := await turns.get(turn_id).snapshot()).reason:
                return now.reason
    return f"Waiting for a worker on the task queue {task_queue}."


async def hosted_agents(turns: TurnClient) -> set[str] | None:
    """The agents that a polling worker has announced. `None` if Temporal does not answer."""
    hosts = await turns._records.read(catalogue.hosts)
    queues = {queue or turns.task_queue for listed in hosts.values() for queue, _ in listed}
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            polling = {host for queue in queues for host in await _pollers(turns, queue)}
    except (RPCError, TimeoutError):
        return None
    polling |= {catalogue.ANYONE} if polling else set()
    return {name for name, listed in hosts.items() if polling.intersection(listed)}


async def _pollers(turns: TurnClient, queue: str) -> list[catalogue.Host]:
    request = DescribeTaskQueueRequest(
        namespace=turns.temporal.namespace,
        task_queue=TaskQueue(name=queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    pollers = (await turns.temporal.workflow_service.describe_task_queue(request)).pollers
    since = time.time() - _POLL_SECONDS
    return [(queue, p.identity) for p in pollers if p.last_access_time.seconds > since]
