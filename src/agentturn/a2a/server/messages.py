"""What a caller's message does: it starts a turn, or answers one of its requests."""

from contextlib import suppress
from typing import Any

from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import InvalidParamsError, UnsupportedOperationError
from pydantic import ValidationError

from agentturn.a2a.parts import read_data, read_part
from agentturn.a2a.server.tasks import Tasks
from agentturn.console.auth.customer_input import check_parts
from agentturn.console.services.context import Console
from agentturn.console.services.decide import Choice, command_id_of, decide
from agentturn.console.services.start import start_once, turn_id_for
from agentturn.contract.base import JsonObject
from agentturn.contract.errors import AgentTurnError
from agentturn.contract.limits import MAX_PAGE
from agentturn.contract.messages import Text, UserMessage
from agentturn.contract.numbers import read_json
from agentturn.contract.records import RequestRecord


async def start_task(console: Console, agent: str, message: a2a.Message) -> str:
    """The turn's id comes from the message's, so a repeated message starts nothing."""
    turn_id = turn_id_for(console, "a2a", agent, message.message_id)
    said = UserMessage(content=[read_part(part) for part in message.parts])
    check_parts(console.user, said.parts)
    options = {
        "conversation_id": message.context_id or turn_id,
        "on_busy": "queue",
        "streaming": True,
    }
    await start_once(console, turn_id, agent, said.parts if said.media else said.text, options)
    return turn_id


async def answer_task(tasks: Tasks, message: a2a.Message) -> str:
    console, turn = tasks.console, await tasks.turn(message.task_id)
    if message.context_id not in ("", turn.conversation_id or turn.turn_id):
        raise InvalidParamsError("The task belongs to another context.")
    if await _was_taken(console, turn.turn_id, message):
        return turn.turn_id
    if turn.result:
        raise UnsupportedOperationError("The task has ended. Send the message with no taskId.")
    if not (asked := tasks.asked(turn)):
        raise UnsupportedOperationError("A task takes a message only while it is input-required.")
    named = (_data_in(message) or {}).get("request_id", asked[0].request_id)
    request = next((each for each in asked if each.request_id == named), None)
    if request is None:
        raise InvalidParamsError("No request with that request_id waits for you. Get the task.")
    outcome = await decide(console, request, _choice(request, message), message.message_id)
    if outcome.outcome == "refused":
        raise AgentTurnError(outcome.reason or "", code=outcome.code or "")
    return turn.turn_id


async def _was_taken(console: Console, turn_id: str, message: a2a.Message) -> bool:
    """A repeated answer must not be taken for the answer to the next question."""
    cursor = None
    while True:
        page = await console.turns.inbox(
            status=None, root_id=turn_id, cursor=cursor, limit=MAX_PAGE
        )
        if any(_has_decision(request, message) for request in page.items):
            return True
        if not (cursor := page.next):
            return False


def _has_decision(request: RequestRecord, message: a2a.Message) -> bool:
    try:
        choice = _choice(request, message)
    except (InvalidParamsError, ValidationError):
        return False
    made = [request.queued, request.decision, *(each.decision for each in request.decisions)]
    return any(d and d.command_id == command_id_of(d.by, message.message_id, choice) for d in made)


def _choice(request: RequestRecord, message: a2a.Message) -> Choice:
    """An approval must name its request, since another may have taken the place of that shown."""
    data = _data_in(message)
    if data is not None and "request_id" in data:
        return Choice.model_validate({k: v for k, v in data.items() if k != "request_id"})
    if request.kind == "form" and data is not None:
        return Choice(action="submit", values=data)
    parts = [read_part(part) for part in message.parts]
    if request.kind == "question" and all(isinstance(part, Text) for part in parts):
        return Choice(action="submit", values={"text": UserMessage(content=parts).text})
    decision = f'{{"request_id": "{request.request_id}", "action": ...}}'
    wanted = {"question": "text", "form": "the form's values as one JSON object"}
    raise InvalidParamsError(f"Answer with {wanted.get(request.kind, decision)}.")


def _data_in(message: a2a.Message) -> JsonObject | None:
    """The message's only part, if that is a JSON object. It may be written as text."""
    data: Any = None
    if len(message.parts) == 1:
        [part] = message.parts
        with suppress(ValueError, RecursionError):
            data = read_data(part) if part.HasField("data") else read_json(part.text)
    return data if isinstance(data, dict) else None
