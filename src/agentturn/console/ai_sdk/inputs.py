"""What `useChat` sends. Of its messages, only the new one or the new answers are believed."""

import base64
from functools import partial
from typing import Any, Literal
from urllib.parse import unquote_to_bytes

from pydantic import BaseModel, ConfigDict, Field, StrictBool
from pydantic.alias_generators import to_camel

from agentturn.console.auth.user import User
from agentturn.console.front_ends.begin import Answer, bad_input, checked_content
from agentturn.console.front_ends.places import Place
from agentturn.console.services.decide import Choice
from agentturn.contract.base import JsonObject, preview
from agentturn.contract.media_types import kind_of
from agentturn.contract.messages import Content
from agentturn.contract.records import RequestRecord
from agentturn.contract.requests import Name

SUBMITTED = ("client_tool", "form", "question")
"""The kinds of request that the browser answers with a tool's output."""


class _Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)


class ChatApproval(_Camel):
    approved: StrictBool | None = None
    """The user's answer, once there is one."""
    reason: str | None = None


class ChatPart(_Camel):
    """A part of a message, with those of its fields that are read."""

    type: str
    text: str = ""
    url: str = ""
    media_type: str = ""
    """Such as `image/png`."""
    filename: str | None = None
    """The file's name."""
    tool_call_id: str = ""
    """The id of a tool's part."""
    state: str = ""
    """Where a tool's part stands."""
    provider_executed: bool | None = None
    """Whether the part is the server's to complete."""
    approval: ChatApproval | None = None
    """The approval that the part asks for."""
    output: Any = None
    """What the browser's tool returned."""
    error_text: str | None = None
    """Why the browser's tool failed."""

    @property
    def place(self) -> Place | None:
        """The request that the part stands for, if it stands for one."""
        return Place.parse(self.tool_call_id.partition("/")[2])

    @property
    def is_answered(self) -> bool:
        """Whether it holds an answer that the server has not completed yet."""
        has_output = self.state in ("output-available", "output-error")
        return self.state == "approval-responded" or (has_output and not self.provider_executed)


class ChatMessage(_Camel):
    id: str
    role: Literal["system", "user", "assistant"]
    parts: list[ChatPart]
    """Its text, files and tool calls."""


class ChatTool(_Camel):
    description: str = ""
    parameters: JsonObject = Field(default_factory=dict)
    """The JSON Schema of its arguments."""


class ChatRequest(_Camel):
    id: Name
    """The chat's id, which is the conversation's."""
    messages: list[ChatMessage] = Field(min_length=1)
    """Only the last is read, or the one that `messageId` names."""
    trigger: Literal["submit-message", "regenerate-message"] = "submit-message"
    """What made the browser send it."""
    message_id: str | None = None
    """The message that is answered, edited or generated again."""
    tools: dict[str, ChatTool] = Field(default_factory=dict)
    """The tools that the browser runs, by name."""
    variables: JsonObject | None = None

    @property
    def message(self) -> ChatMessage:
        named = (message for message in self.messages if message.id == self.message_id)
        return next(named, self.messages[-1])


def content_of(message: ChatMessage) -> Content:
    parts = [_part(part) for part in message.parts if part.type != "text" or part.text.strip()]
    is_text = len(parts) == 1 and parts[0]["type"] == "text"
    return checked_content(parts[0]["text"] if is_text else parts)


def _part(part: ChatPart) -> JsonObject:
    if part.type == "text":
        return {"type": "text", "text": part.text}
    if part.type != "file":
        raise bad_input(f"A user message takes text and files, not {preview(part.type, 40)!r}.")
    if not part.url or part.url.startswith("blob:"):
        raise bad_input("A file needs a url that is a data URL, or that the model can fetch.")
    return {
        "type": kind_of(part.media_type),
        "media_type": part.media_type or "application/octet-stream",
        "name": part.filename,
    } | _source(part.url)


def _source(url: str) -> JsonObject:
    if not url.startswith("data:"):
        return {"url": url}
    head, _, data = url.partition(",")
    is_base64 = head.endswith(";base64")
    return {"data": data if is_base64 else base64.b64encode(unquote_to_bytes(data)).decode()}


def answers_in(user: User, message: ChatMessage) -> dict[str, Answer]:
    return {
        place.request_id: partial(_choice, user, part)
        for part in message.parts
        if part.is_answered and (place := part.place)
    }


def _choice(user: User, part: ChatPart, request: RequestRecord) -> Choice | None:
    if part.state == "approval-responded":
        approval = part.approval
        if request.kind != "approval" or not approval or approval.approved is None:
            raise bad_input("Only an approval takes a response, with `approved` true or false.")
        if not approval.approved:
            return Choice(action="reject", reason=approval.reason)
        # The part keeps its answer while the request waits for other approvers.
        is_counted = any(map(user.is_named, request.approved_by))
        return None if is_counted else Choice(action="approve", comment=approval.reason)
    if request.kind not in SUBMITTED:
        raise bad_input("This call is not the browser's to run, so it takes no output.")
    if part.state == "output-error":
        return Choice(action="reject", reason=part.error_text)
    if request.kind == "client_tool":
        return Choice(action="submit", values={"result": part.output})
    is_text = request.kind == "question" and isinstance(part.output, str)
    return Choice(action="submit", values={"text": part.output} if is_text else part.output)
