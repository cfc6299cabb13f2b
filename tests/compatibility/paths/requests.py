"""Approvals, forms, questions and pauses."""

import asyncio

from tests.compatibility.cast import released, script, use
from tests.compatibility.paths.driving import REFUND, approved, first, path, raw, reaches, start
from tests.support.site import pending, snapshot_where


@path()
async def approvals(site):
    one, two = await pending(handle := await start(site, [REFUND, REFUND]), 2)
    await handle.reject(two, by="maria")
    await handle.approve(two, by="maria")
    await handle.approve(one, by="maria", arguments={"amount": "lots"})
    await handle.approve(one, by="maria", arguments={"amount": 900})
    workflow = site.temporal.get_workflow_handle(handle.id)
    await workflow.signal("aprove", {})
    await workflow.signal("approve", "not an object")
    await workflow.signal("approve", {"request_id": (await first(handle)).request_id, "by": "dana"})
    return handle


@path()
async def expiry(site):
    return await start(site, [use("hurry")])


@path()
async def form_and_question(site):
    handle = await start(site, [use("ship")], [use("ask_user", question="Why?")])
    await handle.submit(await first(handle), {"city": 7}, by="sam")
    await handle.submit(await first(handle), {"city": "Oslo"}, by="sam")
    await handle.submit(await first(handle), {"text": "Because."}, by="sam")
    return handle


@path()
async def pauses(site):
    await reaches(handle := await start(site, [use("look")], paused=True), "ready", "Held")
    await handle.step()
    await reaches(handle, "paused")
    await handle.pause(question="Anything else?")
    await handle.submit(await first(handle), {"text": script()}, by="sam")
    await handle.pause(question="And now?")
    await first(handle)
    await handle.resume()
    return handle


@path()
async def unknown_outcome(site):
    handle = await start(site, [use("wire")], [use("wire")])
    await handle.approve(await first(handle), by="maria")
    await handle.approve(await first(handle), by="maria")
    await handle.submit(await first(handle), {"result": "It went through."}, by="maria")
    await handle.approve(await first(handle), by="maria")
    assert (await first(handle)).kind == "unknown_outcome"
    released.set()
    return handle


@path()
async def refused_commands(site):
    request = await first(handle := await start(site, [use("peek")]))
    assert (await handle.submit(request, {}, by="sam")).code == "wrong_action"
    assert (await handle.submit("absent", {"a": 1}, by="sam")).code == "unknown_request"
    workflow, body = raw(site, handle), {"request_id": request.request_id, "by": "sam"}
    await workflow.execute_update("decide", {})
    await workflow.signal("approve", body | {"action": "reject"})
    await workflow.signal("approve", args=[body, body])
    await workflow.signal("resume", {"question": "Why?"})
    await workflow.signal("agentturn.report", {})
    await workflow.signal("agentturn.wake")
    for number in range(11):
        await handle.pause(question=f"Question {number}?")
    await handle.pause(by="sam", reason="Lunch. " * 100)
    await approved(handle)
    await snapshot_where(handle, lambda now: now.status == "waiting_for_user")
    await workflow.signal("resume")
    return handle


@path()
async def flood_of_commands(site):
    await first(handle := await start(site, [REFUND]))
    await asyncio.gather(*(raw(site, handle).signal("aprove") for _ in range(105)))
    assert (await handle.approve("absent", by="sam")).code == "rate_limited"
    return await approved(handle)


@path()
async def decisions_by_signal(site):
    handle = await start(site, [use("ship"), REFUND])
    form, approval = sorted(await pending(handle, 2), key=lambda r: r.kind != "form")
    await raw(site, handle).signal("reject", {"request_id": approval.request_id, "by": "sam"})
    body = {"request_id": form.request_id, "by": "sam", "values": {"city": "Oslo"}}
    await raw(site, handle).signal("submit", body)
    return handle


@path()
async def paused_with_a_reason(site):
    await first(handle := await start(site, [REFUND], [use("look")], [use("look")]))
    await handle.pause(by="sam", reason="Lunch. " * 100)
    await reaches(await approved(handle), "paused", "Lunch")
    await handle.step(by="sam")
    await handle.step(by="sam")
    await snapshot_where(handle, lambda now: now.status == "paused" and now.usage.tool_calls == 3)
    await handle.resume()
    return handle
