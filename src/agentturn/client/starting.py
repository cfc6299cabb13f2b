"""Starts a turn's workflow, from an input or as a fork of another turn."""

import asyncio
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from temporalio.client import Client
from temporalio.common import Priority, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from agentturn.agents.definition import Definition
from agentturn.agents.schema.shape import Shape
from agentturn.client.errors import explained
from agentturn.client.files import Attachments, is_too_large
from agentturn.client.handle import TurnHandle
from agentturn.client.scoped_journal import ScopedJournal
from agentturn.client.send_order import SendOrder
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.forks import ForkInput
from agentturn.contract.internal import ids
from agentturn.contract.internal.encoding import raw_object
from agentturn.contract.internal.names import AFTER_MEMO
from agentturn.contract.limits import MAX_INPUT_BYTES
from agentturn.contract.messages import UserMessage
from agentturn.contract.priority import without_priority
from agentturn.contract.scopes import narrowed
from agentturn.contract.start import (
    Input,
    StartOptions,
    check_input_size,
    checked_turn_id,
    start_body,
)
from agentturn.contract.turn import WORKFLOW
from agentturn.journal.db.transaction import Transaction
from agentturn.journal.turns import entries, forks, turns
from agentturn.local_workers import has_local_worker
from agentturn.retrying import retry_if_busy
from agentturn.workflow_status import status_of

_DIGEST_MEMO = "agentturn_input_digest"
_COPY_SECONDS = 5


@dataclass(frozen=True)
class Starter:
    """For one start. `turn_id` and `digest` are as the caller gave them."""

    temporal: Client
    journal: ScopedJournal
    task_queue: str
    order: SendOrder
    turn_id: str | None
    digest: str | None

    async def start(
        self, agent: str | Definition[Any], content: Input, options: StartOptions
    ) -> TurnHandle[Any]:
        name, shape = _pin(agent, options)
        body = start_body(name, content, options)
        return await self._start_once(self._id(body["agent"]), body, shape)

    async def fork(
        self,
        source_id: str,
        step: int | None,
        content: Input | None,
        agent: str | Definition[Any] | None,
        options: StartOptions,
    ) -> TurnHandle[Any]:
        """The fork is checked against the journal first, so that bad input starts nothing."""
        source = await self.journal.read(turns.get, checked_turn_id(source_id))
        options.setdefault("scope", source.scope)
        name, shape = _pin(agent or source.agent, options)
        fork_id = self._id("fork")
        body = start_body(name, content, options, fork={"turn_id": source.id, "step": step})
        start = ForkInput.model_validate(without_priority(body)[0])
        point = await self.journal.read(forks.checked_point, fork_id, start)
        # A running source may take more steps meanwhile, so the input names the step.
        body["fork"] = {"turn_id": source.id, "step": point.step}
        if not agent:
            body["agent"], version = point.next_agent
            body["version"] = options.get("version") or version
        handle = await self._start_once(fork_id, body, shape)
        await self._until_copied(fork_id)
        return handle

    def _id(self, prefix: str) -> str:
        return checked_turn_id(self.turn_id or f"{prefix[:64]}-{uuid.uuid4().hex[:16]}")

    async def _start_once(
        self, turn_id: str, body: JsonObject, shape: Shape | None
    ) -> TurnHandle[Any]:
        is_new = await self._start_workflow(turn_id, body)
        if not is_new and not self.digest:
            reason = f"The turn id {turn_id!r} has been used. Reattach with `get`, or use a new id."
            raise AgentTurnError(reason, code="turn_exists")
        if not is_new and await self._differs_from_first(turn_id, body):
            reason = f"This key started the turn {turn_id} with another input. Use a new key."
            raise AgentTurnError(reason, code="key_reused")
        return TurnHandle(self.temporal, self.journal, turn_id, shape, is_new=is_new)

    async def _start_workflow(self, turn_id: str, body: JsonObject) -> bool:
        """Returns `False` if the id has been used. Large files in `body` become references."""
        own = self.journal.scope
        scope = narrowed(own, body.get("scope") or own) if own else body.get("scope") or ""
        files = Attachments(scope)
        if is_too_large(body, MAX_INPUT_BYTES):
            files.move_out(body)
        check_input_size(body)
        if own:
            body = body | {"scope": scope}
        body, priority = without_priority(body)
        name = body.get("conversation_id")
        key = ids.conversation(scope, str(name).strip()) if name else None
        # The error must pass through `next_in`, or the next start would name this one as sent.
        with suppress(WorkflowAlreadyStartedError), explained(turn_id):
            async with self.order.next_in(key, turn_id) as before:
                if self.turn_id and await self.journal.is_id_used(turn_id):
                    raise WorkflowAlreadyStartedError(turn_id, WORKFLOW)
                await files.store(self.temporal, self.journal)
                await files.check(self.temporal, self.journal, body)
                memo = {_DIGEST_MEMO: self.digest, AFTER_MEMO: before}
                start = partial(
                    self.temporal.start_workflow,
                    WORKFLOW,
                    raw_object(body),
                    id=turn_id,
                    task_queue=self.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    memo={name: value for name, value in memo.items() if value} or None,
                    priority=priority,
                    request_eager_start=self._may_skip_queue(body, priority),
                )
                await retry_if_busy(start)
                return True
        return False

    def _may_skip_queue(self, body: JsonObject, priority: Priority) -> bool:
        """A worker in this process can take the turn at once, unless its place in line matters."""
        has_place = priority != Priority.default or body.get("on_busy") in ("queue", "steer")
        return not has_place and has_local_worker(self.temporal, self.task_queue)

    async def _differs_from_first(self, turn_id: str, body: JsonObject) -> bool:
        with suppress(AgentTurnError), explained(turn_id):
            described = (await status_of(self.temporal, turn_id)).description
            if first := await described.memo_value(_DIGEST_MEMO, None):
                return bool(first != self.digest)
        with suppress(AgentTurnError):  # a turn that never opened has no input to compare
            return await self.journal.read(_differs_from_record, turn_id, body)
        return False

    async def _until_copied(self, fork_id: str) -> None:
        """Once a worker has opened the fork, its source may be pruned. With no worker, give up."""
        deadline, pause = time.monotonic() + _COPY_SECONDS, 0.02
        while time.monotonic() < deadline:
            if await self.journal.read(turns.recorded, [fork_id]):
                return
            await asyncio.sleep(pause := min(pause * 1.5, 0.25))


def _pin(agent: str | Definition[Any], options: StartOptions) -> tuple[str, Shape | None]:
    """The agent's name and output type. Given the agent itself, put its version in `options`."""
    if not isinstance(agent, Definition):
        return agent, None
    options.setdefault("version", agent.version)
    return agent.name, agent._output_shape


def _differs_from_record(tx: Transaction, turn_id: str, body: JsonObject) -> bool:
    """Temporal no longer has the first start, so compare with what the journal kept of it."""
    turn = turns.get(tx, turn_id)
    if "fork" in body:
        return turn.setup.forked_from is None
    if not ((first := entries.find(tx, turn.question)) and first.message):
        return False
    asked = body.get("conversation_id"), UserMessage(content=body["input"]).parts
    is_same_agent = body["agent"] in (turn.agent, turn.first_agent)
    return not is_same_agent or asked != (turn.conversation_id, first.message.parts)
