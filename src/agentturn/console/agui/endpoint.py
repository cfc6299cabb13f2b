"""Begins a run. Bad input gets an HTTP error, before the stream begins."""

from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Annotated

from ag_ui import core as ag
from fastapi import Depends
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import TypeAdapter, ValidationError

from agentturn.console.agui import client_tools
from agentturn.console.agui.encoder import Encoder
from agentturn.console.agui.inputs import history_of, joined
from agentturn.console.agui.interrupts import choice_of, place_of
from agentturn.console.auth.customers import for_customers
from agentturn.console.front_ends import begin
from agentturn.console.front_ends.places import Place
from agentturn.console.front_ends.run import Run
from agentturn.console.routes.router import Here, api_router
from agentturn.console.services.context import Console
from agentturn.console.services.start import check_agent, turn_id_for
from agentturn.contract.base import explain
from agentturn.contract.messages import Media, Text
from agentturn.contract.requests import Name

router = api_router("Chat front ends")
_NAME: TypeAdapter[str] = TypeAdapter(Name)


async def _begin(console: Here, agent: Name, given: ag.RunAgentInput) -> Encoder:
    try:
        thread = _NAME.validate_python(given.thread_id)
    except ValidationError as error:
        raise begin.bad_input(f"threadId: {explain(error)}") from None
    check_agent(console, agent)
    answers: Mapping[Place, begin.Answer] = {
        place_of(entry): partial(choice_of, entry) for entry in given.resume or ()
    } or client_tools.results(given.messages)
    if answers:
        by_id = {place.request_id: answer for place, answer in answers.items()}
        after = min(place.cursor for place in answers)
        run = await begin.answer(console, thread, by_id, after, given.run_id)
    elif given.messages and isinstance(given.messages[-1], ag.UserMessage):
        run = await _start(console, agent, thread, given)
    elif turn_id := await begin.open_turn(console, thread):  # the front end was reloaded
        run = Run(console, turn_id)
    else:
        reason = "End `messages` with a user message, or answer interrupts with `resume`."
        raise begin.bad_input(reason)
    return Encoder(run, given)


async def _start(console: Console, agent: str, thread: str, given: ag.RunAgentInput) -> Run:
    turn_id = turn_id_for(console, thread, given.run_id)
    recent = await begin.recent_turns(console, thread)
    latest = begin.latest_from_user(recent)
    if latest and latest.turn_id == turn_id:  # the same run, sent again
        return Run(console, turn_id)
    new = _new_messages(given.messages, await begin.input_of(console, latest) if latest else [])
    has_begun = recent and await console.turns.has_conversation(thread)
    props = given.forwarded_props
    return await begin.start(
        console,
        turn_id,
        agent,
        thread,
        joined(new),
        history=None if has_begun else history_of(given.messages[: -len(new)]),
        variables=props.get("variables") if isinstance(props, dict) else None,
        client_tools=client_tools.declared(given),
    )


def _new_messages(
    messages: Sequence[ag.Message], latest_input: list[Text | Media]
) -> list[ag.UserMessage]:
    """The user messages at the end, except those of an earlier run that got no reply."""
    at_end = takewhile(lambda message: isinstance(message, ag.UserMessage), reversed(messages))
    last, *earlier = (message for message in at_end if isinstance(message, ag.UserMessage))
    unread = takewhile(lambda one: not begin.ends_with(latest_input, joined([one])), earlier)
    return [last, *unread][::-1]


@router.post(
    "/agui/{agent}", response_class=EventSourceResponse, max_body_size=begin.MAX_BODY_BYTES
)
@for_customers
async def run_agent(encoder: Annotated[Encoder, Depends(_begin)]) -> AsyncIterator[ServerSentEvent]:
    """Run an agent for an AG-UI front end."""
    async for event in encoder.stream():
        yield ServerSentEvent(raw_data=event.model_dump_json(by_alias=True))
