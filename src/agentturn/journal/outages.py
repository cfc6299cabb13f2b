"""Waits out an outage of the journal or of Temporal."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from temporalio.service import RPCError, RPCStatusCode

from agentturn.journal.errors import CodecMissing, JournalDown
from agentturn.log import log

T = TypeVar("T")


async def outlast(attempt: Callable[[], Awaitable[T]], seconds: float = 600) -> T:
    give_up = time.monotonic() + seconds
    while True:
        try:
            return await attempt()
        except (JournalDown, RPCError) as error:
            is_gone = isinstance(error, RPCError) and error.status == RPCStatusCode.NOT_FOUND
            if is_gone or isinstance(error, CodecMissing) or time.monotonic() > give_up:
                raise
            log.warning("waiting out an outage", error=str(error))
            await asyncio.sleep(0.5)
