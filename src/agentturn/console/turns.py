"""Turns: starting, reading, following and steering them."""

import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated

from fastapi import Depends, Header, HTTPException, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import BeforeValidator, Field

from agentturn.client.handle import TurnHandle
from agentturn.console import customers
from agentturn.console.answers import Found, Overview, Started, UnopenedTurn
from agentturn.console.brief import Brief, brief_overview, brief_timeline
from agentturn.console.customer_input import check_files
from agentturn.console.customers import for_customers
from agentturn.console.overview import overview, starter_of
from agentturn.console.problems import Problem, status_of
from agentturn.console.routing import Caller, Console, Here, Limit, api_router
from agentturn.console.search import Search
from agentturn.console.starting import start_once, turn_id_for
from agentturn.console.unopened import unopened
from agentturn.console.visible import sees_event
from agentturn.contract.base import Sent
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.events import Event
from agentturn.contract.messages import Content
from agentturn.contract.openai_history import with_own_history
from agentturn.contract.priority import Start
from agentturn.contract.records import Page, TimelineItem, TurnRecord
from agentturn.contract.requests import DecisionOutcome, Name
from agentturn.contract.turn import TERMINAL
from agentturn.journal import conversations, progress
from agentturn.journal import turns as journal_turns
from agentturn.journal.search import TURNS

router = api_router("Turns")
_TURN = "/turns/{turn_id:path}"  # an id may hold slashes, so the bare route comes last
_MAX_CURSOR = 2**62


class Why(Sent):
    reason: str | None = Field(default=None, max_length=4000)


class Resume(Why):
    descendants: bool = False


class Addition(Sent):
    input: Content
    interrupt: bool = False


class Pause(Resume):
    question: str | None = None


@router.post("/turns", status_code=201, responses={200: {"description": "Started earlier"}})
@for_customers
async def start_turn(
    console: Here,
    start: Annotated[Start, BeforeValidator(with_own_history)],
    request: Request,
    response: Response,
    idempotency_key: Annotated[Name | None, Header()] = None,
) -> Started:
    """Start a turn. Sent again with the same `Idempotency-Key`, it names the same turn."""
    options = start.model_dump(exclude_unset=True, exclude={"agent", "input", "scope"})
    console = console.within(start.scope)
    turn_id = turn_id_for(console, idempotency_key or uuid.uuid4().hex)
    if not await start_once(console, turn_id, start.agent, start.input, options):
        response.status_code = 200
    response.headers["Location"] = f"{request.url.path}/{turn_id}"
    return Started(turn_id=turn_id)


@router.get("/turns")
@for_customers
async def list_turns(
    console: Here,
    search: Search,
    status: Name | None = None,
    agent: Name | None = None,
    conversation_id: Name | None = None,
) -> Found[TurnRecord]:
    """Root turns, newest first."""
    key = conversation_id and console.turns._conversation(conversation_id)
    return await search.find(TURNS, status=status, agent=agent, conversation_key=key)


@router.get("/unopened")
@for_customers
async def list_unopened_turns(console: Here) -> list[UnopenedTurn]:
    """The turns that no worker has opened, of the latest 100 that are running. Newest first."""
    return await unopened(console.turns)


async def _events(
    console: Here,
    turn_id: Name,
    after: Annotated[int, Query(ge=0, le=_MAX_CURSOR)] = 0,
    last_event_id: Annotated[int | None, Header(ge=0, le=_MAX_CURSOR)] = None,
    steps: Annotated[int | None, Query(ge=1, le=_MAX_CURSOR)] = None,
) -> AsyncGenerator[Event, None]:
    """A dependency, so that it can choose the status before the stream begins."""
    handle, cursor = console.turns.get(turn_id), last_event_id or after
    turn = await overview(console, turn_id)
    if steps and turn.tree and not cursor:
        return _last_steps(console, turn, steps)
    if turn.status in TERMINAL:
        async with aclosing(handle.events(cursor)) as rest:
            if await anext(rest, None) is None:
                raise HTTPException(204)  # which tells an EventSource to stop reconnecting
    return handle.events(cursor)


async def _last_steps(console: Console, turn: Overview, steps: int) -> AsyncGenerator[Event, None]:
    """The latest plan comes first, if it is older than they are."""
    read, family = console.turns._records.read, [member.turn_id for member in turn.tree]
    cursor = await read(progress.before_last_steps, family, steps)
    plan = await read(progress.last_plan, turn.turn_id) if cursor and len(family) > 1 else None
    if plan and plan.cursor <= cursor:
        yield plan
    async with aclosing(console.turns.get(turn.turn_id).events(cursor)) as events:
        async for event in events:
            yield event


