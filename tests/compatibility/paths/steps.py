"""Steps, retries, limits and conversations."""

from datetime import timedelta

from temporalio.common import RetryPolicy

from tests.compatibility.cast import script, use
from tests.compatibility.paths.driving import (
    REFUND,
    approved,
    first,
    path,
    reaches,
    reset_to,
    start,
)
from tests.support.site import pending


@path()
async def plain(site):
    return await start(site, [use("look"), use("glance")], [use("absent")], streaming=True)


@path()
async def final_tool(site):
    return await start(site, [use("finish"), use("flaky"), REFUND])


@path()
async def retries(site):
    return await start(site, [use("flaky")], "overloaded")


@path()
async def retry_skipped(site):
    await reaches(handle := await start(site, "throttled"), "retry_scheduled")
    await handle.resume()
    return handle


@path("failed")
async def model_failure(site):
    return await start(site, "fatal")


@path()
async def queueing(site):
    request = await first(active := await start(site, [REFUND], conversation_id="c"))
    assert (await (await start(site, conversation_id="c")).result()).code == "conversation_busy"
    queued = await start(site, conversation_id="c", on_busy="queue")
    await reaches(queued, "ready", "Queued")
    await active.approve(request, by="maria")
    return queued


@path("budget_exceeded")
async def token_budget(site):
    return await start(site, [use("look")], policy={"max_total_tokens": 10})


@path("budget_exceeded")
async def deadline(site):
    return await start(site, [REFUND], policy={"deadline_seconds": 2, "max_working_seconds": 60})


@path("max_iterations_reached")
async def iteration_limit(site):
    return await start(site, [use("look")], policy={"max_iterations": 1})


@path()
async def reset(site):
    await (handle := await approved(await start(site, [REFUND]))).result()
    await reset_to(site, handle, 2)
    return handle


@path("failed")
async def bad_input(site):
    await site.temporal.start_workflow("AgentTurn", {"agent": 7}, id="bad", task_queue=site.queue)
    return site.turns.get("bad")


@path()
async def repair(site):
    return await start(site, "empty")


@path()
async def window_cut(site):
    return await start(site, agent="reader")


@path()
async def final_tool_closes_a_request(site):
    handle = await start(site, [use("ship"), use("finish"), REFUND])
    await handle.reject(next(r for r in await pending(handle, 2) if r.kind == "form"), by="sam")
    return handle


@path("max_steps")
async def step_limit(site):
    return await start(site, [use("look")], policy={"max_steps": 1})


@path("tool_calls")
async def tool_call_limit(site):
    return await start(site, [use("look"), use("glance"), REFUND], policy={"max_tool_calls": 1})


@path("working_seconds")
async def working_time_limit(site):
    return await start(site, [use("linger")], policy={"max_working_seconds": 2})


@path("invalid_input")
async def oversized_input(site):
    body = {"agent": "desk", "input": "x" * 1_600_000}
    await site.temporal.start_workflow("AgentTurn", body, id="large", task_queue=site.queue)
    return site.turns.get("large")


@path("timed_out")
async def retried_by_temporal(site):
    """The second run continues the first, but has the caller's input and no carried state."""
    await site.temporal.start_workflow(
        "AgentTurn",
        {"agent": "desk", "input": script([REFUND])},
        id="retried",
        task_queue=site.queue,
        run_timeout=timedelta(seconds=4),
        retry_policy=RetryPolicy(maximum_attempts=2),
    )
    return site.turns.get("retried")
