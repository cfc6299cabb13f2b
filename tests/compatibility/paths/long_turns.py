"""Continue-as-new, with each part of the state that it carries."""

import asyncio
from datetime import timedelta

from tests.compatibility.cast import script, use
from tests.compatibility.paths.driving import (
    REFUND,
    approved,
    cancelled,
    continued,
    delegate,
    first,
    path,
    raw,
    reaches,
    start,
    start_plan,
)
from tests.support.site import pending


@path(max_history_events=20)
async def continue_as_new(site):
    handle = await start(site, [use("look")], [use("look"), REFUND])
    await handle.approve(await first(handle), by="maria")
    return handle


async def add_megabytes(site, handle, megabytes):
    for _ in range(megabytes):
        await raw(site, handle).signal("pause", "x" * 1_000_000)


@path(max_history_events=20)
async def continue_with_requests(site):
    limits = {"deadline_seconds": 3600, "max_working_seconds": 600, "max_tool_calls": 9}
    calls = [use("look"), use("ship"), use("peek"), REFUND]
    handle = await start(site, calls, conversation_id="c", policy=limits)
    requests = {request.tool: request for request in await pending(handle, 3)}
    await handle.reject(requests["peek"], by="maria")
    await handle.approve(requests["refund"], by="maria", arguments={"amount": 900})
    await continued(site, handle)
    await handle.submit(requests["ship"], {"city": "Oslo"}, by="sam")
    return await approved(handle)


@path(max_history_events=20)
async def continue_paused(site):
    await reaches(handle := await start(site, [use("look")], paused=True), "ready", "Held")
    await handle.pause(question="Anything else?")
    await handle.pause(question="And now?")
    await handle.step()
    await continued(site, handle)
    await handle.submit(await first(handle), {"text": script()}, by="sam")
    await continued(site, handle)
    await handle.resume()
    return handle


@path(max_history_events=20)
async def continue_with_retries(site):
    handle = await start(site, [use("flaky")], "throttled", [use("finish")])
    await reaches(handle, "retry_scheduled", "Slow down")
    await continued(site, handle)
    await handle.resume()
    return handle


@path(max_history_events=20)
async def continue_stalled(site):
    site.faults.failing["step"] = 100
    await reaches(handle := await start(site), words="Out of order")
    await continued(site, handle)
    site.faults.failing.clear()
    return handle


@path(max_history_events=20)
async def continue_queued(site):
    await first(active := await start(site, [REFUND], conversation_id="c"))
    await reaches(queued := await start(site, conversation_id="c", on_busy="queue"), "ready", "Que")
    await continued(site, queued)
    await approved(active)
    return queued


@path(max_history_events=20)
async def continue_child(site):
    request = await first(handle := await start(site, [delegate([REFUND])], [use("look")]))
    await continued(site, site.turns.get(request.turn_id))
    return await approved(handle)


@path(max_history_events=20)
async def continue_plan(site):
    return await approved(await start_plan(site, "echo", "cashier", "echo"))


@path(max_history_events=20)
async def continue_team(site):
    return await approved(await start(site, agent="office"))


@path("cancelled", max_history_events=20)
async def continue_and_cancel(site):
    await first(handle := await start(site, [REFUND]))
    await continued(site, handle)
    return await cancelled(handle)


@path(heartbeat_timeout=timedelta(seconds=10))
async def continue_when_parked(site):
    """With the default settings, a turn that parks continues much sooner than one that works."""
    await first(handle := await start(site, *[[use("look")]] * 28, [REFUND]))
    return await approved(handle)


@path()
async def continue_at_the_default_length(site):
    await first(handle := await start(site, [delegate([REFUND])]))
    for _ in range(40):
        await asyncio.gather(*(raw(site, handle).signal("agentturn.wake") for _ in range(50)))
    return await approved(handle)


@path()
async def continue_when_temporal_suggests(site):
    await first(handle := await start(site, [REFUND]))
    await add_megabytes(site, handle, 5)
    return await approved(handle)


@path("history_limit")
async def history_limit(site):
    await first(handle := await start(site, [delegate([REFUND])]))
    await add_megabytes(site, handle, 42)
    return handle
