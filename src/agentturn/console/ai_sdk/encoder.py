"""Writes a run's updates as the chunks of a UI message stream."""

from collections.abc import AsyncIterator, Sequence

from agentturn import events
from agentturn.console.ai_sdk.history import file_parts, written_by
from agentturn.console.ai_sdk.inputs import SUBMITTED, ChatPart
from agentturn.console.ai_sdk.tool_parts import NEW_STEP, ToolParts
from agentturn.console.auth import customers
from agentturn.console.front_ends import updates
from agentturn.console.front_ends.run import Run
from agentturn.console.services.context import Console
from agentturn.console.services.decide import may_decide
from agentturn.contract.base import JsonObject
from agentturn.contract.records import RequestRecord


def _asks(console: Console, pending: list[RequestRecord]) -> list[RequestRecord]:
    return [r for r in pending if r.kind in ("approval", *SUBMITTED) and may_decide(console, r)]


class Encoder:
    def __init__(self, run: Run, had: Sequence[ChatPart] = ()) -> None:
        """`had` are the parts of the message that this run continues."""
        self._run = run
        self._tools = ToolParts(run.console.user, had)
        self._has_step = bool(had)
        self._is_replying = False
        self._block: tuple[str, str] | None = None
        """The kind and id of the text or reasoning that is being streamed."""

    async def stream(self) -> AsyncIterator[JsonObject]:
        yield {"type": "start", "messageId": self._run.turn_id}
        async for update in self._run.follow(_asks):
            for chunk in await self._reply(update) or self._calls(update) or self._ending(update):
                if chunk["type"] != "finish-step" or self._has_step:
                    yield chunk
                self._has_step |= chunk["type"] == "start-step"

    async def _reply(self, update: updates.Update) -> list[JsonObject]:
        match update:
            case events.TextDelta():
                return self._delta("text", str(update.cursor), update.text)
            case events.ReasoningDelta():
                return self._delta("reasoning", str(update.cursor), update.text)
            case events.Retracted() if self._is_replying:
                self._block = None
                return [{"type": "reset-step"}]
            case events.ModelCompleted(message_id=message_id):
                chunks = self._begin_reply() if message_id else []
                chunks += [end | written_by(update.person) for end in self._end_block()]
                self._is_replying = False
                if message_id and update.media:
                    console = self._run.console
                    reply = await console.turns.message(message_id)
                    chunks += file_parts(console, message_id, reply).values()
                return chunks
            case events.PlanChanged():
                return [{"type": "data-plan", "id": "plan", "data": update.plan}]
            case events.HandedOff(to=to, to_person=to_person):
                return [{"type": "data-handoff", "data": {"to": to, "toPerson": to_person}}]
        return []

    def _calls(self, update: updates.Update) -> list[JsonObject]:
        tools = self._tools
        match update:
            case updates.Started(call):
                return tools.started(call)
            case updates.Returned(call, _, text, is_error):
                return [*tools.started(call), *tools.returned(call.call_id, text, is_error)]
            case updates.ReturnedUnseen(call_id, is_error):
                return tools.returned(call_id, None, is_error)
            case updates.Closed(request_id, status):
                return tools.closed(request_id, status)
            case updates.Waiting(requests):
                shown = customers.shown(self._run.console.user, requests)
                return [{"type": "data-waiting", "data": {"requests": shown}, "transient": True}]
        return []

    def _ending(self, update: updates.Update) -> list[JsonObject]:
        match update:
            case updates.Asked(requests, cursor):
                return [*self._tools.asked(requests, cursor), *_finish("tool-calls")]
            case updates.Finished(output, unsaid):
                chunks = self._end_all()
                if unsaid:
                    chunks += [*self._delta("text", "output", unsaid), *self._end_block()]
                elif not isinstance(output, str | None):
                    chunks.append({"type": "data-output", "data": output})
                return [*chunks, *_finish("stop")]
            case updates.Stopped():
                return [*self._end_all(), {"type": "abort"}]
            case updates.Failed(_, reason):
                return [*self._end_block(), {"type": "error", "errorText": reason}]
        return []

    def _begin_reply(self) -> list[JsonObject]:
        """Each reply has its own step, so that taking one back removes nothing else."""
        was_replying, self._is_replying = self._is_replying, True
        return [] if was_replying else [*NEW_STEP]

    def _delta(self, kind: str, new_id: str, text: str) -> list[JsonObject]:
        chunks = self._begin_reply()
        if not self._block or self._block[0] != kind:
            chunks += [*self._end_block(), {"type": f"{kind}-start", "id": new_id}]
            self._block = kind, new_id
        return [*chunks, {"type": f"{kind}-delta", "id": self._block[1], "delta": text}]

    def _end_block(self) -> list[JsonObject]:
        block, self._block = self._block, None
        return [{"type": f"{block[0]}-end", "id": block[1]}] if block else []

    def _end_all(self) -> list[JsonObject]:
        return [*self._end_block(), *self._tools.abandoned()]


def _finish(reason: str) -> list[JsonObject]:
    return [{"type": "finish-step"}, {"type": "finish", "finishReason": reason}]
