"""Activities that fail, hang or find no worker."""

import asyncio
from dataclasses import replace
from datetime import timedelta

from tests.compatibility.cast import AGENTS, desk, script, use
from tests.compatibility.paths.driving import REFUND, delegate, first, path, reaches, start
from tests.support.site import pending, snapshot_where, until


@path()
async def no_worker_for_a_tool(site):
    await reaches(handle := await start(site, [use("remote")]), words="No worker")
    await site.host(*AGENTS, queue="far")
    return handle


@path("cancelled")
async def version_missing(site):
    handle = await site.turns.start(replace(desk, version="0"), script())
    await reaches(handle, "ready", "version 0")
    await handle.cancel()
    return handle


@path("failed")
async def unknown_agent(site):
    return await start(site, agent="nobody")


@path()
async def local_activities_fall_back(site):
    site.faults.local_ones_fail = True
    one, two = await pending(
        handle := await start(site, [REFUND] * 2, [use("glance"), delegate()], [use("finish")]), 2
    )
    await handle.approve("absent", by="maria")
    await handle.approve(one, by="maria")
    await handle.reject(two, by="maria")
    return handle


@path()
async def local_activity_times_out(site):
    site.faults.hanging["open"] = 1
    return await start(site)


@path(heartbeat_timeout=timedelta(seconds=10))
async def every_activity_stalls(site):
    site.faults.failing.update(open=2, step=2, tool=1, settle=2, record=2, decide=2)
    site.faults.failing.update(find_request=2, close=3)
    handle = await start(site, [use("look")], [REFUND])
    await reaches(handle, "ready", "Out of order")
    assert (await handle.approve("absent", by="maria")).code == "unknown_request"
    request = await first(handle)
    await handle.approve("absent", by="maria")
    await handle.reject(request, by="maria")
    return handle


@path()
async def temporal_retries_first(site):
    site.faults.retryable, site.faults.failing["step"] = True, 5
    return await start(site)


@path(heartbeat_timeout=timedelta(seconds=1))
async def workers_keep_stopping(site):
    site.faults.hanging["step"] = 4
    await reaches(handle := await start(site), words="keep stopping")
    return handle


@path()
async def stalled_edit(site):
    request = await first(handle := await start(site, [REFUND]))
    site.faults.failing["decide"] = 2
    await handle.approve(request, by="maria", arguments={"amount": 5})
    return handle


@path()
async def long_stall(site):
    """Enough stalls in a row to reach the longest pause. A `resume` cuts each one short."""
    site.faults.failing["close"] = 64
    handle = await start(site)

    async def is_over():
        if site.faults.failing["close"]:
            await handle.resume()
            return False
        return True

    await until(is_over, seconds=100)
    await snapshot_where(handle, lambda now: now.status == "completed" or now.reason)
    await asyncio.gather(handle.resume(), return_exceptions=True)  # it may have ended already
    return handle
