"""A turn's events as a task's updates."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import TERMINAL_TASK_STATES

from agentturn import events
from agentturn.a2a.server.tasks import ANSWER, Tasks

Update = a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent
_MAY_CHANGE_STATUS = (
    events.TurnStarted
    | events.StatusChanged
    | events.RequestOpened
    | events.RequestEscalated
    | events.RequestClosed
    | events.CommandRefused
)


async def updates(tasks: Tasks, task: a2a.Task) -> AsyncGenerator[Update, None]:
    """What follows `task`, up to its end.

    Each reply streams into the one artifact, and replaces the reply before it. An event only says
    when to read the status again, so a status that has passed is never reported.
    """
    status, is_writing = task.status, False

    def write(parts: list[a2a.Part], *, append: bool = False, last: bool = False) -> Update:
        return a2a.TaskArtifactUpdateEvent(
            task_id=task.id,
            context_id=task.context_id,
            artifact=a2a.Artifact(artifact_id=ANSWER, parts=parts),
            append=append,
            last_chunk=last,
        )

    def report(now: a2a.TaskStatus) -> Update:
        return a2a.TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=now)

    async with aclosing(tasks.console.turns.get(task.id).events(last_steps=1)) as stream:
        async for event in stream:
            if isinstance(event, _MAY_CHANGE_STATUS):
                now = (await tasks.task(await tasks.turn(task.id))).status
                if now != status and now.state not in TERMINAL_TASK_STATES:
                    yield report(status := now)
            elif event.turn_id != task.id:
                continue
            elif isinstance(event, events.TextDelta):
                yield write([a2a.Part(text=event.text)], append=is_writing)
                is_writing = True
            elif isinstance(event, events.Retracted | events.ModelCompleted):
                if is_writing and isinstance(event, events.Retracted):
                    yield write([a2a.Part(text="")])
                is_writing = False
    ended = await tasks.task(await tasks.turn(task.id))
    for artifact in ended.artifacts:
        yield write(list(artifact.parts), last=True)
    yield report(ended.status)
