"""A worker process for tests: `python -m tests.support.host MODULE` hosts its `AGENTS`."""

import asyncio
import importlib
import os
import sys

from temporalio.client import Client
from temporalio.worker import Worker

from agentturn import AgentTurnPlugin
from tests.support.site import HEARTBEAT, STICKY, THROTTLE


async def main(module):
    hosted = importlib.import_module(module)
    plugin = AgentTurnPlugin(hosted.AGENTS, heartbeat_timeout=HEARTBEAT)
    await Worker(
        await Client.connect(os.environ["TEMPORAL_ADDRESS"]),
        task_queue=os.environ["AGENTTURN_TASK_QUEUE"],
        plugins=[plugin],
        interceptors=getattr(hosted, "INTERCEPTORS", ()),
        sticky_queue_schedule_to_start_timeout=STICKY,
        max_heartbeat_throttle_interval=THROTTLE,
    ).run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
