"""How many tokens a message takes, and how to make it take fewer."""

from collections.abc import Iterable

from pydantic_core import to_json

from agentturn.activities.window.results import result_id, with_files_as_text
from agentturn.contract.media_types import is_text_type
from agentturn.contract.messages import Media, Message, Text
from agentturn.models.base import ModelRequest

BYTES_A_TOKEN = 4
_ENVELOPE = 4  # tokens that a provider adds around each message and call
_MEDIA = 1500  # about what a large image costs
_NOTICE = "\n[Cut to fit the context window: {} left out.{}]\n"
_NOTICE_TOKENS = 26
SMALLEST = 50
"""No message is clipped to fewer tokens than this."""


def tokens(message: Message) -> int:
    """An estimate. No provider's tokeniser is at hand, and a refusal corrects it."""
    if isinstance(message.content, str):
        count = _of_text(message.content)
    else:
        count = sum(map(_of_part, message.content))
    if message.role == "assistant":
        count += _of_text(message.reasoning or "")
        for call in message.tool_calls:
            count += _ENVELOPE + (len(call.name) + len(to_json(call.arguments))) // BYTES_A_TOKEN
    return count + _ENVELOPE


def request_tokens(request: ModelRequest) -> int:
    """An estimate of the whole request, with its instructions, tools and output schema."""
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    schemas = len(to_json([tools, request.output_schema], fallback=str)) // BYTES_A_TOKEN
    return _of_text(request.instructions) + schemas + sum(map(tokens, request.messages))


def media_bytes(messages: Iterable[Message]) -> int:
    parts = (part for message in messages for part in message.parts)
    return sum(part.size or 0 for part in parts if isinstance(part, Media))


def _of_text(text: str) -> int:
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) // BYTES_A_TOKEN


def _of_part(part: Text | Media) -> int:
    if isinstance(part, Text):
        return _of_text(part.text)
    if part.size is None or part.type == "image":
        return _MEDIA
    if is_text_type(part.media_type or ""):
        return part.size // BYTES_A_TOKEN
    return max(_MEDIA, part.size * 2 // 75)


def within_result_limit(message: Message, most: int | None) -> Message:
    """The limit is on a result's text, so its images and other attachments stay."""
    if most is None or message.role != "tool" or tokens(message) <= most:
        return message
    whole = with_files_as_text(message)
    text = whole.model_copy(update={"content": whole.text})
    if (short := clipped(text, most)) is text:
        return message
    return (
        short.model_copy(update={"content": [*short.parts, *whole.media]}) if whole.media else short
    )


def clipped(message: Message, most: int) -> Message:
    """With the start and the end of its text, and a notice in place of the rest.

    A reply with calls stays as it is, because providers sign those.
    """
    if tokens(message) <= most or (message.role == "assistant" and message.tool_calls):
        return message
    if message.role == "tool":
        message = with_files_as_text(message)
    data, room = message.text.encode(), (most - _ENVELOPE - _NOTICE_TOKENS) * BYTES_A_TOKEN
    start, end = data[: room * 3 // 4], data[room * 3 // 4 :][-(room // 4) :]
    lost = {
        "byte": len(data) - len(start) - len(end),
        "attachment": sum(isinstance(part, Media) for part in message.parts),
    }
    what = " and ".join(f"{n} {name}{'s' * (n > 1)}" for name, n in lost.items() if n)
    to_read_it = f" Result id: {result_id(data)}." if message.role == "tool" else ""
    notice = _NOTICE.format(what or "the reasoning", to_read_it)
    content = start.decode(errors="ignore") + notice + end.decode(errors="ignore")
    changes = {"reasoning": None, "native": None} if message.role == "assistant" else {}
    return message.model_copy(update={"content": content, **changes})
