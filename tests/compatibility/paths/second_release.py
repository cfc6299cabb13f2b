"""The commands that the first release does not have."""

from contextlib import suppress
from functools import partial

from temporalio.client import WorkflowFailureError

from agentturn import Price
from tests.compatibility.cast import script, use
from tests.compatibility.paths import driving
from tests.compatibility.paths.driving import (
    REFUND,
    approved,
    cancelled,
    continued,
    delegate,
    first,
    raw,
    reaches,
    sees,
)
from tests.compatibility.second_cast import AGENTS, PICK_SEAT, answered, jobs, undone
from tests.support.site import events_of, snapshot_where, until

path = partial(driving.path, agents=AGENTS)
start = partial(driving.start, agent="clerk")


def book(*seats):
    return [use("book", seat=seat) for seat in seats]


async def says(handle, words):
    result = await handle.result()
    assert words in (result.output or ""), result
    return handle


async def undoes(handle, *outcomes):
    result = await handle.result()
    assert tuple(undo.outcome for undo in result.undos) == outcomes, result
    return handle


async def failed_undo(handle):
    now = await snapshot_where(handle, lambda now: [r.kind for r in now.pending] == ["undo_failed"])
    return now.pending[0]


async def deliveries(site, count):
    """Waits for the delivery workflows to end, has them saved, and returns their statuses."""

    async def all_started():
        query = f"TaskQueue = '{site.queue}' AND WorkflowType = 'AgentTurnDelivery'"
        found = [each.id async for each in site.temporal.list_workflows(query)]
        return len(found) == count and found

    site.callers += (found := await until(all_started))
    handles = [site.temporal.get_workflow_handle(each) for each in found]
    for handle in handles:
        with suppress(WorkflowFailureError):
            await handle.result()
    return {(await handle.describe()).status.name for handle in handles}


@path()
async def scoped_quorum_with_escalation(site):
    handle = await start(site, [use("pay_soon")], [use("pay")], scope="acme/ann", started_by="ann")
    await sees(handle, "request_escalated")
    request = await first(handle)
    assert (await handle.approve(request, by="maria")).remaining == 1
    assert (await handle.approve(request, by="maria")).code == "already_approved"
    await handle.approve(request, by="dana")
    request = await first(handle)
    assert (await handle.approve(request, by="ann")).code == "own_request"
    await handle.approve(request, by="maria")
    await raw(site, handle).signal("approve", {"request_id": request.request_id, "by": "omar"})
    return await says(handle, "maria and omar")


@path()
async def remembered_approval(site):
    handle = await start(site, [use("mail")], [use("mail")], conversation_id="c")
    await handle.approve(await first(handle), by="maria", remember=True)
    await says(handle, "Mailed")
    return await says(await start(site, [use("mail")], conversation_id="c"), "Mailed")


@path()
async def delivery(site):
    handle = await approved(await start(site, [REFUND], agent="herald"))
    assert await deliveries(site, 3) == {"COMPLETED"}
    return handle


@path()
async def delivery_given_up(site):
    site.faults.failing["deliver"] = 1
    handle = await start(site, agent="herald")
    assert await deliveries(site, 1) == {"FAILED"}
    return handle


@path("cancelled")
async def undo_after_a_cancel(site):
    await first(
        handle := await start(site, book("1A"), [delegate(book("2B"), to="porter")], [REFUND])
    )
    return await undoes(await cancelled(handle), "undone", "undone")


@path("failed")
async def undo_failed(site):
    handle = await start(site, book("1A", "stuck", "offline"), "fatal")
    await handle.approve(await failed_undo(handle), by="maria")
    await handle.submit(await failed_undo(handle), {"note": "By phone."}, by="maria")
    await handle.reject(await failed_undo(handle), by="maria")
    return await undoes(handle, "undone", "skipped", "undone")


@path("cancelled", max_history_events=20)
async def continue_undoing(site):
    await first(handle := await start(site, book("1A", "stuck", "2B"), [REFUND]))
    request = await failed_undo(await cancelled(handle))
    await continued(site, handle)
    await handle.reject(request, by="maria")
    await undoes(handle, "undone", "skipped", "undone")
    assert undone[handle.id] == ["2B", "1A"]
    return handle


@path()
async def send(site):
    await first(handle := await start(site, [REFUND]))
    assert (await handle.send(script([use("look")]), by="ann")).outcome == "accepted"
    return await says(await approved(handle), "Seen")


@path("failed")
async def send_too_late(site):
    request = await failed_undo(handle := await start(site, book("stuck"), "fatal"))
    told = await raw(site, handle).execute_update("send", {"input": "Hello?", "by": "ann"})
    assert told["code"] == "turn_ended"
    await handle.reject(request, by="maria")
    return await undoes(handle, "skipped")


