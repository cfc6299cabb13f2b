"""A cancel in each state."""

import asyncio

from tests.compatibility.cast import AGENTS, script, use
from tests.compatibility.paths.driving import (
    REFUND,
    approved,
    cancelled,
    delegate,
    first,
    path,
    reaches,
    sees,
    start,
    start_plan,
)
from tests.support.site import pending, snapshot_where, until


@path("cancelled")
async def cancel_model_call(site):
    await sees(handle := await start(site, "silent"), "model_started")
    await handle.cancel()
    return handle


@path("cancelled")
async def cancel_tool(site):
    await sees(handle := await start(site, [use("linger"), REFUND]), "tool_started")
    await handle.cancel()
    return handle


@path("cancelled")
async def cancel_child(site):
    await first(handle := await start(site, [use("helper", input=script([REFUND]))]))
    await handle.cancel("No longer wanted.")
    return handle


@path("cancelled")
async def cancel_before_a_worker_has_it(site):
    body = {"agent": "desk", "input": script()}
    await site.temporal.start_workflow("AgentTurn", body, id="early", task_queue="unserved")
    handle = await cancelled(site.turns.get("early"))
    await site.host(*AGENTS, queue="unserved")
    return handle


@path("cancelled")
async def cancel_while_opening(site):
    site.faults.hanging["open"] = 1
    handle = await start(site, "silent")
    await until(lambda: site.faults.tries["open"])
    return await cancelled(handle)


@path("cancelled")
async def cancel_queued(site):
    await first(active := await start(site, [REFUND], conversation_id="c"))
    await reaches(queued := await start(site, conversation_id="c", on_busy="queue"), "ready", "Que")
    await reaches(last := await start(site, conversation_id="c", on_busy="queue"), "ready", "Que")
    assert (await queued.approve("absent", by="sam")).code == "unknown_request"
    await (await cancelled(queued)).result()
    await active.cancel()
    assert (await last.result()).status == "completed"
    return queued


@path("cancelled")
async def cancel_paused(site):
    await reaches(handle := await start(site, paused=True), "ready", "Held")
    return await cancelled(handle)


@path("cancelled")
async def cancel_question(site):
    await (handle := await start(site, paused=True)).pause(question="Anything else?")
    await first(handle)
    return await cancelled(handle)


@path("cancelled")
async def cancel_approval_and_form(site):
    await pending(handle := await start(site, [use("ship"), use("peek")]), 2)
    await handle.cancel("No longer wanted. " * 40)
    return handle


@path("cancelled")
async def cancel_unknown_outcome(site):
    handle = await approved(await start(site, [use("stick")]))
    assert (await first(handle)).kind == "unknown_outcome"
    return await cancelled(handle)


@path("cancelled")
async def cancel_retry(site):
    await reaches(handle := await start(site, "throttled", "and cancelled"), "retry_scheduled")
    return await cancelled(handle)


@path("cancelled")
async def cancel_local_tool(site):
    """With a second call, since a reply's only call would run inside its step."""
    site.faults.hanging["tool"] = 1
    handle = await start(site, [use("glance"), use("finish")], "silent")
    await until(lambda: site.faults.tries["tool"])
    return await cancelled(handle)


@path("cancelled")
async def cancel_stalled_step(site):
    site.faults.failing["step"] = 100
    await reaches(handle := await start(site), words="Out of order")
    return await cancelled(handle)


@path("cancelled")
async def cancel_stalled_record(site):
    site.faults.failing["record"] = 100
    handle = await start(site, [REFUND])
    await snapshot_where(handle, lambda now: now.reason == "Out of order.")
    return await cancelled(handle)


@path("cancelled")
async def cancel_stalled_edit(site):
    request = await first(handle := await start(site, [REFUND]))
    site.faults.failing["decide"] = 100
    edit = asyncio.create_task(handle.approve(request, by="maria", arguments={"amount": 5}))
    await snapshot_where(handle, lambda now: now.reason == "Out of order.")
    await handle.cancel()
    await edit
    return handle


@path("cancelled")
async def cancel_stalled_expiry(site):
    site.faults.failing["decide"] = 100
    handle = await start(site, [use("hurry")])
    await snapshot_where(handle, lambda now: now.reason == "Out of order.")
    return await cancelled(handle)


@path("cancelled")
async def cancel_grandchild(site):
    await first(handle := await start(site, [delegate([delegate([REFUND])], to="middle")]))
    return await cancelled(handle)


@path()
async def cancel_only_the_child(site):
    request = await first(handle := await start(site, [delegate([REFUND])]))
    await site.turns.get(request.turn_id).cancel()
    return handle


@path("cancelled")
async def cancel_plan(site):
    await first(handle := await start_plan(site, "echo", "cashier", "echo"))
    return await cancelled(handle)


@path("cancelled")
async def cancel_team(site):
    await first(handle := await start(site, agent="office"))
    return await cancelled(handle)
