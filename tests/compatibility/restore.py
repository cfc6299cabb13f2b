"""Puts a saved history into a fresh Temporal, by answering for the worker that wrote it."""

from temporalio.api.command.v1 import Command
from temporalio.api.enums.v1 import CommandType
from temporalio.api.workflowservice import v1 as api


async def restore(temporal, history, queue):
    service, who = temporal.workflow_service, {"namespace": temporal.namespace}
    polling = who | {"task_queue": {"name": queue}}
    events = [(event, _attributes(event)) for event in history.events]
    await service.start_workflow_execution(
        api.StartWorkflowExecutionRequest(
            workflow_id=history.workflow_id,
            workflow_type=events[0][1].workflow_type,
            input=events[0][1].input,
            request_id=history.run_id,
            **polling,
        )
    )
    for event, attributes in events:
        if event.HasField("workflow_task_completed_event_attributes"):
            task = await service.poll_workflow_task_queue(
                api.PollWorkflowTaskQueueRequest(**polling)
            )
            caused = [
                (later, its)
                for later, its in events
                if getattr(its, "workflow_task_completed_event_id", 0) == event.event_id
            ]
            # A task that follows with no cause was asked for, while a local activity ran on.
            after = history.events[event.event_id + len(caused) :][:1]
            asked = any(e.HasField("workflow_task_scheduled_event_attributes") for e in after)
            await service.respond_workflow_task_completed(
                api.RespondWorkflowTaskCompletedRequest(
                    task_token=task.task_token,
                    commands=[_command(*pair, queue) for pair in caused],
                    force_create_new_workflow_task=asked,
                    sdk_metadata=attributes.sdk_metadata,
                    **who,
                )
            )
        elif event.HasField("activity_task_completed_event_attributes"):
            task = await service.poll_activity_task_queue(
                api.PollActivityTaskQueueRequest(**polling)
            )
            await service.respond_activity_task_completed(
                api.RespondActivityTaskCompletedRequest(
                    task_token=task.task_token, result=attributes.result, **who
                )
            )
        elif event.HasField("workflow_execution_signaled_event_attributes"):
            await service.signal_workflow_execution(
                api.SignalWorkflowExecutionRequest(
                    workflow_execution={"workflow_id": history.workflow_id},
                    signal_name=attributes.signal_name,
                    input=attributes.input,
                    **who,
                )
            )
    restored = await temporal.get_workflow_handle(history.workflow_id).fetch_history()
    assert [e.event_type for e in restored.events] == [e.event_type for e in history.events]


def _attributes(event):
    return getattr(event, event.WhichOneof("attributes"))


def _command(event, saved, queue):
    if event.HasField("marker_recorded_event_attributes"):
        return Command(
            command_type=CommandType.COMMAND_TYPE_RECORD_MARKER,
            record_marker_command_attributes={
                "marker_name": saved.marker_name,
                "details": dict(saved.details),
            },
        )
    if event.HasField("upsert_workflow_search_attributes_event_attributes"):
        return Command(
            command_type=CommandType.COMMAND_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES,
            upsert_workflow_search_attributes_command_attributes={
                "search_attributes": saved.search_attributes
            },
        )
    if event.HasField("timer_started_event_attributes"):
        return Command(
            command_type=CommandType.COMMAND_TYPE_START_TIMER,
            start_timer_command_attributes={
                "timer_id": saved.timer_id,
                "start_to_fire_timeout": saved.start_to_fire_timeout,
            },
        )
    kept = ("activity_id", "activity_type", "input", "start_to_close_timeout")
    return Command(
        command_type=CommandType.COMMAND_TYPE_SCHEDULE_ACTIVITY_TASK,
        schedule_activity_task_command_attributes={"task_queue": {"name": queue}}
        | {name: getattr(saved, name) for name in kept},
    )
