"""How soon a cancel drops a model call, and how soon a killed worker's call moves to another."""

import asyncio
import time
from collections.abc import Callable

from agentturn import TurnClient, TurnHandle
from bench.arena import Arena
from bench.chat import SQLITE, WARM_UP, spawned, worker
from bench.deployment import table
from bench.paced_model import PacedModel, paced_model
from bench.workloads import HOLD

STOPS = 5


async def seconds_until(condition: Callable[[], bool]) -> float:
    began = time.monotonic()
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)
    return time.monotonic() - began


async def stop_seconds(model: PacedModel, handle: TurnHandle) -> float:
    """From a cancel until the turn has ended and its request to the model is closed."""
    began, dropped = time.monotonic(), model.dropped
    await handle.cancel()
    if (result := await handle.result()).status != "cancelled":
        raise RuntimeError(f"The turn was not cancelled: {result}")
    await seconds_until(lambda: model.dropped > dropped)
    return time.monotonic() - began


async def measure(place: Arena) -> str:
    async with paced_model() as model, worker(place, SQLITE, model.url) as (host, _, env):
        turns = TurnClient(place.client, task_queue=env["AGENTTURN_TASK_QUEUE"])
        await turns.run("reader", WARM_UP.prompt, streaming=True)

        async def at_the_model() -> TurnHandle:
            held, handle = model.held, await turns.start("reader", HOLD, streaming=True)
            await seconds_until(lambda: model.held > held)
            return handle

        stops = [await stop_seconds(model, await at_the_model()) for _ in range(STOPS)]
        handle = await at_the_model()
        host.kill()  # just after the call began, when Temporal takes longest to notice
        moving = asyncio.create_task(seconds_until(lambda: model.held > STOPS + 1))
        async with spawned(place, SQLITE, env):
            moved = await moving
            model.release.set()
            if (result := await handle.result()).status != "completed":
                raise RuntimeError(f"The turn did not complete on the second worker: {result}")
    return table(
        [
            (f"From a cancel to the dropped model call, slowest of {STOPS}, s", max(stops), 2),
            ("From a worker's kill to its model call on another, s", moved, 20),
        ]
    )