@path()
async def interrupt_a_request(site):
    await first(handle := await start(site, [REFUND]))
    await handle.send(script([use("look")]), by="ann", interrupt=True)
    return await says(handle, "Seen")


@path()
async def interrupt_a_model_call(site):
    await sees(handle := await start(site, "silent"), "model_started")
    await handle.send(script([use("look")]), by="ann", interrupt=True)
    return await says(handle, "Seen")


@path()
async def start_that_joins(site):
    chat = {"conversation_id": "c", "on_busy": "steer"}
    await first(active := await start(site, [REFUND], **chat))
    site.callers.append((joining := await start(site, [use("look")], **chat)).id)
    assert (await joining.wait()).turn_id == active.id
    return await says(await approved(active), "Seen")


@path()
async def deferred_early(site):
    handle = await start(site, [use("reserve_slowly")])
    await site.turns.complete(await until(lambda: jobs.get(handle.id)), result="Room 412.")
    answered[handle.id].set()
    return await says(handle, "Room 412")


@path()
async def deferred_late(site):
    handle = await start(site, [use("reserve")], [use("reserve", seconds=3600)])
    await site.turns.complete((await first(handle)).request_id, error="Full.")
    await site.turns.complete((await first(handle)).request_id, result="Room 412.")
    return await says(handle, "Room 412")


@path()
async def deferred_too_late(site):
    handle = await start(site, [use("reserve", seconds=0.3)], [REFUND])
    opened = await anext(event async for event in handle.events() if event.type == "request_opened")
    await sees(handle, "request_closed")
    outcome = await site.turns.complete(opened.request.request_id, result="Room 412.")
    assert outcome.code == "expired", outcome
    return await approved(handle)


@path()
async def client_tool(site):
    handle = await start(site, [use("pick_seat")], client_tools=[PICK_SEAT], started_by="ann")
    request = await first(handle)
    assert (await handle.submit(request, {"result": "1A"}, by="sam")).code == "not_starter"
    await handle.submit(request, {"result": "14C"}, by="ann")
    return await says(handle, "14C")


@path()
async def fork(site):
    source = await says(await start(site, [use("look")], [use("glance")]), "Glanced")
    await says(await site.turns.fork(source.id, input=script([use("look")])), "Seen")
    return await says(await site.turns.fork(source.id, step=1), "Glanced")


@path("budget_exceeded", prices={"scripted": Price(input=1000, output=1000)})
async def cost_budget(site):
    replies = [delegate([use("look")])], *[[use("look")]] * 9
    handle = await start(site, *replies, policy={"max_cost": 0.05})
    result = await handle.result()
    assert (result.code, result.usage.cost >= 0.05) == ("cost", True), result
    return handle


@path()
async def pause_a_tree(site):
    request = await first(handle := await start(site, [delegate([REFUND])]))
    await handle.pause(descendants=True)
    await approved(handle)
    await reaches(site.turns.get(request.turn_id), "paused")
    await handle.resume()
    return handle


@path()
async def local_tool_in_its_step(site):
    handle = await says(await start(site, [use("glance")]), "Glanced")
    assert (len(await events_of(handle, "tool_result")), site.faults.tries["tool"]) == (1, 0)
    return handle


async def park(site):
    """Leaves turns waiting in the saved journal, for `finish`. Returns their handles."""
    ann = {"scope": "acme/ann", "started_by": "ann"}
    quorum = await start(site, [use("pay")], turn_id="quorum", **ann)
    body = {"request_id": (await first(quorum)).request_id, "by": "maria"}
    await raw(site, quorum).signal("approve", body)
    await sees(quorum, "approval_counted")
    waiting = [
        quorum,
        await start(site, [use("reserve")], turn_id="deferred"),
        await start(site, [use("pick_seat")], turn_id="seat", client_tools=[PICK_SEAT], **ann),
        await start(site, book("1A", "stuck"), "fatal", turn_id="undoing"),
    ]
    for handle in waiting:
        await first(handle)
    return waiting


async def finish(turns):
    """Run by later releases, on the saved journal and histories of `park`."""
    request = await first(quorum := turns.scoped("acme").get("quorum"))
    assert (await quorum.approve(request, by="ann")).code == "own_request"
    await quorum.approve(request, by="omar")
    await says(quorum, "maria and omar")

    await turns.complete((await first(deferred := turns.get("deferred"))).request_id, result="412")
    await says(deferred, "412")

    await (seat := turns.get("seat")).submit(await first(seat), {"result": "14C"}, by="ann")
    await says(seat, "14C")

    undone.clear()
    await (undoing := turns.get("undoing")).reject(await failed_undo(undoing), by="maria")
    await undoes(undoing, "skipped", "undone")
    assert undone == {"undoing": ["1A"]}
