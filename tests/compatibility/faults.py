"""Makes a worker's activities fail or hang, as they would with a broken journal or machine."""

import asyncio
from collections import Counter
from contextlib import suppress

from temporalio import activity, client, worker
from temporalio.exceptions import ApplicationError


class Faults(client.Interceptor, worker.Interceptor):
    """Activities are named without their `agentturn.` prefix."""

    def __init__(self):
        self.failing = Counter()  # how many more tries of each activity fail
        self.hanging = Counter()  # how many more send no heartbeat and no result
        self.local_ones_fail = False
        self.retryable = False  # whether Temporal itself tries a failed activity again
        self.tries = Counter()

    def intercept_activity(self, next):
        return _Faulty(next, self)


class _Faulty(worker.ActivityInboundInterceptor):
    def __init__(self, next, faults):
        super().__init__(next)
        self._faults = faults

    async def execute_activity(self, input):
        faults, info = self._faults, activity.info()
        name = info.activity_type.removeprefix("agentturn.")
        faults.tries[name] += 1
        if faults.hanging[name]:
            faults.hanging[name] -= 1
            with suppress(TimeoutError):  # for longer than Temporal waits
                await asyncio.wait_for(activity.wait_for_worker_shutdown(), 5)
        elif faults.failing[name]:
            faults.failing[name] -= 1
        elif not (faults.local_ones_fail and info.is_local):
            return await super().execute_activity(input)
        raise ApplicationError("Out of order.", non_retryable=not faults.retryable)
