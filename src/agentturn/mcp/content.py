"""An MCP result as parts of a message."""

import base64
import json
from collections.abc import Sequence

from mcp import types

from agentturn.contract.messages import Media, Text

_SHORTEST_SECRET = 8  # replacing a placeholder such as "x" would garble the result


def parts_of(result: types.CallToolResult, secrets: Sequence[str]) -> list[Text | Media]:
    parts = [_part(block) for block in result.content]
    if result.structured_content is not None and not any(isinstance(p, str) for p in parts):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return [Text(text=_without(secrets, p)) if isinstance(p, str) else p for p in parts]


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
