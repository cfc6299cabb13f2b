"""Reads what a remote agent returned, as data."""

from collections.abc import Iterable

from a2a.types import a2a_pb2 as a2a

from agentturn.a2a.parts import read_part
from agentturn.contract.messages import Content, Media, Text, UserMessage


def answer_of(task: a2a.Task) -> Content:
    """Its artifacts, or else its last status message."""
    parts = [part for artifact in task.artifacts for part in _joined(artifact.parts)]
    return content_of(parts or task.status.message.parts)


def content_of(parts: Iterable[a2a.Part]) -> Content:
    """Text, unless there is a file in it."""
    message = UserMessage(content=[_without_link(read_part(part)) for part in parts])
    return message.parts if message.media else message.text


def said_in(status: a2a.TaskStatus) -> str:
    return UserMessage(content=content_of(status.message.parts)).text


def mark_of(status: a2a.TaskStatus) -> list[str]:
    """What tells a question from the next one."""
    return [status.timestamp.ToJsonString(), status.message.message_id]


def is_marked(status: a2a.TaskStatus, mark: list[str] | None) -> bool:
    """Once a question is answered, a server may move its message from the status to the history."""
    at, message_id = mark_of(status)
    return mark is not None and mark[0] == at and message_id in ("", mark[1])


def _joined(parts: Iterable[a2a.Part]) -> list[a2a.Part]:
    """An artifact that was streamed has a text part for each piece, which may end mid-word."""
    pieces: list[a2a.Part | list[str]] = []
    for part in parts:
        if not part.HasField("text"):
            pieces.append(part)
        elif pieces and isinstance(pieces[-1], list):
            pieces[-1].append(part.text)
        else:
            pieces.append([part.text])
    return [a2a.Part(text="".join(p)) if isinstance(p, list) else p for p in pieces]


def _without_link(part: Text | Media) -> Text | Media:
    """A file's address stays text. As media, it would be fetched with this deployment's rights."""
    if isinstance(part, Media) and part.url is not None:
        return Text(text=f"{part.name or 'File'}: {part.url}")
    return part
