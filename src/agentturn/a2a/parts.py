"""Converts between the parts of an A2A message and those of ours."""

import base64
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from a2a.helpers import new_data_part
from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict

from agentturn.contract.errors import AgentTurnError
from agentturn.contract.media_types import kind_of, media_type_of
from agentturn.contract.messages import Media, Text

ReadFile = Callable[[Media], Awaitable[bytes]]
JSON = "application/json"
_FIRST_INEXACT = 2**53  # the protocol carries each number as a 64-bit float
_DEEPEST = 25  # protobuf reads 100 levels of messages, and each level of JSON takes three


def read_part(part: a2a.Part) -> Text | Media:
    """Structured data becomes JSON text."""
    name = part.filename or None
    match part.WhichOneof("content"):
        case "text":
            return Text(text=part.text)
        case "data":
            return Text(text=json.dumps(read_data(part), ensure_ascii=False, sort_keys=True))
        case "raw":
            media_type = part.media_type or media_type_of(part.filename, part.raw)
            return Media.from_bytes(part.raw, media_type, name)
        case "url":
            kind = kind_of(part.media_type)
            return Media(type=kind, media_type=part.media_type or None, url=part.url, name=name)
    raise AgentTurnError("A part needs text, raw, url or data.", code="invalid_input")


def read_data(part: a2a.Part) -> Any:
    data = MessageToDict(part.data)
    if _may_be_rounded(data):
        reason = "A number of 2^53 or more in a data part may have been rounded. Send it as text."
        raise AgentTurnError(reason, code="invalid_input")
    return _with_integers(data)


async def write_parts(parts: Iterable[Text | Media], read: ReadFile) -> list[a2a.Part]:
    """`read` gives a stored file's content, since its URL means nothing to another system."""
    return [
        a2a.Part(text=part.text) if isinstance(part, Text) else await _write_file(part, read)
        for part in parts
    ]


def write_data(data: Any) -> a2a.Part:
    """A data part, or JSON text if the protocol cannot carry the data as it is."""
    if not _may_be_rounded(data) and _depth(data) <= _DEEPEST:
        return new_data_part(data, JSON)
    return a2a.Part(text=json.dumps(data, ensure_ascii=False), media_type=JSON)


async def _write_file(file: Media, read: ReadFile) -> a2a.Part:
    part = a2a.Part(media_type=file.media_type, filename=file.name)
    if file.url is None or file.file_id:
        part.raw = await read(file) if file.file_id else base64.b64decode(file.data or "")
    else:
        part.url = file.url
    return part


def _with_integers(data: Any) -> Any:
    """The SDK reads 2 as 2.0."""
    if isinstance(data, dict):
        return {key: _with_integers(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_with_integers, data))
    return int(data) if isinstance(data, float) and data.is_integer() else data


def _members(data: Any) -> Iterable[Any]:
    return data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()


def _depth(data: Any) -> int:
    return 1 + max(map(_depth, _members(data)), default=0)


def _may_be_rounded(data: Any) -> bool:
    if isinstance(data, int | float):
        return abs(data) >= _FIRST_INEXACT
    return any(map(_may_be_rounded, _members(data)))
