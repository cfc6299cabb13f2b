"""Each function takes a turn down one path of the workflow, and checks that it went that way."""

from dataclasses import replace

from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from tests.compatibility.cast import AGENTS, desk, released, script, use
from tests.support.site import pending, snapshot_where

PATHS = {}
REFUND = use("refund", amount=100)


def path(status="completed", **plugin_options):
    def register(drive):
        PATHS[drive.__name__] = drive, status, plugin_options
        return drive

    return register


async def start(site, *replies, agent="desk", **options):
    return await site.turns.start(agent, script(*replies), **options)


async def first(handle):
    return (await pending(handle))[0]


async def reaches(handle, status="running", words=""):
    await snapshot_where(handle, lambda now: now.status == status and words in (now.reason or ""))


async def sees(handle, kind):
    await anext(event async for event in handle.events() if event.type == kind)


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


@path()
async def queueing(site):
    request = await first(active := await start(site, [REFUND], conversation_id="c"))
    assert (await (await start(site, conversation_id="c")).result()).code == "conversation_busy"
    queued = await start(site, conversation_id="c", on_busy="queue")
    await reaches(queued, "ready", "Queued")
    await active.approve(request, by="maria")
    return queued


@path(max_history_events=20)
async def continue_as_new(site):
    handle = await start(site, [use("look")], [use("look"), REFUND])
    await handle.approve(await first(handle), by="maria")
    return handle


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
    await (handle := await start(site, [REFUND])).approve(await first(handle), by="maria")
    await handle.result()
    history = await site.temporal.get_workflow_handle(handle.id).fetch_history()
    done = [
        e for e in history.events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
    ]
    request = ResetWorkflowExecutionRequest(
        namespace=site.temporal.namespace,
        workflow_execution={"workflow_id": handle.id},
        workflow_task_finish_event_id=done[2].event_id,
        request_id="reset",
    )
    await site.temporal.workflow_service.reset_workflow_execution(request)
    return handle


@path("failed")
async def bad_input(site):
    await site.temporal.start_workflow("AgentTurn", {"agent": 7}, id="bad", task_queue=site.queue)
    return site.turns.get("bad")
