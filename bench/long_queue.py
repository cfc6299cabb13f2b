"""How long a queue of instant turns in one conversation takes."""

import asyncio
import time

from agentturn import Agent
from agentturn.testing import ScriptedModel
from bench.deployment import deployment, table


async def measure(count: int) -> str:
    agent = Agent(name="echo", model=ScriptedModel.answering(lambda _: "Done.", record=False))
    async with deployment(agent) as (turns, _):
        await turns.run(agent, "Warm up")
        began = time.perf_counter()
        queued = [
            await turns.start(agent, "Go", conversation_id="c", on_busy="queue")
            for _ in range(count)
        ]
        results = await asyncio.gather(*(handle.result() for handle in queued))
        seconds = time.perf_counter() - began
    if any(result.status != "completed" for result in results):
        raise RuntimeError("Not every turn completed.")
    return table([(f"{count} queued turns, s", seconds, None)])
