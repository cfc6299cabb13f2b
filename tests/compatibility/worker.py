"""A worker for mixing releases: `python -m tests.compatibility.worker MODULE IDENTITY`.

Every release runs this file, so it uses only the public names of the first.
"""

import asyncio
import importlib
import os
import signal
import sys
import threading
from datetime import timedelta

from temporalio.client import Client
from temporalio.worker import Worker

from agentturn import AgentTurnPlugin


def worker(temporal, hosted, env, identity):
    """The module `hosted` has `AGENTS`, and may have `INTERCEPTORS` and `PLUGIN_OPTIONS`."""
    options = {"heartbeat_timeout": timedelta(seconds=3)} | getattr(hosted, "PLUGIN_OPTIONS", {})
    return Worker(
        temporal,
        task_queue=env["AGENTTURN_TASK_QUEUE"],
        plugins=[
            AgentTurnPlugin(hosted.AGENTS, database_url=env["AGENTTURN_DATABASE_URL"], **options)
        ],
        interceptors=getattr(hosted, "INTERCEPTORS", ()),
        identity=identity,
        sticky_queue_schedule_to_start_timeout=timedelta(milliseconds=500),
    )


def end_with_the_parent():
    os.read(0, 1)  # the parent holds the other end, however it ends
    os._exit(1)


async def main(module, identity):
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    temporal = await Client.connect(os.environ["TEMPORAL_ADDRESS"])
    async with worker(temporal, importlib.import_module(module), os.environ, identity):
        await stop.wait()


if __name__ == "__main__":
    threading.Thread(target=end_with_the_parent, daemon=True).start()
    asyncio.run(main(*sys.argv[1:]))
