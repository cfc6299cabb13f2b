"""The life of a command: its errors, signals and exit code."""

import asyncio
import io
import os
import signal
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import Any, NoReturn

from agentturn.contract.errors import AgentTurnError
from agentturn.contract.turn import TERMINAL, TurnResult
from agentturn.redaction import redact
from agentturn.terminal.screen import say

_THREAD_EXIT_SECONDS = 3


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    BAD_INPUT = 2
    WAITING = 3
    NOT_FOUND = 4
    UNAVAILABLE = 5


_EXITS = {
    Exit.BAD_INPUT: (
        "invalid_input",
        "invalid_definition",
        "invalid_database_url",
        "invalid_settings",
        "wrong_journal",
    ),
    Exit.NOT_FOUND: ("not_found", "not_recorded"),
    Exit.UNAVAILABLE: (
        "temporal_unavailable",
        "journal_unavailable",
        "no_journal",
        "no_worker",
        "journal_too_new",
        "codec_missing",
    ),
}

Ending = TurnResult[Any] | int | None


def run_main(
    main: Awaitable[Ending],
    *,
    stop_seconds: float = 30,
    loop_factory: Callable[[], asyncio.AbstractEventLoop] | None = None,
) -> NoReturn:
    """Like `asyncio.run`, but it ends the process, with the exit code for what `main` returns.

    An `AgentTurnError` is printed without a traceback. Ctrl-C or SIGTERM cancels `main`, which then
    has `stop_seconds` to finish. A second signal ends the process at once.
    """
    received: list[int] = []
    if isinstance(sys.stdout, io.TextIOWrapper):  # an answer may hold what its encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")

    async def run() -> int:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task

        def stop(number: int, _: object) -> None:
            if received:
                os._exit(128 + number)
            received.append(number)
            _exit_within(stop_seconds, 128 + number)
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(task.cancel)

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        code: int = Exit.FAILED
        try:
            code = _code_of(await main)
        except AgentTurnError as error:
            code = report(error)
        except asyncio.CancelledError:
            if not received:
                raise
            code = 128 + received[0]
        finally:
            # Python waits for every thread at exit, and a user's tool may be stuck in one.
            _exit_within(_THREAD_EXIT_SECONDS, code)
        return code

    with asyncio.Runner(loop_factory=loop_factory) as runner:
        sys.exit(int(_run_to_its_end(runner.get_loop().create_task(run()))))


def _run_to_its_end(task: asyncio.Task[int]) -> int:
    """asyncio stops its loop when any task exits or is interrupted, even one that a tool made.

    Whoever awaits that task gets the exception too, so the loop is simply started again.
    """
    while not task.done():
        with suppress(SystemExit, KeyboardInterrupt):
            task.get_loop().run_until_complete(task)
    return task.result()


async def until_stopped() -> None:
    """Wait for Ctrl-C or SIGTERM. For a service, that is the normal way to end."""
    task = asyncio.current_task()
    assert task
    try:
        await asyncio.Event().wait()
    except asyncio.CancelledError:
        task.uncancel()


def report(error: AgentTurnError) -> int:
    say(("Error: ", "bold red"), redact(str(error)))
    return next((code for code, names in _EXITS.items() if error.code in names), Exit.FAILED)


@contextmanager
def reporting() -> Iterator[None]:
    """For the part of a command that comes before `run_main`."""
    try:
        yield
    except AgentTurnError as error:
        sys.exit(int(report(error)))


def _code_of(ending: Ending) -> int:
    if not isinstance(ending, TurnResult):
        return ending or Exit.OK
    if ending.status == "completed":
        return Exit.OK
    return Exit.FAILED if ending.status in TERMINAL else Exit.WAITING


def _exit_within(seconds: float, code: int) -> None:
    def leave() -> None:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        os._exit(code)

    timer = threading.Timer(seconds, leave)
    timer.daemon = True
    timer.start()
