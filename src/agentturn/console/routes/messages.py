"""A message, its attachments, and the Markdown in its text."""

from typing import Annotated
from urllib.parse import quote

from fastapi import Path, Response
from pydantic import Field

from agentturn import UnreadMessage
from agentturn.console.auth.customers import for_customers
from agentturn.console.responses import Element, Traceback
from agentturn.console.routes.router import FOR_PAGES, Here, api_router
from agentturn.console.services import markdown
from agentturn.console.services.overview import overview
from agentturn.console.services.trimming import Brief, without_files
from agentturn.console.services.visibility_lookups import visible_message
from agentturn.contract.base import Sent
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.messages import Media, Message
from agentturn.contract.requests import Name

router = api_router("Messages")
for_pages = api_router(FOR_PAGES)
# These types open in the browser. Others, such as SVG or HTML, could run script, so they download.
_SHOWN = {
    "image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf", "audio/mpeg",
    "audio/wav", "audio/ogg", "text/plain",
}  # fmt: skip
_NO_SCRIPT = "sandbox; default-src 'none'; media-src 'self'; style-src 'unsafe-inline'"


class MarkdownText(Sent):
    text: str = Field(max_length=markdown.MAX_CHARACTERS)


class TurnIds(Sent):
    turn_ids: list[Name] = Field(max_length=50)


@router.get("/messages/{message_id}")
@for_customers
async def read_message(console: Here, message_id: Name, brief: Brief = False) -> Message:
    """The whole of a message that an event gives only the start of."""
    message = (await visible_message(console, message_id)).message
    return without_files(message) if brief else message


@router.get("/messages/{message_id}/parts/{index}", response_class=Response)
@for_customers
async def open_attachment(
    console: Here,
    message_id: Name,
    index: Annotated[int, Path(ge=0, description="Its place in the message's content, from 0.")],
) -> Response:
    """An attachment as a file. A type that could run script is sent as a download."""
    parts = (await visible_message(console, message_id)).message.parts
    if index >= len(parts) or not isinstance(part := parts[index], Media) or part.size is None:
        raise AgentTurnError(f"The message has no file at {index}.", code="not_found")
    is_shown = part.media_type in _SHOWN
    how = "inline" if is_shown else "attachment"
    name = quote(part.name or part.type, safe="", errors="replace")
    return Response(
        await console.turns.read_file(part),
        media_type=part.media_type if is_shown else "application/octet-stream",
        headers={
            "Content-Disposition": f"{how}; filename*=UTF-8''{name}",
            "Content-Security-Policy": _NO_SCRIPT,
        },
    )


@router.get("/messages/{message_id}/traceback")
async def read_traceback(console: Here, message_id: Name) -> Traceback:
    """Where a tool raised the exception that this result reports."""
    return Traceback(text=(await visible_message(console, message_id)).traceback)


@for_pages.get("/authors/{turn_id:path}")
@for_customers
async def read_authors(console: Here, turn_id: Name) -> dict[str, str | None]:
    """Who wrote each of a turn's user messages. A customer gets `null` for anyone else."""
    await overview(console, turn_id)  # which refuses a turn that the caller may not see
    user, names = console.user, await console.turns.authors(turn_id)
    return {key: name if user.staff or user.is_named(name) else None for key, name in names.items()}


@for_pages.post("/unread")
async def list_unread_messages(console: Here, wanted: TurnIds) -> list[UnreadMessage]:
    """What was written to these open turns, or queued behind them, and has not been read."""
    return await console.turns.unread(*wanted.turn_ids)


@for_pages.post("/markdown")
@for_customers
async def render_markdown(source: MarkdownText) -> Element:
    """Markdown as a tree of elements, with no raw HTML, no images and only web and mail links."""
    return await markdown.render(source.text)