@router.get(f"{_TURN}/events", response_class=EventSourceResponse)
@for_customers
async def follow_turn(
    console: Here,
    user: Caller,
    events: Annotated[AsyncGenerator[Event, None], Depends(_events)],
) -> AsyncIterator[ServerSentEvent]:
    """The events of a turn and its descendants, live until it ends."""
    yield ServerSentEvent(retry=1000)
    try:
        async with aclosing(events):
            async for event in events:
                if await sees_event(console, event):
                    data = event if user.staff else customers.shown(user, event)
                    yield ServerSentEvent(id=str(event.cursor), data=data)
    except AgentTurnError as error:
        reason = customers.reason_for(user, error.code, str(error))
        yield ServerSentEvent(event="problem", data=Problem(code=error.code, reason=reason))


@router.get(f"{_TURN}/timeline")
@for_customers
async def read_turn_timeline(
    console: Here,
    turn_id: Name,
    cursor: str | None = None,
    limit: Limit = 100,
    after_item: Annotated[Name | None, Query(description="Only what followed this id.")] = None,
    brief: Brief = False,
) -> Page[TimelineItem]:
    """The latest messages and requests, oldest first. `next` leads to earlier ones."""
    await overview(console, turn_id)
    wanted = conversations.of_turn(turn_id, after_item)
    page = await console.turns._records.read(conversations.timeline, wanted, cursor, limit)
    return brief_timeline(page) if brief else page


async def _own(console: Console, turn_id: str) -> Overview:
    """The turn, if the caller may act on it. A customer may act only on those that they started."""
    turn, user = await overview(console, turn_id), console.user
    if not (user.staff or user._is(await starter_of(console, turn))):
        raise AgentTurnError("Only whoever started this turn may do that.", code="not_starter")
    return await _own(console, turn.result.into) if turn.result and turn.result.into else turn


async def _still_open(console: Console, turn_id: str) -> TurnHandle:
    if (turn := await _own(console, turn_id)).status in TERMINAL:
        raise AgentTurnError(f"The turn has ended as {turn.status}.", code="turn_ended")
    return console.turns.get(turn.turn_id)


async def _note(console: Console, handle: TurnHandle, requested: str | None) -> None:
    """A worker notes it too, but none may be up. The command is sent, so this may not fail it."""
    with suppress(AgentTurnError):
        await console.turns._records.write(journal_turns.note_request, handle.id, requested)


@router.post(f"{_TURN}/cancel", status_code=202)
@for_customers
async def cancel_turn(console: Here, user: Caller, turn_id: Name, why: Why | None = None) -> None:
    """End a turn and its descendants."""
    if why and why.reason:  # the next turn's model reads it as its own words
        customers.check_fields(user, ["reason"], ())
    reason = f"{why.reason} ({user.name})" if why and why.reason else f"{user.name} stopped it."
    handle = await _still_open(console, turn_id)
    await handle.cancel(reason)
    await _note(console, handle, "cancel")


@router.post(
    f"{_TURN}/send",
    responses={
        202: {"model": DecisionOutcome, "description": "Queued until a worker takes it"},
        409: {"model": DecisionOutcome, "description": "The turn has ended, or takes no messages"},
    },
)
@for_customers
async def send_to_turn(
    console: Here,
    user: Caller,
    turn_id: Name,
    message: Addition,
    response: Response,
    idempotency_key: Annotated[Name | None, Header()] = None,
) -> DecisionOutcome:
    """Add a message to a turn that is under way, in the caller's name."""
    check_files(user, message.input)
    turn = await _own(console, turn_id)
    outcome = await console.turns.get(turn.turn_id).send(
        message.input, by=user.name, interrupt=message.interrupt, command_id=idempotency_key
    )
    response.status_code = {"accepted": 200, "queued": 202}.get(
        outcome.outcome, status_of(outcome.code, 409)
    )
    return outcome


@router.post(f"{_TURN}/pause", status_code=202)
async def pause_turn(console: Here, user: Caller, turn_id: Name, why: Pause | None = None) -> None:
    """Hold a turn before its next step. With a `question`, until that is answered."""
    handle = await _still_open(console, turn_id)
    await handle.pause(by=user.name, **dict(why or {}))
    if not (why and why.question):
        await _note(console, handle, "pause")


@router.post(f"{_TURN}/resume", status_code=202)
async def resume_turn(
    console: Here, user: Caller, turn_id: Name, why: Resume | None = None
) -> None:
    """Go on after a pause, or skip the wait before a retry."""
    handle = await _still_open(console, turn_id)
    await handle.resume(by=user.name, **dict(why or {}))
    await _note(console, handle, None)


@router.post(f"{_TURN}/step", status_code=202)
async def step_turn(console: Here, user: Caller, turn_id: Name, why: Why | None = None) -> None:
    """Take one step, then pause."""
    await (await _still_open(console, turn_id)).step(by=user.name, **dict(why or {}))


@router.get(_TURN)
@for_customers
async def read_turn(console: Here, turn_id: Name, brief: Brief = False) -> Overview:
    """Where a turn stands, with its open requests and its descendants."""
    turn = await overview(console, turn_id)
    return brief_overview(turn) if brief else turn
