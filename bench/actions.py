"""What a turn costs in Temporal Cloud's billable actions.

The rules are those of https://docs.temporal.io/cloud/actions. Histories give most of the count.
Heartbeats and queries leave no event, so they come from the SDK's count of requests that the
server answered.
"""

import argparse
import asyncio
import tempfile
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import timedelta

import structlog
from temporalio import activity, workflow
from temporalio.api.enums.v1 import EventType
from temporalio.client import Client
from temporalio.runtime import MetricBuffer, Runtime, TelemetryConfig
from temporalio.worker import Worker

from agentturn import Agent, AgentTurnPlugin, Tool, TurnClient, tool
from agentturn.embedded.server import temporal_server
from agentturn.models import ModelRequest
from agentturn.testing import ScriptedModel, call
from bench.report import _table

TARGET = 8
KINDS = ["Starts", "Activities", "Local activities", "Heartbeats", "Timers", "Other"]
EVENTS = {
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED: "Starts",
    EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_INITIATED: "Starts",
    EventType.EVENT_TYPE_TIMER_STARTED: "Timers",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED: "Other",
    EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED: "Other",
    EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES: "Other",
}
REQUESTS = {"RecordActivityTaskHeartbeat": "Heartbeats", "QueryWorkflow": "Other"}
Run = Callable[[TurnClient], Awaitable[str]]


@activity.defn
async def wait(seconds: float) -> None:
    await asyncio.sleep(seconds)


@workflow.defn(sandboxed=False)
class Plain:
    @workflow.run
    async def run(self, seconds: float) -> None:
        for each in (seconds, 0, seconds):
            await workflow.execute_activity(wait, each, start_to_close_timeout=timedelta(minutes=5))


async def look_up() -> str:
    """Look something up."""
    return "Found."


def agent(seconds: float, used: Tool) -> Agent:
    async def answer(request: ModelRequest) -> object:
        await asyncio.sleep(seconds)
        return call("look_up") if len(request.messages) == 1 else "Done."

    return Agent(name="desk", model=ScriptedModel.answering(answer), tools=[used])


async def run_turn(turns: TurnClient) -> str:
    result = await turns.run("desk", "Look it up", streaming=True)
    handle = turns.get(result.turn_id)
    for request in result.pending:
        await handle.approve(request, by="bench")
    if (ended := await handle.result()).status != "completed" or ended.usage.tool_calls != 1:
        raise RuntimeError(f"The turn did not run its tool and complete: {ended}")
    return handle.id


async def in_history(client: Client, workflow_id: str) -> Counter[str]:
    found, tasks = Counter[str](), set()
    async for event in client.get_workflow_handle(workflow_id).fetch_history_events():
        upserted = event.upsert_workflow_search_attributes_event_attributes.search_attributes
        if event.event_type in EVENTS and "TemporalChangeVersion" not in upserted.indexed_fields:
            found[EVENTS[event.event_type]] += 1
        found["Activities"] += event.activity_task_started_event_attributes.attempt
        if (marker := event.marker_recorded_event_attributes).marker_name:
            tasks.add(marker.workflow_task_completed_event_id)
    found["Local activities"] = len(tasks)  # all those of one workflow task are one action
    return found


async def count(address: str, queue: str, agents: list[Agent], run: Run) -> Counter[str]:
    metrics = MetricBuffer(100_000)
    runtime = Runtime(telemetry=TelemetryConfig(metrics=metrics))
    client = await Client.connect(address, runtime=runtime)
    with tempfile.TemporaryDirectory() as directory:
        url = f"sqlite:///{directory}/journal.db"
        plugin = AgentTurnPlugin(agents, database_url=url)
        async with (
            Worker(
                client, task_queue=queue, workflows=[Plain], activities=[wait], plugins=[plugin]
            ),
            TurnClient(client, task_queue=queue, database_url=url) as turns,
        ):
            found = await in_history(client, await run(turns))
    requests = Counter[str]()
    for update in metrics.retrieve_updates():
        if update.metric.name == "temporal_request":
            requests[str(update.attributes["operation"])] += int(update.value)
    if not requests["StartWorkflowExecution"]:
        raise RuntimeError("The SDK's metrics show no requests, so heartbeats cannot be counted.")
    for operation, kind in REQUESTS.items():
        found[kind] += requests[operation]
    return found


async def measure(seconds: float) -> str:
    async def run_plain(turns: TurnClient) -> str:
        queue = turns.task_queue
        await turns.temporal.execute_workflow(Plain.run, seconds, id=queue, task_queue=queue)
        return queue

    slow, local = f"Two model calls of {seconds:g} s", tool(read_only=True, local=True)
    cases: dict[str, tuple[list[Agent], Run]] = {
        "A plain workflow of three activities": ([], run_plain),
        f"{slow} and a tool": ([agent(seconds, tool(look_up))], run_turn),
        f"{slow} and a local tool": ([agent(seconds, local(look_up))], run_turn),
        f"{slow} and an approved tool": ([agent(seconds, tool(approval=True)(look_up))], run_turn),
        "Two instant model calls and a tool": ([agent(0, tool(look_up))], run_turn),
    }
    async with temporal_server(ui=False) as server:
        counts = await asyncio.gather(
            *(count(server.address, f"case-{n}", *case) for n, case in enumerate(cases.values()))
        )
    rows = [
        [title, *(str(found[kind]) for kind in KINDS), str(found.total())]
        for title, found in zip(cases, counts, strict=True)
    ]
    verdict = "met" if counts[1].total() <= TARGET else "missed"
    target = f"The target for the second row is at most {TARGET}: {verdict}."
    return f"{_table(['Turn', *KINDS, 'Actions'], rows)}\n\n{target}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="for each model call")
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    print(asyncio.run(measure(parser.parse_args().seconds)))
