"""How many turns one worker holds while they wait for the model, and in how much memory."""

import asyncio
import time
from contextlib import suppress

import psutil

from agentturn import TurnClient, TurnHandle
from bench.arena import Arena, cpu_seconds
from bench.chat import SQLITE, WARM_UP, worker
from bench.paced_model import paced_model
from bench.report import _table, figure
from bench.stopping import stop_seconds
from bench.workloads import HOLD

PATIENCE_SECONDS = 10  # with no new call at the model for this long, the worker is full
IDLE_SECONDS = 3


async def measure(place: Arena, count: int) -> str:
    async with paced_model() as model, worker(place, SQLITE, model.url) as (host, _, env):
        turns = TurnClient(place.client, task_queue=env["AGENTTURN_TASK_QUEUE"])
        await turns.run("reader", WARM_UP.prompt, streaming=True)
        process = psutil.Process(host.pid)
        empty = process.memory_info().rss / 1e6

        async def start(number: int) -> TurnHandle:
            while model.held < number - 50:  # they arrive as fast as the worker takes them
                await asyncio.sleep(0.05)
            return await turns.start("reader", HOLD, streaming=True)

        handles = []
        with suppress(TimeoutError):
            for number in range(count):
                handles.append(await asyncio.wait_for(start(number), PATIENCE_SECONDS))
            async with asyncio.timeout(PATIENCE_SECONDS):
                while model.held < count:
                    await asyncio.sleep(0.05)
        before = cpu_seconds(host)
        await asyncio.sleep(IDLE_SECONDS)
        busy = (cpu_seconds(host) - before) / IDLE_SECONDS
        held, full = model.held, process.memory_info().rss / 1e6
        stop = await stop_seconds(model, handles[0])
        model.release.set()
        began, completed = time.monotonic(), 0
        with suppress(TimeoutError):
            async with asyncio.timeout(place.time_limit):
                for handle in handles[1:]:
                    completed += (await handle.result()).status == "completed"
        draining = time.monotonic() - began
    rows = [
        [f"Of {count:,} turns, at the model at once", f"{held:,}"],
        ["Cancelling one of them, s", figure(stop)],
        ["Of the others, completed once the model answered", f"{completed:,}"],
        ["That took, s", figure(draining)],
        ["Model calls made again", f"{model.held - len(handles):,}"],
        ["Worker memory before, MB", figure(empty)],
        ["Worker memory while they wait, MB", figure(full)],
        ["Worker CPU while they wait, % of a core", figure(busy * 100)],
    ]
    return _table(["Measure", "Figure"], rows)
