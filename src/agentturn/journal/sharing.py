"""Lets small pieces of work that are due at the same moment share a transaction."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

from agentturn.journal.errors import JournalSilent
from agentturn.journal.transaction import LockTaken, Transaction

T = TypeVar("T")
Work = Callable[[Transaction], Any]
_Jobs = dict[Hashable, tuple[Work, asyncio.Future[Any]]]
_ALONE = object()


class Sharing:
    def __init__(self, run: Callable[[Work], Awaitable[Any]], most: int) -> None:
        self._run, self._most = run, most
        self._due: dict[asyncio.AbstractEventLoop, _Jobs] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def run(self, work: Callable[[Transaction], T], key: Hashable = None) -> T:
        """Work with the same `key` runs once. Work that locks must do so before it writes."""
        loop, key = asyncio.get_running_loop(), key or work
        jobs = self._due.get(loop)
        if jobs is None or (len(jobs) >= self._most and key not in jobs):
            jobs = self._due[loop] = {}
            self._tasks.add(task := loop.create_task(self._run_together(jobs)))
            task.add_done_callback(self._tasks.discard)
        _, done = jobs.setdefault(key, (work, loop.create_future()))
        result: T = await asyncio.shield(done)
        if isinstance(result, JournalSilent):
            raise result
        return await self._run(work) if result is _ALONE else result

    async def _run_together(self, jobs: _Jobs) -> None:
        if self._due.get(loop := asyncio.get_running_loop()) is jobs:
            del self._due[loop]
        try:
            results = await self._run(lambda tx: [_unless_locked(tx, w) for w, _ in jobs.values()])
        except Exception as error:  # each then runs alone, so that only the one at fault fails
            results = [error if isinstance(error, JournalSilent) else _ALONE] * len(jobs)
        for (_, done), result in zip(jobs.values(), results, strict=True):
            done.set_result(result)


def _unless_locked(tx: Transaction, work: Work) -> Any:
    """Waiting for one turn's lock would hold up the other turns, and could deadlock."""
    tx.waits_for_locks = False
    with suppress(LockTaken):
        return work(tx)
    return _ALONE
