"""An agent of another system. Its turn sends one task, and then looks at it until it has ended."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import timedelta
from functools import cached_property, partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from a2a.client import Client
from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import TERMINAL_TASK_STATES
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError
from google.protobuf.message import Message

from agentturn.a2a.connection import Cause, RemoteError, connected, without_secrets
from agentturn.a2a.parts import write_parts
from agentturn.a2a.replies import answer_of, content_of, is_marked, mark_of, said_in
from agentturn.agents.context import ToolContext, TurnContext
from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.agents.invoke import MaybeAwaitable, invoke
from agentturn.agents.option_checks import check_duration
from agentturn.agents.remote import Remote, Wait
from agentturn.agents.tools.builtin import ASK_USER, object_schema
from agentturn.agents.tools.errors import OutcomeUnknown, ToolError
from agentturn.agents.tools.sources import ToolGroup
from agentturn.agents.tools.tool import Tool
from agentturn.contract.errors import DefinitionError
from agentturn.contract.messages import Media, Text, ToolCall, ToolMessage, UserMessage
from agentturn.contract.policy import Retry
from agentturn.contract.turn import Output
from agentturn.redaction import describe

T = TypeVar("T")
Headers = Mapping[str, str]
Request = Callable[[Client], Awaitable[T]]
_STATE = "remote_task"  # the key in `ctx.state`
_SEND_ANSWER = "send_answer"
_SEND_SECONDS = 540  # an agent that makes no task replies only when it is done
_LOOK_SECONDS = 60
_CANCEL_SECONDS = 8
_RETRY_PAUSES = (0.2, 1, 4)
_STALE_SECONDS = 60  # for this long, a task may still show the question that was just answered
_FOR_A_MODEL = (
    "model", "instructions", "tools", "forms", "ask_user", "client_tools", "require_done",
    "planning", "media_model", "handoffs",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class RemoteAgent(Remote[Output]):
    """An agent that another system serves over A2A. Use its `as_tool()`, or put it in a team.

    It also takes an agent's `description`, `profile`, `approval`, `output`, `policy` and `version`.
    """

    name: str
    """What your agents and clients call it."""
    url: str
    """Its address. Its card is at `/.well-known/agent-card.json` below that."""
    _: KW_ONLY
    headers: Headers | Callable[[TurnContext], MaybeAwaitable[Headers]] = field(
        default_factory=dict, repr=False
    )
    """Sent with each request, and only to the host of `url`. A function gets the turn's context."""
    max_poll_interval: timedelta = timedelta(hours=1)
    """The longest pause between two looks at a task. The first pauses are under a second."""

    def __post_init__(self) -> None:
        if given := [name for name in _FOR_A_MODEL if getattr(self, name)]:
            raise DefinitionError(f"{self.name!r} runs elsewhere, so it takes no {given[0]}.")
        if not _is_plain_url(self.url):
            raise DefinitionError(
                f"The url of {self.name!r} must start with https:// or http://, and have no query "
                "or password. Put credentials in `headers`."
            )
        if not (callable(self.headers) or _are_headers(self.headers)):
            raise DefinitionError(
                f"The headers of {self.name!r} must be a dict of printable ASCII."
            )
        check_duration("max_poll_interval", self.max_poll_interval or 0)  # None is refused too
        super().__post_init__()

    @cached_property
    def _groups(self) -> list[ToolGroup]:
        schema = object_schema({"input": {"type": "string"}})
        send = Tool.from_schema(self.name, "Send it.", schema, self._send, retry=Retry.none())
        answer = replace(send, name=_SEND_ANSWER, _free=True)  # a person's words need no approval
        return [ToolGroup([send, ASK_USER, answer])]

    async def _next(self, ctx: TurnContext, task: str) -> Any:
        last = (await ctx.history())[-1]
        if not (isinstance(last, ToolMessage) and last.name in self._tools):
            return _call(self.name, input=task)
        if last.is_error and last.name != _SEND_ANSWER:
            raise StopTurn(last.text, code="remote_error")
        if last.name == ASK_USER.name:
            return _call(_SEND_ANSWER, input=last.text)
        if _STATE not in ctx.state:  # middleware or a person gave the result in the tool's place
            return last.content
        try:
            read = partial(_read_task, ctx.state[_STATE]["id"])
            remote = await self._request(ctx, read, _LOOK_SECONDS)
        except RemoteError as error:
            fault = f"The task of the remote agent {self.name} cannot be read. {error}"
            if error.cause == "refused":
                raise StopTurn(fault, code="remote_error") from None
            return self._wait(fault)
        return self._after_looking(ctx, remote, last.text if last.is_error else None)

    def _after_looking(self, ctx: TurnContext, remote: a2a.Task, fault: str | None) -> Any:
        """`fault` is why the latest answer may not have reached it."""
        known, state = ctx.state[_STATE], remote.status.state
        if state == a2a.TASK_STATE_COMPLETED:
            return answer_of(remote)
        label = a2a.TaskState.Name(state).removeprefix("TASK_STATE_").lower().replace("_", "-")
        said = said_in(remote.status)
        if state in TERMINAL_TASK_STATES:
            reason = f"The task of the remote agent {self.name} ended as {label}. {said}"
            raise StopTurn(reason.strip(), code=f"remote_{label}")
        is_same = is_marked(remote.status, known.get("asked"))
        is_stale = is_same and not fault and time.time() < known["sent_at"] + _STALE_SECONDS
        if state != a2a.TASK_STATE_INPUT_REQUIRED or is_stale:
            return self._wait(f"The task of the remote agent {self.name} is {label}. {said}")
        known["asked"] = mark_of(remote.status)
        question = said or f"The remote agent {self.name} needs more input."
        return _call(
            ASK_USER.name, question=f"{fault}\n\n{question}" if is_same and fault else question
        )

    def _wait(self, reason: str) -> Wait:
        return Wait(reason.strip(), self.max_poll_interval.total_seconds())

    async def _send(self, ctx: ToolContext, input: str) -> str:
        """Starts the task, or answers its question. The tool may not repeat, so it is sent once."""
        known = ctx.state.get(_STATE, {})
        parts: list[Text | Media] = [Text(text=input)] if input else []
        parts += () if known else await _attachments(ctx)
        message = a2a.Message(
            message_id=hashlib.sha256(ctx.idempotency_key.encode()).hexdigest()[:32],
            role=a2a.ROLE_USER,
            task_id=known.get("id"),
            context_id=known.get("context_id"),
            parts=await write_parts(parts, ctx.read_file),
        )
        try:
            sending = self._persist(ctx, partial(_post, message), _SEND_SECONDS, "unreachable")
            reply = await _unless_turn_ends(ctx, sending)
        except RemoteError as error:
            if error.cause == "no_reply":
                fault = f"The remote agent {self.name} may or may not have got the message."
                raise OutcomeUnknown(f"{fault} {error}") from None
            fault = f"The message to the remote agent {self.name} failed."
            raise ToolError(f"{fault} {error}") from None
        if reply.HasField("message"):
            raise TaskComplete(content_of(reply.message.parts))
        task = {"id": reply.task.id, "context_id": reply.task.context_id}
        ctx.state[_STATE] = task | known | {"sent_at": time.time()}
        return f"The remote task is {reply.task.id}."

    async def _stop(self, ctx: TurnContext) -> str | None:
        if _STATE not in ctx.state:
            return None
        task_id = ctx.state[_STATE]["id"]
        try:
            cancel = partial(_cancel, task_id)
            await self._persist(ctx, cancel, _CANCEL_SECONDS, "unreachable", "no_reply")
        except RemoteError as error:
            return f"Its remote task {task_id} could not be cancelled. {error}"
        return None

    async def _persist(
        self, ctx: TurnContext, request: Request[T], seconds: float, *causes: Cause
    ) -> T:
        """Makes a request, and a few times more if it fails for one of `causes`."""
        for pause in _RETRY_PAUSES:
            try:
                return await self._request(ctx, request, seconds)
            except RemoteError as error:
                if error.cause not in causes:
                    raise
            await asyncio.sleep(pause)
        return await self._request(ctx, request, seconds)

    async def _request(self, ctx: TurnContext, request: Request[T], seconds: float) -> T:
        try:
            headers = await invoke(self.headers, ctx) if callable(self.headers) else self.headers
        except Exception as error:
            fault = f"The `headers` function raised {describe(error)}"
            raise RemoteError(fault, "unreachable") from None
        if not _are_headers(headers):
            fault = "The `headers` function must return a dict of printable ASCII."
            raise RemoteError(fault, "not_accepted")
        async with connected(self.url, headers, seconds) as client:
            reply = await request(client)
            return without_secrets(reply, headers) if isinstance(reply, Message) else reply


