"""What a parked turn costs: to wake on a cold worker, and to leave waiting."""

import argparse
import asyncio
import os
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from pathlib import Path
from statistics import median

import psutil
import structlog
from temporalio.client import Client
from temporalio.worker import Worker

from agentturn import Agent, AgentTurnPlugin, Policy, ToolContext, TurnClient, Window, tool
from agentturn.embedded.install import cache_directory
from agentturn.embedded.server import temporal_server
from agentturn.models import ModelRequest
from agentturn.testing import ScriptedModel, call
from bench.deployment import table
from bench.workloads import read_page

CACHED_WORKFLOWS = 100
IDLE_SECONDS = 20
WAKINGS = 5
Rows = list[tuple[str, float, float | None]]


@tool(read_only=True, local=True)
async def read(ctx: ToolContext) -> str:
    more = ctx.step < ctx.metadata["steps"]
    return await read_page(str(ctx.step), 4096) if more else "pay"


@tool(approval=True)
async def pay() -> str:
    print(time.time(), flush=True)
    return "pay"


def answer(request: ModelRequest) -> object:
    return call("pay" if request.messages[-1].text == "pay" else "read")


AGENT = Agent(
    name="payer",
    model=ScriptedModel.answering(answer, record=False),
    tools=[read, pay],
    window=Window(max_tokens=50_000),
    policy=Policy(max_iterations=100_000, max_steps=100_000),
)


async def host(address: str) -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    async with Worker(
        await Client.connect(address),
        task_queue="agentturn",
        plugins=[AgentTurnPlugin([AGENT])],
        max_cached_workflows=CACHED_WORKFLOWS,
        # Or the server would first wait for the worker that had the turn, whatever its length.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
    ) as running:
        while not running.is_running:
            await asyncio.sleep(0.01)
        print("ready", flush=True)
        await asyncio.to_thread(sys.stdin.read)


@asynccontextmanager
async def worker(turns: TurnClient) -> AsyncIterator[asyncio.subprocess.Process]:
    address = turns.temporal.service_client.config.target_host
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bench.parked", "--host", address),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        await process.stdout.readline()
        yield process
    finally:
        process.stdin.close()
        await process.wait()


async def waking(turns: TurnClient, steps: int) -> Rows:
    async with worker(turns):
        parked = [await turns.run("payer", "Go", metadata={"steps": n}) for n in (10, steps)]
    requests = [turn.pending[0] for turn in parked]
    delays: list[list[float]] = [[], []]
    for _ in range(WAKINGS):
        for index, request in enumerate(requests):
            async with worker(turns) as process:
                await turns.run("payer", "Warm up the process", metadata={"steps": 1})
                handle, began = turns.get(request.turn_id), time.time()
                await handle.approve(request, by="bench")
                delays[index].append(float(await process.stdout.readline()) - began)
                requests[index] = (await handle.wait()).pending[0]
    short, long = map(median, delays)
    work = "Approval to tool start on a worker that has not seen the turn"
    return [
        (f"{work}, after 10 steps, ms", short * 1000, None),
        (f"The same after {steps} steps, over that", long / short, 3),
    ]


async def waiting(turns: TurnClient, count: int) -> Rows:
    room = asyncio.Semaphore(25)

    async def park() -> None:
        async with room:
            events = (await turns.start("payer", "pay")).events()
            async for event in events:
                if event.type == "request_opened":
                    break
            await events.aclose()

    async def idle(process: psutil.Process) -> tuple[float, float]:
        await asyncio.sleep(3)
        before = sum(process.cpu_times()[:2])
        await asyncio.sleep(IDLE_SECONDS)
        busy = (sum(process.cpu_times()[:2]) - before) / IDLE_SECONDS
        return busy * 100, process.memory_info().rss / 1e6

    async with worker(turns) as started:
        process = psutil.Process(started.pid)
        empty, _ = await idle(process)
        await asyncio.gather(*(park() for _ in range(count // 4)))
        _, some = await idle(process)
        await asyncio.gather(*(park() for _ in range(count - count // 4)))
        busy, memory = await idle(process)
    return [
        ("Idle worker with no turns, % of a core", empty, None),
        (f"With {count} parked turns, % of a core more", max(busy - empty, 0), 0.1),
        (f"Memory with {count // 4} parked and {CACHED_WORKFLOWS} cached, MB", some, None),
        (f"With {count} parked, over that", memory / some, 1.1),
    ]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--turns", type=int, default=2000)
    parser.add_argument("--host", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.host:
        return await host(given.host)
    with tempfile.TemporaryDirectory(prefix="bench-run-", dir=cache_directory()) as name:
        os.environ["AGENTTURN_DATABASE_URL"] = f"sqlite:///{name}/journal.db"
        async with temporal_server(Path(name, "temporal.db"), ui=False) as server:
            turns = TurnClient(await Client.connect(server.address), task_queue="agentturn")
            rows = [*await waking(turns, given.steps), *await waiting(turns, given.turns)]
    return print(table(rows))


if __name__ == "__main__":
    asyncio.run(main())
