"""Begins a run: with a new turn, with answers to a turn's requests, or by finding the open turn."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from agentturn.console.auth import customers
from agentturn.console.errors import status_of
from agentturn.console.front_ends.run import Run
from agentturn.console.services.context import Console
from agentturn.console.services.decide import Choice, check_role, decide
from agentturn.console.services.overview import overview
from agentturn.console.services.start import start_once
from agentturn.console.services.visibility_lookups import visible_request
from agentturn.contract.base import JsonObject, explain
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MB
from agentturn.contract.messages import Content, Media, Text, UserMessage
from agentturn.contract.records import RequestRecord, TurnRecord

MAX_BODY_BYTES = 20 * MB
"""More than other routes take, since a front end sends its files inside its messages."""
_BEHIND = ("ready", "steered")
Answer = Callable[[RequestRecord], Choice | None]
"""Reads what a front end sent as a decision on this open request. `None` decides nothing."""


def bad_input(reason: str) -> AgentTurnError:
    return AgentTurnError(reason, code="invalid_input")


def checked_content(content: str | list[JsonObject]) -> Content:
    try:
        return UserMessage.model_validate({"content": content}).content
    except ValidationError as error:
        raise bad_input(f"The message is malformed: {explain(error)}") from None


def was_refused(turn: TurnRecord) -> bool:
    """Whether it never joined its conversation, because that was busy."""
    return bool(turn.result and turn.result.code == "conversation_busy")


async def recent_turns(console: Console, conversation_id: str) -> list[TurnRecord]:
    """Newest first, and back to the active one however many came while it was open."""
    found: list[TurnRecord] = []
    cursor = None
    while True:
        page = await console.turns.turns(conversation_id=conversation_id, cursor=cursor)
        found += [turn for turn in page.items if not was_refused(turn)]
        if not (cursor := page.next) or any(turn.status not in _BEHIND for turn in found):
            return found


def latest_from_user(recent: Sequence[TurnRecord]) -> TurnRecord | None:
    """A follow-up's turn does not count, since no message started it."""
    return next((turn for turn in recent if not turn.kind), None)


async def open_turn(console: Console, conversation_id: str) -> str | None:
    """The id of the turn that the conversation waits for, even if no worker has opened it."""
    recent = await recent_turns(console, conversation_id)
    found = [turn.turn_id for turn in recent if not turn.result] or [
        turn.turn_id
        for turn in await console.turns.unopened()
        if (turn.scope, turn.conversation_id) == (console.turns.scope, conversation_id)
    ]
    return found[-1] if found else None


async def input_of(console: Console, turn: TurnRecord) -> list[Text | Media]:
    with suppress(AgentTurnError):  # a turn that failed to open may have none
        return (await console.turns.message(turn.input_id)).parts
    return []


def ends_with(recorded: Sequence[Text | Media], content: Content) -> bool:
    """Whether a turn's input ends with this message. Files are compared by type and name."""
    sent = UserMessage(content=content).parts
    was, now = (
        [part.text if isinstance(part, Text) else (part.media_type, part.name) for part in parts]
        for parts in (recorded[-len(sent) :], sent)
    )
    return bool(sent) and was == now


async def start(
    console: Console,
    turn_id: str,
    agent: str,
    conversation_id: str,
    content: Content,
    **given: Any,
) -> Run:
    """Start the turn unless it has been. `given` are those of its options that a front end sets."""
    options = {name: value for name, value in given.items() if value}
    if "client_tools" in options:
        known = await console.turns.agents()
        if not any(record.name == agent and record.client_tools for record in known):
            del options["client_tools"]
    if not console.user.staff:  # front ends send these unasked, so they are not refused
        options = {name: options[name] for name in options.keys() & customers.START_OPTIONS}
    options |= {"conversation_id": conversation_id, "streaming": True}
    on_busy = await _on_busy(console, conversation_id)
    await start_once(console, turn_id, agent, content, options, on_busy=on_busy)
    return Run(console, turn_id)


async def _on_busy(console: Console, conversation_id: str) -> str:
    """A message is refused only while an agent is still answering an earlier one."""
    still_open = [turn for turn in await recent_turns(console, conversation_id) if not turn.result]
    if not still_open:
        return "queue"  # a follow-up may start a turn at any moment
    active = still_open[-1]
    if active.kind == "follow_up" or (await overview(console, active.turn_id)).waits_for_person:
        return "steer"
    return "reject"


async def answer(
    console: Console,
    conversation_id: str,
    answers: Mapping[str, Answer],
    after: int,
    key: str | None = None,
) -> Run:
    """Decide these requests, and go on from the cursor `after`. A `key` makes a repeat harmless."""
    turns = console.turns
    requests = [await visible_request(console, request_id) for request_id in answers]
    root = (await turns.tree(requests[0].root_id))[0]
    if root.conversation_id != conversation_id or any(r.root_id != root.turn_id for r in requests):
        raise AgentTurnError("This conversation has no such request.", code="not_found")
    # One that was decided elsewhere, such as in the inbox, needs no answer and so no role.
    still_open = [request for request in requests if request.status == "open"]
    choices = [(r, choice) for r in still_open if (choice := _read(answers[r.request_id], r))]
    for request, _ in choices:
        check_role(console, request)
    outcomes = await asyncio.gather(*(decide(console, r, choice, key) for r, choice in choices))
    for (request, _), outcome in zip(choices, outcomes, strict=True):
        is_late = status_of(outcome.code, 503) == 409 and outcome.code != "already_approved"
        if outcome.outcome != "refused" or is_late:
            continue
        if (await turns.request(request.request_id)).status == "open":
            raise AgentTurnError(outcome.reason or "", code=outcome.code or "")
    return Run(console, root.turn_id, after, {request.request_id for request, _ in choices})


def _read(given: Answer, request: RequestRecord) -> Choice | None:
    try:
        return given(request)
    except ValidationError as error:
        raise bad_input(f"The answer is malformed: {explain(error)}") from None
