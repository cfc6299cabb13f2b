"""Many chats at a real model's pace, each turn followed by a viewer in another process."""

import asyncio
import json
import os
import sys
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict, dataclass

import psutil

from bench.arena import PIPES, Arena, Measures, _end, cpu_seconds, interpreter
from bench.deployment import table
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
    async with AsyncExitStack() as stack:
        url = f"sqlite:///{place.directory / queue}/journal.db"
        if name == POSTGRES:
            postgres = await stack.enter_async_context(postgres_server(fsync=True))
            url = await postgres.create_database()
        env = environment(place, queue, model_url, url)
        process = await stack.enter_async_context(spawned(place, name, env))
        yield process, await _line(process), env


def environment(place: Arena, queue: str, model_url: str, database_url: str) -> dict[str, str]:
    # Nothing else is inherited, so no key or tracing setting can send a peer to another host.
    return {
        "OPENAI_BASE_URL": model_url,
        "OPENAI_API_KEY": "unused",
        "PATH": os.defpath,
        "PYTHONPATH": str(place.directory),
        "TEMPORAL_ADDRESS": place.client.service_client.config.target_host,
        "AGENTTURN_TASK_QUEUE": queue,
        "AGENTTURN_DATABASE_URL": database_url,
        "AGENTTURN_LOG_LEVEL": "error",
    }


@asynccontextmanager
async def spawned(place: Arena, name: str, env: dict[str, str]) -> AsyncIterator[Process]:
    command = [interpreter(MODULES[name]), "-m", f"bench.chatters.{MODULES[name]}"]
    (store := place.directory / env["AGENTTURN_TASK_QUEUE"]).mkdir(exist_ok=True)
    process = await asyncio.create_subprocess_exec(*command, cwd=store, env=env, **PIPES)
    try:
        yield process
    finally:
        await _end(process)


async def _line(process: Process) -> str:
    if line := await process.stdout.readline():
        return line.decode().strip()
    raise RuntimeError("A process of the benchmark ended. Its error is above.")


@asynccontextmanager
async def viewers(
    place: Arena, address: str, env: dict[str, str]
) -> AsyncIterator[Callable[[Crowd], Awaitable[Measures]]]:
    """The process of the people who chat. Yields a function that has a crowd talk."""
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "bench.viewers", address, cwd=place.directory, env=env, **PIPES
    )

    async def talk(crowd: Crowd) -> Measures:
        before = cpu_seconds(process)
        process.stdin.write(json.dumps(asdict(crowd)).encode() + b"\n")
        measures = json.loads(await asyncio.wait_for(_line(process), place.time_limit))
        return measures | {"cpu": (cpu_seconds(process) - before) / (crowd.chats * crowd.turns)}

    try:
        yield talk
    finally:
        await _end(process)


def _cpu_so_far(host: Process, place: Arena) -> dict[str, float]:
    [main] = [thread for thread in psutil.Process(host.pid).threads() if thread.id == host.pid]
    machine = psutil.cpu_times()
    return {
        "loop_cpu": main.user_time + main.system_time,
        "worker_cpu": cpu_seconds(host),
        "server_cpu": cpu_seconds(place.server),
        "machine_cpu": machine.user + machine.nice + machine.system,
    }


async def measure(place: Arena, name: str, crowds: Sequence[Crowd]) -> list[Measures]:
    found = []
    async with (
        paced_model() as model,
        worker(place, name, model.url) as (host, address, env),
        viewers(place, address, env) as talk,
    ):
        await talk(WARM_UP)
        for crowd in crowds:
            before, turns = _cpu_so_far(host, place), crowd.chats * crowd.turns
            measures = {"contender": name, "chats": crowd.chats, **await talk(crowd)}
            measures |= {
                k: (now - before[k]) / turns for k, now in _cpu_so_far(host, place).items()
            }
            measures["cpu"] += measures["worker_cpu"]
            found.append(measures)
    return found


def tables(runs: Sequence[Measures]) -> str:
    by = {(run["chats"], run["contender"]): run for run in runs}
    few, many = min(chats for chats, _ in by), max(chats for chats, _ in by)

    def over(rival: str, chats: int, measure: str, name: str = SQLITE) -> float:
        return by[chats, name][measure] / by[chats, rival][measure]

    headings = ["Chats", "Contender", "A turn, s", "Over bare", "CPU a turn, ms"]
    headings += ["Token delay, 95th percentile, ms"]
    rows = []
    for (chats, name), run in sorted(by.items(), key=lambda item: item[0][0]):
        values = [run["seconds"], over(BARE, chats, "seconds", name)]
        values += [run[measure] * 1000 for measure in ("cpu", "delay")]
        rows.append([str(chats), name, *map(figure, values)])

    delay = (by[few, SQLITE]["delay"] - by[few, FLOOR]["delay"]) * 1000
    targets = [
        (f"{few} chats: time over the floor", over(FLOOR, few, "seconds"), 1.05),
        (f"{few} chats: time over LangGraph", over(LANGGRAPH, few, "seconds"), 1),
        (f"{few} chats: CPU over the floor", over(FLOOR, few, "cpu"), 1.2),
        (f"{few} chats: token delay above the floor's, ms", delay, 75),
        (f"{few} chats on PostgreSQL: time over bare", over(BARE, few, "seconds", POSTGRES), 1.25),
        (f"{many} chats: time over bare", over(BARE, many, "seconds"), 1.5),
        (f"{many} chats: time over LangGraph", over(LANGGRAPH, many, "seconds"), 1),
        (f"{many} chats: token delay over LangGraph", over(LANGGRAPH, many, "delay"), 1),
    ]
    return f"{_table(headings, rows)}\n\n{table(targets)}\n\n{_profile(by)}"


def _profile(by: dict[tuple[int, str], Measures]) -> str:
    """Where a turn's CPU goes, in ms. The rest is mostly the model and PostgreSQL."""
    headings = ["Chats", "Contender", "Event loop", "Worker's other threads", "Viewers"]
    headings += ["Temporal", "Rest", "Cores to keep the bare pace"]
    rows = []
    for (chats, name), run in sorted(by.items(), key=lambda item: item[0][0]):
        loop, worker, server = run["loop_cpu"], run["worker_cpu"], run["server_cpu"]
        parts = [loop, worker - loop, run["cpu"] - worker, server]
        parts.append(run["machine_cpu"] - sum(parts))
        cores = run["machine_cpu"] * chats / by[chats, BARE]["seconds"]
        rows.append([str(chats), name, *(f"{part * 1000:.0f}" for part in parts), f"{cores:.1f}"])
    return _table(headings, rows)
