"""Calls a user's function, whether it is sync or async."""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

T = TypeVar("T")
MaybeAwaitable: TypeAlias = T | Awaitable[T]

# The loop's own pool has only a few threads, and one blocking tool must not hold up the next.
_THREADS = ThreadPoolExecutor(max_workers=512, thread_name_prefix="agentturn-user")


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A sync function runs in a thread, so that heartbeats go on while it blocks."""
    return await invoke_in(contextvars.copy_context(), None, function, *args, **kwargs)


async def invoke_in(
    context: contextvars.Context,
    shared: list[contextvars.Token[Any]] | None,
    function: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Like `invoke`, and a sync function runs in `context`.

    With `shared`, what it sets there is set for the caller too, and that list gets the tokens.
    """

    def blocking() -> Any:
        try:
            return context.run(function, *args, **kwargs)
        except StopIteration as stop:  # a future cannot hold it, and would never finish
            raise RuntimeError("the function raised StopIteration") from stop

    try:
        if inspect.iscoroutinefunction(function):
            return await function(*args, **kwargs)
        try:
            result = await asyncio.get_running_loop().run_in_executor(_THREADS, blocking)
        finally:
            if shared is not None:
                shared += adopt(context)
        return await result if inspect.isawaitable(result) else result
    except SystemExit as stop:
        raise RuntimeError(f"the function called exit({stop.code!r})") from None
    except asyncio.CancelledError as cancelled:
        if (task := asyncio.current_task()) and not task.cancelling():
            raise RuntimeError("something that the function awaited was cancelled") from cancelled
        raise


def adopt(other: contextvars.Context) -> list[contextvars.Token[Any]]:
    """Give the current context's variables the values that they have in `other`."""
    here = contextvars.copy_context()
    return [var.set(value) for var, value in other.items() if here.get(var, here) is not value]
