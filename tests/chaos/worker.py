"""A worker of a round. Each release runs it too, so it may use only what the first has."""

import asyncio
import gc
import os
import signal
import sys
import threading
from datetime import timedelta
from importlib import import_module

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import ActivityInboundInterceptor, Interceptor, Worker

from agentturn import AgentTurnPlugin
from tests.chaos.cast import clerk, die_once, note
from tests.support.site import STICKY, until

HEARTBEAT = timedelta(seconds=3)
GRACE_SECONDS = 45


class DiesBeforeReporting(ActivityInboundInterceptor):
    """The journal has the reply, and Temporal never hears of it."""

    async def execute_activity(self, input):
        outcome, info = await super().execute_activity(input), activity.info()
        is_trapped = info.activity_type == "agentturn.step" and info.workflow_id.endswith("-fatal")
        if is_trapped and b'"head"' in outcome.payload.data:
            await asyncio.sleep(0.2)  # so that its viewer sees the reply first
            die_once(info.workflow_id)
        return outcome


class Traps(Interceptor):
    def intercept_activity(self, next):
        return DiesBeforeReporting(next)


def end_with_the_round():
    os.read(0, 1)  # the round holds the other end, however it ends
    os._exit(1)


def end_by_force():
    """As a supervisor does after its grace period. The log shows what the worker waited for."""
    note("stuck")
    for task in asyncio.all_tasks():
        awaited = task.get_coro()
        print("still running:", task.get_name(), file=sys.stderr)
        while frame := getattr(awaited, "cr_frame", None):
            print(f"  {frame.f_code.co_filename}:{frame.f_lineno}", file=sys.stderr)
            awaited = awaited.cr_await
    os._exit(1)


async def main():
    without = os.environ.get("CHAOS_WITHOUT", "").split()
    for guard in without:
        import_module("tests.chaos.guards").GUARDS[guard].remove()
    agents, deploys = [clerk], os.environ.get("CHAOS_DEPLOYS", "").split()
    if not os.environ.get("CHAOS_OLD_RELEASE"):
        agents.append(import_module("tests.chaos.bank_cast").banker(deploys))
        agents.append(import_module("tests.chaos.shop_cast").teller)
        agents.append(import_module("tests.chaos.desk_cast").reception)
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with Worker(
        await Client.connect(os.environ["TEMPORAL_ADDRESS"]),
        task_queue=os.environ["AGENTTURN_TASK_QUEUE"],
        # Short histories, so that many turns continue as new.
        plugins=[AgentTurnPlugin(agents, heartbeat_timeout=HEARTBEAT, max_history_events=60)],
        max_heartbeat_throttle_interval=HEARTBEAT / 4,
        interceptors=[Traps()],
        sticky_queue_schedule_to_start_timeout=STICKY,
        # With a free slot, a blocked worker is often given its own retries, which hides the fault.
        max_concurrent_activities=1 if "heartbeat-thread" in without else None,
    ) as worker:
        await until(lambda: worker.is_running)
        note("ready", deploys=len(deploys))
        await stop.wait()
        asyncio.get_running_loop().call_later(GRACE_SECONDS, end_by_force)


if __name__ == "__main__":
    gc.set_threshold(20_000)
    threading.Thread(target=end_with_the_round, daemon=True).start()
    loops = import_module(os.environ.get("CHAOS_LOOP", "asyncio"))
    loops.new_event_loop().run_until_complete(main())
    os._exit(0)  # without waiting for the threads that tools hang in
