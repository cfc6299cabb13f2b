"""Temporal, PostgreSQL and three workers, and the ways to hurt them."""

import asyncio
import signal
import sqlite3
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from agentturn.embedded.process import LOOPBACK
from agentturn.embedded.server import temporal_server
from tests.chaos.cast import read_ledger
from tests.compatibility.releases import python_of
from tests.support.ports import reserved_port
from tests.support.processes import start_process
from tests.support.site import ROOT, kill, until

WORKERS = 3
FAULTS = [
    "worker killed",
    "worker frozen",
    "worker restarted",
    "Temporal killed",
    "PostgreSQL killed",
    "PostgreSQL silent",
]
_LOOPS = "asyncio", "uvloop", "uvloop"  # as in a user's own worker, and in `agentturn worker`
_OLD_RELEASE = {"CHAOS_OLD_RELEASE": "1", "CHAOS_WITHOUT": "", "PYTHONPATH": ""}


class Cluster:
    def __init__(self, postgres, directory, longest_silence):
        self._postgres = postgres
        self._directory = directory
        self._temporal = AsyncExitStack()
        self._workers = {}
        self._keepers = []
        self._port = reserved_port()
        self.address = f"{LOOPBACK}:{self._port}"
        self.faults = Counter()
        self.outages = []  # (from, until, the worker's pid or None for all)
        self._kills = []
        self._longest_silence = longest_silence
        self.old = set()  # the workers that run an earlier release
        self.deploys = []
        self.busy = asyncio.Lock()  # faults and changes come one at a time
        self._may_start = asyncio.Event()

    async def __aenter__(self):
        await self._start_temporal()
        return self

    async def __aexit__(self, *_):
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, return_exceptions=True)
        await self._temporal.aclose()

    async def _start_temporal(self):
        server = temporal_server(self._directory / "temporal.db", port=self._port, ui=False)
        await self._temporal.enter_async_context(server)

    async def start_workers(self, env, release=None):
        self._old_python = release and await asyncio.to_thread(python_of, release)
        self.old = set(range(WORKERS if release else 0))
        self._may_start.set()
        self._keepers = [asyncio.create_task(self._keep(n, env)) for n in range(WORKERS)]
        await until(lambda: len(self._ready()) == WORKERS, 180)

    def _ready(self):
        """For each worker that runs, how many deploys its code has had."""
        deploys = {line["pid"]: line["deploys"] for line in read_ledger(self._directory, "ready")}
        running = [worker for worker in self._workers.values() if worker.returncode is None]
        return {worker: deploys[worker.pid] for worker in running if worker.pid in deploys}

    async def upgrade(self):
        """One old worker is forgotten, and runs on for a while after the migration."""
        for number in sorted(self.old)[1:]:
            _send(self._workers[number], signal.SIGTERM)
        await until(lambda: len(self.old) < 2 and len(self._ready()) == WORKERS, 180)
        await asyncio.sleep(3)
        for number in self.old:
            _send(self._workers[number], signal.SIGTERM)
        await until(lambda: not self.old, 180)

    async def deploy(self, change):
        def is_deployed():
            ready = self._ready()
            stale = [worker for worker, count in ready.items() if count < len(self.deploys)]
            for worker in stale:
                _send(worker, signal.SIGTERM)
            return ready and not stale

        self.deploys.append(change)
        self.faults[f"deploy: {change}"] += 1
        await until(is_deployed, 180)

    async def back_up(self, store):
        began = time.time()
        if store == "journal":
            await self._postgres.copy_data("data", "backup")
        else:
            await asyncio.to_thread(self._copy, "temporal.db", "backup.db")
        self.outages.append((began, time.time(), None))

    @asynccontextmanager
    async def without_workers(self):
        began = time.time()
        self._kills.append(began)
        self._may_start.clear()
        try:
            await asyncio.gather(*map(kill, self._workers.values()))
            yield
        finally:
            self._may_start.set()
        await until(self._ready, 180)
        self.outages.append((began, time.time(), None))

    async def restore(self, store):
        began = time.time()
        self.faults[f"{store} restored"] += 1
        if store == "journal":
            await self._postgres.copy_data("backup", "data")
        else:
            await self._temporal.aclose()
            await asyncio.to_thread(self._copy, "backup.db", "temporal.db")
            await self._start_temporal()
        self.outages.append((began, time.time(), None))

    def _copy(self, *names):
        source, target = (sqlite3.connect(self._directory / name) for name in names)
        with closing(source), closing(target):
            source.backup(target)

    async def _keep(self, number, env):
        """Starts a worker again whenever it ends, as a process supervisor would."""
        with (self._directory / f"worker-{number}.log").open("ab") as log:
            while await self._may_start.wait():
                is_old = number in self.old
                own = {"CHAOS_DEPLOYS": " ".join(self.deploys), "CHAOS_LOOP": _LOOPS[number]}
                worker = self._workers[number] = await start_process(
                    *(self._old_python if is_old else sys.executable, "-m", "tests.chaos.worker"),
                    cwd=ROOT,
                    env=env | (_OLD_RELEASE if is_old else own),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                )
                try:
                    await worker.wait()
                    self.faults["worker upgraded"] += is_old
                    self.old.discard(number)
                    self.outages.append((time.time() - 20, time.time(), worker.pid))
                finally:
                    await kill(worker)

    def kills(self):
        """When workers were killed by something other than a tool."""
        after_replies = self._directory.glob("died-*-fatal")
        return self._kills + [note.stat().st_mtime for note in after_replies]

    async def strike(self, fault, rng):
        worker = self._workers[rng.randrange(WORKERS)]
        self.faults[fault] += 1
        began = time.time()
        match fault:
            case "worker killed":
                self._kills.append(began)
                _send(worker, signal.SIGKILL)
            case "worker restarted":
                _send(worker, signal.SIGTERM)
            case "worker frozen":  # for longer than its heartbeat time-out, and then it wakes
                _send(worker, signal.SIGSTOP)
                asyncio.get_running_loop().call_later(
                    rng.uniform(4, 14), _send, worker, signal.SIGCONT
                )
            case "Temporal killed":
                await self._temporal.aclose()
                await asyncio.sleep(rng.uniform(0, 2))
                await self._start_temporal()
            case "PostgreSQL killed":
                await self._postgres.stop()
                await asyncio.sleep(rng.uniform(0, 2))
                await self._postgres.start()
            case "PostgreSQL silent":
                with self._postgres.frozen():
                    await asyncio.sleep(rng.uniform(1, self._longest_silence))
        pid = worker.pid if fault.startswith("worker") else None
        self.outages.append((began, time.time() + 14 * (fault == "worker frozen"), pid))


def _send(worker, number):
    with suppress(ProcessLookupError):
        worker.send_signal(number)
