"""Follows a turn at the terminal, and holds a conversation of them."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import aclosing, nullcontext, suppress
from typing import Any, Literal

from agentturn.client.client import TurnClient
from agentturn.contract import events
from agentturn.contract.records import RequestRecord, TurnRecord
from agentturn.contract.requests import Request
from agentturn.contract.turn import RunResult
from agentturn.terminal.news import News, ask_for_background_call
from agentturn.terminal.progress import Progress
from agentturn.terminal.prompts import (
    ANSWERED_ELSEWHERE,
    RequestPrompt,
    say_how_to_answer,
    show_request,
    user_name,
)
from agentturn.terminal.screen import say
from agentturn.terminal.steering import Steering

OnRequest = Literal["ask", "wait", "return"] | Callable[[Request], Awaitable[object]]
_NO_WORKER_HINT_SECONDS = 4


async def follow(
    turns: TurnClient, turn_id: str, *, on_request: OnRequest = "ask", by: str | None = None
) -> RunResult[Any]:
    """Show a turn from its start, live, and return where it stands. Leaving does not cancel it.

    While it may ask, a line typed at the terminal is sent to the turn. A leading `!` interrupts.

    Args:
        on_request: What to do when it needs a person: `ask` on standard input (and return if that
            has ended), `wait` for someone else to answer, `return`, or a function that answers.
        by: The name under which answers are recorded. The user's login name by default.
    """
    return await _Follower(turns, turn_id, on_request, by or user_name()).run()


async def chat(
    turns: TurnClient, agent: str, *, conversation_id: str | None = None, by: str | None = None
) -> RunResult[Any] | None:
    """Start a turn for each line typed. Returns a turn only if it is left waiting for a person.

    Between turns it shows follow-ups as they come, and asks what background calls need.
    """
    conversation_id = conversation_id or f"chat-{uuid.uuid4().hex[:12]}"
    latest = (await turns.turns(conversation_id=conversation_id)).items
    active = [turn.turn_id for turn in latest if not turn.ended_at]
    news = News(turns, conversation_id, known={turn.turn_id for turn in latest})
    say((f"Conversation {conversation_id} with {agent}. Ctrl-D ends it.", "dim"))
    unsent: list[str] = []  # typed too late for the turn before
    while True:
        while active:
            follower = _Follower(turns, active.pop(), "ask", by or user_name())
            if (result := await follower.run()).pending:
                return result
            unsent += follower.steering.unsent
        try:
            came = unsent.pop(0) if unsent else await news.or_line("> ")
        except EOFError:
            return None
        if isinstance(came, TurnRecord):
            say(("A follow-up has come.", "dim"))
            active.append(came.turn_id)
        elif isinstance(came, RequestRecord):
            await ask_for_background_call(turns, came, by or user_name())
        elif came:
            turn = await turns.start(
                agent,
                came,
                conversation_id=conversation_id,
                on_busy="queue",  # a follow-up may just have started a turn
                streaming=True,
                started_by=by,
            )
            active.append(turn.id)


class _Follower:
    """Keeps reading events while it asks, to withdraw a question that someone else has answered."""

    def __init__(self, turns: TurnClient, turn_id: str, on_request: OnRequest, by: str) -> None:
        self._turns, self._on_request, self._by = turns, on_request, by
        self._turn = turns.get(turn_id)
        self._progress = Progress(self._turn.id)
        self.steering = Steering(self._turn, by)
        self._queue: asyncio.Queue[events.Event | None] = asyncio.Queue()
        self._closed: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def run(self) -> RunResult[Any]:
        reading = asyncio.create_task(self._read())
        try:
            while request := await self._show_until_request():
                if waiting := await self._handle_request(request, reading):
                    return waiting
            await reading
            result = await self._turn.result()
            self._progress.end(result)
            return RunResult(turn_id=self._turn.id, **dict(result))
        finally:
            self._progress.end_line()
            reading.cancel()

    async def _show_until_request(self) -> Request | None:
        async with self.steering.listening() if self._on_request == "ask" else nullcontext():
            while event := await self._queue.get():
                self._progress.show(event)
                if isinstance(event, events.RequestOpened):
                    return event.request
        return None

    async def _read(self) -> None:
        no_worker = (
            f"Waiting for a worker on the task queue {self._turns.task_queue!r}. If one is "
            "running, check that it has the same AGENTTURN_DATABASE_URL."
        )
        hint = asyncio.get_running_loop().call_later(
            _NO_WORKER_HINT_SECONDS, say, (no_worker, "yellow")
        )
        try:
            async with aclosing(self._turn.events()) as stream:
                async for event in stream:
                    hint.cancel()
                    if isinstance(event, events.RequestClosed):
                        self._closed[event.request_id].set()
                    self._queue.put_nowait(event)
        finally:
            hint.cancel()
            self._queue.put_nowait(None)

    async def _handle_request(
        self, asked: Request, reading: asyncio.Task[None]
    ) -> RunResult[Any] | None:
        request = await self._turns.request(asked.request_id)
        self._progress.end_line()
        show_request(request)
        if request.status != "open" or request.queued:
            return None
        if callable(self._on_request):
            await self._on_request(request)
            return None
        if request.kind in ANSWERED_ELSEWHERE:
            say_how_to_answer(request)
            return await self._result_if_waiting() if self._on_request == "return" else None
        if self._on_request == "ask":
            with suppress(EOFError):
                await self._ask(request, reading)
                await self._say_who_is_missing(request.request_id)
                return None
        say_how_to_answer(request)
        return None if self._on_request == "wait" else await self._result_if_waiting()

    async def _result_if_waiting(self) -> RunResult[Any] | None:
        result = await self._turn.wait()
        return result if result.pending else None

    async def _say_who_is_missing(self, request_id: str) -> None:
        """An approval may have been one of several, or refused as the starter's own."""
        request = await self._turns.request(request_id)
        if request.status == "open" and request.kind == "approval" and not request.queued:
            say((f"  Someone else must answer: agentturn approve {request_id}", "dim"))

    async def _ask(self, request: Request, reading: asyncio.Task[None]) -> None:
        asking = asyncio.create_task(RequestPrompt(self._turns, request, self._by).run())
        closed = asyncio.create_task(self._closed[request.request_id].wait())
        try:
            await asyncio.wait([asking, closed, reading], return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
            closed.cancel()
            await asyncio.wait([asking])
        if not asking.cancelled():
            asking.result()
