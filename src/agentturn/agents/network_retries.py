"""Tries a policy or hook again when the network has failed it."""

import re
import socket
from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.contract.errors import AgentTurnError
from agentturn.retrying import retrying

T = TypeVar("T")

_PAUSES = (0.1, 1, 3)
_MOST_CAUSES = 8
_OUTAGES = ("journal_unavailable", "codec_missing")
# HTTP and database libraries have their own classes, which do not derive from Python's.
_NAMES = re.compile(r"(Connect|Connection|Network|RemoteProtocol|Operational)Error$|Timeout")


async def with_retries(attempt: Callable[[], Awaitable[T]]) -> T:
    return await retrying(attempt, _is_transient, _PAUSES, "a policy or hook failed")


def is_journal_outage(error: Exception) -> bool:
    """A policy or hook may meet one in `ctx.store`. The turn then waits, and does not fail."""
    return isinstance(error, AgentTurnError) and error.code in _OUTAGES


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, AgentTurnError | StopTurn | TaskComplete):
        return False
    for _ in range(_MOST_CAUSES):
        names = (kind.__name__ for kind in type(error).__mro__)
        if isinstance(error, socket.gaierror) or any(map(_NAMES.search, names)):
            return True
        error = error.__cause__ or error
    return False
