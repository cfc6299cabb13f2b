"""Reads an AG-UI run's messages as a turn's input."""

from collections.abc import Sequence

from ag_ui import core as ag

from agentturn.console.front_ends.begin import bad_input, checked_content
from agentturn.contract.base import JsonObject
from agentturn.contract.messages import Content


def content_of(message: ag.UserMessage) -> str | list[JsonObject]:
    if isinstance(message.content, str):
        return message.content
    return [_part(part) for part in message.content]


def joined(messages: Sequence[ag.UserMessage]) -> Content:
    """Several messages as one input."""
    if len(messages) == 1:
        return checked_content(content_of(messages[0]))
    return checked_content([part for message in messages for part in _parts(message)])


def _parts(message: ag.UserMessage) -> list[JsonObject]:
    content = content_of(message)
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _part(part: ag.ContentPart) -> JsonObject:
    if isinstance(part, ag.TextPart):
        return {"type": "text", "text": part.text}
    if isinstance(part.source, ag.FileSource):
        raise bad_input("Send a file as data or by URL, not by a provider's id.")
    return {
        "type": part.type if part.type in ("image", "audio") else "file",
        "media_type": part.source.mime_type,
        "data" if isinstance(part.source, ag.DataSource) else "url": part.source.value,
    }


def history_of(messages: Sequence[ag.Message]) -> list[JsonObject]:
    """What was said, from the first user message on. A client's tool results are not believed."""
    history: list[JsonObject] = []
    for message in messages:
        if isinstance(message, ag.UserMessage):
            history.append({"role": "user", "content": content_of(message)})
        elif history and isinstance(message, ag.AssistantMessage) and message.content:
            history.append({"role": "assistant", "content": message.content})
    return history