def _call(tool: str, **arguments: str) -> ToolCall:
    return ToolCall(id="", name=tool, arguments=arguments)


async def _attachments(ctx: TurnContext) -> Sequence[Media]:
    asked = [m for m in await ctx.history() if isinstance(m, UserMessage) and not m.hidden]
    return asked[-1].media


async def _unless_turn_ends(ctx: ToolContext, sending: Awaitable[T]) -> T:
    """A turn that is ending waits a little longer, since it needs the task's id to cancel it."""
    work = asyncio.ensure_future(sending)
    try:
        while not (work.done() or ctx.cancelled):
            await asyncio.wait([work], timeout=0.5)
        return await asyncio.wait_for(work, _CANCEL_SECONDS)
    except TimeoutError:
        raise RemoteError("It had not replied when the turn ended.", "no_reply") from None
    finally:
        work.cancel()


async def _post(message: a2a.Message, client: Client) -> a2a.StreamResponse:
    options = a2a.SendMessageConfiguration(history_length=0, return_immediately=True)
    request = a2a.SendMessageRequest(message=message, configuration=options)
    [reply] = [each async for each in client.send_message(request)]
    return reply


async def _read_task(task_id: str, client: Client) -> a2a.Task:
    return await client.get_task(a2a.GetTaskRequest(id=task_id, history_length=0))


async def _cancel(task_id: str, client: Client) -> None:
    """A task that has ended, or is gone, needs no cancel."""
    try:
        with suppress(TaskNotFoundError):
            await client.cancel_task(a2a.CancelTaskRequest(id=task_id))
    except TaskNotCancelableError:
        with suppress(RemoteError):  # a task that is too large to read has ended
            if (await _read_task(task_id, client)).status.state not in TERMINAL_TASK_STATES:
                raise


def _is_plain_url(url: object) -> bool:
    with suppress(ValueError):
        if isinstance(url, str) and (parts := urlsplit(url)).scheme in ("https", "http"):
            return bool(parts.hostname) and not (
                parts.query or parts.fragment or "@" in parts.netloc
            )
    return False


def _are_headers(headers: object) -> bool:
    return isinstance(headers, Mapping) and all(
        isinstance(text, str) and text.isascii() and text.isprintable()
        for pair in headers.items()
        for text in pair
    )
