"""The tool parts of one assistant message: its calls, and the requests that are put to the user.

`useChat` sends answers by itself only once every tool part of the last step has one. So a call
gets its part when it starts, and requests get a step of their own. A request's part has the id
`CALL/REQUEST@CURSOR`, so that one part never stands for two different things to approve.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from agentturn.console.ai_sdk.inputs import ChatPart
from agentturn.console.auth import customers
from agentturn.console.auth.user import User
from agentturn.console.front_ends import updates
from agentturn.console.front_ends.places import Place
from agentturn.console.front_ends.run import NOT_DONE
from agentturn.contract.base import JsonObject
from agentturn.contract.records import RequestRecord

NEW_STEP: list[JsonObject] = [{"type": "finish-step"}, {"type": "start-step"}]
_ASKS_A_PERSON = "agentturn_request"


@dataclass
class _Part:
    """One that has no final state yet."""

    id: str
    place: Place | None = None
    is_approval: bool = False
    answer: ChatPart | None = None


def output_of(text: str) -> Any:
    """A result is recorded as text. One that is a JSON object or array is given as data."""
    if text.startswith(("{", "[")):
        with suppress(ValueError):
            return from_json(text, allow_inf_nan=False)
    return text


class ToolParts:
    def __init__(self, user: User, had: Sequence[ChatPart]) -> None:
        """`had` is what the browser has of the message. It decides only what is sent back."""
        self._user = user
        self._refused: set[str] = set()
        self._open = [
            _Part(p.tool_call_id, p.place, bool(p.approval), p if p.is_answered else None)
            for p in had
            if p.tool_call_id and (p.is_answered or not p.state.startswith("output-"))
        ]

    def started(self, call: updates.Call) -> list[JsonObject]:
        if self._of_call(call.call_id) or call.call_id in self._refused:
            return []
        self._open.append(_Part(call.call_id))
        return [_input(call.call_id, call.tool, call.arguments, on_server=True)]

    def returned(self, call_id: str, text: str | None, is_error: bool) -> list[JsonObject]:
        """`text` is `None` for a result that the user may not see."""
        return [
            self._error(part, text or NOT_DONE)
            if is_error
            else self._output(part, None if text is None else output_of(text))
            for part in self._of_call(call_id)
        ]

    def asked(self, requests: Sequence[RequestRecord], cursor: int) -> list[JsonObject]:
        known = {request.request_id: self._of_request(request.request_id) for request in requests}
        chunks = [] if any(known.values()) else [*NEW_STEP]
        for request in requests:
            place, is_approval = Place(request.request_id, cursor), request.kind == "approval"
            if not (part := known[request.request_id]):
                part = _Part(f"{request.call_id}/{place}", place, is_approval)
                chunks.append(self._request(part, request))
            if is_approval:
                chunks.append(
                    {
                        "type": "tool-approval-request",
                        "toolCallId": part.id,
                        "approvalId": str(part.place),
                        "reason": request.message,
                    }
                )
        return chunks

    def closed(self, request_id: str, status: str) -> list[JsonObject]:
        if not (part := self._of_request(request_id)):
            return []
        if not part.is_approval:
            answer = part.answer
            if status == "submitted":
                return [self._output(part, answer and answer.output)]
            return [self._error(part, (answer and answer.error_text) or f"It was {status}.")]
        given = part.answer and part.answer.approval
        approved = status == "approved"
        chunks: list[JsonObject] = []
        if not (given and given.approved == approved):  # it was decided elsewhere
            response = {"approvalId": str(part.place), "approved": approved}
            chunks.append({"type": "tool-approval-response"} | response)
        if not approved:
            if status != "superseded":  # else the call goes on, under another request
                self._refused.add(part.id.partition("/")[0])
            chunks.append(self._end(part, "tool-output-denied"))
        return chunks

    def abandoned(self) -> list[JsonObject]:
        """End the parts that the turn's ending leaves without a result."""
        return [self._error(part, "The turn ended first.") for part in list(self._open)]

    def _request(self, part: _Part, request: RequestRecord) -> JsonObject:
        if request.kind in ("approval", "client_tool"):
            tool, arguments = request.tool or "", request.arguments or {}
            return _input(part.id, tool, arguments, on_server=part.is_approval)
        shown = customers.shown(self._user, request)
        question = {name: shown.get(name) for name in ("kind", "message", "schema")}
        return _input(part.id, _ASKS_A_PERSON, question, on_server=False)

    def _of_call(self, call_id: str) -> list[_Part]:
        """The parts that get the call's result."""
        own = (part for part in self._open if part.is_approval or not part.place)
        return [part for part in own if part.id.partition("/")[0] == call_id]

    def _of_request(self, request_id: str) -> _Part | None:
        return next((p for p in self._open if p.place and p.place.request_id == request_id), None)

    def _output(self, part: _Part, output: Any) -> JsonObject:
        return self._end(part, "tool-output-available") | {"output": output}

    def _error(self, part: _Part, text: str) -> JsonObject:
        return self._end(part, "tool-output-error") | {"errorText": text}

    def _end(self, part: _Part, kind: str) -> JsonObject:
        """`providerExecuted` keeps the browser from sending the part as an answer again."""
        self._open.remove(part)
        chunk: JsonObject = {"type": kind, "toolCallId": part.id}
        return chunk if kind == "tool-output-denied" else chunk | {"providerExecuted": True}


def _input(part_id: str, tool: str, arguments: JsonObject, *, on_server: bool) -> JsonObject:
    return {
        "type": "tool-input-available",
        "toolCallId": part_id,
        "toolName": tool,
        "input": arguments,
        "providerExecuted": on_server,
    }
