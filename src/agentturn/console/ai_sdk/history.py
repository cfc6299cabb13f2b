"""Writes the journal's record of a conversation as the messages that `useChat` starts with."""

from agentturn.console.ai_sdk.tool_parts import output_of
from agentturn.console.auth import customers
from agentturn.console.services.context import Console
from agentturn.contract.base import JsonObject
from agentturn.contract.limits import MAX_PAGE
from agentturn.contract.messages import AssistantMessage, Media, Message, Text, ToolMessage
from agentturn.contract.records import MessageRecord, TurnRecord


def file_parts(console: Console, message_id: str, message: Message) -> dict[int, JsonObject]:
    """By their place in the message. A link keeps the browser from sending each file back."""
    return {
        index: {
            "type": "file",
            "mediaType": part.media_type or "application/octet-stream",
            "url": part.url
            if (part.url or "").startswith(("https://", "http://", "data:"))
            else console.url_for("open_attachment", message_id=message_id, index=index).path,
        }
        | ({"filename": part.name} if part.name else {})
        for index, part in enumerate(message.parts)
        if isinstance(part, Media)
    }


def written_by(person: str | None) -> JsonObject:
    """Marks a text that a person wrote in the model's place."""
    return {"providerMetadata": {"agentturn": {"person": person}}} if person else {}


async def messages_of(console: Console, turn: TurnRecord) -> list[JsonObject]:
    """The turn's input, and what it said as one message under the id that its stream has."""
    messages: list[JsonObject] = []
    said: list[JsonObject] = []
    calls: dict[str, JsonObject] = {}
    for record in await _records(console, turn.turn_id):
        message = record.message
        if isinstance(message, AssistantMessage):
            calls = _calls(record.id, message) if console.user.staff else {}
            said += [{"type": "step-start"}, *_content(console, record), *calls.values()]
        elif isinstance(message, ToolMessage):
            calls.get(message.call_id, {}).update(_result(message))
        elif not message.hidden:
            messages.append({"id": record.id, "role": "user", "parts": _content(console, record)})
    # A call with no result is left out: the turn's stream has it, with its request.
    said = [part for part in said if "toolCallId" not in part or "state" in part]
    if (output := turn.result and turn.result.output) and not any("text" in p for p in said):
        output = (await console.turns.get(turn.turn_id).result()).output
        as_data = {"type": "data-output", "data": output}
        said.append(_text("text", output) if isinstance(output, str) else as_data)
    return messages + ([{"id": turn.turn_id, "role": "assistant", "parts": said}] if said else [])


async def _records(console: Console, turn_id: str) -> list[MessageRecord]:
    records: list[MessageRecord] = []
    cursor = None
    while True:
        page = await console.turns.timeline(turn_id=turn_id, cursor=cursor, limit=MAX_PAGE)
        records[:0] = (item for item in page.items if isinstance(item, MessageRecord))
        if not (cursor := page.next):
            return [r for r in records if customers.sees(console.user, r) and not r.is_ending_note]


def _content(console: Console, record: MessageRecord) -> list[JsonObject]:
    message = record.message
    files = file_parts(console, record.id, message)
    author = written_by(message.person if isinstance(message, AssistantMessage) else None)
    parts = [
        _text("text", part.text) | author if isinstance(part, Text) else files[index]
        for index, part in enumerate(message.parts)
    ]
    if console.user.staff and isinstance(message, AssistantMessage) and message.reasoning:
        parts.insert(0, _text("reasoning", message.reasoning))
    return parts


def _text(kind: str, text: str) -> JsonObject:
    return {"type": kind, "text": text, "state": "done"}


def _calls(reply_id: str, reply: AssistantMessage) -> dict[str, JsonObject]:
    return {
        call.id: {
            "type": f"tool-{call.name}",
            "toolCallId": f"{reply_id}-{index}",
            "input": call.arguments,
            "providerExecuted": True,
        }
        for index, call in enumerate(reply.tool_calls)
    }


def _result(result: ToolMessage) -> JsonObject:
    if result.is_error:
        return {"state": "output-error", "errorText": result.text}
    return {"state": "output-available", "output": output_of(result.text)}
