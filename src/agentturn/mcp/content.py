"""An MCP result as parts of a message."""

import base64
import json
from collections.abc import Sequence
from typing import Any

from mcp import types
from pydantic_core import from_json

from agentturn.agents.shape import Invalid, Shape
from agentturn.contract.messages import Media, Text
from agentturn.log import log
from agentturn.redaction import describe

_SHORTEST_SECRET = 8  # replacing a placeholder such as "x" would garble the result


def parts_of(
    result: types.CallToolResult, promised: Shape | None, secrets: Sequence[str]
) -> list[Text | Media]:
    parts = [_part(block) for block in result.content]
    if (data := result.structured_content) is not None:
        if not _repeats([part for part in parts if isinstance(part, str)], data):
            parts.append(json.dumps(data, ensure_ascii=False))
        if promised and not result.is_error:
            parts += _warnings(data, promised)
    return [Text(text=_without(secrets, p)) if isinstance(p, str) else p for p in parts]


def _repeats(texts: list[str], data: Any) -> bool:
    """Whether the text holds all of the data. It should, but may be only a summary."""
    if any(_says(text, data) for text in texts):
        return True
    if not (texts and isinstance(data, dict) and data.keys() == {"result"}):
        return False
    # Python's SDK wraps what is no object in this way, and gives each item of a list its own text.
    inner = data["result"]
    if isinstance(inner, list) and len(inner) == len(texts) and all(map(_says, texts, inner)):
        return True
    return any(_says(text, inner) for text in texts)


def _says(text: str, data: Any) -> bool:
    try:
        return bool(text == data or from_json(text) == data)
    except ValueError:
        return False


def _warnings(data: Any, promised: Shape) -> list[str]:
    """The call has run, so its result is given whatever the check finds."""
    try:
        promised.parse(data)
    except Invalid as error:
        return [f"[This result does not match the tool's output schema: {error}]"]
    except Exception as error:  # such as a `$ref` that leads nowhere
        log.warning("MCP result not checked", error=describe(error))
    return []


def _part(block: types.ContentBlock) -> str | Media:
    match block:
        case types.TextContent(text=text):
            return text
        case types.ImageContent() | types.AudioContent():
            return Media.from_bytes(base64.b64decode(block.data), block.mime_type)
        case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.EmbeddedResource(resource=types.BlobResourceContents() as file):
            kind = file.mime_type or "application/octet-stream"
            return Media.from_bytes(base64.b64decode(file.blob), kind, file.uri.split("/")[-1])
    return block.model_dump_json(by_alias=True, exclude_none=True)


def _without(secrets: Sequence[str], text: str) -> str:
    """Only this server's own. `redact` would also change a URL in a file that the model edits."""
    for secret in secrets:
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[redacted]")
    return text
