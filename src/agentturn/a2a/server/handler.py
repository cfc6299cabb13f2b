"""Carries out A2A's methods for one caller, through the console's own services."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, suppress
from typing import NoReturn

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from a2a.utils.constants import (
    DEFAULT_LIST_TASKS_PAGE_SIZE,
    INTERRUPTED_TASK_STATES,
    TERMINAL_TASK_STATES,
)
from a2a.utils.proto_utils import validate_proto_required_fields
from a2a.utils.task import HistoryLengthConfig, validate_history_length, validate_page_size
from pydantic import TypeAdapter

from agentturn.a2a.server.errors import in_a2a_terms
from agentturn.a2a.server.messages import answer_task, start_task
from agentturn.a2a.server.tasks import STATES, Tasks
from agentturn.a2a.server.updates import Update, updates
from agentturn.console.routes.commands import cancel_turn
from agentturn.console.services.context import Console
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.requests import Name

_STOPPED = TERMINAL_TASK_STATES | INTERRUPTED_TASK_STATES
_CANCEL_SECONDS = 5  # a turn that must finish or undo a call takes longer
_NAME: TypeAdapter[str] = TypeAdapter(Name)


class Handler(RequestHandler):
    def __init__(self, console: Console, agent: str, held: AsyncExitStack) -> None:
        self._console, self._agent, self._held = console, agent, held
        self._tasks = Tasks(console)

    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task:
        with in_a2a_terms(self._tasks.viewer):
            waits = not params.configuration.return_immediately
            task = await self._send(params, as_stream=waits)
            if not waits or task.status.state in _STOPPED:
                return task
            await self._until_stopped(task)
            return await self._read(task.id, params.configuration)

    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[a2a.Task | Update]:
        with in_a2a_terms(self._tasks.viewer):
            task = await self._send(params, as_stream=True)
        yield task
        with in_a2a_terms(self._tasks.viewer, has_begun=True):
            async for update in self._follow(task, _STOPPED):
                yield update

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[a2a.Task | Update]:
        with in_a2a_terms(self._tasks.viewer):
            self._held.enter_context(self._console.open_stream())
            task = await self._read(params.id, a2a.GetTaskRequest())
            if task.status.state in TERMINAL_TASK_STATES:
                raise errors.UnsupportedOperationError("The task has ended. Get it instead.")
        yield task
        with in_a2a_terms(self._tasks.viewer, has_begun=True):
            async for update in self._follow(task, TERMINAL_TASK_STATES):
                yield update

    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with in_a2a_terms(self._tasks.viewer):
            return await self._read(params.id, params)

    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        with in_a2a_terms(self._tasks.viewer):
            size = params.page_size or DEFAULT_LIST_TASKS_PAGE_SIZE
            validate_page_size(size)
            validate_history_length(params)
            found = await self._console.turns.turns(
                # A conversation may have been handed to another agent.
                agent=None if params.context_id else self._agent,
                conversation_id=_NAME.validate_python(params.context_id)
                if params.context_id
                else None,
                status={state: ours for ours, state in STATES.items()}.get(params.status),
                count=True,
                cursor=params.page_token or None,
                limit=size,
            )
            tasks, history, with_answer = [], params.history_length, params.include_artifacts
            for record in found.items:
                turn = await self._tasks.turn(record.turn_id)
                tasks.append(await self._tasks.task(turn, history, with_answer=with_answer))
            since = params.status_timestamp_after.ToNanoseconds()
            wanted = [
                task
                for task in tasks
                if params.status in (a2a.TASK_STATE_UNSPECIFIED, task.status.state)
                and task.status.timestamp.ToNanoseconds() >= since
            ]
            return a2a.ListTasksResponse(
                tasks=wanted,
                next_page_token=found.next,
                page_size=size,
                total_size=(found.total or 0) - (len(tasks) - len(wanted)),
            )

    async def on_cancel_task(
        self, params: a2a.CancelTaskRequest, context: ServerCallContext
    ) -> a2a.Task:
        with in_a2a_terms(self._tasks.viewer):
            task = await self._read(params.id, a2a.GetTaskRequest(history_length=0))
            try:
                await cancel_turn(self._console, self._console.user, task.id)
            except AgentTurnError as error:
                if error.code != "turn_ended":
                    raise
                raise errors.TaskNotCancelableError("The task has ended.") from None
            with suppress(TimeoutError):
                await asyncio.wait_for(self._console.turns.get(task.id).result(), _CANCEL_SECONDS)
            return await self._read(task.id, a2a.GetTaskRequest())

    async def _send(self, params: a2a.SendMessageRequest, *, as_stream: bool) -> a2a.Task:
        """A caller who waits counts as a stream, and is refused before anything starts."""
        validate_proto_required_fields(params)
        validate_history_length(params.configuration)
        if params.message.role != a2a.ROLE_USER:
            raise errors.InvalidParamsError("The message's role must be ROLE_USER.")
        if params.configuration.HasField("task_push_notification_config"):
            raise errors.PushNotificationNotSupportedError
        if as_stream:
            self._held.enter_context(self._console.open_stream())
        if params.message.task_id:
            _NAME.validate_python(params.message.task_id)
            task_id = await answer_task(self._tasks, params.message)
        else:
            task_id = await start_task(self._console, self._agent, params.message)
        return await self._read(task_id, params.configuration)

    async def _read(self, task_id: str, wanted: HistoryLengthConfig) -> a2a.Task:
        validate_history_length(wanted)
        turn = await self._tasks.turn(_NAME.validate_python(task_id))
        history = wanted.history_length if wanted.HasField("history_length") else None
        return await self._tasks.task(turn, history)

    async def _follow(self, task: a2a.Task, until: frozenset[int]) -> AsyncGenerator[Update]:
        if task.status.state in until:
            return
        stream = self._console.stream(updates(self._tasks, task))
        async for update in await self._held.enter_async_context(stream):
            yield update
            if isinstance(update, a2a.TaskStatusUpdateEvent) and update.status.state in until:
                return

    async def _until_stopped(self, task: a2a.Task) -> None:
        """Also returns when the caller hangs up, since a wait for staff may last for days."""

        async def follow() -> None:
            async for _ in self._follow(task, _STOPPED):
                pass

        waits = [asyncio.ensure_future(w) for w in (follow(), self._console.request.receive())]
        try:
            done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for wait in waits:
                wait.cancel()
            await asyncio.gather(*waits, return_exceptions=True)

    async def _no_push_notifications(self, params: object, context: ServerCallContext) -> NoReturn:
        raise errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = _no_push_notifications
    on_get_task_push_notification_config = _no_push_notifications
    on_list_task_push_notification_configs = _no_push_notifications
    on_delete_task_push_notification_config = _no_push_notifications

    async def on_get_extended_agent_card(
        self, params: a2a.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> NoReturn:
        raise errors.UnsupportedOperationError("There is no extended card.")
