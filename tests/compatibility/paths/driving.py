"""What the paths share."""

from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from tests.compatibility.cast import AGENTS, script, use
from tests.support.site import pending, snapshot_where, until

PATHS = {}
REFUND = use("refund", amount=100)


def path(status="completed", agents=AGENTS, **plugin_options):
    """`status` is the status or the code with which the returned turn must end."""

    def register(drive):
        PATHS[drive.__name__] = drive, status, agents, plugin_options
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


def delegate(*replies, to="helper"):
    return use(to, input=script(*replies))


async def start_plan(site, *agents, **options):
    """A plan in which each task waits for the one before."""
    tasks = [
        {"id": f"t{n}", "title": agent, "agent": agent, "depends_on": [f"t{n - 1}"] if n else []}
        for n, agent in enumerate(agents)
    ]
    plan = use("create_plan", goal="Pay", tasks=tasks)
    return await start(site, [plan], agent="planner", **options)


async def approved(handle):
    await handle.approve(await first(handle), by="maria")
    return handle


async def cancelled(handle):
    await handle.cancel()
    return handle


def raw(site, handle):
    return site.temporal.get_workflow_handle(handle.id)


async def continued(site, handle):
    """Pad the history of a waiting turn until it has moved on to a new run."""
    run_id = (await raw(site, handle).describe()).run_id

    async def has_moved_on():
        await raw(site, handle).signal("pause", "malformed")
        return (await raw(site, handle).describe()).run_id != run_id

    await until(has_moved_on)


async def reset_to(site, handle, task):
    """Reset a turn to the end of one of its workflow tasks, counted from 0."""
    events = (await raw(site, handle).fetch_history()).events
    done = [e for e in events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED]
    request = ResetWorkflowExecutionRequest(
        namespace=site.temporal.namespace,
        workflow_execution={"workflow_id": handle.id},
        workflow_task_finish_event_id=done[task].event_id,
        request_id="reset",
    )
    await site.temporal.workflow_service.reset_workflow_execution(request)
