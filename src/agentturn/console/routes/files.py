"""Uploading a file, for a later message to refer to."""

import uuid
from typing import Annotated

from fastapi import Query, Request

from agentturn.console.auth.customers import for_customers
from agentturn.console.routes.router import Here, api_router, reads_its_own_body
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_FILE_BYTES, MB
from agentturn.contract.messages import Media

router = api_router("Messages")
# What curl, browsers and libraries send when they do not know a file's type.
_UNKNOWN = ("", "application/octet-stream", "application/x-www-form-urlencoded")
_BODY = {"required": True, "content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}


@router.post(
    "/files", status_code=201, max_body_size=MAX_FILE_BYTES, openapi_extra={"requestBody": _BODY}
)
@for_customers
@reads_its_own_body
async def upload_file(
    console: Here,
    request: Request,
    name: Annotated[str | None, Query(max_length=255, description="The file's name.")] = None,
) -> Media:
    """Store the body, of up to 50 MB, as a file. Give the answer as a part of a message.

    The file's type is the `Content-Type`, or else that of the name's suffix.
    """
    if not (console.user.staff or console.user.agents):
        reason = "A customer may upload only if their `agents` lists an agent to send files to."
        raise AgentTurnError(reason, code="staff_only")
    media_type = request.headers.get("content-type", "")
    if media_type.lower().startswith("multipart/"):
        reason = "Send the file itself as the body, and not a form: `curl --data-binary @FILE`."
        raise AgentTurnError(reason, code="invalid_input")
    is_known = media_type not in _UNKNOWN or (media_type == _UNKNOWN[1] and not name)
    data, upload = bytearray(), uuid.uuid4()
    async for piece in request.stream():
        counted = len(data) // MB
        data += piece
        for megabyte in range(counted, max(len(data) - 1, 0) // MB + 1):
            console.count_upload((upload, megabyte))
    return await console.turns.upload(bytes(data), media_type if is_known else None, name=name)
