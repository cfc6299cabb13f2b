"""Tries something again in this process. A turn's own retries wait on Temporal's timers instead."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

from temporalio.client import WorkflowHandle
from temporalio.service import RPCError, RPCStatusCode

from agentturn.contract.internal.names import ASK_AGAIN
from agentturn.log import log
from agentturn.redaction import describe

T = TypeVar("T")


async def retrying(
    attempt: Callable[[], Awaitable[T]],
    is_transient: Callable[[Exception], bool],
    pauses: Iterable[float],
    warning: str | None = None,
) -> T:
    """One more try follows each of `pauses`, which are seconds. The last try's error is raised."""
    remaining = iter(pauses)
    while True:
        try:
            return await attempt()
        except Exception as error:
            if not is_transient(error) or (seconds := next(remaining, None)) is None:
                raise
            if warning:
                log.warning(warning, error=describe(error), retry_in=round(seconds, 1))
        await asyncio.sleep(seconds)


def pauses_within(seconds: float, longest: float) -> Iterator[float]:
    """Pauses that grow to `longest`, with jitter, until `seconds` from now."""
    give_up = time.monotonic() + seconds

    def pauses() -> Iterator[float]:
        pause = 0.25
        while time.monotonic() < give_up:
            yield random.uniform(pause / 2, pause)
            pause = min(pause * 2, longest)

    return pauses()


def is_busy(error: Exception) -> bool:
    """Whether Temporal refused a call because of its load, so that it is safe to send again."""
    return (
        isinstance(error, RPCError)
        and error.status == RPCStatusCode.RESOURCE_EXHAUSTED
        and "larger than max" not in error.message  # gRPC's own limit, which no wait lifts
    )


async def retry_if_busy(attempt: Callable[[], Awaitable[T]], seconds: float = 60) -> T:
    """While Temporal is over a rate limit, try a call again for up to `seconds`."""
    return await retrying(attempt, is_busy, pauses_within(seconds, longest=5))


async def query(workflow: WorkflowHandle[Any, Any], name: str, **options: Any) -> Any:
    """Asks again if the worker says so. `workflows/late_queries.py` has the reason."""
    attempt = partial(workflow.query, name, **options)
    return await retrying(attempt, lambda error: ASK_AGAIN in str(error), [0] * 5)


async def unless_gone(attempt: Callable[[], Awaitable[T]]) -> T | None:
    """Like `retry_if_busy`, but `None` if the workflow has closed or does not exist."""
    try:
        return await retry_if_busy(attempt)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        return None
