"""What pending reminders cost a worker while they wait."""

import argparse
import asyncio
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import psutil
import structlog
from temporalio.client import Client
from temporalio.worker import Worker

from agentturn import Agent, AgentTurnPlugin, ToolContext, TurnClient, tool
from agentturn.contract.limits import MAX_PENDING
from agentturn.embedded.server import temporal_server
from agentturn.testing import ScriptedModel, call

CACHED_WORKFLOWS = 100


@tool(idempotent=True)
async def remind(ctx: ToolContext, count: int) -> str:
    for number in range(count):
        await ctx.follow_up(f"Reminder {number}", after=timedelta(days=30))
    return "Set."


def answer(request):
    last = request.messages[-1]
    return call("remind", count=int(last.text)) if last.role == "user" else "Done."


async def idle(seconds: float) -> str:
    """The worker is this process."""
    await asyncio.sleep(3)
    began = time.process_time()
    await asyncio.sleep(seconds)
    share = (time.process_time() - began) / seconds
    return f"{share:.2%} | {psutil.Process().memory_info().rss / 2**20:.0f}"


async def fill(turns: TurnClient, first: int, last: int) -> None:
    for done in range(first, last, MAX_PENDING):
        count = min(MAX_PENDING, last - done)
        await turns.run("desk", str(count), conversation_id=str(done))
        while [item.status for item in await turns.follow_ups(str(done))] != ["scheduled"] * count:
            await asyncio.sleep(1)


async def main(count: int, seconds: float) -> None:
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("error"))
    agent = Agent(name="desk", model=ScriptedModel.answering(answer, record=False), tools=[remind])
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{Path(folder, 'journal.db')}"
        async with temporal_server(ui=False) as server:
            client = await Client.connect(server.address)
            plugin = AgentTurnPlugin([agent], database_url=url)
            worker = Worker(
                client, task_queue="bench", plugins=[plugin], max_cached_workflows=CACHED_WORKFLOWS
            )
            async with worker, TurnClient(client, task_queue="bench", database_url=url) as turns:
                print("| Pending | Idle worker's share of a core | Memory, MB |\n|---|---|---|")
                done = 0
                for wanted in (0, min(CACHED_WORKFLOWS, count), count):
                    await fill(turns, done, wanted)
                    print(f"| {(done := wanted):,} | {await idle(seconds)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seconds", type=float, default=20, help="How long to watch each time.")
    asyncio.run(main(**vars(parser.parse_args())))
