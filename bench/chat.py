"""Many chats at a real model's pace, each turn followed by a viewer in another process."""

import asyncio
import json
import os
import sys
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict, dataclass

import psutil

from agentturn.embedded.server import TemporalServer
from bench.arena import PIPES, Arena, Measures, _end, interpreter
from bench.paced_model import paced_model
from bench.report import _table, figure
from bench.workloads import Pace
from tests.support.postgres import postgres_server

Process = asyncio.subprocess.Process
BARE, FLOOR, LANGGRAPH = "Bare OpenAI SDK", "Floor: plain Temporal", "LangGraph on SQLite"
SQLITE, POSTGRES = "AgentTurn on SQLite", "AgentTurn on PostgreSQL"
MODULES = {
    BARE: "bare",
    LANGGRAPH: "langgraph_sqlite",
    FLOOR: "floor",
    SQLITE: "agent_turn",
    POSTGRES: "agent_turn",
}


@dataclass(frozen=True)
class Crowd:
    chats: int
    turns: int = 3
    arrival: float = 6
    prompt: str = Pace().prompt


WARM_UP = Crowd(2, turns=1, arrival=0, prompt=Pace(0, 5, 100).prompt)


@asynccontextmanager
async def worker(
    place: Arena, name: str, model_url: str
) -> AsyncIterator[tuple[Process, str, dict[str, str]]]:
    """A contender's process on a new store, with the address and variables for its viewers."""
    queue = f"chat-{uuid.uuid4().hex[:8]}"
    (store := place.directory / queue).mkdir()
    async with AsyncExitStack() as stack:
        url = f"sqlite:///{store}/journal.db"
        if name == POSTGRES:
            postgres = await stack.enter_async_context(postgres_server(fsync=True))
            url = await postgres.create_database()
        # Nothing else is inherited, so no key or tracing setting can send a peer to another host.
        env = {
            "OPENAI_BASE_URL": model_url,
            "OPENAI_API_KEY": "unused",
            "PATH": os.defpath,
            "PYTHONPATH": str(place.directory),
            "TEMPORAL_ADDRESS": place.client.service_client.config.target_host,
            "AGENTTURN_TASK_QUEUE": queue,
            "AGENTTURN_DATABASE_URL": url,
            "AGENTTURN_LOG_LEVEL": "error",
        }
        process = await stack.enter_async_context(spawned(place, name, env))
        yield process, await _line(process), env


@asynccontextmanager
async def spawned(place: Arena, name: str, env: dict[str, str]) -> AsyncIterator[Process]:
    command = [interpreter(MODULES[name]), "-m", f"bench.chatters.{MODULES[name]}"]
    store = place.directory / env["AGENTTURN_TASK_QUEUE"]
    process = await asyncio.create_subprocess_exec(*command, cwd=store, env=env, **PIPES)
    try:
        yield process
    finally:
        await _end(process)


async def _line(process: Process) -> str:
    if line := await process.stdout.readline():
        return line.decode().strip()
    raise RuntimeError("A process of the benchmark ended. Its error is above.")


def cpu_seconds(*processes: Process | TemporalServer) -> float:
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


async def measure(place: Arena, name: str, crowds: Sequence[Crowd]) -> list[Measures]:
    found = []
    async with paced_model() as model, worker(place, name, model.url) as (host, address, env):
        viewers = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "bench.viewers", address, cwd=place.directory, env=env, **PIPES
        )
        try:
            for crowd in (WARM_UP, *crowds):
                before = cpu_seconds(host), cpu_seconds(viewers)
                server_before = cpu_seconds(place.server)
                viewers.stdin.write(json.dumps(asdict(crowd)).encode() + b"\n")
                measures = json.loads(await asyncio.wait_for(_line(viewers), place.time_limit))
                turns = crowd.chats * crowd.turns
                measures["worker_cpu"] = (cpu_seconds(host) - before[0]) / turns
                measures["cpu"] = (cpu_seconds(host, viewers) - sum(before)) / turns
                measures["server_cpu"] = (cpu_seconds(place.server) - server_before) / turns
                found.append({"contender": name, "chats": crowd.chats, **measures})
        finally:
            await _end(viewers)
    return found[1:]


def tables(runs: Sequence[Measures]) -> str:
    by = {(run["chats"], run["contender"]): run for run in runs}
    sizes = sorted({chats for chats, _ in by})

    def over_bare(chats: int, name: str, measure: str) -> float:
        return by[chats, name][measure] / by[chats, BARE][measure]

    def delay(chats: int, name: str) -> float:
        return by[chats, name]["delay"] * 1000

    headings = ["Chats", "Contender", "A turn, s", "Over bare", "CPU a turn, ms", "Over bare"]
    headings += ["Of it the worker's, ms", "Temporal's, ms", "Token delay, 95th percentile, ms"]
    rows = []
    for (chats, name), run in sorted(by.items(), key=lambda item: item[0][0]):
        values = [run["seconds"], over_bare(chats, name, "seconds"), run["cpu"] * 1000]
        values += [over_bare(chats, name, "cpu"), run["worker_cpu"] * 1000]
        values += [run["server_cpu"] * 1000, delay(chats, name)]
        rows.append([str(chats), name, *map(figure, values)])

    few, many, names = sizes[0], sizes[-1], (LANGGRAPH, SQLITE, POSTGRES)
    targets = [
        (f"{few} chats: time over bare", [over_bare(few, n, "seconds") for n in names], 1.15),
        (f"{few} chats: CPU over bare", [over_bare(few, n, "cpu") for n in names], 2.5),
        (f"{few} chats: token delay, ms", [delay(few, n) for n in names], None),
        (f"{many} chats: time over bare", [over_bare(many, n, "seconds") for n in names], None),
    ]
    verdicts = []
    for title, (peer, *ours), most in targets:
        cells = [f"{figure(v)}, {'met' if v <= (most or peer) else 'missed'}" for v in ours]
        verdicts.append([title, figure(peer), *cells, "at most " + str(most or "LangGraph's")])
    return f"{_table(headings, rows)}\n\n{_table(['Measure', *names, 'Target'], verdicts)}"
