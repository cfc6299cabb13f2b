"""What comes to a chat between its turns: follow-ups, and the requests of background calls."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from agentturn.client.client import TurnClient
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.records import RequestRecord, TurnRecord
from agentturn.contract.turn import STEERED
from agentturn.terminal.keyboard import keyboard
from agentturn.terminal.prompts import (
    ANSWERED_ELSEWHERE,
    RequestPrompt,
    say_how_to_answer,
    show_request,
)
from agentturn.terminal.screen import say

_T = TypeVar("_T")
_POLL_SECONDS = 0.5


class News:
    def __init__(self, turns: TurnClient, conversation_id: str, known: set[str]) -> None:
        self._turns, self._conversation_id, self._known = turns, conversation_id, known

    async def or_line(self, prompt: str) -> str | TurnRecord | RequestRecord:
        """The next line that is typed, or a follow-up's turn or a request that comes before it."""
        came: str | TurnRecord | RequestRecord = await _first(keyboard.ask(prompt), self._next())
        if not isinstance(came, str):
            self._known.add(_id_of(came))
        return came

    async def _next(self) -> TurnRecord | RequestRecord:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            with suppress(AgentTurnError):  # an outage must not end a chat that only waits
                new = [item for item in await self._all() if _id_of(item) not in self._known]
                if new and not keyboard.is_typing:
                    return new[0]

    async def _all(self) -> list[TurnRecord | RequestRecord]:
        """A follow-up that has joined another turn was shown with that turn."""
        latest = (await self._turns.turns(conversation_id=self._conversation_id)).items
        pending = await self._turns.follow_ups(self._conversation_id)
        return [
            *(t for t in reversed(latest) if t.kind == "follow_up" and t.status != STEERED),
            *(request for item in pending for request in item.pending),
        ]


async def ask_for_background_call(turns: TurnClient, request: RequestRecord, by: str) -> None:
    """It asks once, and does not wait for what others have to add."""

    async def is_open() -> bool:
        return (await turns.request(request.request_id)).status == "open"

    async def until_closed() -> None:
        while await is_open():
            await asyncio.sleep(_POLL_SECONDS)

    show_request(request)
    if request.kind not in ANSWERED_ELSEWHERE and not request.queued:
        say(("  It waits in the background. Ctrl-D leaves it for later.", "dim"))
        with suppress(EOFError):
            await _first(RequestPrompt(turns, request, by).run(), until_closed())
    if await is_open():
        say_how_to_answer(request)


def _id_of(item: TurnRecord | RequestRecord) -> str:
    return item.request_id if isinstance(item, RequestRecord) else item.turn_id


async def _first(*racing: Coroutine[Any, Any, _T]) -> _T:
    """The result of whichever ends first, or of the earliest listed in a tie."""
    tasks = [asyncio.create_task(each) for each in racing]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    return next(task for task in tasks if not task.cancelled()).result()
