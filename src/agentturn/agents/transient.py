"""Tries a policy or hook again when the network has failed it."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable
from typing import TypeVar

from agentturn.agents.control import StopTurn, TaskComplete
from agentturn.contract.errors import AgentTurnError
from agentturn.log import log
from agentturn.redaction import describe

T = TypeVar("T")

_PAUSES = (0.1, 1, 3)
_MOST_CAUSES = 8
# HTTP and database libraries have their own classes, which do not derive from Python's.
_NAMES = re.compile(r"(Connect|Connection|Network|RemoteProtocol|Operational)Error$|Timeout")


async def with_retries(attempt: Callable[[], Awaitable[T]]) -> T:
    for seconds in _PAUSES:
        try:
            return await attempt()
        except (AgentTurnError, StopTurn, TaskComplete):
            raise
        except Exception as error:
            if not _is_transient(error):
                raise
            log.warning("a policy or hook failed", error=describe(error), retry_in=seconds)
        await asyncio.sleep(seconds)
    return await attempt()


def _is_transient(error: BaseException) -> bool:
    for _ in range(_MOST_CAUSES):
        names = (kind.__name__ for kind in type(error).__mro__)
        if isinstance(error, socket.gaierror) or any(map(_NAMES.search, names)):
            return True
        error = error.__cause__ or error
    return False
