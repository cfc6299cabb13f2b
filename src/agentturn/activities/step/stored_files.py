"""Puts stored files into a model's request. A worker holds their content only during that call."""

from collections.abc import Callable, Sequence

from agentturn.activities.runtime.runtime import HostedTurn
from agentturn.contract.limits import MAX_MESSAGE_FILE_BYTES
from agentturn.contract.messages import Media, Message, Text
from agentturn.journal.turns import files

_NO_ROOM = "[The file {} is no longer shown, to make room for newer files.]"
_GONE = "[The file {} is not stored any more, so you cannot read it.]"


def with_newest_files(messages: Sequence[Message]) -> Sequence[Message]:
    """A request has as many bytes of stored files as one message may. Older files give way."""
    room = MAX_MESSAGE_FILE_BYTES
    if sum(file.size or 0 for file in _stored(messages)) <= room:
        return messages

    def if_it_fits(file: Media) -> Text | Media:
        nonlocal room
        room -= file.size or 0
        return file if room >= 0 else _notice(_NO_ROOM, file)

    return [_replaced(message, if_it_fits) for message in reversed(messages)][::-1]


async def with_content(hosted: HostedTurn, messages: Sequence[Message]) -> Sequence[Message]:
    """With each stored file as if it had been given inline, which is all that a model knows."""
    found = {
        file_id: await hosted.runtime.journal.read(files.read, hosted.turn.scope, file_id)
        for file_id in {str(file.file_id) for file in _stored(messages)}
    }

    def inline(file: Media) -> Text | Media:
        if (data := found[str(file.file_id)]) is None:
            return _notice(_GONE, file)
        return file.model_copy(update={"data": data, "url": None})

    return [_replaced(message, inline) for message in messages] if found else messages


def _stored(messages: Sequence[Message]) -> list[Media]:
    return files.stored_in(message.content for message in messages)


def _replaced(message: Message, replace: Callable[[Media], Text | Media]) -> Message:
    if not _stored([message]):
        return message
    parts = [replace(p) if isinstance(p, Media) and p.file_id else p for p in message.parts]
    return message.model_copy(update={"content": parts})


def _notice(template: str, file: Media) -> Text:
    return Text(text=template.format(file.name or file.media_type))
