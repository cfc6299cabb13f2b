"""A worker of a round. With CHAOS_WITHOUT it lacks one guard, which the checks must notice."""

import asyncio
import json
import os
import signal
import threading
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import ActivityInboundInterceptor, Interceptor, Worker

from agentturn import AgentTurnPlugin
from agentturn.activities.step.activity import _Attempt
from agentturn.contract.internal.names import STEP
from agentturn.journal import claims, events
from tests.chaos.cast import clerk, die_once
from tests.support.site import STICKY

HEARTBEAT = timedelta(seconds=3)


def without_claims():
    take = claims.take
    claims.take = lambda *args: take(*args) or True


def without_recorded_replies():
    begin = _Attempt._begin

    def forgetful(attempt, tx):
        attempt._recorded = lambda tx: None
        try:
            return begin(attempt, tx)
        finally:
            del attempt._recorded

    _Attempt._begin = forgetful


def without_retractions():
    emit = events.emit
    events.emit = lambda tx, turn, *new: emit(tx, turn, *(e for e in new if e.type != "retracted"))


GUARDS = {
    "claims": without_claims,
    "recorded-replies": without_recorded_replies,
    "retractions": without_retractions,
}


class DiesBeforeReporting(ActivityInboundInterceptor):
    """The journal has the reply, and Temporal never hears of it."""

    async def execute_activity(self, input):
        outcome, info = await super().execute_activity(input), activity.info()
        is_trapped = info.activity_type == STEP and info.workflow_id.endswith("-fatal")
        if is_trapped and "head" in json.loads(outcome.payload.data):
            await asyncio.sleep(0.2)  # so that its viewer sees the reply first
            die_once(info.workflow_id)
        return outcome


class Traps(Interceptor):
    def intercept_activity(self, next):
        return DiesBeforeReporting(next)


def end_with_the_round():
    os.read(0, 1)  # the round holds the other end, however it ends
    os._exit(1)


async def main():
    for guard in os.environ["CHAOS_WITHOUT"].split():
        GUARDS[guard]()
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    async with Worker(
        await Client.connect(os.environ["TEMPORAL_ADDRESS"]),
        task_queue=os.environ["AGENTTURN_TASK_QUEUE"],
        # Short histories, so that many turns continue as new.
        plugins=[AgentTurnPlugin([clerk], heartbeat_timeout=HEARTBEAT, max_history_events=60)],
        max_heartbeat_throttle_interval=HEARTBEAT / 4,
        interceptors=[Traps()],
        sticky_queue_schedule_to_start_timeout=STICKY,
    ):
        await stop.wait()


if __name__ == "__main__":
    threading.Thread(target=end_with_the_round, daemon=True).start()
    asyncio.run(main())
