"""Writes a run's updates as AG-UI's events."""

import json
from collections.abc import AsyncIterator

from ag_ui import core as ag

from agentturn import events
from agentturn.console.agui import client_tools
from agentturn.console.agui.interrupts import interrupt
from agentturn.console.front_ends import updates
from agentturn.console.front_ends.run import Run
from agentturn.console.services.context import Console
from agentturn.console.services.decide import runs_tool
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import RUN_ELSEWHERE


def _asks(console: Console, pending: list[RequestRecord]) -> list[RequestRecord]:
    """A run ends with interrupts or with calls to the front end's tools, and never with both."""
    calls = [r for r in pending if r.kind == "client_tool" and runs_tool(console, r)]
    calls.sort(key=lambda request: (request.turn_id, request.call_index))
    return [request for request in pending if request.kind not in RUN_ELSEWHERE] or calls


class Encoder:
    """Keeps a copy of the client's messages: AG-UI removes streamed text by resending them all."""

    def __init__(self, run: Run, given: ag.RunAgentInput) -> None:
        self._run, self._given = run, given
        self._messages = list(given.messages)
        self._chunks: list[str] = []
        self._streaming: str | None = None
        self._reply = ag.AssistantMessage(id="")
        self._reply_id = ""

    async def stream(self) -> AsyncIterator[ag.BaseEvent]:
        yield ag.RunStartedEvent(
            thread_id=self._given.thread_id,
            run_id=self._given.run_id,
            protocol_version=ag.PROTOCOL_VERSION,
        )
        async for update in self._run.follow(_asks):
            for event in self._progress(update) or self._ending(update):
                yield event

    def _progress(self, update: updates.Update) -> list[ag.BaseEvent]:
        match update:
            case events.TextDelta():
                return self._text(f"{update.turn_id}:{update.cursor}", update.text)
            case events.Retracted() if self._streaming:
                return [*self._end_text(), ag.MessagesSnapshotEvent(messages=self._messages)]
            case events.ModelCompleted():
                self._reply_id = update.message_id or ""
                self._reply = ag.AssistantMessage(
                    id=self._streaming or self._reply_id, content="".join(self._chunks) or None
                )
                self._messages += [self._reply] if self._streaming else []
                return self._end_text()
            case updates.Called(call):
                return self._call(call)
            case updates.Returned(call, message_id, text):
                result = ag.ToolMessage(id=message_id, tool_call_id=call.call_id, content=text)
                self._messages.append(result)
                return [
                    ag.ToolCallResultEvent(
                        message_id=message_id, tool_call_id=call.call_id, content=text, role="tool"
                    )
                ]
            case events.PlanChanged():
                return [ag.CustomEvent(name="plan", value=update.plan.model_dump(mode="json"))]
            case events.HandedOff(to=to, to_person=to_person):
                return [ag.CustomEvent(name="handoff", value={"to": to, "toPerson": to_person})]
        return []

    def _ending(self, update: updates.Update) -> list[ag.BaseEvent]:
        run = self._run
        match update:
            case updates.Asked(requests, cursor) if requests[0].kind == "client_tool":
                parent = self._reply.id or f"{run.turn_id}:{cursor}"
                calls, ids = client_tools.calls(requests, cursor, parent, self._given.messages)
                pending = ag.RunFinishedSuccessOutcome(pending_tool_call_ids=ids)
                return [*calls, self._finished(pending)]
            case updates.Asked(requests, cursor):
                asked = [interrupt(run, request, cursor) for request in requests]
                return [self._finished(ag.RunFinishedInterruptOutcome(interrupts=asked))]
            case updates.Finished(output, unsaid):
                found = self._end_text()
                if unsaid:
                    found += [*self._text(f"{run.turn_id}:output", unsaid), *self._end_text()]
                return [*found, self._finished(ag.RunFinishedSuccessOutcome(), output)]
            case updates.Stopped():
                return [*self._end_text(), self._finished(ag.RunFinishedCancelledOutcome())]
            case updates.Failed(code, reason):
                return [*self._end_text(), ag.RunErrorEvent(message=reason, code=code)]
        return []

    def _finished(self, outcome: ag.RunFinishedOutcome, result: object = None) -> ag.BaseEvent:
        given = self._given
        return ag.RunFinishedEvent(
            thread_id=given.thread_id, run_id=given.run_id, outcome=outcome, result=result
        )

    def _text(self, message_id: str, text: str) -> list[ag.BaseEvent]:
        found: list[ag.BaseEvent] = []
        if self._streaming is None:
            self._streaming = message_id
            found.append(ag.TextMessageStartEvent(message_id=message_id, role="assistant"))
        self._chunks.append(text)
        return [*found, ag.TextMessageContentEvent(message_id=self._streaming, delta=text)]

    def _end_text(self) -> list[ag.BaseEvent]:
        """End the message that is being streamed, if there is one."""
        streaming, self._streaming, self._chunks = self._streaming, None, []
        return [ag.TextMessageEndEvent(message_id=streaming)] if streaming else []

    def _call(self, call: updates.Call) -> list[ag.BaseEvent]:
        if call.reply_id != self._reply_id:
            self._reply, self._reply_id = ag.AssistantMessage(id=call.reply_id), call.reply_id
        if not (self._reply.content or self._reply.tool_calls):
            self._messages.append(self._reply)
        function = ag.FunctionCall(name=call.tool, arguments=json.dumps(call.arguments))
        recorded = ag.ToolCall(id=call.call_id, function=function)
        self._reply.tool_calls = [*(self._reply.tool_calls or ()), recorded]
        return client_tools.call_events(call.call_id, function, self._reply.id)
