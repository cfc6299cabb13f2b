"""Children, plans and teams, and a turn as the child of a user's workflow."""

import asyncio

from tests.compatibility.cast import AGENTS, Caller, script, use
from tests.compatibility.paths.driving import (
    REFUND,
    approved,
    delegate,
    first,
    path,
    reset_to,
    start,
    start_plan,
)
from tests.support.site import pending, snapshot_where, until


@path()
async def children(site):
    helpers = [use("helper", input=script(reply)) for reply in ([REFUND], "fatal")]
    request = await first(handle := await start(site, helpers))
    body = {"request_id": request.request_id, "by": "maria"}
    await site.temporal.get_workflow_handle(handle.id).signal("approve", body)
    return handle


@path()
async def child_terminated(site):
    request = await first(handle := await start(site, [use("helper", input=script([REFUND]))]))
    await site.temporal.get_workflow_handle(request.turn_id).terminate()
    return handle


@path()
async def plan(site):
    after = {"a": [], "b": [], "c": ["a", "b"]}
    tasks = [{"id": n, "title": n, "agent": "echo", "depends_on": after[n]} for n in after]
    return await start(site, [use("create_plan", goal="Echo", tasks=tasks)], agent="planner")


@path()
async def sequential_team(site):
    return await start(site, agent="line")


@path()
async def parallel_team(site):
    return await start(site, agent="panel")


@path()
async def grandchild(site):
    limits = {"max_total_tokens": 9000, "max_tool_calls": 20, "max_working_seconds": 600}
    calls = [delegate([delegate([REFUND])], to="middle"), delegate([use("hurry")])]
    handle = await start(site, calls, policy=limits)
    now = await snapshot_where(handle, lambda now: [r.tool for r in now.pending] == ["refund"])
    await handle.approve(now.pending[0].request_id, by="maria")  # the root names the owner
    return handle


@path()
async def grandchild_terminated(site):
    request = await first(
        handle := await start(site, [delegate([delegate([REFUND])], to="middle")])
    )
    await site.temporal.get_workflow_handle(request.turn_id).terminate()
    return handle


@path()
async def decision_sent_to_a_sibling(site):
    one, two = await pending(handle := await start(site, [delegate([REFUND])] * 2), 2)
    body = {"request_id": two.request_id, "by": "maria"}
    await site.temporal.get_workflow_handle(one.turn_id).signal("approve", body)
    return await approved(handle)


@path()
async def too_deep(site):
    return await start(site, [delegate()], policy={"max_depth": 0})


@path()
async def too_many_children(site):
    return await start(site, [delegate()] * 2, policy={"max_children": 1})


@path("total_tokens")
async def no_tokens_for_a_child(site):
    return await start(site, [delegate()], policy={"max_total_tokens": 15})


@path()
async def child_id_used_before_a_reset(site):
    await (handle := await start(site, [delegate()])).result()
    await reset_to(site, handle, 1)
    return handle


@path()
async def plan_with_an_approval(site):
    return await approved(await start_plan(site, "echo", "cashier", "echo"))


@path()
async def plan_with_a_failed_task(site):
    return await start_plan(site, "broken", "echo")


@path()
async def team_with_an_approval(site):
    return await approved(await start(site, agent="office"))


async def start_caller(site, queue):
    """A user's workflow, and its turn once that waits for an approval."""
    site.callers.append(name := f"caller-{site.queue}")
    caller = await site.temporal.start_workflow(
        Caller.run, args=[script([REFUND]), queue], id=name, task_queue=site.queue
    )

    async def requests():
        return (await site.turns.inbox()).items

    [request] = await until(requests)
    return caller, site.turns.get(request.turn_id)


@path()
async def in_a_workflow(site):
    await site.host(*AGENTS, queue="agents")
    caller, handle = await start_caller(site, "agents")
    await approved(handle)
    assert await caller.result() == "completed"
    return handle


@path("cancelled")
async def in_a_cancelled_workflow(site):
    caller, handle = await start_caller(site, None)
    await caller.cancel()
    await asyncio.gather(caller.result(), return_exceptions=True)
    return handle
