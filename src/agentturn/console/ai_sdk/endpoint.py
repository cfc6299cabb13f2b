"""The routes that `useChat` calls. Bad input gets an HTTP error, before the stream begins."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, HTTPException, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic_core import to_json

from agentturn.console.ai_sdk.encoder import Encoder
from agentturn.console.ai_sdk.history import messages_of
from agentturn.console.ai_sdk.inputs import ChatRequest, answers_in, content_of
from agentturn.console.auth.customers import for_customers
from agentturn.console.front_ends import begin
from agentturn.console.front_ends.run import Run
from agentturn.console.routes.commands import cancel_turn
from agentturn.console.routes.router import Here, Limit, api_router
from agentturn.console.services.context import Console
from agentturn.console.services.start import check_agent, turn_id_for
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.requests import Name

router = api_router("Chat front ends")
_CHAT = "/chat/{agent}/{conversation_id:path}"
_STOP_SECONDS = 10
_IS_RECORDED = (
    "What was said stays in the record, so a message cannot be edited and an answer cannot be "
    "generated again. Send a new message."
)


def _name_the_protocol(response: Response) -> None:
    response.headers["x-vercel-ai-ui-message-stream"] = "v1"


async def _begin(console: Here, agent: Name, given: ChatRequest) -> Encoder:
    check_agent(console, agent)
    message = given.message
    if message.role == "user":
        return Encoder(await _start(console, agent, given))
    if message.role == "assistant" and (answers := answers_in(console.user, message)):
        after = max(place.cursor for part in message.parts if (place := part.place))
        return Encoder(await begin.answer(console, given.id, answers, after), message.parts)
    raise begin.bad_input("End `messages` with a user message, or with answers to tool calls.")


async def _start(console: Console, agent: str, given: ChatRequest) -> Run:
    content, key = content_of(given.message), [given.id, given.message.id]
    is_again = given.trigger == "regenerate-message" or given.message_id
    if is_again and (latest := begin.latest_from_user(await begin.recent_turns(console, given.id))):
        # Only a message that has had no answer may be tried again.
        is_same = begin.ends_with(await begin.input_of(console, latest), content)
        is_of_earlier = given.message_id not in (None, latest.turn_id)
        if is_of_earlier or (is_same and latest.status in ("completed", "steered")):
            raise begin.bad_input(_IS_RECORDED)
        if is_same and not latest.result:
            return Run(console, latest.turn_id)
        key.append(latest.turn_id)
    return await begin.start(
        console,
        turn_id_for(console, *key),
        agent,
        given.id,
        content,
        variables=given.variables,
        client_tools=[{"name": name} | tool.model_dump() for name, tool in given.tools.items()],
    )


async def _resume(console: Here, agent: Name, conversation_id: Name) -> Encoder:
    check_agent(console, agent)
    if not (turn_id := await begin.open_turn(console, conversation_id)):
        raise HTTPException(204)
    return Encoder(Run(console, turn_id))


async def _events(encoder: Encoder) -> AsyncIterator[ServerSentEvent]:
    async for chunk in encoder.stream():
        yield ServerSentEvent(raw_data=to_json(chunk).decode())
    yield ServerSentEvent(raw_data="[DONE]")


@router.post(
    "/chat/{agent}",
    response_class=EventSourceResponse,
    dependencies=[Depends(_name_the_protocol)],
    max_body_size=begin.MAX_BODY_BYTES,
)
@for_customers
async def chat(encoder: Annotated[Encoder, Depends(_begin)]) -> AsyncIterator[ServerSentEvent]:
    """Send a message or answers from the Vercel AI SDK's `useChat`, and stream what follows."""
    async for event in _events(encoder):
        yield event


@router.get(
    f"{_CHAT}/stream",
    response_class=EventSourceResponse,
    dependencies=[Depends(_name_the_protocol)],
    responses={204: {"description": "The chat has no open turn"}},
)
@for_customers
async def resume_chat(
    encoder: Annotated[Encoder, Depends(_resume)],
) -> AsyncIterator[ServerSentEvent]:
    """Stream the chat's open turn from its beginning."""
    async for event in _events(encoder):
        yield event


@router.post(f"{_CHAT}/stop", status_code=204, response_class=Response)
@for_customers
async def stop_chat(console: Here, agent: Name, conversation_id: Name) -> None:
    """Cancel the chat's open turn, if it has one, and wait up to 10 seconds for it to end."""
    check_agent(console, agent)
    if not (turn_id := await begin.open_turn(console, conversation_id)):
        return
    try:
        await cancel_turn(console, console.user, turn_id)
    except AgentTurnError as error:
        if error.code != "turn_ended":
            raise
    with suppress(TimeoutError):  # so that the next message does not find the chat busy
        await asyncio.wait_for(console.turns.get(turn_id).result(), _STOP_SECONDS)


@router.get(f"{_CHAT}/messages", response_class=Response)
@for_customers
async def read_chat(
    console: Here, agent: Name, conversation_id: Name, cursor: str | None = None, limit: Limit = 50
) -> Response:
    """The latest turns as `useChat`'s messages, in `items`. `next` leads to earlier ones."""
    check_agent(console, agent)
    page = await console.turns.turns(conversation_id=conversation_id, cursor=cursor, limit=limit)
    turns = [turn for turn in reversed(page.items) if not begin.was_refused(turn)]
    items = [message for turn in turns for message in await messages_of(console, turn)]
    return Response(to_json({"items": items, "next": page.next}), media_type="application/json")
