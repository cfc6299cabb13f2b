"""A turn as a task. Whoever asks, it shows only what a customer may see."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from a2a.types import a2a_pb2 as a2a

from agentturn.a2a.parts import write_data, write_parts
from agentturn.console.auth import customers
from agentturn.console.auth.user import User
from agentturn.console.responses import Overview
from agentturn.console.services.context import Console
from agentturn.console.services.decide import may_decide
from agentturn.console.services.overview import overview
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_PAGE
from agentturn.contract.messages import Media, Text, restore_media
from agentturn.contract.records import MessageRecord, RequestRecord
from agentturn.contract.requests import Request, actions_of

ANSWER = "answer"
"""The id of a task's one artifact."""
STATES = {
    "ready": a2a.TASK_STATE_SUBMITTED,
    "completed": a2a.TASK_STATE_COMPLETED,
    "cancelled": a2a.TASK_STATE_CANCELED,
}


@dataclass(frozen=True)
class Tasks:
    console: Console

    @cached_property
    def viewer(self) -> User:
        """The caller as a customer. It only decides what is shown, so any scope will do."""
        user = self.console.user
        return replace(user, staff=False, scope=user.scope or "any")

    async def turn(self, task_id: str) -> Overview:
        turn = await overview(self.console, task_id)
        if turn.tree and turn.parent_id:
            raise AgentTurnError(f"There is no turn {task_id}.", code="not_found")
        return turn

    def asked(self, turn: Overview) -> list[RequestRecord]:
        """The requests that wait for the caller, oldest first."""
        return sorted(
            (
                request
                for request in turn.pending
                if customers.sees(self.viewer, request)
                and may_decide(self.console, request)
                and not request.queued
            ),
            key=lambda request: (request.opened_at, request.request_id),
        )

    async def task(
        self, turn: Overview, history: int | None = 0, *, with_answer: bool = True
    ) -> a2a.Task:
        """With the latest `history` messages, or for `None` with all that a page holds."""
        task = a2a.Task(id=turn.turn_id, context_id=turn.conversation_id or turn.turn_id)
        if turn.tree:
            task.status.timestamp.FromDatetime(turn.tree[0].ended_at or turn.tree[0].started_at)
        otherwise = a2a.TASK_STATE_FAILED if turn.result else a2a.TASK_STATE_WORKING
        task.status.state = STATES.get(turn.status, otherwise)
        if turn.result and turn.status == "completed":
            if with_answer and (output := turn.result.output) is not None:
                task.artifacts.add(artifact_id=ANSWER, parts=await self._answer(output))
        elif turn.result and turn.status != "cancelled":
            text = f"It could not be done ({turn.result.code or turn.status})."
            task.status.message.CopyFrom(_message(task, f"{task.id}-end", [a2a.Part(text=text)]))
        elif asked := self.asked(turn):
            self._ask(task, asked[0])
        if history != 0 and turn.tree:
            await self._add_history(task, history or MAX_PAGE)
        return task

    def _ask(self, task: a2a.Task, request: RequestRecord) -> None:
        parts = [a2a.Part(text=request.message)]
        if request.kind != "question":
            shown = {name: getattr(request, name) for name in Request.model_fields}
            facts = customers.shown(self.viewer, Request.model_construct(**shown))
            facts |= {"turn_id": task.id, "actions": list(actions_of(request))}
            parts.append(write_data({k: v for k, v in facts.items() if v is not None}))
        if request.url:
            parts.insert(1, a2a.Part(text=request.url))
        is_sign_in = request.kind == "sign_in"
        task.status.state = (
            a2a.TASK_STATE_AUTH_REQUIRED if is_sign_in else a2a.TASK_STATE_INPUT_REQUIRED
        )
        task.status.message.CopyFrom(_message(task, request.request_id, parts))
        task.status.timestamp.FromDatetime(request.opened_at)

    async def _answer(self, output: Any) -> list[a2a.Part]:
        if isinstance(output, str):
            return [a2a.Part(text=output)]
        if (restored := restore_media(output)) is output:
            return [write_data(output)]
        return await self._parts(restored if isinstance(restored, list) else [restored])

    async def _parts(self, parts: list[Text | Media]) -> list[a2a.Part]:
        return await write_parts(parts, self.console.turns.read_file)

    async def _add_history(self, task: a2a.Task, most: int) -> None:
        page = await self.console.turns.timeline(turn_id=task.id, limit=MAX_PAGE)
        said = [item for item in page.items if isinstance(item, MessageRecord)]
        for item in [item for item in said if customers.sees(self.viewer, item)][-most:]:
            parts = await self._parts(self._with_links(item))
            task.history.append(_message(task, item.id, parts, item.message.role == "user"))

    def _with_links(self, record: MessageRecord) -> list[Text | Media]:
        """Stored files become links, since a page of tasks could otherwise hold gigabytes."""
        parts = list(record.message.parts)
        for index, part in enumerate(parts):
            if isinstance(part, Media) and part.file_id:
                place = {"message_id": record.id, "index": index}
                link = self.console.url_for("open_attachment", **place)
                parts[index] = part.model_copy(update={"url": str(link)})
        return parts


def _message(
    task: a2a.Task, message_id: str, parts: list[a2a.Part], by_user: bool = False
) -> a2a.Message:
    return a2a.Message(
        message_id=message_id,
        task_id=task.id,
        context_id=task.context_id,
        role=a2a.ROLE_USER if by_user else a2a.ROLE_AGENT,
        parts=parts,
    )
