"""Runs contenders, each in its own process, against one Temporal server and one model server."""

import asyncio
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import uuid
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil
from temporalio.client import Client, WorkflowExecutionStatus

from agentturn.embedded.install import cache_directory
from agentturn.embedded.server import TemporalServer, temporal_server
from bench.contenders import CONTENDERS
from bench.workloads import WARM_UP, Workload

HERE = Path(__file__).parent
PIPES: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}

Measures = dict[str, Any]
Measure = Callable[[Workload], Awaitable[Measures]]


def cpu_seconds(*processes: Process | TemporalServer) -> float:
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


@cache
def interpreter(module: str) -> str:
    """A peer's own Python, with its pinned packages installed. The rest use this one."""
    pins = HERE / "environments" / f"{module}.txt"
    if not pins.exists():
        return sys.executable
    version = "{}.{}".format(*sys.version_info)
    python = cache_directory() / "bench" / f"{module}-{version}" / "bin" / "python"
    uv = [sys.executable, "-m", "uv", "--quiet", "--system-certs"]
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, python.parents[1]], check=True)
    subprocess.run([*uv, "pip", "sync", "--compile-bytecode", "--python", python, pins], check=True)
    return str(python)


@dataclass(frozen=True)
class Arena:
    client: Client
    model_url: str
    directory: Path
    time_limit: float
    server: TemporalServer

    @asynccontextmanager
    async def enter(self, name: str) -> AsyncIterator[Measure]:
        """Start a contender on a new task queue and store, and warm it up."""
        queue = f"{name}-{uuid.uuid4().hex[:8]}"
        store, log = self.directory / queue, self.directory / f"{queue}.log"
        store.mkdir()
        # Nothing else is inherited, so no key or tracing setting can send a peer to another host.
        env = {"OPENAI_BASE_URL": self.model_url, "OPENAI_API_KEY": "unused", "PATH": os.defpath}
        with log.open("w") as errors:
            process = await asyncio.create_subprocess_exec(
                *(interpreter(CONTENDERS[name].module), "-m", "bench.contenders", name),
                *(self.client.service_client.config.target_host, queue, store),
                cwd=self.directory,
                env=env,
                stderr=errors,
                **PIPES,
            )
        turns = stored = 0

        async def measure(workload: Workload) -> Measures:
            nonlocal turns, stored
            server_cpu = cpu_seconds(self.server)
            measures = await self._ask(process, workload)
            if "error" in measures:
                return measures | {"log": log.read_text(errors="replace")[-3000:]}
            measures["server_cpu"] = (cpu_seconds(self.server) - server_cpu) / workload.turns
            turns += workload.turns
            before, stored = stored, _file_bytes(store)
            if CONTENDERS[name].temporal:
                stored += await self._history_bytes(queue, turns)
            return measures | {"stored_bytes": (stored - before) / workload.turns}

        try:
            if "error" in (warm_up := await measure(WARM_UP)):
                yield lambda _: asyncio.sleep(0, warm_up)
            else:
                yield measure
        finally:
            await _end(process)
            shutil.rmtree(store)

    async def _ask(self, process: Process, workload: Workload) -> Measures:
        assert process.stdin and process.stdout
        process.stdin.write(json.dumps(asdict(workload)).encode() + b"\n")
        try:
            line = await asyncio.wait_for(process.stdout.readline(), self.time_limit)
        except TimeoutError:
            return {"error": f"Not finished after {self.time_limit:g} s"}
        return json.loads(line) if line else {"error": "The process ended"}

    async def _history_bytes(self, queue: str, turns: int) -> int:
        """The size of every run's history on a task queue, once the listing has caught up."""
        async with asyncio.timeout(60):
            while True:
                runs = [run async for run in self.client.list_workflows(f"TaskQueue = '{queue}'")]
                ended = sum(run.status == WorkflowExecutionStatus.COMPLETED for run in runs)
                if ended >= turns and all(run.close_time for run in runs):
                    return sum(run.raw_info.history_size_bytes for run in runs)
                await asyncio.sleep(0.1)


@asynccontextmanager
async def arena(time_limit: float) -> AsyncIterator[Arena]:
    # In the cache, since the temporary directory is often in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(prefix="bench-run-", dir=cache_directory()) as name:
        directory = Path(name)
        # Contenders run from a copy: the repository's `agents` would hide the OpenAI Agents SDK.
        shutil.copytree(HERE, directory / "bench")
        model = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "bench.model", cwd=directory, **PIPES
        )
        try:
            assert model.stdout
            if not (model_url := (await model.stdout.readline()).decode().strip()):
                raise RuntimeError("The model server did not start. Its error is above.")
            async with temporal_server(directory / "temporal.db", ui=False) as server:
                client = await Client.connect(server.address)
                yield Arena(client, model_url, directory, time_limit, server)
        finally:
            await _end(model)


async def _end(process: Process) -> None:
    if process.returncode is None:
        process.kill()
    await process.wait()


def _file_bytes(directory: Path) -> int:
    """A database counts the pages it uses, not its write-ahead log, which is scratch space."""
    total = 0
    for path in directory.iterdir():
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as database:
                total += database.execute(
                    "SELECT (page_count - freelist_count) * page_size "
                    "FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
                ).fetchone()[0]
        elif not path.suffix.startswith(".db-"):
            total += path.stat().st_size
    return total
